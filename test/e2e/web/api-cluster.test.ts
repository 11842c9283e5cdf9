import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { TestCluster } from '../../bed/cluster.ts';
import { Client, serveProgram } from '../../bed/serve.ts';

const cluster = new TestCluster('api');
const { name, cli } = cluster;
const settings = (value: string) =>
  `{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {colour: ${value}}}`;
const text = `
metadata: {name: ${name}}
spec:
  kubernetes: {version: 1.34.3}
  release: {source: packages}
  addons: [{name: settings, manifest: settings.yaml}]
`;

test('a real cluster is created, edited, backed up, restored and deleted through the API', async () => {
  const server = await serveProgram(cli);
  onTestFinished(async () => {
    await server.stop();
    await cluster.dispose();
  });
  const api = new Client(server.url, server.token, { tenant: 'default' });
  const get = async (part: string) => {
    const reply = await api.get(`/clusters/${name}/${part}`);
    expect(reply.status, String(reply.bytes)).toBe(200);
    return reply;
  };

  const source = { text, files: { 'settings.yaml': settings('red') } };
  const { json: plan } = await api.post('/plans', { source });
  expect(plan, JSON.stringify(plan.findings)).toMatchObject({ ok: true, exists: false });
  const events = await api.events(await api.start({ kind: 'apply', source, plan: plan.plan }));
  expect(events.at(-1).operation).toMatchObject({ failure: null, result: { proof: { ok: true } } });
  expect(events).toContainEqual(
    expect.objectContaining({ type: 'step-finished', subject: { kind: 'Machine', name: `${name}-cp-1` } }),
  );
  expect((await get('status')).json).toMatchObject({ healthy: true });
  expect((await get('diagnosis')).json.causes).toEqual([]);
  expect((await get('certificates')).json).toMatchObject({ ok: true });
  expect(String((await get('kubeconfig')).bytes).trim()).toBe((await cli.ok('kubeconfig', name)).stdout.trim());
  const bundle = join(cli.directory, 'bundle.tar.gz');
  writeFileSync(bundle, (await get('bundle')).bytes);
  expect((await cli.run('doctor', '--from', bundle, '-o', 'json')).json.causes).toEqual([]);

  const { backup } = await api.operate({ kind: 'backup', cluster: name });
  expect((await get('backups')).json.backups).toMatchObject([{ file: backup, encrypted: true }]);

  const stored = { text: (await get('spec')).json.yaml };
  expect((await api.post('/plans', { source: stored })).json).toMatchObject({ ok: true, exists: true, changes: [] });
  const edit = await api.operate({
    kind: 'apply',
    source: { ...stored, files: { 'settings.yaml': settings('blue') } },
    yes: true,
  });
  expect(JSON.stringify(edit.changes)).toContain('settings');
  const colour = () => cluster.kubectl(['get', 'configmap', 'settings', '-o=jsonpath={.data.colour}']);
  expect(await colour()).toBe('blue');

  await api.operate({ kind: 'restore', cluster: name, backup, yes: true });
  expect(await colour()).toBe('red');

  await api.operate({ kind: 'stop', cluster: name });
  expect((await get('status')).json.machines).toMatchObject([{ state: 'stopped' }]);
  await api.operate({ kind: 'delete', cluster: name, yes: true });
  expect((await api.get('/clusters')).json.clusters).toEqual([]);
});
