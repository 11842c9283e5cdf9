import type { Limit, Step } from '../../engine/step.ts';
import type { HostFacts } from '../../host/facts.ts';
import { machineSubject } from '../../model/finding.ts';
import type { Disruption } from '../../model/results.ts';
import { rolloutOf } from '../../spec/groups.ts';
import type { ClusterRecord, MachineRecord } from '../../state/record.ts';
import { groupOf, isSettled } from '../roster.ts';
import { AS_ADOPTED, configuredStamp, isAsAdopted, kubeletStamp, preparedStamp } from '../stamps.ts';
import { change, machineStep, MINUTE, type Roll, type Upkeep, type Work } from './work.ts';

/** What a machine has been given. */
export type Held = Pick<HostFacts, 'stamps' | 'drift' | 'interrupted'> & { readonly version: string };

export const heldAfter = (record: ClusterRecord, machine: MachineRecord): Held => ({
  version: record.version,
  stamps: {
    prepared: preparedStamp(record, machine),
    kubelet: kubeletStamp(record, machine),
    ...(machine.role !== 'worker' && { configured: configuredStamp(record, machine.role) }),
  },
  drift: [],
  interrupted: false,
});

/** What must be done to bring a machine from what it holds to what the record calls for, and why. */
export function gapOf(
  record: ClusterRecord,
  machine: MachineRecord,
  held: Held,
): { roll: Omit<Roll, 'drain'>; reason: string } | undefined {
  const wanted = heldAfter(record, machine).stamps;
  const stale = (stamp: keyof typeof wanted): boolean => held.stamps[stamp]?.replace(AS_ADOPTED, '') !== wanted[stamp];
  const drifted = (...seals: string[]): boolean => held.drift.some(({ seal }) => seals.includes(seal));
  const { interrupted } = held;
  const kubelet = interrupted || stale('kubelet') || drifted('kubelet', 'kubelet-unit');
  const node = kubelet || stale('prepared') || drifted('node');
  const components = machine.role !== 'worker' && (kubelet || stale('configured') || drifted('control-plane', 'etcd'));
  if (!node && !components) return undefined;

  const settings = [
    stale('kubelet') ? "the kubelet's settings" : stale('prepared') && "the system's settings",
    stale('configured') && (machine.role === 'etcd' ? "etcd's settings" : "the control plane's settings"),
  ].filter(Boolean);
  const reasons = [
    interrupted && 'finish a change that was cut short',
    held.version !== record.version
      ? `go from Kubernetes ${held.version} to ${record.version}`
      : settings.length > 0 && `take up ${settings.join(' and ')}`,
    held.drift.length > 0 && `put back what has drifted: ${held.drift.map(({ path }) => path).join(', ')}`,
  ];
  const mending = interrupted || held.drift.length > 0;
  const reason = reasons.filter(Boolean).join('; ');
  if (!isAsAdopted(held)) return { roll: { node, kubelet, components, mending }, reason };
  const whole = { node: true, kubelet: true, components: machine.role !== 'worker', mending };
  return { roll: whole, reason: `${reason}; come under Slipway's layout` };
}

/** On the only node, a drain would have nowhere to send the pods. */
export const canDrain = ({ machines }: ClusterRecord, machine: MachineRecord): boolean =>
  machine.role !== 'etcd' &&
  machines.some((other) => other.name !== machine.name && other.role !== 'etcd' && isSettled(other));

/** The API is down while its only server, or the only member of its etcd, restarts. */
const isAlone = ({ machines }: ClusterRecord, { name, role }: MachineRecord): boolean =>
  role !== 'worker' && !machines.some((other) => other.name !== name && other.role === role && isSettled(other));

export function limitOf(record: ClusterRecord, machine: MachineRecord): Limit {
  if (machine.role !== 'worker') return { name: 'servers', max: 1 };
  return { name: `group/${machine.group}`, max: Math.max(rolloutOf(groupOf(record, machine)).maxUnavailable, 1) };
}

/** Long enough for the drain, the work, and taking the work back. */
export const patienceFor = (record: ClusterRecord, machine: MachineRecord): number =>
  rolloutOf(groupOf(record, machine)).drainTimeoutMs + 60 * MINUTE;

/** `view` is the record as it will be when the step runs. */
export function rollStep(
  { view, work }: { view: ClusterRecord; work: Work },
  machine: MachineRecord,
  roll: Roll,
  reason: string,
): Step {
  const disruption: Disruption =
    roll.components && isAlone(view, machine) ? 'outage' : roll.drain ? 'drain' : 'restart';
  return machineStep('roll', 'updating the machine', machine, (it, task) => work.roll(it, task, roll), {
    change: change('update', machineSubject(machine.name), reason, disruption),
    limit: limitOf(view, machine),
    timeoutMs: patienceFor(view, machine),
  });
}

export function upkeepStep(
  { record, work }: { record: ClusterRecord; work: Work },
  machine: MachineRecord,
  upkeep: Upkeep,
): Step {
  const drain = canDrain(record, machine);
  const reboot = { always: 'reboot it', auto: 'reboot it if it asks for that', never: '' }[upkeep.reboot];
  const patch =
    upkeep.patch && (upkeep.patch.command === undefined ? "install the system's updates" : 'run the command');
  const disruption = reboot && isAlone(record, machine) ? 'outage' : drain ? 'drain' : 'restart';
  return machineStep(
    'upkeep',
    patch ? 'patching' : 'rebooting',
    machine,
    (it, task) => work.upkeep(it, task, upkeep, drain),
    {
      change: change(
        'update',
        machineSubject(machine.name),
        [patch, reboot].filter(Boolean).join(', and '),
        disruption,
      ),
      limit: limitOf(record, machine),
      timeoutMs: patienceFor(record, machine),
    },
  );
}
