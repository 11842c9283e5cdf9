import { type ChildProcess, spawn } from 'node:child_process';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { backupsAmong } from '../../../src/backup/place.ts';
import { readBackup } from '../../../src/backup/read.ts';
import { keepTimerState } from '../../../src/backup/timer-state.ts';
import { AGE_PATH, installTimer, removeTimer, timerReport, type TimerSettings } from '../../../src/backup/timer.ts';
import { runScript, tryScript } from '../../../src/host/script.ts';
import { ENCRYPTION_CONFIG } from '../../../src/kubeadm/api-server.ts';
import { encryptionConfig } from '../../../src/kubeadm/encryption.ts';
import { judgeSchedule } from '../../../src/operations/schedule/health.ts';
import { Bucket } from '../../../src/s3/bucket.ts';
import { decode } from '../../../src/state/format.ts';
import { RECORD_FORMAT } from '../../../src/state/record.ts';
import { generateKey } from '../../../src/util/age.ts';
import { mapLimit } from '../../../src/util/concurrency.ts';
import { cachedAge } from '../../bed/age.ts';
import { freePort, unpack } from '../../bed/api-server.ts';
import { cachedRelease } from '../../bed/cluster.ts';
import { FolderHost } from '../../bed/folder-host.ts';
import { startRelay } from '../../bed/relay.ts';
import { startS3, type TestS3 } from '../../bed/s3.ts';
import { selfSigned } from '../../fixtures/webhook/certificate.ts';

// The timer's script on three control planes that are folders, with a real etcd, age, curl and S3 server.

const { signal } = new AbortController();
const WEEK = 168 * 3_600_000;
const record = decode(RECORD_FORMAT, fs.readFileSync('test/fixtures/formats/state-1.json', 'utf8'), 'sample', 'sample');
record.cluster.spec.backups = { schedule: 'weekly', to: '/srv', encrypt: true, recipients: [], retention: 2, s3: {} };
const key = await generateKey();
const hosts = ['cp-1', 'cp-2', 'cp-3'].map((name) => new FolderHost(name, record.id));
const first = hosts[0]!;
let s3: TestS3;
let bucket: Bucket;
let etcd: ChildProcess;

const login = ({ AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY } = s3.reader) => ({
  accessKeyId: AWS_ACCESS_KEY_ID,
  secretAccessKey: AWS_SECRET_ACCESS_KEY,
});
const settings = (to: string, more: Partial<TimerSettings> = {}): TimerSettings => ({
  name: 'sample',
  id: record.id,
  to,
  periodMs: WEEK,
  retention: 2,
  recipients: [key.recipient],
  s3: { endpoint: s3.secure.endpoint, ca: fs.readFileSync(s3.secure.caFile, 'utf8'), credentials: login(s3.env) },
  proxy: {},
  ...more,
});
const tick = (host: FolderHost) =>
  tryScript(host, { purpose: 'tick', text: 'sh /etc/slipway/backup/backup.sh run' }, signal);
const warnings = async () =>
  judgeSchedule('sample', WEEK, new Map([['cp-1', await timerReport(first, signal)]])).map(({ message }) => message);
const old = (day: number, ending = '-scheduled.tar.gz.age') => `sample-2020010${day}T000000Z-3f0c5a52${ending}`;

beforeAll(async () => {
  const [port, peerPort, dead] = [await freePort(), await freePort(), await freePort()];
  const tls = selfSigned('127.0.0.1');
  const [cert, keyFile] = (['cert', 'key'] as const).map(
    (name) => (first.write(name, tls[name]), join(first.root, name)),
  );
  const url = `https://127.0.0.1:${port}`;
  const flags = `--data-dir=${first.root}/data --listen-client-urls=${url} --advertise-client-urls=${url} --unsafe-no-fsync
    --listen-peer-urls=http://127.0.0.1:${peerPort} --cert-file=${cert} --key-file=${keyFile} --trusted-ca-file=${cert} --client-cert-auth`;
  const program = unpack((await cachedRelease()).images.etcd, 'etcd', first.root);
  etcd = spawn(program, flags.split(/\s+/), { stdio: 'ignore', env: {} });
  s3 = await startS3();
  bucket = await Bucket.open(s3.bucket, {}, { env: s3.env });
  const command = [
    `servers=https://127.0.0.1:${dead},${url}`,
    `cafile=${cert}`,
    `certfile=${cert}`,
    `keyfile=${keyFile}`,
  ];
  for (const host of hosts) {
    host.write(
      '/etc/kubernetes/manifests/kube-apiserver.yaml',
      command.map((flag) => `    - --etcd-${flag}\n`).join(''),
    );
    host.write(ENCRYPTION_CONFIG, encryptionConfig(record.pki));
    host.write(AGE_PATH, fs.readFileSync((await cachedAge()).path));
    await runScript(host, { purpose: 'keep the state', text: keepTimerState(record) }, signal);
  }
});
afterAll(async () => {
  etcd?.kill('SIGKILL');
  await s3?.stop();
  await vi.waitFor(() => hosts.forEach((host) => host.remove()));
});

test('three control planes write one backup that Slipway reads, and remove only old scheduled ones', async () => {
  const folder = "it's a/b+c ü&$x/";
  const others = [old(1, '.tar.gz.age'), old(1).replace('3f0c5a52', '00000000'), 'sample-notes.txt'];
  // They fill the first page of a listing.
  others.push(...Array.from({ length: 1000 }, (_, index) => `sample-1-${index}`));
  await mapLimit([...others, old(1), old(2), old(3)], 8, (name) => bucket.put(folder + name, Buffer.from('x'), signal));
  for (const host of hosts) await installTimer(host, settings(`s3://${s3.bucket}/${folder}`), 'stamp', signal);
  for (let round = 0; round < 2; round++) {
    expect(await Promise.all(hosts.map(tick))).toMatchObject(hosts.map(() => ({ exitCode: 0 })));
  }
  const names = (await bucket.list(folder, signal)).map((each) => each.key.slice(folder.length));
  const { file } = backupsAmong(names, { name: 'sample', id: record.id })[0]!;
  expect(names.toSorted()).toEqual([...others, old(3), file].toSorted());
  const backup = await readBackup((await bucket.get(folder + file, signal))!.body, { file, keys: [key] });
  expect([backup.record, backup.snapshot.size > 10_000]).toEqual([record, true]);
  for (const host of hosts) expect(await timerReport(host, signal)).toMatchObject({ lastAgo: expect.any(Number) });
  expect(fs.readdirSync(join(first.root, 'var/lib'))).toEqual([]);
});

test('settings that do not work are refused with the reason, and those from before stay', async () => {
  const before = first.read('/etc/slipway/backup/settings');
  const good = settings(`s3://${s3.bucket}/refused`);
  for (const [s3Settings, reason] of [
    [{ ...good.s3, credentials: login() }, 'HTTP 403 AccessDenied'],
    [{ ...good.s3, credentials: { ...login(), secretAccessKey: 'long'.repeat(20) } }, 'SignatureDoesNotMatch'],
    [{ ...good.s3, ca: undefined }, 'certificate'],
  ] as const) {
    await expect(installTimer(first, { ...good, s3: s3Settings }, 'other', signal)).rejects.toMatchObject({
      finding: { evidence: [{ text: expect.stringContaining(reason) }] },
    });
  }
  expect([first.read('/etc/slipway/backup/settings'), first.read('/etc/slipway/stamps/backups')]).toEqual([
    before,
    'stamp\n',
  ]);
});

test('a failure is reported, removes nothing, and leaves the turn to another control plane', async () => {
  const relay = await startRelay(s3.port);
  for (const day of [1, 2, 3]) await bucket.put(`failing/${old(day)}`, Buffer.from('x'), signal);
  const given = settings(`s3://${s3.bucket}/failing`, { s3: { endpoint: relay.endpoint, credentials: login(s3.env) } });
  for (const host of hosts) await installTimer(host, given, 'stamp', signal);
  relay.meddle = async ({ method }, response, pass) =>
    method === 'PUT' ? void response.writeHead(403).end('<Error><Code>QuotaExceeded</Code></Error>') : pass();
  expect((await tick(first)).exitCode).toBe(1);
  expect([await warnings(), (await bucket.list('failing/', signal)).length]).toEqual([
    [expect.stringContaining('HTTP 403 QuotaExceeded')],
    3,
  ]);
  relay.meddle = undefined;
  expect((await tick(hosts[1]!)).stdout).toContain('Wrote');
  expect([(await tick(first)).stdout, await warnings()]).toEqual(['', []]);
  await relay.stop();
  first.write('/etc/slipway/backup/last', String(Math.floor((Date.now() - 2 * WEEK) / 1000)));
  expect((await warnings())[0]).toContain('The last scheduled backup is 336h old');
});

test("none is made while the state lacks an adopted cluster's own keys", async () => {
  const host = hosts[2]!;
  const path = '/etc/kubernetes/own keys.yaml';
  const configOf = (secret: string) => `kind: EncryptionConfiguration\nsecret: ${secret}\n`;
  const keep = (secret: string) => {
    const files = [{ path, mode: '0600', content: btoa(configOf(secret)) }];
    const text = keepTimerState({ ...record, adopted: { files, allocatesPodRanges: true, inherited: [] } });
    return runScript(host, { purpose: 'keep the state', text }, signal);
  };
  await installTimer(host, settings(join(host.root, 'adopted')), 'stamp', signal);
  host.write(path, configOf('new'));
  await keep('old');
  expect((await tick(host)).stderr).toContain('slipway backup sample');
  await keep('new');
  expect((await tick(host)).stdout).toContain('Wrote');
});

test('a directory takes a plain archive, but none whose state lacks the key of the Secrets', async () => {
  const directory = join(first.root, "my $backups's");
  await installTimer(first, settings(directory, { recipients: [] }), 'stamp', signal);
  first.write(ENCRYPTION_CONFIG, encryptionConfig({ encryptionKey: 'newer' }));
  expect([(await tick(first)).stderr, fs.readdirSync(directory)]).toEqual([expect.stringContaining('out of date'), []]);
  first.write(ENCRYPTION_CONFIG, encryptionConfig(record.pki));
  await tick(first);
  await removeTimer(first, signal);
  const [file = ''] = fs.readdirSync(directory);
  const backup = await readBackup(Readable.from([fs.readFileSync(join(directory, file))]), { file, keys: [] });
  expect([backup.record.id, fs.existsSync(join(first.root, 'etc/slipway/backup'))]).toEqual([record.id, false]);
});
