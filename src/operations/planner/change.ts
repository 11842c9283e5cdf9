import type { Step } from '../../engine/step.ts';
import { clusterSubject } from '../../model/finding.ts';
import type { Change } from '../../model/results.ts';
import type { MachineRecord } from '../../state/record.ts';
import { controlPlanesOf, isInTheWay, isSettled, isStaying } from '../roster.ts';
import { describeHop, hopsOf } from '../versions.ts';
import { afterSteps, infrastructureSteps, lookAgainStep, machineSteps, type Planning, releaseStep } from './common.ts';
import { missingCoreSteps, nodeSteps, wakeSteps } from './mend.ts';
import { Passes } from './passes.ts';
import { gapOf, limitOf, rollStep, upkeepStep } from './rolls.ts';
import { arrivalSteps, conditionOf, retireStep } from './turnover.ts';
import { after, change, inStages, inTurn, MINUTE, type Upkeep } from './work.ts';

/** What a command lets the planner do to a running cluster, beyond starting what is stopped. */
export interface Orders {
  /** Bring it in line with its spec: add, remove, upgrade and reconfigure machines. */
  readonly changes: boolean;
  readonly upkeep?: Upkeep & { readonly machines: readonly string[] };
}

/** In the order in which they depend on each other. */
const ROLES = ['etcd', 'control-plane', 'worker'] as const;

/** The steps of a cluster that serves people, in stages that follow one another. */
export function planChange(planning: Planning, orders: Orders): Step[] {
  const { record, seen, stateOf } = planning;
  const { changes } = orders;
  // A machine that is only in the way is not worth starting, and may be unable to.
  const stopped = record.machines.filter(
    (machine) =>
      stateOf(machine) === 'stopped' && machine.identity !== undefined && !(changes && machine.condemned === 'named'),
  );
  const settled = record.machines.filter(
    (machine) =>
      isSettled(machine) &&
      conditionOf(planning, machine) === 'live' &&
      !(changes && isFailingLeaver(planning, machine)),
  );
  const isBroken = (machine: MachineRecord): boolean => {
    const facts = seen.facts.get(machine.name);
    return isStaying(machine) && facts !== undefined && changes && (facts.interrupted || facts.drift.length > 0);
  };
  const sound = settled.filter((machine) => !isBroken(machine));
  const infrastructure = infrastructureSteps(planning);
  const waking = [
    ...infrastructure,
    ...stopped.flatMap((machine) => machineSteps(planning, machine)).map((step) => after(infrastructure, step)),
    ...sound.flatMap((machine) => wakeSteps(planning, machine)),
  ];

  // What a stopped machine or a silent API holds is not known, and is never guessed.
  const cutOff = seen.inventory.machines.some(({ state, problem }) => state === 'unreachable' && !problem);
  if (stopped.length > 0 || cutOff || !seen.api) {
    const broken =
      stopped.length > 0 ? [] : settled.filter((machine) => machine.role !== 'worker' && isBroken(machine));
    return inStages([
      waking,
      revivals(planning, broken),
      changes ? firstControlPlanes(planning) : [],
      [{ ...lookAgainStep(planning), change: changes ? pendingChange(planning) : undefined }],
    ]);
  }
  const mending = [...missingCoreSteps(planning), ...sound.flatMap((machine) => nodeSteps(planning, machine, changes))];
  if (!changes) return inStages([waking, mending, ...upkeepStages(planning, orders)]);

  // A dead member goes before a new one comes, which would raise the quorum while one is down.
  const dead = new Set(record.machines.filter((machine) => !isStaying(machine) && !settled.includes(machine)));
  const passes = new Passes(
    planning,
    record.machines.filter((machine) => !dead.has(machine)),
  );
  passes.addServers();
  const inTheWay = record.machines.filter((machine) => isInTheWay(record, machine));
  const [leaver] = inTheWay;
  if (!leaver) passes.plan();
  else if (!inTheWay.some((machine) => dead.has(machine))) passes.makeWayBy(leaver);
  const last = leaver
    ? [{ ...lookAgainStep(planning), change: pendingChange(planning, leaver) }]
    : settled
        .filter(isStaying)
        .flatMap((machine) => [
          ...(isBroken(machine)
            ? nodeSteps(planning, machine, changes).filter(({ id }) => !id.startsWith('uncordon/'))
            : []),
          ...afterSteps(planning, machine).map((step) => ({ ...step, limit: limitOf(record, machine) })),
        ]);
  const removals = [...dead].map((machine) => retireStep(planning, machine));
  return inStages([releaseSteps(planning, passes.stages.flat()), waking, removals, mending, ...passes.stages, last]);
}

/** Such a machine is not worth waking, and etcd takes no new member while one of its own is down. So it goes first. */
function isFailingLeaver({ record, seen }: Planning, machine: MachineRecord): boolean {
  if (isStaying(machine) || !seen.api) return false;
  const facts = seen.facts.get(machine.name);
  const fails = seen.ailing?.has(machine.name) || !facts?.kubeletActive || !facts.containerdActive;
  const hasPeer = (other: MachineRecord): boolean =>
    other !== machine && other.role === machine.role && isSettled(other);
  return fails && (machine.role === 'worker' || record.machines.some(hasPeer));
}

/** What is known to wait for a later round, so that the plan lists it and consent covers it. */
function pendingChange({ record, seen }: Planning, going?: MachineRecord): Change | undefined {
  const isDue = (machine: MachineRecord): boolean => {
    const facts = isSettled(machine) && isStaying(machine) ? seen.facts.get(machine.name) : undefined;
    return Boolean(
      facts && !facts.interrupted && gapOf(record, machine, { ...facts, version: machine.version ?? record.version }),
    );
  };
  const listed = (verb: string, machines: readonly MachineRecord[]): string[] =>
    machines.length > 0 ? [`${verb} ${machines.map(({ name }) => name).join(', ')}`] : [];
  const parts = [
    ...(record.targetVersion || record.upgrade ? [`upgrade to ${record.targetVersion ?? record.version}`] : []),
    ...listed('update', record.machines.filter(isDue)),
    ...listed(
      'remove',
      record.machines.filter((machine) => !isStaying(machine) && machine !== going),
    ),
  ];
  if (parts.length === 0) return undefined;
  return change(
    'update',
    clusterSubject(record.cluster.metadata.name),
    `after another look, ${parts.join('; ')}`,
    'drain',
  );
}

/** Everything is fetched before anything is changed. */
function releaseSteps(planning: Planning, steps: readonly Step[]): Step[] {
  const { record, work } = planning;
  const hops = hopsOf(record);
  const needsOwn = steps.some(({ id }) =>
    (hops.length > 0 && !record.upgrade ? /^prepare\// : /^(prepare|roll)\//).test(id),
  );
  return inTurn([
    ...(needsOwn ? [releaseStep(planning)] : []),
    ...hops.map((hop, index): Step => ({
      id: `release/${index}`,
      title: `getting Kubernetes ${describeHop(hop)}`,
      subject: clusterSubject(record.cluster.metadata.name),
      timeoutMs: 60 * MINUTE,
      run: (task) => work.fetchHop(hop, task),
    })),
  ]);
}

/** Brings machines that may be what keeps the API down to the record's version. They are not drained. */
function revivals({ record, seen, work }: Planning, machines: readonly MachineRecord[]): Step[] {
  const steps = ROLES.flatMap((role) => machines.filter((machine) => machine.role === role)).flatMap((machine) => {
    const facts = seen.facts.get(machine.name);
    const gap = facts && gapOf(record, machine, { ...facts, version: machine.version ?? record.version });
    return gap ? [rollStep({ view: record, work }, machine, { ...gap.roll, drain: false }, gap.reason)] : [];
  });
  return inTurn(steps);
}

/** With etcd on machines of its own, the cluster outlives all its control planes. A new one brings the API back. */
function firstControlPlanes(planning: Planning): Step[] {
  const planes = controlPlanesOf(planning.record);
  if (planes.some((machine) => isSettled(machine) && planning.stateOf(machine) === 'stopped')) return [];
  if (planes.some((machine) => isSettled(machine) && conditionOf(planning, machine) === 'live')) return [];
  const first = planes.find((machine) => machine.joining && isStaying(machine));
  return first && planning.record.cluster.spec.etcd ? arrivalSteps(planning, first) : [];
}

function upkeepStages(planning: Planning, { upkeep }: Orders): Step[][] {
  if (!upkeep) return [];
  const names = new Set(upkeep.machines);
  return ROLES.map((role) =>
    planning.record.machines
      .filter((machine) => machine.role === role && names.has(machine.name))
      .map((machine) => upkeepStep(planning, machine, upkeep)),
  );
}
