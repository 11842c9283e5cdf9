import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { metadataOf, writeRelease } from '../../test/bed/capi.ts';
import type { SlipwayError } from '../model/error.ts';
import { loadConfig } from './config.ts';
import type { Entry } from './inventory.ts';
import { CORE, labelOf, type ProviderName } from './providers.ts';
import { Repositories } from './repository.ts';
import { type Present, selectProviders, type Wish } from './selection.ts';

const root = mkdtempSync(join(tmpdir(), 'slipway-selection-'));
const surroundings = { env: { HOME: root }, signal: new AbortController().signal };
const TEST: ProviderName = { name: 'test', type: 'InfrastructureProvider' };
const entry = (provider: ProviderName, proven = true): Entry => ({
  ...provider,
  version: 'v1.0.0',
  namespace: 'own',
  proven,
});
let repositories: Repositories;

const select = (wish: Wish, present: Present = { entries: [] }) =>
  selectProviders(repositories, wish, present).then(
    ({ providers, warnings }) => [
      ...providers.map((each) => `${labelOf(each)}:${each.version}`),
      ...warnings.map(({ code }) => code),
    ],
    (error: SlipwayError) => error.findings.map(({ code }) => `refused: ${code}`),
  );

beforeAll(async () => {
  const names: ProviderName[] = [
    CORE,
    { name: 'kubeadm', type: 'BootstrapProvider' },
    { name: 'kubeadm', type: 'ControlPlaneProvider' },
    TEST,
    { name: 'needy', type: 'AddonProvider' },
  ];
  const providers = names.map((provider) => {
    const files = {
      'components.yaml': `{apiVersion: v1, kind: Namespace, metadata: {name: own}} ${provider.name === 'needy' ? '# ${A} ${B}' : ''}`,
      'metadata.yaml': metadataOf({ '1.0': 'v1beta1', '1.1': 'v1beta2' }),
    };
    return {
      ...provider,
      url: ['v1.0.0', 'v1.1.0', 'v0.9.0'].map((version) => writeRelease(root, labelOf(provider), version, files))[0],
    };
  });
  writeFileSync(join(root, 'config.yaml'), JSON.stringify({ providers }));
  repositories = new Repositories(await loadConfig(join(root, 'config.yaml'), surroundings), surroundings);
});
afterAll(() => rmSync(root, { recursive: true }));

test("a first run adds the default providers at the core's contract, unless one is declined", async () => {
  expect(
    await select({
      providers: { InfrastructureProvider: ['test'], CoreProvider: ['cluster-api:v1.0.0'], BootstrapProvider: ['-'] },
    }),
  ).toEqual(['cluster-api:v1.0.0', 'control-plane-kubeadm:v1.0.0', 'infrastructure-test:v1.0.0']);
});

test('a run that was cut short is still a first run, and keeps its versions', async () => {
  expect(await select({ providers: {} }, { entries: [entry(CORE, false)] })).toEqual([
    'cluster-api:v1.0.0',
    'bootstrap-kubeadm:v1.0.0',
    'control-plane-kubeadm:v1.0.0',
  ]);
});

test('what is installed is left alone, and never replaced', async () => {
  const present = { entries: [entry(CORE), entry(TEST)] };
  expect(await select({ providers: { InfrastructureProvider: ['test'] } }, present)).toEqual([]);
  expect(await select({ providers: { InfrastructureProvider: ['test:v1.1.0'] } }, present)).toEqual([
    'refused: PROVIDER_INSTALLED',
  ]);
  expect(await select({ providers: { InfrastructureProvider: ['test'] }, namespace: 'other' }, present)).toEqual([
    'refused: PROVIDER_INSTALLED',
  ]);
});

test('all problems come at once, and --validate=false lets a contract pass', async () => {
  const present = { entries: [entry(CORE)], contract: 'v1beta1' };
  const providers = { InfrastructureProvider: ['test:v1.1.0'] };
  expect(
    await select(
      { providers: { ...providers, BootstrapProvider: ['kubeadm:v0.9.0'], AddonProvider: ['needy'] } },
      present,
    ),
  ).toEqual(
    ['PROVIDER_METADATA', 'PROVIDER_CONTRACT', 'VARIABLE_MISSING', 'VARIABLE_MISSING'].map(
      (code) => `refused: ${code}`,
    ),
  );
  expect(await select({ providers, validate: false }, present)).toEqual([
    'infrastructure-test:v1.1.0',
    'PROVIDER_CONTRACT',
  ]);
});
