import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { PassThrough, Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { openSession, runCli } from '../../cli/run.ts';
import { loadSpec } from '../../operations/load-spec.ts';

const root = process.cwd();
const DOCKER = resolve('test/fixtures/eksa/docker.yaml');
const home = mkdtempSync(join(tmpdir(), 'slipway-eksa-'));

beforeAll(() => process.chdir(home));
afterAll(() => {
  process.chdir(root);
  rmSync(home, { recursive: true });
});

/** With no PATH, so that no container engine is found. */
async function eksa(line: string) {
  const [stdout, stderr] = [new PassThrough(), new PassThrough()];
  const printed = Promise.all([text(stdout), text(stderr)]);
  const terminal = { stdin: Readable.from([]), stdout, stderr, env: { HOME: home, PATH: '' } };
  const args = line.split(' ').map((word) => (word === 'DOCKER' ? DOCKER : word));
  const code = await runCli(openSession(['eksa', ...args], terminal, new AbortController().signal));
  for (const stream of [stdout, stderr]) stream.end();
  const [output, errors] = await printed;
  return { code, stdout: output, stderr: errors };
}

test('the Docker sample is ready to use', async () => {
  const { stdout } = await eksa('anywhere generate clusterconfig dev --provider Docker');
  const { cluster, warnings, blockers } = await loadSpec({ file: 'dev.yaml', bytes: stdout });
  expect([warnings, blockers]).toEqual([[], []]);
  expect(cluster.spec).toMatchObject({ provider: { local: {} }, etcd: { count: 1 }, workers: [{ name: 'md-0' }] });
});

test.each(['vsphere', 'tinkerbell'])('the %s sample lacks only what the user must fill in', async (provider) => {
  const { stdout } = await eksa(`generate clusterconfig prod -p ${provider}`);
  const { findings } = await loadSpec({ file: 'prod.yaml', bytes: stdout }).catch((error) => error);
  for (const { message } of findings) expect(message).toMatch(/is not set or is empty/);
});

test('each flag with no meaning gets one note, which does not repeat its value', async () => {
  const { stderr } = await eksa(
    'upgrade cluster -f DOCKER -v9 --force-cleanup=true --no-timeouts=false -w w.conf --kubeconfig m.conf ' +
      '--skip-validations=a --skip-validations=b --tinkerbell-bmc-hmac-secrets s3cr3t',
  );
  expect(stderr.match(/--[-\w]+(?= has no effect)/g)).toEqual([
    '--verbosity',
    '--force-cleanup',
    '--w-config',
    '--kubeconfig',
    '--skip-validations',
    '--tinkerbell-bmc-hmac-secrets',
  ]);
  expect(stderr).not.toContain('s3cr3t');
});

test.each([
  ['create cluster', 'USAGE'],
  ['delete cluster', 'USAGE'],
  ['delete cluster ../dev', 'USAGE'],
  ['delete cluster dev --provider local', 'USAGE'],
  ['delete cluster other -f DOCKER', 'NAME_MISMATCH'],
  ['delete cluster -f DOCKER', 'CLUSTER_NOT_FOUND'],
  ['upgrade cluster -f DOCKER', 'CLUSTER_NOT_FOUND'],
  ['upgrade plan cluster -f DOCKER', 'CLUSTER_NOT_FOUND'],
  ['generate support-bundle -f DOCKER', 'CLUSTER_NOT_FOUND'],
  ['generate clusterconfig dev -p snow', 'USAGE'],
  ['generate clusterconfig 1dev -p docker', 'USAGE'],
  [`create cluster -f ${join(root, 'examples/local.yaml')}`, 'FORMAT_MISMATCH'],
])('%s is refused', async (line, code) => {
  const result = await eksa(`${line} -o json`);
  expect([result.code, JSON.parse(result.stdout).error.code]).toEqual([2, code]);
});

test("create leaves the kubeconfig of one of EKS Anywhere's clusters alone, and points to adopt", async () => {
  const kubeconfig = 'old/old-eks-a-cluster.kubeconfig';
  mkdirSync('old');
  writeFileSync(kubeconfig, 'current-context: old-admin@old\n');
  const { code, stderr } = await eksa('create cluster -f DOCKER --cluster-name old');
  expect([code, stderr]).toEqual([2, expect.stringContaining('slipway adopt -f')]);
  expect(readFileSync(kubeconfig, 'utf8')).toBe('current-context: old-admin@old\n');
});

test('delete refuses a saved spec that has come to name another cluster', async () => {
  mkdirSync('prod');
  writeFileSync('prod/prod-eks-a-cluster.yaml', readFileSync(DOCKER));
  expect((await eksa('delete cluster -f prod/prod-eks-a-cluster.yaml')).stderr).toContain('but now describes "dev"');
});
