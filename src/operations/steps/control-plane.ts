import type { Task } from '../../engine/step.ts';
import { waitUntil } from '../../engine/wait.ts';
import { type Components, CONTROL_PLANE, failureOf, readComponents } from '../../kubeadm/components.ts';
import { defaultProxyMode, type ProxyMode } from '../../kubeadm/config.ts';
import {
  type Configuration,
  configureControlPlane,
  configureEtcdMachine,
  configureWorker,
  startKubelet,
} from '../../kubeadm/configure.ts';
import { floatingAddressFiles, HOLDERS } from '../../kubeadm/floating-address.ts';
import { found } from '../../kubeadm/founding.ts';
import { initializeCluster } from '../../kubeadm/initialize.ts';
import { messageOf } from '../../model/error.ts';
import { providerName } from '../../spec/groups.ts';
import type { MachineRecord } from '../../state/record.ts';
import { within } from '../../util/deadline.ts';
import { etcdUrlOf, peerUrlOf } from '../clients.ts';
import { controlPlanesOf, etcdMembersOf, externalEtcdOf, isEstablished, isStaying } from '../roster.ts';
import type { Session } from '../session.ts';
import { configuredStamp, coreStamp } from '../stamps.ts';
import { refreshCarried } from './adopted.ts';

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

/** The addresses of the control planes that share a floating address. */
export const peersOf = ({ record }: Session): string[][] =>
  controlPlanesOf(record).flatMap(({ addresses, leaving }) => (addresses && !leaving?.final ? [addresses] : []));

/** With `running`, the machine is in service: it keeps its kubelet's credentials and its place in etcd. */
export async function configure(
  session: Session,
  machine: MachineRecord,
  task: Task,
  running?: Configuration['running'],
): Promise<void> {
  const { record } = session;
  // The API may not come back with these settings, and must not be waited for as if it had.
  if (!isEstablished(record)) await session.update(() => delete record.initialized);
  const node = await session.settings(machine, task);
  const cluster = {
    proxyMode: await resolveProxyMode(session, task),
    allocatesPodRanges: record.adopted?.allocatesPodRanges,
    ...(record.cluster.spec.etcd && { externalEtcd: externalEtcdOf(record).map(etcdUrlOf) }),
  };
  const files = machine.role === 'control-plane' ? floatingAddressFiles(node, peersOf(session)) : [];
  if (machine.role === 'control-plane') await refreshCarried(session, task.signal, running ? undefined : machine);
  const stamp = configuredStamp(record, machine.role);
  const write = { 'control-plane': configureControlPlane, etcd: configureEtcdMachine, worker: configureWorker };
  await write[machine.role](
    session.host(machine),
    { node, cluster, pki: record.pki, files, carried: record.adopted?.files, stamp, running },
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
  return [...(record.cluster.spec.etcd ? [] : ['etcd']), ...CONTROL_PLANE];
}

export async function whyNotServing(
  session: Session,
  machine: MachineRecord,
  outer: AbortSignal,
): Promise<string | undefined> {
  const signal = within(outer, 2000);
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
  await awaitComponents(session, machine, before, task);
}

export async function awaitComponents(
  session: Session,
  machine: MachineRecord,
  before: Components,
  task: Task,
): Promise<void> {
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
      api.text('/readyz', within(task.signal, 3000)).then(
        () => undefined,
        (error: unknown) => `waiting for the endpoint: ${messageOf(error)}`,
      ),
    100,
  );
}

/** One that is in service and stays, if there is such a one. */
export function firstControlPlane(session: Session): MachineRecord {
  const serving = controlPlanesOf(session.record).filter((machine) => !machine.joining && !session.outage(machine));
  const first = serving.find(isStaying) ?? serving[0] ?? controlPlanesOf(session.record)[0];
  if (!first) throw new TypeError('A cluster has at least one control plane.');
  return first;
}

export async function initialize(session: Session, task: Task): Promise<void> {
  await awaitEndpoint(session, task);
  await initializeCluster(session.host(firstControlPlane(session)), task.signal);
  await session.update((record) => {
    record.initialized = configuredStamp(record);
    // Until the first proof, every run installs them anew.
    if (!isEstablished(record)) record.core = coreStamp(record);
  });
}
