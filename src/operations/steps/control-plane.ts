import type { Task } from '../../engine/step.ts';
import { waitUntil } from '../../engine/wait.ts';
import { type Components, failureOf, readComponents } from '../../kubeadm/components.ts';
import { defaultProxyMode, type ProxyMode } from '../../kubeadm/config.ts';
import { configureControlPlane, configureEtcdMachine, startKubelet } from '../../kubeadm/configure.ts';
import { floatingAddressFiles, HOLDERS } from '../../kubeadm/floating-address.ts';
import { found } from '../../kubeadm/founding.ts';
import { initializeCluster } from '../../kubeadm/initialize.ts';
import { messageOf } from '../../model/error.ts';
import { providerName } from '../../spec/groups.ts';
import type { MachineRecord } from '../../state/record.ts';
import { etcdUrlOf, peerUrlOf } from '../clients.ts';
import { controlPlanesOf, etcdMembersOf } from '../roster.ts';
import type { Session } from '../session.ts';
import { configuredStamp } from '../stamps.ts';

const FIRST_LOOK_MS = 6000;
const LOOK_EVERY_MS = 2500;

async function resolveProxyMode(session: Session, { signal }: Task): Promise<ProxyMode> {
  const { record } = session;
  if (record.proxyMode) return record.proxyMode;
  // Machines that the provider makes are alike, so they need not be waited for.
  const telling = record.machines.filter(({ role, host }) => host !== undefined || role !== 'worker');
  const kernels = await Promise.all(telling.map(async (machine) => (await session.facts(machine, signal)).kernel));
  const sameNft = record.releaseSource === 'packages' && providerName(record.cluster.spec) === 'local';
  const mode = record.cluster.spec.kubernetes.kubeProxy.mode ?? defaultProxyMode(record.version, kernels, sameNft);
  await session.update(() => (record.proxyMode = mode));
  return mode;
}

export async function configure(session: Session, machine: MachineRecord, task: Task): Promise<void> {
  const { record } = session;
  // The API may not come back with these settings, and must not be waited for as if it had.
  await session.update(() => delete record.initialized);
  const node = await session.settings(machine, task);
  const cluster = {
    proxyMode: await resolveProxyMode(session, task),
    ...(record.cluster.spec.etcd && { externalEtcd: etcdMembersOf(record).map(etcdUrlOf) }),
  };
  const planes = controlPlanesOf(record).map(({ addresses = [] }) => addresses);
  const files = machine.role === 'etcd' ? [] : floatingAddressFiles(node, planes);
  const configuration = { node, cluster, pki: record.pki, files, stamp: configuredStamp(record) };
  await (machine.role === 'etcd' ? configureEtcdMachine : configureControlPlane)(
    session.host(machine),
    configuration,
    task.signal,
  );
}

export async function foundEtcd(session: Session, task: Task): Promise<void> {
  const { record } = session;
  const members = etcdMembersOf(record);
  if (record.etcd.founders.length === 0) {
    await session.update(
      ({ etcd }) => (etcd.founders = members.map((member) => ({ name: member.name, peerUrl: peerUrlOf(member) }))),
    );
  }
  const { founders } = record.etcd;
  await Promise.all(
    members.map(async (member) => {
      const { release } = await session.settings(member, task);
      const founding = { clusterId: record.id, image: release.images.etcd.reference, founders };
      const self = { name: member.name, peerUrl: peerUrlOf(member) };
      await waitUntil(task, () => found(session.host(member), self, founding, task.signal), 0);
    }),
  );
  await session.update(({ etcd }) => (etcd.formed = true));
}

/** In the order in which they depend on each other. */
export function componentsOf({ record }: Session, { role }: MachineRecord): string[] {
  if (role !== 'control-plane') return role === 'etcd' ? ['etcd'] : [];
  return [...(record.cluster.spec.etcd ? [] : ['etcd']), 'kube-apiserver', 'kube-controller-manager', 'kube-scheduler'];
}

async function whyNotServing(
  session: Session,
  machine: MachineRecord,
  outer: AbortSignal,
): Promise<string | undefined> {
  const signal = AbortSignal.any([outer, AbortSignal.timeout(2000)]);
  try {
    if (machine.role === 'etcd') await (await session.clients.etcd(machine)).read(signal);
    else await (await session.clients.apiServer(machine)).text('/readyz', signal);
    return undefined;
  } catch (error) {
    const failing = [...messageOf(error).matchAll(/\[-\](\S+)/g)].map(([, name]) => name);
    const what = machine.role === 'etcd' ? 'etcd' : 'the API server';
    return failing.length > 0
      ? `${what} is not ready: ${failing.slice(0, 3).join(', ')}`
      : `waiting for ${what}: ${messageOf(error)}`;
  }
}

/** Throws when one of the machine's components has kept failing since `before`. Returns those that do not run. */
export async function checkComponents(
  session: Session,
  machine: MachineRecord,
  before: Components,
  signal: AbortSignal,
): Promise<string[]> {
  const names = componentsOf(session, machine);
  const now = await readComponents(session.host(machine), signal, before);
  const failure = failureOf(machine.name, [...names, ...HOLDERS], before, now);
  if (failure) throw failure;
  return names.filter((name) => !now.containers.get(name)?.running);
}

/** Starts the kubelet and returns once the machine's server answers, or at once when a component cannot start. */
export async function startComponents(session: Session, machine: MachineRecord, task: Task): Promise<void> {
  const host = session.host(machine);
  const before = await readComponents(host, task.signal);
  await startKubelet(host, machine, task.signal);
  let nextLook = Date.now() + FIRST_LOOK_MS;
  await waitUntil(task, async () => {
    const missing = await whyNotServing(session, machine, task.signal);
    if (missing !== undefined && Date.now() < nextLook) return missing;
    nextLook = Date.now() + LOOK_EVERY_MS;
    const idle = await checkComponents(session, machine, before, task.signal);
    return idle.length > 0 ? `waiting for ${idle.join(', ')} to start` : missing;
  });
}

export async function awaitEndpoint(session: Session, task: Task): Promise<void> {
  const api = await session.clients.endpoint();
  await waitUntil(
    task,
    () =>
      api.text('/readyz', AbortSignal.any([task.signal, AbortSignal.timeout(3000)])).then(
        () => undefined,
        (error: unknown) => `waiting for the endpoint: ${messageOf(error)}`,
      ),
    100,
  );
}

export function firstControlPlane({ record }: Session): MachineRecord {
  const [first] = controlPlanesOf(record);
  if (!first) throw new TypeError('A cluster has at least one control plane.');
  return first;
}

export async function initialize(session: Session, task: Task): Promise<void> {
  await awaitEndpoint(session, task);
  await initializeCluster(session.host(firstControlPlane(session)), task.signal);
  await session.update((record) => (record.initialized = configuredStamp(record)));
}
