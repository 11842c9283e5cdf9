import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { connectionFromKubeconfig } from '../../../src/kube/foreign.ts';
import { runController } from '../../../src/manager/controller.ts';
import { RECORD_FORMAT } from '../../../src/state/record.ts';
import { SecretStore } from '../../../src/state/secrets.ts';
import { startApiServer, type ThrowawayApi } from '../../bed/api-server.ts';
import { CACHE } from '../../bed/cli.ts';
import { clusterResource, installManagerOn } from '../../bed/manager.ts';
import { SimulatedMachines } from '../../bed/simulated-machines.ts';
import { simulatedSpec } from '../../sim/spec.ts';

// What the controller decides over days, on simulated machines.
const SOON = { timeout: 60_000, interval: 200 };
const { signal } = new AbortController();
const machines = new SimulatedMachines(10);
let server: ThrowawayApi;
let manager: Awaited<ReturnType<typeof installManagerOn>>;
let store: SecretStore<ReturnType<typeof RECORD_FORMAT.parse>>;
let stop: (() => Promise<void>) | undefined;

async function restart(ownCa = ''): Promise<void> {
  await stop?.();
  const [connection, stopping] = [await connectionFromKubeconfig(manager.account), new AbortController()];
  const places = { home: join(manager.cli.directory, 'manager'), cacheDirectory: CACHE, env: {} };
  const settings = { ...places, providers: ['cloudDirector'], mirrors: [], intervalMs: 500, log: () => undefined };
  const running = runController(
    { ...connection, ca: `${connection.ca}\n${ownCa}` },
    { ...settings, operations: machines },
    stopping.signal,
  );
  stop = () => (stopping.abort(), running);
}

beforeAll(async () => {
  server = await startApiServer();
  manager = await installManagerOn(server);
  store = new SecretStore(server.api, 'default', RECORD_FORMAT, { home: manager.cli.home });
  await restart();
});
afterAll(async () => {
  await stop?.();
  await Promise.all([manager?.stop(), server?.stop()]);
});

const statusOf = async (name: string): Promise<any> =>
  (await server.api.get<any>(`/apis/slipway.dev/v1/namespaces/default/clusters/${name}`, signal)).status;
const workersOf = async (name: string) =>
  (await store.read(name))!.value.machines.flatMap((each) => (each.role === 'worker' ? each.name.slice(-1) : []));
async function put(name: string, spec: object, expected: object, metadata?: object): Promise<void> {
  const { generation } = (await server.api.apply(clusterResource(name, spec, metadata), signal)).metadata;
  await expect.poll(() => statusOf(name), SOON).toMatchObject({ observedGeneration: generation, ...expected });
}

test('a failed machine is reported, and replaced only with spec.repair and within its limit', async () => {
  await put('a', simulatedSpec(3), { phase: 'Ready', machines: '6/6' });
  machines.states.set('a-general-1', 'not-ready').set('a-general-2', 'not-ready');
  await expect.poll(() => statusOf('a'), SOON).toMatchObject({ phase: 'Degraded', machines: '4/6' });
  const repair = { unhealthyTimeout: '1s', maxUnhealthy: '1' };
  await put('a', simulatedSpec(3, { repair }), { message: expect.stringContaining('none is replaced') });
  expect(await workersOf('a')).toEqual(['1', '2', '3']);
  machines.states.delete('a-general-2');
  await expect.poll(() => workersOf('a'), SOON).toEqual(['2', '3', '4']);
});

test('an edit that is refused stops neither repair nor renewal, and can be taken back', async () => {
  const good = simulatedSpec(1, { repair: {} });
  await put('b', good, { phase: 'Ready' });
  await put('b', { ...good, controlPlane: { count: 2 } }, { phase: 'Failed', appliedGeneration: 1 });
  machines.states.set('b-general-1', 'missing');
  machines.daysLeft.set('b', 40);
  await restart();
  await expect.poll(async () => [await workersOf('b'), machines.daysLeft.has('b')], SOON).toEqual([['2'], false]);
  await put('b', good, { phase: 'Ready', appliedGeneration: 3 });
});

test('an edit reaches a cluster that is stuck, and waits for a command that holds the lock', async () => {
  machines.stuck.add('c');
  await put('c', simulatedSpec(1), { phase: 'Creating', message: 'c-cp-1: making it' });
  machines.stuck.delete('c');
  await put('c', simulatedSpec(2), { phase: 'Ready', machines: '5/5' });
  const lock = await store.lock('c', 'backup');
  await put('c', simulatedSpec(3), { phase: 'Updating', message: expect.stringContaining('running backup') });
  await lock.release();
  await expect.poll(() => statusOf('c'), SOON).toMatchObject({ phase: 'Ready', machines: '6/6' });
});

test('the controller does not delete the cluster that it runs in', async () => {
  await put('d', simulatedSpec(1), { phase: 'Ready' }, { annotations: { 'slipway.dev/on-delete': 'remove-machines' } });
  await restart((await store.read('d'))!.value.pki.ca.certificate);
  await manager.kubectl(['delete', 'slip', 'd', '--wait=false']);
  await expect.poll(async () => (await statusOf('d')).message, SOON).toContain('does not delete it');
  await manager.kubectl(['annotate', '--overwrite', 'slip', 'd', 'slipway.dev/on-delete=keep-machines']);
  await manager.kubectl(['wait', '--for=delete', 'slip/d', '--timeout=60s']);
  expect(await workersOf('d')).toEqual(['1']);
});

test('a condition says that spec.gitops is not carried out, unless Flux has brought the resource', async () => {
  const spec = simulatedSpec(1, { gitops: { repository: 'https://git.invalid/fleet' } });
  const standing = async () => (await statusOf('g')).conditions.find(({ type }: any) => type === 'GitOps');
  await put('g', spec, { phase: 'Ready' });
  expect(await standing()).toMatchObject({ status: 'False', message: expect.stringContaining('slipway apply g') });
  await manager.kubectl(['label', 'slip', 'g', 'kustomize.toolkit.fluxcd.io/name=flux-system']);
  await expect.poll(standing, SOON).toMatchObject({ status: 'True', reason: 'FromGit' });
  await put('g', simulatedSpec(1), { phase: 'Ready' });
  expect(await standing()).toBeUndefined();
});

test("a state that was edited by hand reaches no further than a resource's spec", async () => {
  await put('e', simulatedSpec(1), { phase: 'Ready' });
  const lock = await store.lock('e', 'edit');
  const { value, revision } = (await store.read('e'))!;
  value.cluster.spec.provider.cloudDirector!.password = { file: manager.account };
  await lock.write(value, revision).finally(() => lock.release());
  await expect.poll(async () => (await statusOf('e')).message, SOON).toContain('did not come with the spec');
});
