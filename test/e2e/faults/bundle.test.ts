import { randomBytes } from 'node:crypto';
import { existsSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { measured, PROBE_IMAGE, TestCluster } from '../../bed/cluster.ts';

let cluster: TestCluster;
let failed: Awaited<ReturnType<TestCluster['cli']['run']>>;
const at = (name: string) => join(cluster.cli.directory, name);
const contentOf = (bundle: string) => gunzipSync(readFileSync(bundle)).toString();
const base64 = (text: string) => Buffer.from(text).toString('base64');
const verdict = ({ healthy, causes }: any) => ({
  healthy,
  causes: causes.map(({ code, subject }: any) => ({ code, subject })),
});

beforeAll(async () => {
  cluster = new TestCluster('bundle', { kubernetes: { apiServer: { extraArgs: { 'no-such-flag': 'x' } } } });
  failed = await cluster.cli.run('apply', '-f', cluster.file, '-o', 'json', '--timeout', '3m');
  cluster.write({});
  await cluster.apply();
});
afterAll(() => cluster.dispose());

test('a failed apply leaves a bundle that names the cause, and says how to resume', async () => {
  const { bundle } = failed.json;
  expect([failed.code, bundle], failed.stderr).toEqual([1, expect.stringContaining(cluster.stateDirectory)]);
  expect(failed.stderr).toContain(`doctor --from ${bundle}`);
  expect(failed.stderr).toContain(`apply -f ${cluster.file}`);
  const { code, json } = await cluster.cli.run('doctor', '--from', bundle, '-o', 'json');
  expect([code, JSON.stringify(json.causes?.[0])]).toEqual([1, expect.stringContaining('no-such-flag')]);
});

test('planted secrets appear nowhere, and the bundle gives the live diagnosis', async () => {
  const [inSecret, inVariable, inKubeconfig] = [1, 2, 3].map(() => `${randomBytes(18).toString('base64')}+/`) as [
    string,
    string,
    string,
  ];
  const config = parse(readFileSync(join(cluster.stateDirectory, 'kubeconfig'), 'utf8'));
  const adminKey: string = config.users[0].user['client-key-data'];
  config.users.push({ name: 'colleague', user: { token: inKubeconfig } });
  writeFileSync(at('kubeconfig'), stringify(config));

  const script = [
    'for each in "$FIRST" "$SECOND"; do echo "saw $each"; printf %s "$each" | base64; done',
    'cat /notes/log; echo "fatal: no ledger on $METHOD"; exit 1',
  ].join('\n');
  const env = [
    { name: 'FIRST', valueFrom: { secretKeyRef: { name: 'planted', key: 'blob' } } },
    { name: 'SECOND', value: inVariable },
    { name: 'METHOD', value: 'interface=eth0' },
  ];
  const volumeMounts = [{ name: 'notes', mountPath: '/notes' }];
  const container = { name: 'main', image: await PROBE_IMAGE(), command: ['sh', '-c', script], env, volumeMounts };
  // These come from the machine's disk, so that only the kubeconfig can tell that they are secret.
  const machine = cluster.machine('cp-1');
  const notes = (...lines: string[]) =>
    cluster.on(machine, `mkdir -p /var/notes; printf '%s\\n' '${lines.join("' '")}' >/var/notes/log`);
  await notes(inKubeconfig, adminKey.slice(100, 300), encodeURIComponent(inSecret));
  await cluster.kubectl(
    ['apply', '-f', '-'],
    [
      { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'planted' }, stringData: { blob: inSecret } },
      {
        apiVersion: 'v1',
        kind: 'Pod',
        metadata: { name: 'till' },
        spec: { containers: [container], volumes: [{ name: 'notes', hostPath: { path: '/var/notes' } }] },
      },
    ],
  );
  const restarts = ['get', 'pod', 'till', '-o', 'jsonpath={.status.containerStatuses[0].restartCount}'];
  await expect
    .poll(async () => Number(await cluster.kubectl(restarts)), { timeout: 120_000, interval: 1000 })
    .toBeGreaterThan(1);
  const raw = await cluster.kubectl(['logs', 'till']);
  for (const secret of [inSecret, inVariable, inKubeconfig]) expect(raw).toContain(secret);

  const expectClean = (text: string, secrets: string[]) => {
    expect(text).toContain('no ledger on interface=eth0');
    const forms = secrets.flatMap((secret) => [secret, base64(secret), encodeURIComponent(secret)]);
    expect(forms.filter((form) => text.includes(form))).toEqual([]);
  };
  const { pki } = cluster.state.state;
  const keys = [adminKey.slice(150, 250), pki.encryptionKey, pki.ca.key.split('\n')[2]];

  await cluster.cli.ok('support-bundle', '--kubeconfig', at('kubeconfig'), '--out', at('foreign.tar.gz'));
  expectClean(contentOf(at('foreign.tar.gz')), [inSecret, inVariable, inKubeconfig, ...keys]);

  const own = await cluster.cli.ok('support-bundle', '--out', at('own.tar.gz'), '-o', 'json');
  measured(`support-bundle of ${own.json.bytes} bytes`, own.seconds);
  expect(statSync(at('own.tar.gz')).mode & 0o777).toBe(0o600);
  expectClean(contentOf(at('own.tar.gz')), [inSecret, inVariable, ...keys]);
  expect(contentOf(at('own.tar.gz'))).toContain(`host-collectors/journald/${machine}/kubelet.txt`);

  const live = await cluster.cli.run('doctor', '-o', 'json', '--html', at('report.html'));
  const offline = await cluster.cli.run('doctor', '--from', at('own.tar.gz'), '-o', 'json');
  expect([live.code, live.json.causes?.[0]?.subject.name], live.stdout).toEqual([1, 'till']);
  expect(verdict(offline.json)).toEqual(verdict(live.json));
  for (const output of [live.stdout, readFileSync(at('report.html'), 'utf8')])
    expectClean(output, [inSecret, inVariable]);
});

test('delete removes the bundles that failures left', async () => {
  expect(existsSync(failed.json.bundle)).toBe(true);
  await cluster.cli.ok('delete', cluster.name, '--yes');
  expect(existsSync(failed.json.bundle)).toBe(false);
});
