import type { Task } from '../../engine/step.ts';
import { waitUntil } from '../../engine/wait.ts';
import { gatherFacts } from '../../host/facts.ts';
import type { Components } from '../../kubeadm/components.ts';
import { startKubelet } from '../../kubeadm/configure.ts';
import { floatingAddressFiles, KEEPALIVED_CONFIG } from '../../kubeadm/floating-address.ts';
import { clearEtcd, found, releaseEtcd } from '../../kubeadm/founding.ts';
import { unpublishMachine } from '../../kubeadm/serving-renewal.ts';
import { deleteServingRequests } from '../../kubeadm/serving-requests.ts';
import { reloadKeepalived } from '../../kubeadm/stop.ts';
import { floatingAddress } from '../../node/system/needs.ts';
import type { MachineRecord } from '../../state/record.ts';
import { peerUrlOf } from '../clients.ts';
import { awaitingController, uninitializedNodes } from '../cloud.ts';
import { confirmGeneration } from '../generation.ts';
import type { Condition } from '../planner/work.ts';
import { controlPlanesOf, isEtcdMember, isSettled, requestFor } from '../roster.ts';
import type { Session } from '../session.ts';
import { specInForce } from '../spec-in-force.ts';
import { crossesEtcdMinor } from '../versions.ts';
import { awaitComponents, checkComponents, peersOf } from './control-plane.ts';
import { commitHop } from './hops.ts';
import { memberOn, moveLeadership, requireSpare, someVoter } from './quorum.ts';
import { awaitReturn, baselineOf, drainNode, everyComponentOf, liftCordon, quiesce, whileOut } from './service.ts';

const LOOK_EVERY_MS = 2500;

/** The control planes that serve, with one that is about to. */
const planesWith = (session: Session, newcomer?: MachineRecord): MachineRecord[] =>
  controlPlanesOf(session.record).filter((machine) => isSettled(machine) || machine === newcomer);

async function updateBalancer(session: Session, task: Task, newcomer?: MachineRecord): Promise<void> {
  const backends = planesWith(session, newcomer).map((machine) => requestFor(session.record, machine));
  await session.provider.setBackends?.(backends, task);
}

/** A keepalived that its peers do not know would hear nothing from them, and take the address as well. */
async function updatePeers(session: Session, task: Task, newcomer?: MachineRecord): Promise<void> {
  if (!floatingAddress(specInForce(session.record))) return;
  for (const machine of planesWith(session, newcomer).filter((each) => !session.outage(each))) {
    const files = floatingAddressFiles(await session.settings(machine, task), peersOf(session));
    const config = files.find(({ path }) => path === KEEPALIVED_CONFIG);
    if (config) await reloadKeepalived(session.host(machine), config, task.signal);
  }
}

async function stopAllButEtcd(session: Session, machine: MachineRecord, task: Task): Promise<void> {
  const names = everyComponentOf(session, machine).filter((name) => name !== 'etcd');
  await quiesce(session, machine, names, task);
}

async function removeMember(session: Session, machine: MachineRecord, task: Task): Promise<void> {
  await waitUntil(task, async () => {
    const { client } = await someVoter(session, task.signal, machine);
    const member = memberOn(machine, await client.members(task.signal));
    if (member) await client.remove(member.id, task.signal);
    return undefined;
  });
}

/** Makes the machine a learner that holds etcd's data. A learner has no vote, so its failure costs the cluster nothing. */
async function enrol(session: Session, machine: MachineRecord, task: Task): Promise<void> {
  const { record } = session;
  const { signal } = task;
  const host = session.host(machine);
  const { client } = await someVoter(session, signal, machine);
  const known = memberOn(machine, await client.members(signal));
  if (known?.name && (await gatherFacts(host, signal)).hasEtcdData) return;
  await confirmGeneration(session, signal);
  // A member that has lost its data has forgotten its votes too, so it must come back as another.
  if (known?.name) await removeMember(session, machine, task);
  if (known?.name !== '') await clearEtcd(host, signal);

  const self = { name: machine.name, peerUrl: peerUrlOf(machine) };
  task.progress('adding it to etcd');
  await waitUntil(task, () => client.addLearner(self.peerUrl, signal).then(() => undefined));
  const founders = (await client.members(signal)).flatMap(({ id, name, peerUrls }) =>
    peerUrls.map((peerUrl) => (peerUrl === self.peerUrl ? self : { name: name || id, peerUrl })),
  );
  const { release, spec } = await session.settings(machine, task);
  const existing = { quota: spec.kubernetes.etcd.extraArgs['quota-backend-bytes'] };
  const founding = { clusterId: record.id, image: release.images.etcd.reference, founders, existing };
  await waitUntil(task, () => found(host, self, founding, signal), 0);
}

/** The vote is given only to the static pod, and only once it answers. */
async function promote(session: Session, machine: MachineRecord, since: Components, task: Task): Promise<void> {
  const { signal } = task;
  const own = await session.clients.etcd(machine);
  const { client } = await someVoter(session, signal, machine);
  let nextLook = Date.now() + LOOK_EVERY_MS;
  await waitUntil(task, async () => {
    if (Date.now() >= nextLook) {
      await checkComponents(session, machine, since, signal);
      nextLook = Date.now() + LOOK_EVERY_MS;
    }
    await client.promote((await own.status(signal)).memberId, signal);
    return undefined;
  });
}

export async function admit(session: Session, machine: MachineRecord, task: Task): Promise<void> {
  const { record } = session;
  const host = session.host(machine);
  const isMember = isEtcdMember(record, machine);
  if (machine.role === 'control-plane') {
    // An API server from before would hang on its etcd, and the kubelet on that server.
    await stopAllButEtcd(session, machine, task);
    await updatePeers(session, task, machine);
  }
  if (isMember) {
    if (crossesEtcdMinor(record)) await commitHop(session);
    await enrol(session, machine, task);
    await releaseEtcd(host, task.signal);
  }
  const since = await baselineOf(session, machine, task);
  await startKubelet(host, machine, task.signal);
  if (isMember) await promote(session, machine, since, task);
  await awaitComponents(session, machine, since, task);
  if (machine.role !== 'control-plane') return;
  await commitHop(session);
  await updateBalancer(session, task, machine);
}

export async function settle(session: Session, machine: MachineRecord, task: Task): Promise<void> {
  const { version } = session.record;
  const since = await baselineOf(session, machine, task);
  await awaitReturn(session, machine, { since, version, heard: true }, task);
  // The machine that it replaces is drained next, and those pods need somewhere to go.
  await waitUntil(task, async () => {
    const waiting = await uninitializedNodes(session, task.signal, machine.name);
    return waiting.length > 0 ? awaitingController(waiting) : undefined;
  });
  if (machine.role !== 'etcd') await liftCordon(session, machine, task);
  await session.update(() => {
    delete machine.joining;
    machine.version = version;
  });
}

export async function forgetNode(session: Session, { name }: Pick<MachineRecord, 'name'>, task: Task): Promise<void> {
  const api = await session.clients.endpoint();
  await unpublishMachine(api, name, task.signal);
  await deleteServingRequests(api, name, task.signal);
  // The Node goes last, since a restore finds by it what is still to be forgotten.
  await api.delete(`/api/v1/nodes/${name}`, task.signal);
}

/** Its pods leave first, then its API server, then its vote; the machine itself goes last. */
export async function retire(
  session: Session,
  machine: MachineRecord,
  condition: Condition,
  task: Task,
): Promise<void> {
  const { record, provider } = session;
  // An earlier attempt may have got as far as destroying it.
  const live = condition === 'live' && session.machine(machine) !== undefined;
  const isNode = machine.role !== 'etcd';
  await requireSpare(session, machine, 'remove', task);
  if (!machine.leaving?.final) {
    await whileOut(session, machine, { drain: false }, task, async () => {
      if (isNode) await drainNode(session, machine, task, !live);
      await requireSpare(session, machine, 'remove', task);
    });
    // If this fails the cordon must stay: the mark may be stored all the same, and then no drain follows.
    await session.update(() => Object.assign(machine.leaving ?? {}, { final: true }));
  }
  if (machine.role === 'control-plane') await updateBalancer(session, task);
  if (live && machine.role !== 'worker') await stopAllButEtcd(session, machine, task);
  if (isEtcdMember(record, machine)) {
    await moveLeadership(session, machine, task);
    await removeMember(session, machine, task);
  }
  if (machine.role === 'control-plane') await updatePeers(session, task);
  // A host that did not answer, or is another by now, is never touched.
  const seen = machine.host !== undefined && condition === 'dead' ? undefined : session.machine(machine);
  if (seen) await provider.removeMachine(seen, task);
  if (machine.host === undefined) session.forget(machine);
  if (isNode) await forgetNode(session, machine, task);
  await session.update(() => (record.machines = record.machines.filter((each) => each !== machine)));
}
