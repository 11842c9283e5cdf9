import { cpSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { backupsAmong } from '../../../src/backup/place.ts';
import { readBackup } from '../../../src/backup/read.ts';
import { Bucket } from '../../../src/s3/bucket.ts';
import { generateKey, readKeyFile } from '../../../src/util/age.ts';
import { Cli, type Result, succeeding } from '../../bed/cli.ts';
import { measured, TestCluster } from '../../bed/cluster.ts';
import { startS3, type TestS3 } from '../../bed/s3.ts';

// Two operators and a timer share one cluster. A command on the machine that waits for a file holds a run still.

const { signal } = new AbortController();
const directory = { to: '/var/backups/cluster', schedule: '1m', retention: 1 };
const cluster = new TestCluster('race', { backups: directory });
const { name, cli: ada } = cluster;
const users: Cli[] = [];
let s3: TestS3;
let starting: Promise<TestS3>;
let shared: NodeJS.ProcessEnv;

function colleague(env: NodeJS.ProcessEnv = {}, copyOf?: Cli): Cli {
  const user = new Cli(env);
  users.push(user);
  if (copyOf) cpSync(copyOf.home, user.home, { recursive: true });
  return user;
}

const gated = (gate: string, backups: object = directory) =>
  cluster.write({ backups, controlPlane: { commands: { after: [`until [ -e /run/${gate} ]; do sleep 0.2; done`] } } });
const applying = (user: Cli) => user.start('apply', '-f', cluster.file, '--yes', '-o', 'json', '--timeout', '4m');
const errorOf = async (run: Promise<Result>) => (await run).json.error;
const on = async (user: Cli, script: string) =>
  (await user.ok('exec', name, 'cp-1', '--', 'sh', '-ec', script)).stdout.trim();
const findings = async (user: Cli) =>
  (await user.run('status', name, '-o', 'json')).json.findings.filter(({ code }: any) => code.startsWith('BACKUP'));
const eventually = <T>(look: () => Promise<T>) => vi.waitFor(look, { timeout: 120_000, interval: 2000 });
const HOLDING = /running commands\.after/;

beforeAll(async () => {
  starting = startS3();
  measured('create with a schedule', (await cluster.apply()).seconds);
  s3 = await starting;
  shared = { ...s3.env, SLIPWAY_STATE: `s3://${s3.bucket}/team`, SLIPWAY_STATE_KEY: (await generateKey()).identity };
});

afterAll(async () => {
  // After a failure, any of them may have the newest state.
  for (const user of [ada, ...users]) await user.run('delete', name, '--yes');
  await (await starting).stop();
  cluster.forget();
  for (const user of users) rmSync(user.directory, { recursive: true });
});

test('after kill -9 a copied directory is told who holds the cluster, and the original goes on at once', async () => {
  gated('first');
  const killed = applying(ada);
  await killed.saw(HOLDING);
  killed.child.kill('SIGKILL');
  await killed.done;
  const bob = colleague({}, ada);
  const told = await Promise.all([applying(bob).done, colleague({}, ada).run('delete', name, '--yes', '-o', 'json')]);
  for (const { json } of told) {
    expect(json.error).toMatchObject({
      code: 'CLUSTER_LOCKED',
      message: expect.stringMatching(/by .+ on .+ running apply since 2.+ expires in .+, at 2/),
    });
    expect(json.error.message).toContain(ada.home);
  }
  const resumed = applying(ada);
  await resumed.saw(HOLDING);
  await on(ada, 'touch /run/first');
  await succeeding(resumed.done);
  expect(await on(ada, 'ls /etc/slipway/stamps')).not.toContain('lease');
  expect(await errorOf(bob.run('stop', name, '-o', 'json'))).toMatchObject({ code: 'STATE_STALE' });
});

/** Starts both at once. The one that gets ahead is held until the other has given up. */
async function race(racers: Cli[], gate: string, backups?: object) {
  gated(gate, backups);
  const runs = racers.map(applying);
  const loser = await Promise.race(runs.map(async (run, index) => (await run.done, index)));
  expect(await errorOf(runs[loser]!.done)).toMatchObject({
    code: 'CLUSTER_LOCKED',
    message: expect.stringContaining('running apply since'),
  });
  await on(racers[loser]!, `touch /run/${gate}`);
  return { winner: racers[1 - loser]!, loser: racers[loser]!, result: await succeeding(runs[1 - loser]!.done) };
}

test('of two copies of a directory that race, one proceeds and the other is told why not', async () => {
  const bob = colleague({}, ada);
  const { winner, loser } = await race([ada, bob], 'second');
  expect(readFileSync(join(loser.home, 'clusters', name, 'state.json'), 'utf8')).not.toContain('/run/second');
  expect(await errorOf(applying(loser).done)).toMatchObject({
    code: 'STATE_STALE',
    message: expect.stringContaining(winner.home),
  });
  if (winner === bob) cpSync(bob.home, ada.home, { recursive: true });
});

test("the timer's archive is opened by Slipway's reader, and holds the current state", async () => {
  const keys = await readKeyFile(join(cluster.stateDirectory, 'backup.key'));
  await eventually(async () => {
    const [file = '', text = '', ...more] = (await on(ada, `cd ${directory.to}; ls; base64 -w0 *`)).split('\n');
    expect(more).toEqual([]);
    const { record } = await readBackup(Readable.from([Buffer.from(text, 'base64')]), { file, keys });
    expect(record).toMatchObject({ generation: cluster.state.state.generation, pki: cluster.state.state.pki });
    expect(record.backupKey?.identity).toBeUndefined();
  });
  expect(await findings(ada)).toEqual([]);
});

test('through S3, of two fresh runners one proceeds; it moves the schedule to a bucket and restarts nothing', async () => {
  const keys = await readKeyFile(join(cluster.stateDirectory, 'backup.key'));
  const gateway = await on(ada, "ip route show default | cut -d ' ' -f 3");
  const processes = "pgrep -x 'etcd|kube-apiserver|kubelet|containerd'";
  const before = await on(ada, processes);
  const mover = colleague({ ...shared, SLIPWAY_STATE: '', SLIPWAY_HOME: ada.home });
  await mover.ok('state', 'move', name, '--to', shared.SLIPWAY_STATE!);
  expect(readdirSync(join(ada.home, 'clusters'))).not.toContain(name);

  const login = { accessKeyId: { env: 'AWS_ACCESS_KEY_ID' }, secretAccessKey: { env: 'AWS_SECRET_ACCESS_KEY' } };
  const backups = {
    to: `s3://${s3.bucket}/backups`,
    schedule: '2m',
    s3: { ...login, endpoint: `http://${gateway}:${s3.port}` },
  };
  const { winner, loser, result } = await race([colleague(shared), colleague(shared)], 'third', backups);
  expect(readFileSync(result.json.kubeconfigPath, 'utf8').trim()).toBe((await loser.ok('kubeconfig')).stdout.trim());
  expect((await loser.ok('plan', '-f', cluster.file, '-o', 'json')).json.changes).toEqual([]);
  expect(await on(winner, processes)).toBe(before);

  const bucket = await Bucket.open(s3.bucket, {}, { env: s3.env });
  await eventually(async () => {
    const names = (await bucket.list('backups/', signal)).map(({ key }) => key.slice('backups/'.length));
    const { file } = backupsAmong(names, { name })[0]!;
    const { record } = await readBackup((await bucket.get(`backups/${file}`, signal))!.body, { file, keys });
    expect(record.cluster.spec.backups).toMatchObject(backups);
  });
});

test('status reports a schedule that fails, and apply removes the timer', async () => {
  const runner = colleague(shared);
  await on(
    runner,
    "sed -i 's/^S3_ID=.*/S3_ID=revoked/; s/^DESTINATION=.*/DESTINATION=new/' /etc/slipway/backup/settings; rm /etc/slipway/backup/last",
  );
  await eventually(async () =>
    expect(await findings(runner)).toContainEqual(
      expect.objectContaining({ code: 'BACKUP_FAILING', message: expect.stringContaining('InvalidAccessKeyId') }),
    ),
  );
  cluster.write({});
  await succeeding(applying(runner).done);
  expect(await on(runner, 'systemctl list-units --all --no-legend slipway-backup*; ls /etc/slipway')).not.toContain(
    'backup',
  );
  await runner.ok('delete', name, '--yes');
  expect(await (await Bucket.open(s3.bucket, {}, { env: s3.env })).list('team/', signal)).toEqual([]);
});
