import type { Found, FoundMachine } from '../../adopt/found.ts';
import { runSteps } from '../../engine/run.ts';
import type { Task } from '../../engine/step.ts';
import { runScript } from '../../host/script.ts';
import { findingOf, SlipwayError } from '../../model/error.ts';
import { clusterSubject, type Finding, machineSubject } from '../../model/finding.ts';
import { claimLines } from '../../node/prepare.ts';
import type { NodeHint } from '../../providers/provider.ts';
import { cloudOf, groupsOf, providerName, shapeOf } from '../../spec/groups.ts';
import { parseCluster } from '../../spec/load.ts';
import type { Cluster, Group, HostEntry } from '../../spec/schema.ts';
import type { ClusterRecord, MachineRecord } from '../../state/record.ts';
import { mapLimit } from '../../util/concurrency.ts';
import { plural } from '../../util/words.ts';
import type { Context } from '../context.ts';
import { machineStep } from '../planner/work.ts';
import { findGroup, requestFor } from '../roster.ts';
import { Session } from '../session.ts';
import { configuredStamp } from '../stamps.ts';
import type { Binding, Login } from './request.ts';

const AT_ONCE = 8;

/** The file's group of each machine, if that can be told of all: the other tools put its name in their machines'. */
export function groupsByName(file: Cluster, { machines }: Found): ((machine: FoundMachine) => string) | undefined {
  const { workers } = file.spec;
  const groupOf = ({ name, role, entry }: FoundMachine): string | undefined => {
    if (role !== 'worker') return role;
    const listing = workers.find(({ hosts }) => hosts?.some(({ address }) => address === entry.address));
    const made = workers.filter(({ hosts }) => !hosts).toSorted((a, b) => b.name.length - a.name.length);
    const naming = made.find((group) => `-${name}-`.includes(`-${group.name}-`));
    return (listing ?? naming ?? (made.length === 1 ? made[0] : undefined))?.name;
  };
  return machines.every(groupOf) ? (machine): string => groupOf(machine) ?? '' : undefined;
}

const hintOf = ({ name, addresses, node }: FoundMachine): NodeHint => ({
  name,
  addresses,
  providerId: node?.spec?.providerID,
  systemUuid: node?.status?.nodeInfo?.systemUUID,
});

/** The spec that was found, under the file's provider. A group that the file has made for it loses its `hosts`. */
function underProvider(found: Cluster, file: Cluster, login: Login): Cluster {
  const { spec } = found;
  const convert = <G extends Group>(name: string, group: G): G => {
    const stated = findGroup(file, name);
    if (!stated || stated.hosts) return group;
    const { machine, zones, pool, rollout, os } = stated;
    const { users, ntpServers, trustedCa } = os;
    const made = { count: group.hosts?.length, machine, zones, pool, rollout };
    return { ...group, ...made, hosts: undefined, os: { ...group.os, users, ntpServers, trustedCa } };
  };
  const waits = groupsOf(spec).some(
    ({ group }) =>
      ({ ...spec.kubernetes.kubelet.extraArgs, ...group.kubelet.extraArgs })['cloud-provider'] === 'external',
  );
  // The cluster keeps the cloud controller and the storage driver that it has.
  const kept = { cloudController: waits && 'external', csi: { enabled: false } };
  const provider = { [providerName(file.spec)]: { ...cloudOf(file.spec), ...kept, ssh: login } };
  const groups = {
    controlPlane: convert('control-plane', spec.controlPlane),
    etcd: spec.etcd && convert('etcd', spec.etcd),
    workers: spec.workers.map((group) => convert(group.name, group)),
  };
  return parseCluster(JSON.parse(JSON.stringify({ ...found, spec: { ...spec, provider, ...groups } })));
}

/**
 * Looks for the VM behind each machine that the file has its provider make. Changes nothing. Unless all are found, the
 * machines stay hosts, and the warning says why.
 */
export async function findBindings(
  context: Context,
  { asHosts, found, file, login }: { asHosts: ClusterRecord; found: Found; file: Cluster; login: Login },
  { signal }: Task,
): Promise<{ record: ClusterRecord; binding?: Binding; findings: Finding[] }> {
  const provider = providerName(file.spec);
  const subject = clusterSubject(asHosts.cluster.metadata.name);
  const record = { ...structuredClone(asHosts), cluster: underProvider(asHosts.cluster, file, login) };
  const entries = new Map<string, { hint: NodeHint; entry: HostEntry }>();
  const locate = async (session: Session, recorded: MachineRecord): Promise<MachineRecord> => {
    const { host: _host, hostPort: _port, ...machine } = recorded;
    const group = findGroup(record.cluster, machine.group);
    const seen = found.machines.find(({ name }) => name === machine.name);
    if (!group || group.hosts || !seen) return recorded;
    const vm = await session.provider.locate?.(hintOf(seen), signal);
    if (!vm) {
      const fix = 'Check that the file names the place where it runs, and that the account may see it.';
      const problem = { code: 'MACHINE_NOT_FOUND', subject: machineSubject(machine.name), fix } as const;
      throw new SlipwayError(`Provider ${provider} finds no VM behind ${machine.name}.`, problem);
    }
    // The login stays with the machine, so that a later file need not have it.
    const { user, port, keyFile, passphrase, sudoPassword, jump } = login;
    entries.set(machine.name, {
      hint: hintOf(seen),
      entry: { user, port, keyFile, passphrase, sudoPassword, jump, ...seen.entry },
    });
    const providerId = seen.node?.spec?.providerID;
    return {
      ...machine,
      identity: vm.identity,
      shape: shapeOf(record.cluster.spec, group),
      ...(providerId && { providerId }),
    };
  };
  try {
    record.machines = await Session.over(context, record, (session) =>
      mapLimit(record.machines, AT_ONCE, (machine) => locate(session, machine)),
    );
  } catch (error) {
    signal.throwIfAborted();
    const { message, fix } = findingOf(error);
    const warning: Finding = {
      code: 'ADOPT_NOT_CARRIED',
      severity: 'warning',
      subject,
      message: `The file's provider is ${provider}, and the machines are adopted as existing hosts, which Slipway cannot replace: ${message}`,
      fix: `${fix} Or go on, and use the spec that this command writes.`,
    };
    return { record: asHosts, findings: [warning] };
  }
  const bound: Finding = {
    code: 'ADOPT_BINDS_MACHINES',
    severity: 'warning',
    subject,
    message: `The cluster takes ${plural(entries.size, 'VM')} as its own, which \`delete\`, scaling down and replacing destroy.`,
    fix: 'From now on, use the spec that this command writes. To keep them as hosts that are only reset, leave the file out.',
  };
  record.initialized = configuredStamp(record);
  return { record, binding: { asHosts, entries }, findings: entries.size > 0 ? [bound] : [] };
}

/** Tags the VMs. A control plane takes the cluster's id first, so that a run that is cut short leaves no tag of a lost id. */
export async function bind(session: Session, { asHosts, entries }: Binding): Promise<void> {
  const { context, record, provider } = session;
  const [first] = asHosts.machines;
  if (!first) return;
  await Session.over(context, asHosts, async (plain) => {
    await plain.observe(context.signal);
    const text = claimLines({ clusterId: record.id, name: first.name });
    await runScript(plain.host(first), { purpose: 'be claimed for the cluster', lock: 'node', text }, context.signal);
  });
  const steps = record.machines.flatMap((machine) => {
    const { hint, entry } = entries.get(machine.name) ?? {};
    if (!hint || !entry) return [];
    const run = async (it: MachineRecord, task: Task): Promise<void> =>
      provider.bind?.(hint, requestFor(record, it), entry, task);
    return [machineStep('bind', 'tagging its VM', machine, run, { limit: { name: 'bind', max: AT_ONCE } })];
  });
  await runSteps(steps, context);
}
