import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, expect, test, vi } from 'vitest';
import { connectionFromKubeconfig } from '../../../src/kube/foreign.ts';
import { runController } from '../../../src/manager/controller.ts';
import { SlipwayError } from '../../../src/model/error.ts';
import type { Finding } from '../../../src/model/finding.ts';
import { type ClusterRecord, RECORD_FORMAT } from '../../../src/state/record.ts';
import { clustersPath } from '../../../src/state/secrets-resource.ts';
import { SecretStore } from '../../../src/state/secrets.ts';
import { startApiServer, type ThrowawayApi } from '../../bed/api-server.ts';
import { CACHE } from '../../bed/cli.ts';
import { clusterResource, installManagerOn } from '../../bed/manager.ts';
import { SimulatedMachines } from '../../bed/simulated-machines.ts';
import { simulatedSpec } from '../../sim/spec.ts';

// What happens to a cluster while the controller does not look, on simulated machines.
const SOON = { timeout: 30_000, interval: 200 };
const { signal } = new AbortController();
const stopping = new AbortController();
const machines = new SimulatedMachines(10);
let server: ThrowawayApi;
let manager: Awaited<ReturnType<typeof installManagerOn>>;
let store: SecretStore<ClusterRecord>;
let running: Promise<void> | undefined;

beforeAll(async () => {
  server = await startApiServer();
  manager = await installManagerOn(server);
  store = new SecretStore(server.api, 'default', RECORD_FORMAT, { home: manager.cli.home });
  const places = { home: join(manager.cli.directory, 'manager'), cacheDirectory: CACHE, env: {} };
  const settings = { ...places, providers: ['cloudDirector'], mirrors: [], intervalMs: 300, log: () => undefined };
  const connection = await connectionFromKubeconfig(manager.account);
  running = runController(connection, { ...settings, operations: machines }, stopping.signal);
});
afterEach(() => vi.restoreAllMocks());
afterAll(async () => {
  stopping.abort();
  await running;
  await Promise.all([manager?.stop(), server?.stop()]);
});

const reaches = (name: string, status: object) =>
  expect.poll(() => server.api.get(clustersPath('default', name), signal), SOON).toMatchObject({ status });
const put = (name: string, spec: object) => server.api.apply(clusterResource(name, spec), signal);

async function setPhase(name: string, phase: ClusterRecord['phase']): Promise<void> {
  const lock = await vi.waitFor(() => store.lock(name, 'edit'), SOON);
  const { value, revision } = (await store.read(name))!;
  await lock.write({ ...value, phase }, revision).finally(() => lock.release());
}

test('a state that is taken away just before an apply has the lock gives way to no new cluster', async () => {
  await put('moved', simulatedSpec(1));
  await reaches('moved', { phase: 'Ready' });
  const apply = machines.apply.bind(machines);
  vi.spyOn(machines, 'apply').mockImplementationOnce(async (context, request) => {
    const lock = await store.lock('moved', 'move');
    await lock.remove().finally(() => lock.release());
    return apply(context, request);
  });
  await put('moved', simulatedSpec(2));
  await reaches('moved', { phase: 'Failed', message: expect.stringContaining('is missing') });
  expect(await store.read('moved')).toBeUndefined();
});

const pause = (name: string, change: string) => manager.kubectl(['annotate', 'slip', name, change]);

test.each([
  ['paused', () => pause('paused', 'slipway.dev/paused=yes'), () => pause('paused', 'slipway.dev/paused-')],
  ['stopped', () => setPhase('stopped', 'stopped'), () => setPhase('stopped', 'created')],
])('the time for which a cluster was %s does not count towards a repair', async (name, leave, resume) => {
  await put(name, simulatedSpec(3, { repair: { unhealthyTimeout: '30m' } }));
  await reaches(name, { phase: 'Ready' });
  const [status, replace] = [vi.spyOn(machines, 'status'), vi.spyOn(machines, 'machine')];
  const looks = (): number => status.mock.calls.filter(([, cluster]) => cluster === name).length;
  const afterLooks = (count: number, before = looks()) => vi.waitUntil(() => looks() >= before + count, SOON);
  const now = Date.now.bind(Date);
  const skip = (hours: number) => vi.spyOn(Date, 'now').mockImplementation(() => now() + hours * 3_600_000);

  machines.states.set(`${name}-general-1`, 'not-ready');
  await reaches(name, { phase: 'Degraded' });
  await leave();
  await (name === 'paused' ? reaches(name, { phase: 'Paused' }) : afterLooks(2));
  skip(1);
  await resume();
  await afterLooks(3);
  expect(replace).not.toHaveBeenCalled();

  skip(2);
  await expect.poll(() => replace.mock.calls[0]?.[1], SOON).toMatchObject({ name, machines: [`${name}-general-1`] });
  await reaches(name, { phase: 'Ready' });
});

test('the columns show the diagnosed cause, and not the symptom that a look or an operation began with', async () => {
  await put('sick', simulatedSpec(1));
  await reaches('sick', { phase: 'Ready' });
  const about = { severity: 'error', subject: { kind: 'Cluster', name: 'sick' }, fix: 'Mend it.' } as const;
  const findings: Finding[] = [
    { ...about, code: 'API_UNREACHABLE', message: 'The API is unavailable.' },
    { ...about, code: 'COMPONENT_CRASHING', message: 'etcd keeps crashing.' },
  ];
  const { status } = machines;
  vi.spyOn(machines, 'status').mockImplementation(async (...given) => ({ ...(await status(...given)), findings }));
  const ready = { type: 'Ready', reason: 'ComponentCrashing', message: expect.stringContaining('API is unavailable') };
  const conditions = expect.arrayContaining([expect.objectContaining(ready)]);
  await reaches('sick', { phase: 'Degraded', message: 'etcd keeps crashing.', conditions });

  const evidence = [{ source: 'likely cause', text: 'The disk is full' }];
  const failure = new SlipwayError('A wait has run out of time.', { ...about, code: 'TIMEOUT', evidence });
  vi.spyOn(machines, 'apply').mockRejectedValue(failure);
  await put('sick', simulatedSpec(2));
  await reaches('sick', { phase: 'Failed', message: 'The disk is full' });
});
