// Drains and etcd's membership against real servers that run as plain processes. The test plays the kubelets.
import { execFileSync, spawn } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { waitUntil } from '../../../src/engine/wait.ts';
import { cordon, drain, isCordonedBySlipway, uncordon } from '../../../src/kube/drain.ts';
import { saveSnapshot } from '../../../src/kube/etcd-snapshot.ts';
import { EtcdClient } from '../../../src/kube/etcd.ts';
import { checkDrains, checkRemovedApis } from '../../../src/kube/upgrade-checks/index.ts';
import { freePort, startApiServer, type ThrowawayApi, unpack } from '../../bed/api-server.ts';
import { cachedRelease } from '../../bed/cluster.ts';
import { assertSealed } from '../../bed/seal.ts';
import { selfSigned } from '../../fixtures/webhook/certificate.ts';

const signal = new AbortController().signal;
const task = () => ({ signal: AbortSignal.timeout(90_000), progress: () => undefined });
const eventually = (work: () => Promise<unknown>) => waitUntil(task(), () => work().then(() => undefined));

test('an etcd member is added as a learner, promoted, made leader, and outlives the first', async () => {
  assertSealed();
  const directory = mkdtempSync(join(tmpdir(), 'slipway-etcd-'));
  onTestFinished(() => rmSync(directory, { recursive: true, force: true, maxRetries: 5 }));
  const program = unpack((await cachedRelease()).images.etcd, 'etcd', directory);
  const { cert, key } = selfSigned('127.0.0.1');
  writeFileSync(join(directory, 'crt'), cert);
  writeFileSync(join(directory, 'key'), key);
  const [peerA, peerB] = [`http://127.0.0.1:${await freePort()}`, `http://127.0.0.1:${await freePort()}`];
  const start = async (name: string, peer: string, cluster: string, state: string) => {
    const url = `https://127.0.0.1:${await freePort()}`;
    const flags = `--name=${name} --cert-file=crt --key-file=key --listen-client-urls=${url} --advertise-client-urls=${url}
      --listen-peer-urls=${peer} --initial-advertise-peer-urls=${peer} --initial-cluster=${cluster} --initial-cluster-state=${state}`;
    const child = spawn(program, flags.split(/\s+/), { cwd: directory, stdio: 'ignore', env: {} });
    const client = new EtcdClient({ url, ca: cert });
    onTestFinished(() => (child.kill('SIGKILL'), client.close()));
    return client;
  };

  const a = await start('a', peerA, `a=${peerA}`, 'new');
  await eventually(() => a.call('kv/put', { key: btoa('kept'), value: btoa('x'.repeat(300_000)) }, signal));
  const { memberId: first } = await a.status(signal);
  const { id, members } = await a.addLearner(peerB, signal);
  expect(members.find((member) => member.id === id)).toMatchObject({ name: '', isLearner: true });
  expect((await a.addLearner(peerB, signal)).id).toBe(id);
  await expect(a.addLearner('http://127.0.0.1:1', signal)).rejects.toMatchObject({ transient: true });
  await expect(a.promote(id, signal)).rejects.toMatchObject({ transient: true });

  const b = await start('b', peerB, `a=${peerA},b=${peerB}`, 'existing');
  await eventually(() => a.promote(id, signal));
  await a.promote(id, signal);
  await eventually(() => b.read(signal));
  await expect(b.moveLeader(id, signal)).rejects.toMatchObject({ transient: true });
  await eventually(() => a.moveLeader(id, signal));
  await a.moveLeader(id, signal);
  await eventually(() => b.remove(first, signal));
  await b.remove(first, signal);
  expect(await b.members(signal)).toMatchObject([{ name: 'b', isLearner: false }]);

  const path = join(directory, 'snapshot.db');
  const { sha256 } = await saveSnapshot(b, path, task());
  expect(execFileSync('sha256sum', [path]).toString()).toContain(sha256);
  expect(readFileSync(path).includes('kept')).toBe(true);
});

describe('on an API server of 1.33', () => {
  let server: ThrowawayApi;
  beforeAll(async () => {
    server = await startApiServer('1.33.4', { 'runtime-config': 'admissionregistration.k8s.io/v1beta1=true' });
  });
  afterAll(() => server?.stop());

  const PODS = '/api/v1/namespaces/default/pods';
  const getNode = (name: string) => server.api.get<any>(`/api/v1/nodes/${name}`, signal);
  const setStatus = (path: string, status: object) => server.api.patch(`${path}/status`, { status }, 'merge', signal);
  const readiness = (status: string) => ({ conditions: [{ type: 'Ready', status }] });
  const addNode = (name: string, spec = {}) =>
    server.api.create('/api/v1/nodes', { metadata: { name }, spec, status: readiness('True') }, signal);
  const addPod = async (name: string, nodeName: string, metadata = {}, status = {}) => {
    const spec = { nodeName, terminationGracePeriodSeconds: 0, containers: [{ name: 'main', image: 'none' }] };
    await server.api.create(PODS, { metadata: { name, labels: { on: nodeName }, ...metadata }, spec }, signal);
    await setStatus(`${PODS}/${name}`, { phase: 'Running', ...readiness('True'), ...status });
  };
  const addBudget = async (name: string, minAvailable: number, expectedPods: number) => {
    const path = '/apis/policy/v1/namespaces/default/poddisruptionbudgets';
    const spec = { minAvailable, selector: { matchLabels: { on: name } } };
    await server.api.create(path, { metadata: { name }, spec }, signal);
    const counted = async () => (await server.api.get<any>(`${path}/${name}`, signal)).status.expectedPods;
    await expect.poll(counted, { timeout: 60_000 }).toBe(expectedPods);
  };
  const podsOn = async (node: string) =>
    (await server.api.list<any>(`${PODS}?labelSelector=on%3D${node}`, signal)).map(({ metadata }) => metadata.name);

  test("a user's own cordon is kept, and Slipway's is lifted", async () => {
    await Promise.all([addNode('theirs', { unschedulable: true }), addNode('ours')]);
    for (const name of ['theirs', 'ours', 'ours', 'absent']) await cordon(server.api, name, signal);
    expect(isCordonedBySlipway(await getNode('ours'))).toBe(true);
    for (const name of ['theirs', 'ours', 'absent']) await uncordon(server.api, name, signal);
    const [theirs, ours] = await Promise.all([getNode('theirs'), getNode('ours')]);
    expect([theirs.spec.unschedulable, ours.spec.unschedulable]).toEqual([true, undefined]);
    expect(isCordonedBySlipway(ours)).toBe(false);
  });

  test('a drain leaves only what belongs to the node or has finished', async () => {
    await addNode('plain');
    await addPod('bare', 'plain');
    await addPod('done', 'plain', {}, { phase: 'Succeeded' });
    await addPod('static', 'plain', { annotations: { 'kubernetes.io/config.mirror': 'x' } });
    await drain(server.api, 'plain', { timeoutMs: 30_000 }, task());
    expect(await podsOn('plain')).toEqual(['done', 'static']);
  });

  test('a budget that can never be met is found first, ends a drain early, and holds no dead node', async () => {
    await addNode('strict');
    await addPod('only', 'strict');
    await addBudget('strict', 1, 1);
    expect(await checkDrains(server.api, ['strict'], signal)).toMatchObject([
      { code: 'BUDGET_UNMEETABLE' },
      { code: 'POD_UNMANAGED' },
    ]);
    await expect(drain(server.api, 'strict', { timeoutMs: 600_000 }, task())).rejects.toThrow(
      /default\/only .* default\/strict .*never/,
    );
    await setStatus('/api/v1/nodes/strict', readiness('Unknown'));
    await drain(server.api, 'strict', { timeoutMs: 600_000 }, task());
  });

  test('a budget that waits for another pod is tried until the deadline, and that pod is named', async () => {
    await addNode('waiting');
    await addPod('healthy', 'waiting');
    await addPod('sick', 'elsewhere', { labels: { on: 'waiting' } }, readiness('False'));
    await addBudget('waiting', 1, 2);
    await expect(drain(server.api, 'waiting', { timeoutMs: 1500 }, task())).rejects.toMatchObject({
      code: 'DRAIN_BLOCKED',
      message: expect.stringMatching(/default\/healthy .* default\/waiting .*sick: not ready/),
    });
    const draining = drain(server.api, 'waiting', { timeoutMs: 60_000 }, task());
    await setStatus(`${PODS}/sick`, readiness('True'));
    await draining;
    expect(await podsOn('waiting')).toEqual(['sick']);
  });

  test('a request for an API that 1.34 removes is found', async () => {
    const check = () => checkRemovedApis([server.api], { from: '1.33.4', to: '1.34.3' }, signal);
    expect(await check()).toEqual([]);
    await server.api.get('/apis/admissionregistration.k8s.io/v1beta1/validatingadmissionpolicies', signal);
    await expect.poll(check, { timeout: 20_000 }).toMatchObject([{ code: 'API_REMOVED' }]);
  });
});
