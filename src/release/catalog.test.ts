import { dirname } from 'node:path';
import { describe, expect, test } from 'vitest';
import { minorOf, SUPPORTED_MINORS, versionsOf } from '../spec/versions.ts';
import { checkRelease, defaultSource, describeRelease, hostArchitecture, resolveVersion } from './index.ts';

test.each([
  ['packages', undefined, '1.34.3'],
  ['packages', '1.29', '1.29.4'],
  ['packages', 'v1.33.4', '1.33.4'],
  ['upstream', '1.30', '1.30.14'],
  ['upstream', '1.34.0', '1.34.0'],
] as const)('%s gives for %s version %s', (source, wanted, version) => {
  expect(resolveVersion(source, wanted)).toBe(version);
});

test.each([
  ['packages', '1.34.1', 'VERSION_UNAVAILABLE'],
  ['packages', '1.35', 'VERSION_UNAVAILABLE'],
  ...['1.28', '1.3', '2.34', 'latest', '', '1.34.03', '1.34.3/../x'].map(
    (it) => ['upstream', it, 'VERSION_UNSUPPORTED'] as const,
  ),
] as const)('%s refuses %j', (source, wanted, code) => {
  expect(() => resolveVersion(source, wanted)).toThrow(expect.objectContaining({ code, badInput: true }));
});

test('every minor has an upstream patch of its own', () => {
  for (const minor of SUPPORTED_MINORS) expect(minorOf(resolveVersion('upstream', minor))).toBe(minorOf(minor));
});

test('containerd is upgraded only along the paths that it supports', () => {
  const lines = SUPPORTED_MINORS.map((minor) => versionsOf(minor)!.containerd.replace(/\.\d+$/, ''));
  expect([...new Set(lines)]).toEqual(['1.7', '2.3']);
  expect(lines).toEqual(lines.toSorted());
});

test('images are named as kubeadm names them', () => {
  expect(describeRelease('upstream', '1.34.3').references.coredns).toBe('registry.k8s.io/coredns/coredns:v1.12.1');
  expect(describeRelease('packages', '1.29.4').references).toMatchObject({
    coredns: 'packages.slipway.invalid/coredns:v1.8.4',
    pause: 'packages.slipway.invalid/pause:3.9',
  });
});

describe.runIf(process.platform === 'linux')('without the build programs', () => {
  const env = { PATH: dirname(import.meta.filename) };

  test('the default is upstream', () => expect(defaultSource(true, env)).toBe('upstream'));

  test('packages names all that is missing at once', async () => {
    const architecture = hostArchitecture() === 'amd64' ? 'arm64' : 'amd64';
    const request = { source: 'packages', version: '1.34.3', architecture, nodeBase: false } as const;
    expect(await checkRelease({ cacheDirectory: env.PATH, env }, request, AbortSignal.timeout(30_000))).toMatchObject([
      { code: 'RELEASE_FOREIGN_ARCHITECTURE' },
      { code: 'RELEASE_PROGRAM_MISSING', message: expect.stringContaining('micromamba') },
      { code: 'RELEASE_PROGRAM_MISSING', fix: expect.stringContaining('apt-get install mmdebstrap') },
    ]);
  });
});
