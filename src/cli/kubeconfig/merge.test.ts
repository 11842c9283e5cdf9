import * as fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterEach, beforeEach, expect, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { defaultKubeconfigs, mergeKubeconfig, unmergeKubeconfig } from './merge.ts';

const credentials = (name = 'dev', ca = 'Q0E=', server = 'https://127.0.0.1:6443') => ({
  name,
  content: stringify({
    clusters: [{ name, cluster: { server, 'certificate-authority-data': ca } }],
    users: [{ name: 'admin', user: { 'client-key-data': 'S0VZ' } }],
  }),
});
const THEIRS = `# my clusters
apiVersion: v1
kind: Config
clusters:
- name: work # the big one
  cluster:
    server: https://work.example
users:
- name: me
  user:
    token: "0123"
contexts:
- name: work
  context:
    cluster: work
    user: me
current-context: work
`;
let home: string;
let file: string;
const read = (path = file) => fs.readFileSync(path, 'utf8');
beforeEach(() => {
  home = fs.mkdtempSync(join(tmpdir(), 'slipway-merge-'));
  file = join(home, 'config');
});
afterEach(() => fs.rmSync(home, { recursive: true }));

test.each([
  ['YAML', THEIRS],
  ['CRLF', THEIRS.replaceAll('\n', '\r\n')],
  ['JSON', `${JSON.stringify(parse(THEIRS), null, 2)}\n`],
])('merging and unmerging leaves %s, its link and its mode as they were', async (_name, content) => {
  fs.writeFileSync(join(home, 'real'), content);
  fs.chmodSync(join(home, 'real'), 0o640);
  fs.symlinkSync('real', file);
  expect(await mergeKubeconfig([file], credentials(), false)).toEqual({ file, context: 'slipway-dev', current: false });
  await mergeKubeconfig([file], credentials('dev', 'Q0E=', 'https://127.0.0.1:7443'), false);
  expect(parse(read())).toMatchObject({
    clusters: [{ name: 'work' }, { name: 'slipway-dev', cluster: { server: 'https://127.0.0.1:7443' } }],
    users: [{ name: 'me' }, { name: 'slipway-dev', user: { 'client-key-data': 'S0VZ' } }],
    contexts: [{ name: 'work' }, { context: { cluster: 'slipway-dev', user: 'slipway-dev' } }],
    'current-context': 'work',
  });
  expect(await unmergeKubeconfig(file, credentials())).toBe(true);
  expect([read(), fs.readlinkSync(file), fs.statSync(file).mode & 0o777]).toEqual([content, 'real', 0o640]);
  expect(fs.readdirSync(home)).toEqual(['config', 'real']);
});

test.each([undefined, '', '# nothing yet\n', 'clusters: null\nusers: []\ncurrent-context: ""\n'])(
  'an empty kubeconfig (%j) gets the context as its current one',
  async (content) => {
    if (content !== undefined) fs.writeFileSync(file, content, { mode: 0o600 });
    await mergeKubeconfig([file], credentials(), false);
    expect(parse(read())).toMatchObject({ 'current-context': 'slipway-dev', users: [{ name: 'slipway-dev' }] });
    expect([fs.statSync(file).mode & 0o777, read().includes('# nothing')]).toEqual([0o600, content?.[0] === '#']);
  },
);

test('entries of the same name for another cluster are neither replaced nor removed', async () => {
  await mergeKubeconfig([file], credentials('dev', 'T1RIRVI='), false);
  const before = read();
  await expect(mergeKubeconfig([file], credentials(), true)).rejects.toMatchObject({ code: 'KUBECONFIG_CONFLICT' });
  expect([await unmergeKubeconfig(file, credentials()), read()]).toEqual([false, before]);
});

test.each(['token: SECRET\n  : [', 'kind: Pod\n', '- a\n', 'clusters: 3\n'])(
  'refuses %j untouched',
  async (content) => {
    fs.writeFileSync(file, content);
    const refusal = { code: 'KUBECONFIG_UNUSABLE', message: expect.not.stringContaining('SECRET') };
    await expect(mergeKubeconfig([file], credentials(), false)).rejects.toMatchObject(refusal);
    expect(read()).toBe(content);
  },
);

test('merges at the same time all arrive', async () => {
  await Promise.all(['a', 'b', 'c'].map((name) => mergeKubeconfig([file], credentials(name), false)));
  expect(parse(read()).contexts).toHaveLength(3);
});

test('several files count as one, and those in the state directory are passed over', async () => {
  const second = join(home, 'second');
  fs.writeFileSync(file, '');
  fs.writeFileSync(second, THEIRS);
  const paths = defaultKubeconfigs({ KUBECONFIG: `/state/clusters/dev/kubeconfig:${file}::${second}` }, '/state');
  expect(await mergeKubeconfig(paths, credentials(), false)).toMatchObject({ file, current: false });
  await mergeKubeconfig(paths, credentials(), true);
  expect(parse(read(second))['current-context']).toBe('slipway-dev');
  expect(defaultKubeconfigs({ HOME: '/h', KUBECONFIG: '/state/clusters/a/kubeconfig' }, '/state')).toEqual([
    '/h/.kube/config',
  ]);
});
