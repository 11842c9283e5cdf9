import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { CACHE, Cli } from '../../bed/cli.ts';
import { cachedRelease, TestCluster } from '../../bed/cluster.ts';
import { startMirrors } from '../../bed/mirrors.ts';
import { podman } from '../../bed/seal.ts';

const LISTEN = '10.99.0.1';
const cli = new Cli();
cli.env.SLIPWAY_CACHE = join(cli.directory, 'cache');
const cluster = new TestCluster('upstream', {}, cli);
const images = () => podman('images', '--format={{.Repository}}:{{.Tag}}').split('\n');
const before = images();

afterAll(async () => {
  await cluster.dispose();
  // They hold the mirrors' content under upstream's names, so no later run may find them.
  for (const image of images().filter((name) => !before.includes(name) && !name.includes('<none>')))
    podman('rmi', image);
});

test('when upstream cannot be reached, apply says so at once, with the ways forward', async () => {
  const nowhere = 'https://127.0.0.1:1';
  const mirrors = {
    kubernetes: nowhere,
    github: nowhere,
    helm: nowhere,
    apt: nowhere,
    registries: { 'registry.k8s.io': nowhere, 'docker.io': nowhere },
  };
  cluster.write({ release: { source: 'upstream', mirrors } });
  const { code, json } = await cli.run('apply', '-f', cluster.file, '-o', 'json');
  expect(code).toBe(1);
  expect(json.error.fix).toContain('packages');
  expect((await cli.ok('list', '-o', 'json')).json.items).toEqual([]);
});

test('a cluster is built from the upstream source through local mirrors', async () => {
  execFileSync('ip', ['address', 'replace', `${LISTEN}/32`, 'dev', 'lo']);
  const served = await startMirrors({ release: await cachedRelease(), listen: LISTEN, cacheDirectory: CACHE });
  try {
    writeFileSync(join(cli.directory, 'ca.crt'), served.ca);
    cluster.write({
      kubernetes: { version: '1.34.3' },
      release: { source: 'upstream', mirrors: served.mirrors, caFile: 'ca.crt' },
    });
    expect((await cluster.apply()).json.proof.ok).toBe(true);
    expect(served.requests.join('\n')).toMatch(/kubeadm\.sha256[\s\S]*\.deb/);
    expect(await cluster.kubectl(['get', 'pods', '-n', 'kube-system', '-o', 'jsonpath={..image}'])).toContain(
      'registry.k8s.io/kube-proxy:v1.34.3',
    );
  } finally {
    await served.stop();
  }
});
