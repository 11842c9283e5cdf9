import type { Step } from '../../engine/step.ts';
import { machineSubject } from '../../model/finding.ts';
import { rolloutOf } from '../../spec/groups.ts';
import type { MachineRecord } from '../../state/record.ts';
import { groupOf, isEtcdMember } from '../roster.ts';
import { configuredStamp } from '../stamps.ts';
import {
  afterSteps,
  configureStep,
  joinSteps,
  machineSteps,
  needsPreparing,
  type Planning,
  prepareStep,
  registerStep,
} from './common.ts';
import { limitOf, patienceFor } from './rolls.ts';
import { after, change, type Condition, inTurn, machineStep, MINUTE } from './work.ts';

/** Machines of one group that come, and the ones that go in their place. */
export interface Turnover {
  readonly coming: readonly MachineRecord[];
  readonly going: readonly MachineRecord[];
}

export function conditionOf({ record, seen }: Planning, { name }: MachineRecord): Condition {
  const facts = seen.facts.get(name);
  if (!facts) return 'dead';
  // A host may have been reset by hand, and given to another cluster since.
  const { prepared, cluster = record.id } = facts.stamps;
  return prepared === undefined || cluster !== record.id ? 'idle' : 'live';
}

/** What a newcomer can do before it touches the cluster. */
export const makeSteps = (planning: Planning, machine: MachineRecord): Step[] =>
  inTurn([
    ...machineSteps(planning, machine),
    ...(needsPreparing(planning, machine) ? [prepareStep(planning, machine)] : []),
  ]);

/** From a prepared machine to one that serves. */
export function entrySteps(planning: Planning, machine: MachineRecord): Step[] {
  const { record, seen, work } = planning;
  const { name, role } = machine;
  const facts = seen.facts.get(name);
  const stale = facts?.stamps.configured !== configuredStamp(record, role) || facts.drift.length > 0;
  const parts = [role === 'control-plane' && 'a control plane', isEtcdMember(record, machine) && 'a member of etcd'];
  // Only a machine that has been a member before has a manifest and no data.
  const emptied = facts?.hasEtcdManifest && !facts.hasEtcdData;
  const reason = `as ${parts.filter(Boolean).join(' and ')}${emptied ? ', in place of the member whose data is gone' : ''}`;
  const admit = machineStep('admit', 'joining the cluster', machine, work.admit, {
    change: change('join', machineSubject(name), reason, emptied ? 'restart' : 'none'),
    timeoutMs: 20 * MINUTE,
  });
  return inTurn([
    ...(role === 'worker'
      ? joinSteps(planning, machine)
      : [...(stale ? [configureStep(planning, machine)] : []), admit]),
    ...(role === 'etcd' ? [] : [registerStep(planning, machine)]),
    ...afterSteps(planning, machine),
    machineStep('settle', 'waiting for it to serve', machine, work.settle, { timeoutMs: 5 * MINUTE }),
  ]);
}

export const arrivalSteps = (planning: Planning, machine: MachineRecord): Step[] =>
  inTurn([...makeSteps(planning, machine), ...entrySteps(planning, machine)]);

export function retireStep(planning: Planning, machine: MachineRecord): Step {
  const { record, work } = planning;
  const condition = conditionOf(planning, machine);
  const ofHost = condition === 'dead' ? `${machine.host} is left as it is` : `${machine.host} is reset`;
  const ofMade = planning.stateOf(machine) && (work.describeRemoval?.(machine) ?? 'its disk goes with it');
  const fate = machine.host === undefined ? ofMade : ofHost;
  const reason = [machine.leaving?.reason, fate].filter(Boolean).join('; ');
  const drains = condition === 'live' && machine.role !== 'etcd';
  return machineStep('retire', 'removing the machine', machine, (it, task) => work.retire(it, task, condition), {
    change: change('remove', machineSubject(machine.name), reason, drains ? 'drain' : 'restart'),
    ...((planning.stateOf(machine) || machine.role !== 'worker') && { limit: limitOf(record, machine) }),
    timeoutMs: patienceFor(record, machine),
  });
}

/**
 * Replaces workers so that the group never has more than `maxSurge` machines above its size, nor more than
 * `maxUnavailable` below it. Machines that go with nobody in their place go first.
 */
export function workerTurnoverSteps(planning: Planning, { coming, going }: Turnover): Step[] {
  const [first] = coming;
  if (!first) return [];
  const group = groupOf(planning.record, first);
  // A group that is upgraded in place has the defaults of `replace` when its machines are replaced all the same.
  const limits = rolloutOf({ rollout: { ...group.rollout, strategy: 'replace' } });
  // Two machines cannot publish the same port.
  const { maxSurge, maxUnavailable } = group.machine.ports.length > 0 ? { maxSurge: 0, maxUnavailable: 1 } : limits;
  const surplus = going.length - coming.length;
  const limit = { name: `turnover/${first.group}`, max: maxSurge + maxUnavailable };
  const arrivals = coming.map((machine) => arrivalSteps(planning, machine));
  const departures = going.map((machine) => ({ ...retireStep(planning, machine), limit }));
  const makingRoomFor = (index: number): Step[] => {
    const own = index >= maxSurge ? departures[surplus + index - maxSurge] : undefined;
    return [...departures.slice(0, surplus), ...(own ? [own] : [])];
  };
  return [
    ...arrivals.flatMap((steps, index) =>
      steps.map((step, at) => (at === 0 ? after(makingRoomFor(index), step) : step)),
    ),
    ...departures.map((step, index) => after(arrivals[index - surplus - maxUnavailable]?.slice(-1) ?? [], step)),
  ];
}
