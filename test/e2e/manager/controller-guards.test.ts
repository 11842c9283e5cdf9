import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { freePort, startApiServer, type ThrowawayApi } from '../../bed/api-server.ts';
import { startBacking } from '../../bed/backed/index.ts';
import type { Running } from '../../bed/cli.ts';
import { type FakeCloudDirector, startCloudDirector } from '../../bed/cloud-director/index.ts';
import { clusterResource, installManagerOn, type Kubectl, kubectlFor, secret, smallSpec } from '../../bed/manager.ts';

// The engine is the real one. The simulator's VMs never boot, so each cluster stays in the middle of its creation.
const SOON = { timeout: 90_000, interval: 500 };
const REMOVE = { 'slipway.dev/on-delete': 'remove-machines' };
const { signal } = new AbortController();
let server: ThrowawayApi;
let fake: FakeCloudDirector;
let manager: Awaited<ReturnType<typeof installManagerOn>>;
let kubectl: Kubectl;
let port: number;
let replica: Running;

beforeAll(async () => {
  [server, port] = await Promise.all([startApiServer(), freePort()]);
  fake = await startCloudDirector(await startBacking('none'));
  manager = await installManagerOn(server, '-n', 'default', '-n', 'team');
  ({ kubectl } = manager);
  replica = manager.startReplica(`--metrics-port=${port}`);
  await replica.saw(/leads/);
});
afterAll(async () => {
  await manager?.stop();
  await Promise.all([server?.stop(), fake?.stop()]);
});

const find = (name: string, namespace = 'default'): Promise<any> =>
  server.api.find(`/apis/slipway.dev/v1/namespaces/${namespace}/clusters/${name}`, signal);
const reasonOf = (name: string, namespace?: string) => async () =>
  (await find(name, namespace)).status.conditions?.find(({ type }: any) => type === 'Ready').reason;
const vmsOf = (name: string) => fake.site.vApps.find((app) => app.name === name)?.vms ?? [];
const put = (...objects: any[]) => Promise.all(objects.map((object) => server.api.apply(object, signal)));

async function begin(name: string, metadata: { namespace?: string; annotations?: object } = {}): Promise<void> {
  await put(secret(`${name}-credentials`, fake.env, metadata.namespace));
  await put(clusterResource(name, smallSpec(fake.provider), metadata));
  await vi.waitFor(async () => {
    const { status } = await find(name, metadata.namespace);
    expect([vmsOf(name)[0]?.deployed, status.phase], JSON.stringify(status)).toEqual([true, 'Creating']);
  }, SOON);
}

test('its account reaches only the Secrets of its namespaces, and no workload', async () => {
  const as = kubectlFor(manager.account);
  await as(['get', 'secrets', '-n', 'team']);
  for (const what of ['secrets', 'pods'])
    await expect(as(['get', what, '-n', 'kube-system'])).rejects.toThrow('Forbidden');
  await put(clusterResource('outside', {}, { namespace: 'kube-public' }));
  await expect.poll(reasonOf('outside', 'kube-public'), SOON).toBe('NamespaceNotManaged');
});

test("a resource reaches neither the controller's files and variables nor another namespace", async () => {
  const on = (more: object) => smallSpec({ ...fake.provider, ...more });
  await put(secret('theirs', fake.env, 'team'), secret('user', { VCD_USER: fake.env.VCD_USER }));
  await put(
    clusterResource('engine', { provider: { local: {} } }),
    clusterResource('file', on({ password: { file: manager.account } })),
    clusterResource('variable', on({ password: { env: 'CONTROLLERS_OWN' } }), {
      annotations: { 'slipway.dev/secrets': 'user' },
    }),
    clusterResource('neighbour', on({}), { annotations: { 'slipway.dev/secrets': 'theirs' } }),
    clusterResource('even', { ...on({}), controlPlane: { count: 2 } }),
  );
  const names = ['engine', 'file', 'variable', 'neighbour'];
  await expect
    .poll(() => Promise.all(names.map((name) => reasonOf(name)())), SOON)
    .toEqual(['SpecConfined', 'SpecConfined', 'CredentialMissing', 'CredentialMissing']);
  expect(await kubectl(['get', 'slip', 'even'])).toMatch(/Failed .* spec\.controlPlane\.count/);
  expect(await kubectl(['events', '--for=clusters.slipway.dev/variable'])).toContain('CONTROLLERS_OWN is not set');
  const metrics = await (await fetch(`http://127.0.0.1:${port}/metrics`)).text();
  expect(metrics).toContain('slipway_cluster_ready{namespace="default",name="even"} 0');
  expect(metrics).toMatch(/^slipway_manager_leader 1$/m);

  // With no machines there is nothing to confirm.
  await kubectl(['delete', 'slip', ...names, 'even', '--timeout=60s']);
});

test('a pause frees the lock, and no new cluster takes the place of a lost state', async () => {
  await begin('lost');
  await kubectl(['annotate', 'slip', 'lost', 'slipway.dev/paused=yes']);
  await expect.poll(reasonOf('lost'), SOON).toBe('Paused');
  expect(await kubectl(['get', 'lease', 'slipway-lock-lost', '-o=jsonpath={.spec.holderIdentity}'])).toBe('');
  await kubectl(['delete', 'secret', 'slipway-state-lost']);
  await kubectl(['annotate', 'slip', 'lost', 'slipway.dev/paused-']);
  await expect.poll(reasonOf('lost'), SOON).toBe('StateMissing');
});

test('machines go only once that is confirmed and nothing protects them', async () => {
  await begin('doomed');
  await kubectl(['delete', 'slip', 'doomed', '--wait=false']);
  await expect.poll(reasonOf('doomed'), SOON).toBe('DeletionUnconfirmed');
  const protect = (value: boolean) =>
    kubectl(['patch', 'slip', 'doomed', '--type=merge', `-p={"spec":{"deletionProtection":${value}}}`]);
  await protect(true);
  await kubectl(['annotate', 'slip', 'doomed', 'slipway.dev/on-delete=remove-machines']);
  await expect.poll(reasonOf('doomed'), SOON).toBe('DeletionProtected');
  expect(vmsOf('doomed')).toHaveLength(1);
  await protect(false);
  await expect.poll(() => find('doomed'), SOON).toBeUndefined();
  expect(vmsOf('doomed')).toEqual([]);
});

test('removing the namespace or the definition removes no machine, even of a cluster marked for it', async () => {
  await Promise.all([begin('a', { namespace: 'team', annotations: REMOVE }), begin('b', { annotations: REMOVE })]);
  await kubectl(['delete', 'namespace', 'team', '--timeout=120s']);
  await kubectl(['delete', 'crd', 'clusters.slipway.dev', '--timeout=120s']);
  expect([vmsOf('a').length, vmsOf('b').length]).toEqual([1, 1]);
  await kubectl(['get', 'secret', 'slipway-state-b']);
});

test('a new installation takes up the state that was left, and removing the manager removes no machine', async () => {
  const [vm] = vmsOf('b');
  await manager.cli.ok('manager', 'install', `--kubeconfig=${server.kubeconfig}`, '--image=unused', '--replicas=0');
  await begin('b', { annotations: REMOVE });
  await kubectl(['delete', 'namespace', 'slipway-system', '--timeout=120s']);
  await kubectl([
    'delete',
    'clusterroles,clusterrolebindings,rolebindings',
    '-l=app.kubernetes.io/name=slipway-manager',
  ]);
  await replica.saw(/no longer leads/);
  expect(vmsOf('b').map(({ id }) => id)).toEqual([vm!.id]);
  expect((await find('b')).metadata.deletionTimestamp).toBeUndefined();
  await kubectl(['get', 'secret', 'slipway-state-b']);
});
