import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import * as fs from 'node:fs';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { PassThrough, Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { gunzipSync } from 'node:zlib';
import { afterAll, expect, onTestFinished, test } from 'vitest';
import { selfSigned } from '../../test/fixtures/webhook/certificate.ts';
import { renderReport } from '../diagnosis/report/html.ts';
import { doctor } from '../index.ts';
import type { Diagnosis } from '../model/cause.ts';
import { SlipwayError } from '../model/error.ts';
import { renderDiagnosis } from './render-diagnosis.ts';
import { openSession, runCli } from './run.ts';
import { styleFor } from './text.ts';

const home = fs.mkdtempSync(join(tmpdir(), 'slipway-doctor-'));
afterAll(() => fs.rmSync(home, { recursive: true }));
const at = (name: string) => join(home, name);
const base64 = (value: string) => Buffer.from(value).toString('base64');

async function slipway(args: string[], run: (session: ReturnType<typeof openSession>) => Promise<unknown> = runCli) {
  const [out, err] = [new PassThrough(), new PassThrough()];
  const printed = Promise.all([text(out), text(err)]);
  const terminal = { stdin: Readable.from([]), stdout: out, stderr: err, env: { SLIPWAY_HOME: at('state') } };
  const session = openSession(args, terminal, new AbortController().signal);
  await run(session);
  out.end();
  err.end();
  const [stdout, stderr] = await printed;
  return { code: session.exitCode, stdout, stderr };
}

const random = () => randomBytes(18).toString('base64');
const planted = { secret: `${random()}&?`, variable: random(), token: random(), otherToken: random() };
const forms = Object.values(planted).flatMap((value) => [value, base64(value), encodeURIComponent(value)]);
const STEERING = '<script>alert(1)</script>\u001b[2J\u202e';

/** Serves one node and one crashing pod, whose log quotes every secret. It wants its token, and only reads. */
async function fakeCluster(name: string, forbidden = /^$/) {
  const [now, earlier] = [new Date(), new Date(Date.now() - 3_600_000)].map((time) => time.toISOString());
  const terminated = { exitCode: 1, reason: 'Error', finishedAt: now };
  const lists: Record<string, object[]> = {
    nodes: [
      { metadata: { name: 'n1' }, status: { conditions: [{ type: 'Ready', status: 'True', lastHeartbeatTime: now }] } },
    ],
    secrets: [{ metadata: { name: 'db', namespace: 'shop' }, data: { blob: base64(planted.secret) } }],
    pods: [
      {
        metadata: { name: 'till', namespace: 'shop', creationTimestamp: earlier },
        spec: { nodeName: 'n1', containers: [{ name: 'main', env: [{ name: 'GREETING', value: planted.variable }] }] },
        status: {
          phase: 'Running',
          conditions: [{ type: 'Ready', status: 'False', lastTransitionTime: earlier }],
          containerStatuses: [
            {
              name: 'main',
              ready: false,
              restartCount: 9,
              state: { waiting: { reason: 'CrashLoopBackOff' } },
              lastState: { terminated },
            },
          ],
        },
      },
    ],
  };
  const identity = selfSigned('127.0.0.1');
  const methods = new Set<string | undefined>();
  const server = createServer(identity, ({ url = '', method, headers }, response) => {
    methods.add(method);
    const last = url.split('?')[0]!.split('/').at(-1)!;
    const refuse = (code: number, message: string) =>
      response.writeHead(code).end(JSON.stringify({ kind: 'Status', code, message }));
    if (headers.authorization !== `Bearer ${planted.token}`) refuse(401, 'Unauthorized');
    else if (method !== 'GET' || forbidden.test(last)) refuse(403, `${last} is forbidden`);
    else if (url.includes('/configmaps/')) refuse(404, 'not found');
    else if (last === 'readyz') response.end('readyz check passed');
    else if (last === 'version') response.end('{"gitVersion": "v1.34.3"}');
    else if (last === 'log') response.end(`${now} fatal: no ledger ${STEERING} with ${forms.join(' ')}\n`);
    else response.end(JSON.stringify({ items: lists[last] ?? [] }));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  const cluster = {
    server: `https://127.0.0.1:${(server.address() as AddressInfo).port}`,
    'certificate-authority-data': base64(identity.cert),
  };
  const config = {
    clusters: [{ name: 'c', cluster }],
    contexts: [{ name: 'c', context: { cluster: 'c', user: 'me' } }],
    users: [
      { name: 'me', user: { token: planted.token } },
      { name: 'you', user: { token: planted.otherToken } },
    ],
  };
  fs.writeFileSync(at(name), JSON.stringify(config));
  return { flags: ['--kubeconfig', at(name)], methods };
}

test('a bundle holds no secret, is private, is never overwritten, and gives the live diagnosis', async () => {
  const { flags, methods } = await fakeCluster('admin');
  const [bundle, report] = [at('b.tar.gz'), at('report.html')];
  const saved = await slipway(['support-bundle', ...flags, '--out', bundle, '-o', 'json']);
  expect([saved.code, JSON.parse(saved.stdout)]).toEqual([
    0,
    { path: bundle, bytes: fs.statSync(bundle).size, healthy: false },
  ]);
  expect(fs.statSync(bundle).mode & 0o777).toBe(0o600);
  const bytes = fs.readFileSync(bundle);
  expect(await slipway(['support-bundle', ...flags, '--out', bundle])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('FILE_EXISTS'),
  });
  expect(fs.readFileSync(bundle)).toEqual(bytes);

  const live = await slipway(['doctor', ...flags, '-o', 'json']);
  const offline = await slipway(['doctor', '--from', bundle, '-o', 'json']);
  expect([live.code, offline.code, [...methods]]).toEqual([1, 1, ['GET']]);
  expect(JSON.parse(offline.stdout)).toEqual(JSON.parse(live.stdout));
  expect(await doctor({ from: bundle })).toEqual(JSON.parse(live.stdout));
  expect(JSON.parse(live.stdout).causes[0].subject).toMatchObject({ name: 'till' });

  const shown = await slipway(['doctor', ...flags, '--html', report]);
  const html = fs.readFileSync(report, 'utf8');
  for (const output of [gunzipSync(bytes).toString(), live.stdout, shown.stdout, html]) {
    expect(output).toContain('fatal: no ledger');
    for (const form of forms) expect(output).not.toContain(form);
  }
  for (const output of [live.stdout, shown.stdout, html]) expect(output).not.toMatch(/(?!\n)[\p{Cc}\u202e]/u);
  expect(html).not.toContain('<script');
  expect((await slipway(['doctor', '--from', bundle, '--html', report])).code).toBe(1);
});

test('who may not read Secrets gets a bundle and a warning', async () => {
  const { flags } = await fakeCluster('viewer', /secrets/);
  const { code, stderr } = await slipway(['support-bundle', ...flags, '--out', at('viewer.tar.gz')]);
  expect([code, stderr]).toEqual([0, expect.stringMatching(/SECRETS_UNREAD[^]*secrets is forbidden/)]);
});

test("another tool's bundle with an object out of shape is never healthy, and shows no stack", async () => {
  fs.mkdirSync(at('odd/cluster-resources'), { recursive: true });
  fs.writeFileSync(
    at('odd/cluster-resources/nodes.json'),
    '[{"metadata": {"name": "n"}, "status": {"conditions": 7}}]',
  );
  execFileSync('tar', ['-czf', at('odd.tgz'), '-C', home, 'odd']);
  const { code, stdout } = await slipway(['doctor', '--from', at('odd.tgz'), '-o', 'json']);
  expect([code, JSON.parse(stdout).unchecked]).toEqual([
    1,
    expect.arrayContaining([expect.stringMatching(/^nodes: /)]),
  ]);
});

test.each([
  [['doctor', 'prod', '--from', 'x'], 'USAGE'],
  [['doctor', '--from', 'x', '--probe'], 'USAGE'],
  [['doctor', 'prod', '--kubeconfig', 'x'], 'USAGE'],
  [['doctor'], 'CLUSTER_NOT_FOUND'],
  [['doctor', '--from', at('absent')], 'FILE_NOT_FOUND'],
  [['doctor', '--from', at('notes')], 'NOT_A_BUNDLE'],
  [['doctor', '--html', at('notes')], 'FILE_EXISTS'],
  [['doctor', '--html', at('absent/report.html')], 'FILE_UNWRITABLE'],
  [['support-bundle', '--out', at('absent/b.tar.gz')], 'FILE_UNWRITABLE'],
  [['support-bundle', '--out', at('absent')], 'CLUSTER_NOT_FOUND'],
])('%j is bad input, and leaves no file', async (args, expected) => {
  fs.writeFileSync(at('notes'), 'mine');
  const { code, stdout } = await slipway([...args, '-o', 'json']);
  expect([code, JSON.parse(stdout).error.code]).toEqual([2, expected]);
  expect([fs.readFileSync(at('notes'), 'utf8'), fs.existsSync(at('absent'))]).toEqual(['mine', false]);
});

test('a failed operation shows its bundle and the command that resumes it', async () => {
  const { stdout, stderr } = await slipway(['start', 'prod', '-o', 'json'], (session) =>
    session
      .operate({ doing: 'starting' }, async ({ emit }) => {
        emit({ type: 'bundle-saved', path: '/my state/b.tar.gz' });
        throw new SlipwayError('No.', { code: 'TIMEOUT', fix: 'Wait.' });
      })
      .catch((error) => session.fail(error)),
  );
  expect(JSON.parse(stdout)).toMatchObject({ error: { code: 'TIMEOUT' }, bundle: '/my state/b.tar.gz' });
  expect(stderr).toMatch(/slipway doctor --from '\/my state\/b.tar.gz'\n[^]*\n {2}slipway start prod -o json\n$/);
});

const cause = {
  code: 'CNI_INTERFACE_UNMATCHED',
  summary: 'calico-node crashes on every node.',
  subject: { kind: 'DaemonSet', name: 'calico-node', namespace: 'kube-system' },
  confidence: 'high',
  evidence: [{ source: 'log', text: 'Unable to auto-detect' }],
  effects: ['no pod network', 'the webhook cannot start', 'also: 2 pods are pending'],
  fix: 'set IP_AUTODETECTION_METHOD',
} as const;

test('the text leads from the cause to the fix', () => {
  const diagnosis = { healthy: false, causes: [cause], unchecked: ['etcd was not asked.'] };
  expect(renderDiagnosis(diagnosis, styleFor(new PassThrough(), {}), false)).toBe(`calico-node crashes on every node.
  log: Unable to auto-detect
  -> no pod network -> the webhook cannot start
  also: 2 pods are pending
  fix: set IP_AUTODETECTION_METHOD
  confidence: high, seen directly (CNI_INTERFACE_UNMATCHED, DaemonSet kube-system/calico-node)

Unchecked:
  - etcd was not asked.

Found 1 root cause.`);
});

test('no field of a diagnosis can add markup to the report, which refers to nothing outside itself', () => {
  const page = (each: string) => {
    const fields = { summary: each, fix: each, effects: [each, `also: ${each}`], subject: { kind: each, name: each } };
    const causes = [{ ...cause, ...fields, evidence: [{ source: each, text: each }] }];
    const diagnosis: Diagnosis = { healthy: false, causes, unchecked: [each] };
    return renderReport(diagnosis, { title: each, fromBundle: true, time: new Date(0) });
  };
  const markup = (html: string) => html.match(/<[^>]*>/g);
  expect(markup(page(`"></title></pre>${STEERING}<!--`))).toEqual(markup(page('plain')));
  expect(page('plain')).not.toMatch(/<script|\b(src|href)=|url\(|@import/);
});
