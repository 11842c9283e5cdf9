import type { Task } from '../../engine/step.ts';
import { MANIFESTS } from '../../kubeadm/configure.ts';
import { roomForEtcd } from '../../kubeadm/restore-etcd.ts';
import { SlipwayError } from '../../model/error.ts';
import { clusterSubject, type Finding, isError, machineSubject } from '../../model/finding.ts';
import { floatingAddress } from '../../node/system/needs.ts';
import type { Architecture } from '../../release/release.ts';
import { endpointType } from '../../spec/schema.ts';
import type { ClusterRecord, MachineRecord } from '../../state/record.ts';
import { within } from '../../util/deadline.ts';
import { didYouMean } from '../../util/suggest.ts';
import { quoted } from '../../util/text.ts';
import { checkReleases } from '../change-checks.ts';
import { earlyChecks } from '../early-checks.ts';
import { staleState } from '../generation.ts';
import { ofOwnership } from '../hazards.ts';
import { type Observation, observe } from '../observe.ts';
import { controlPlanesOf, etcdMembersOf } from '../roster.ts';
import { reviseRoster } from '../revise.ts';
import { Session } from '../session.ts';
import type { Restored } from './record.ts';
import { type Declared, ofKeyless, type Roster, rosterFor, withStrays } from './roster.ts';
import { ofOtherCluster } from './source.ts';

const ANSWER_DEADLINE_MS = 3000;
/** For etcd's log, which it lays out ahead. */
const SPARE_BYTES = 2 ** 28;

export interface Basis {
  readonly restored: Restored;
  readonly isStored: boolean;
  readonly declared: Declared;
  /** Every machine that the user may name as gone. */
  readonly known: readonly MachineRecord[];
  readonly snapshotBytes: number;
}

export interface Checked extends Roster {
  readonly seen: Observation;
  readonly architectures: readonly Architecture[];
}

/** The members that the old etcd lists, where one still answers, and that Slipway knows nothing of. */
async function strangers(session: Session, { known }: Basis, outer: AbortSignal): Promise<string[]> {
  const signal = within(outer, ANSWER_DEADLINE_MS);
  const { record } = session;
  const lists = await Promise.allSettled(
    etcdMembersOf(record)
      .filter((machine) => machine.addresses && !session.outage(machine))
      .map(async (machine) => (await session.clients.etcd(machine)).members(signal)),
  );
  const addresses = [...known, ...record.machines].flatMap(
    (each) => each.addresses ?? session.machine(each)?.addresses ?? [],
  );
  const isKnown = (url: string): boolean => addresses.includes(new URL(url).hostname.replace(/^\[|\]$/g, ''));
  const members = lists.flatMap((list) => (list.status === 'fulfilled' ? list.value : []));
  return [...new Set(members.filter(({ name, peerUrls }) => name && !peerUrls.some(isKnown)).map(({ name }) => name))];
}

function ofDeclared({ record }: Session, { declared, known }: Basis, unknown: readonly string[]): Finding[] {
  const machines = [...known, ...record.machines];
  const names = [...machines.flatMap(({ name, host }) => [name, ...(host ? [host] : [])]), ...unknown];
  const mistyped = declared.gone.find((each) => !names.includes(each) && !record.restore?.gone.includes(each));
  if (mistyped !== undefined) {
    throw new SlipwayError(`The cluster has had no machine ${quoted(mistyped)}.`, {
      code: 'MACHINE_NOT_FOUND',
      subject: machineSubject(mistyped),
      fix: `${didYouMean(mistyped, names)}Give --gone the name or the address of one of its machines.`,
      badInput: true,
    });
  }
  return unknown
    .filter((name) => !declared.all && !declared.gone.includes(name))
    .map((name) => ({
      code: 'MACHINE_UNACCOUNTED',
      severity: 'error',
      subject: machineSubject(name),
      message: `etcd lists a member ${name}, which was added after the backup. It may still serve the old data.`,
      fix: `Add -f with a spec that lists its host. If it is gone for good or powered off, add --gone ${name}.`,
    }));
}

async function ofRoom(session: Session, seen: Observation, needed: number, signal: AbortSignal): Promise<Finding[]> {
  const members = etcdMembersOf(session.record).filter(({ name }) => seen.facts.has(name));
  const free = await Promise.all(members.map((member) => roomForEtcd(session.host(member), signal)));
  const inMiB = (bytes: number): string => `${Math.ceil(bytes / 2 ** 20)} MiB`;
  return members.flatMap(({ name }, index): Finding[] => {
    const room = free[index] ?? needed;
    if (!(room < needed)) return [];
    const message = `${name} has ${inMiB(room)} free for /var/lib/etcd, and needs ${inMiB(needed)} beside the data that is kept.`;
    return [
      { code: 'DISK_FULL', severity: 'error', subject: machineSubject(name), message, fix: 'Free some space there.' },
    ];
  });
}

function ofBalancer(before: ClusterRecord, after: ClusterRecord): Finding[] {
  const { endpoint } = after.cluster.spec;
  const hostsOf = (record: ClusterRecord): string =>
    controlPlanesOf(record)
      .filter(({ joining }) => !joining)
      .map(({ host, name }) => host ?? name)
      .join(', ');
  if (!endpoint || endpointType(endpoint) !== 'external' || hostsOf(before) === hostsOf(after)) return [];
  return [
    {
      code: 'BALANCER_BACKENDS',
      severity: 'warning',
      subject: clusterSubject(after.cluster.metadata.name),
      message: `Slipway does not manage the load balancer at ${endpoint.host}, and the control planes change.`,
      fix: `Give it exactly these now: ${hostsOf(after)}. The restore waits for it.`,
    },
  ];
}

/** A control plane that is set up from nothing has none of the user's static pods. */
function ofOwnHolder({ adopted, cluster, id, machines }: ClusterRecord, { facts }: Observation): Finding[] {
  const { endpoint, controlPlane } = cluster.spec;
  if (!adopted || !endpoint || endpointType(endpoint) !== 'external') return [];
  if (controlPlane.files.some(({ path }) => path.startsWith(MANIFESTS))) return [];
  return machines
    .filter(({ name, role }) => role === 'control-plane' && facts.get(name)?.stamps.cluster !== id)
    .map(({ name }) => ({
      code: 'STATIC_PODS_NOT_RESTORED',
      severity: 'warning',
      subject: machineSubject(name),
      message: `${name} is set up anew, and gets none of your own static pods: no backup holds them.`,
      fix: `If one of them, such as kube-vip, holds ${endpoint.host}, add -f with its manifest in spec.controlPlane.files. The restore waits for that address.`,
    }));
}

/** The early checks of a create, on the machines that the cluster will have. */
function rehearse(
  old: Session,
  machines: MachineRecord[],
  basis: Basis,
  task: Task,
): Promise<[Finding[], Observation]> {
  const { signal } = task;
  const record = { ...old.record, machines };
  return Session.over(old.context, record, async (session) => {
    const ofProvider = await session.provider.check(signal);
    const seen = await observe(session, signal);
    const release = { id: 'release', title: '', subject: clusterSubject(session.name), run: () => Promise.resolve() };
    const prepares = machines
      .filter(({ role }) => role !== 'worker')
      .map(({ name }) => ({ ...release, id: `prepare/${name}` }));
    const found = await Promise.all([
      earlyChecks(session, seen, prepares, task),
      checkReleases(session, seen, [release], signal),
      ofRoom(session, seen, 2 * basis.snapshotBytes + SPARE_BYTES, signal),
    ]);
    const problems = [...seen.inventory.machines.flatMap(({ problem }) => problem ?? []), ...seen.problems];
    const foreign = machines.flatMap((machine) => ofOwnership(record, machine, seen) ?? []);
    const ofEndpoint = [...ofBalancer(old.record, record), ...ofOwnHolder(record, seen)];
    return [[...ofProvider, ...problems, ...foreign, ...found.flat(), ...ofEndpoint], seen];
  });
}

/** Looks at the old machines and the new, and changes none. The session's record is left with both. */
export async function checkRestore(session: Session, basis: Basis, task: Task): Promise<Checked> {
  const { record, name } = session;
  const { signal } = task;
  if (record.machines.some(({ host }) => host === undefined)) {
    const inventory = await session.observe(signal);
    const [namesake] = basis.isStored ? [] : inventory.namesakes;
    if (namesake !== undefined) {
      const message = `The provider holds another cluster named "${name}": its id is ${namesake}, and the backup's is ${record.id}.`;
      throw ofOtherCluster(name, message, 'Give a backup of that cluster, or delete it first.');
    }
    record.machines = withStrays(record, inventory);
  }
  record.machines = reviseRoster(record, basis.restored.previous);
  const seen = await observe(session, signal);
  const roster = rosterFor(record, seen, basis.declared);
  const findings = [
    ...(basis.isStored ? staleState(record, seen.facts.values()) : []),
    ...ofDeclared(session, basis, await strangers(session, basis, signal)),
    ...roster.findings,
    ...ofKeyless(seen.inventory, basis.known, roster.machines),
  ];
  if (findings.some(isError)) return { ...roster, seen, findings, architectures: [] };

  const [rehearsed, { facts }] = await rehearse(session, structuredClone(roster.machines), basis, task);
  const floating = floatingAddress(record.cluster.spec);
  const holds = [...seen.facts.values()].some(({ addresses }) =>
    addresses.some(({ cidr }) => cidr.startsWith(`${floating}/`)),
  );
  // An old control plane gives the address up when it is stopped.
  findings.push(...rehearsed.filter(({ code }) => !(holds && code === 'FLOATING_ADDRESS_IN_USE')));
  const architectures = new Set([...facts.values()].map(({ architecture }) => architecture as Architecture));
  return { ...roster, seen, findings, architectures: [...architectures] };
}
