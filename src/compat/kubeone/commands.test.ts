import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { PassThrough, Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { afterAll, expect, test } from 'vitest';
import { openSession, runCli } from '../../cli/run.ts';

const SITE = resolve('test/fixtures/kubeone');
const REPORT = resolve('test/fixtures/reports/kubeone-openstack');
const home = mkdtempSync(join(tmpdir(), 'slipway-kubeone-'));
afterAll(() => rmSync(home, { recursive: true }));

/** None of these commands gets as far as a host. */
async function kubeone(line: string, path = '') {
  const [stdout, stderr] = [new PassThrough(), new PassThrough()];
  const printed = Promise.all([text(stdout), text(stderr)]);
  const terminal = { stdin: Readable.from([]), stdout, stderr, env: { HOME: home, PATH: path } };
  const args = line
    .split(' ')
    .map((word) => word.replace('SITE', SITE).replace('REPORT', REPORT).replace('HOME', home));
  const code = await runCli(openSession(['kubeone', ...args], terminal, new AbortController().signal));
  for (const stream of [stdout, stderr]) stream.end();
  return { code, said: (await printed).join('') };
}

test('each flag with no meaning gets a note, before or after the verb', async () => {
  const { said } = await kubeone('-v -l json apply -b a.tgz --force-upgrade=true --prune-images=false --no-init');
  expect(said.match(/--[-\w]+(?= has no effect)/g)).toEqual([
    '--verbose',
    '--log-format',
    '--backup',
    '--force-upgrade',
  ]);
  expect((await kubeone('reset --remove-volumes=false')).said).toContain('--remove-volumes has no effect');
});

test.each([
  ['apply --no-init', '--no-init cannot be honoured'],
  ['status', './kubeone.yaml does not exist'],
  ['-m SITE/kubeone.yaml status -t SITE/tf.json', 'no cluster named "shop"'],
  ['reset -y -m REPORT/control-plane.yaml', 'does not name the cluster'],
  ['kubeconfig -m SITE/kubeone.yaml -t HOME', 'terraform is not on the PATH'],
  ['kubeconfig generate -m SITE/kubeone.yaml', 'Give --cn'],
  ['apply -m test/fixtures/eksa/docker.yaml', 'takes a file of KubeOne'],
])('%s is refused as bad input', async (line, words) => {
  expect(await kubeone(line)).toEqual({ code: 2, said: expect.stringContaining(words) });
});

test('dynamic workers are not made against the word of the user', async () => {
  const outputs = { kubeone_workers: { value: { pool: { replicas: 1 } } } };
  writeFileSync(
    join(home, 'pool.json'),
    JSON.stringify({ ...outputs, kubeone_hosts: { value: { control_plane: { private_address: ['192.0.2.1'] } } } }),
  );
  const { said } = await kubeone(
    'apply -m REPORT/control-plane.yaml -t HOME/pool.json --create-machine-deployments=false',
  );
  expect(said).toContain('dynamic workers (pool)');
});

test('a folder with no state is asked through terraform, whose complaint is passed on', async () => {
  const bin = join(home, 'bin');
  mkdirSync(bin);
  const install = (script: string) => writeFileSync(join(bin, 'terraform'), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  install('[ "$*" = "output -json" ] && /bin/cat tf.json');
  expect((await kubeone('status -m SITE/kubeone.yaml -t SITE', bin)).said).toContain('no cluster named "shop"');
  install('echo Backend initialization required >&2; exit 1');
  expect((await kubeone('status -m SITE/kubeone.yaml -t SITE', bin)).said).toContain('Backend initialization required');
});
