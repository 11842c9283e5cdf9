import type { Step } from '../../engine/step.ts';
import { clusterSubject } from '../../model/finding.ts';
import type { Role } from '../../model/results.ts';
import type { ClusterRecord, MachineRecord } from '../../state/record.ts';
import { isEtcdMember, isSettled, isStaying } from '../roster.ts';
import { configuredStamp, coreStamp } from '../stamps.ts';
import { describeHop, type Hop, hopsOf } from '../versions.ts';
import { initializeStep, type Planning } from './common.ts';
import { canDrain, gapOf, type Held, heldAfter, rollStep } from './rolls.ts';
import { arrivalSteps, entrySteps, makeSteps, retireStep, type Turnover, workerTurnoverSteps } from './turnover.ts';
import { after, change, inTurn, machineStep, MINUTE, UPLOADING } from './work.ts';

/** Heavy writes can stall etcd's log, so all its members but one keep a quiet disk. */
const BUSY_DISK = { name: 'etcd-disk', max: 1 };

const hasRole =
  (...roles: Role[]) =>
  ({ role }: MachineRecord): boolean =>
    roles.includes(role);

/**
 * Plans the passes over a running cluster: one for each version on the way, or one for the settings alone. It keeps a
 * view of how the record and the machines will be after the steps so far, since each pass builds on the last.
 */
export class Passes {
  readonly stages: Step[][] = [];
  readonly #planning: Planning;
  readonly #view: ClusterRecord;
  readonly #held = new Map<string, Held>();
  /** Newcomers that take nobody's place, and leavers whose place nobody takes. Both are seen to in the first pass. */
  readonly #extra: MachineRecord[] = [];
  readonly #surplus: MachineRecord[] = [];
  /** Replacements wait for the last pass, so that each machine is replaced once. */
  readonly #turnovers: Turnover[] = [];

  /** `machines` are those that will still be there when the first pass begins. */
  constructor(planning: Planning, machines: readonly MachineRecord[]) {
    const { record, seen } = planning;
    this.#planning = planning;
    this.#view = { ...record, machines: [...machines] };
    for (const machine of machines.filter(isSettled)) {
      const facts = seen.facts.get(machine.name);
      if (facts) this.#held.set(machine.name, { ...facts, version: machine.version ?? record.version });
    }
    for (const group of new Set(machines.map((machine) => machine.group))) {
      const members = machines.filter((machine) => machine.group === group);
      const going = members.filter((machine) => !isStaying(machine));
      const joining = members.filter((machine) => machine.joining);
      // A host costs nothing to add, and a machine that joins again has its place.
      const made = joining.filter(({ host, proven }) => host === undefined && proven === undefined);
      // After an interruption, it is the first ones whose predecessors have gone.
      const coming = made.slice(Math.max(made.length - going.length, 0));
      this.#extra.push(...joining.filter((machine) => !coming.includes(machine)));
      if (coming.length > 0) this.#turnovers.push({ coming, going });
      else this.#surplus.push(...going);
    }
  }

  /** Servers are made side by side, and join one at a time. */
  addServers(): void {
    const servers = (['etcd', 'control-plane'] as const).flatMap((role) => this.#extra.filter(hasRole(role)));
    this.stages.push(servers.flatMap((machine) => makeSteps(this.#now, machine)));
    this.stages.push(inTurn(servers.flatMap((machine) => this.#arrive(machine, entrySteps))));
  }

  /** Adds the workers and removes one machine, and leaves all else for a later look. */
  makeWayBy(leaver: MachineRecord): void {
    this.stages.push(this.#extra.filter(hasRole('worker')).flatMap((machine) => this.#arrive(machine)));
    // The API servers learn of the last one's successor before they lose the next.
    if (leaver.role === 'etcd') this.stages.push(inTurn(this.#rolls('control-plane', new Set())));
    this.stages.push([this.#depart(leaver)]);
  }

  plan(): void {
    const { record } = this.#planning;
    const hops = hopsOf(record);
    const passes = record.upgrade || hops.length === 0 ? [undefined, ...hops] : hops;
    passes.forEach((hop, index) => {
      const from = this.stages.length;
      this.#pass(hop, { first: index === 0, last: index === passes.length - 1 });
      if (index === 0) return;
      const own = new Set(this.stages.slice(from).flatMap((stage) => stage.map(({ id }) => id)));
      // A machine's arrival happens once, and keeps its ids.
      const rename = (id: string): string => (own.has(id) && !/^(machine|prepare)\//.test(id) ? `${id}@${index}` : id);
      for (const stage of this.stages.slice(from))
        stage.forEach((step, at) => (stage[at] = { ...step, id: rename(step.id), needs: step.needs?.map(rename) }));
    });
  }

  get #now(): Planning {
    return { ...this.#planning, record: this.#view };
  }

  #pass(hop: Hop | undefined, { first, last }: Record<'first' | 'last', boolean>): void {
    const turnovers = (role: Role): Turnover[] =>
      last ? this.#turnovers.filter(({ coming }) => coming.some(hasRole(role))) : [];
    const surplus = (role: Role): MachineRecord[] => (first ? this.#surplus.filter(hasRole(role)) : []);
    const going = (role: Role): MachineRecord[] => [...surplus(role), ...turnovers(role).flatMap((each) => each.going)];
    const spared = new Set([...going('etcd'), ...going('control-plane'), ...going('worker')]);
    const upgrading = hop !== undefined || this.#view.upgrade !== undefined;
    if (upgrading) this.#begin(hop, spared);

    const planes = turnovers('control-plane')[0] ?? { coming: [], going: going('control-plane') };
    const early = planes.going.length - planes.coming.length;
    this.stages.push(
      inTurn([
        ...this.#rolls('etcd', spared),
        ...turnovers('etcd').flatMap(({ coming }) => coming.flatMap((machine) => this.#arrive(machine))),
        ...this.#rolls('control-plane', spared),
        ...planes.going.flatMap((machine, index) => {
          const successor = planes.coming[index - early];
          return [...(successor ? this.#arrive(successor) : []), this.#depart(machine)];
        }),
        // By now no API server names them.
        ...going('etcd').map((machine) => this.#depart(machine)),
        ...this.#clusterSteps(),
      ]),
    );
    if (first) this.stages.push(this.#extra.filter(hasRole('worker')).flatMap((machine) => this.#arrive(machine)));
    this.stages.push(surplus('worker').map((machine) => this.#depart(machine)));
    this.stages.push([
      ...this.#rolls('worker', spared),
      ...turnovers('worker').flatMap((turnover) => workerTurnoverSteps(this.#now, turnover)),
    ]);
    if (!upgrading) return;
    const { record, work } = this.#planning;
    const subject = clusterSubject(record.cluster.metadata.name);
    this.stages.push([
      { id: 'finish-hop', title: `recording ${describeHop(this.#view)}`, subject, run: work.finishHop },
    ]);
  }

  /** Without a hop, it carries on with the one that is under way. */
  #begin(hop: Hop | undefined, spared: ReadonlySet<MachineRecord>): void {
    const { work } = this.#planning;
    const view = this.#view;
    const from = describeHop(view);
    const to = hop ?? { version: view.version, etcdTag: view.etcdTag };
    Object.assign(view, { etcdTag: undefined }, to);
    this.stages.push(
      view.machines
        // One that is being mended may have no containerd to take images. It gets them on its turn.
        .filter(
          (machine) => isSettled(machine) && this.#planning.seen.facts.get(machine.name)?.containerdActive !== false,
        )
        .map((machine) =>
          machineStep(
            'stage',
            `getting ${describeHop(to)}`,
            this.#recorded(machine),
            (it, task) => work.stage(it, task, to, !spared.has(machine)),
            {
              limit: isEtcdMember(view, machine) ? BUSY_DISK : UPLOADING,
              timeoutMs: 30 * MINUTE,
            },
          ),
        ),
    );
    if (!hop) return;
    const subject = clusterSubject(view.cluster.metadata.name);
    const what = change('update', subject, `save a snapshot of etcd, then go from ${from} to ${describeHop(hop)}`);
    const run: Step['run'] = (task) => work.beginHop(hop, task);
    this.stages.push([
      { id: 'begin-hop', title: 'saving a snapshot of etcd', subject, change: what, timeoutMs: 30 * MINUTE, run },
    ]);
  }

  /** Machines that may be out of service already go first, so that no second one is taken out beside them. */
  #rolls(role: Role, spared: ReadonlySet<MachineRecord>): Step[] {
    const view = this.#view;
    const due = view.machines.filter(hasRole(role)).flatMap((machine) => {
      const held = spared.has(machine) || this.#surplus.includes(machine) ? undefined : this.#held.get(machine.name);
      const gap = held && gapOf(view, machine, held);
      return gap ? [{ machine, ...gap }] : [];
    });
    // The first of a group goes alone, so that a bad change reaches only that one.
    const firsts = new Map<string, Step>();
    return due
      .toSorted((a, b) => Number(b.roll.mending) - Number(a.roll.mending))
      .map(({ machine, roll, reason }) => {
        this.#held.set(machine.name, heldAfter(view, machine));
        const drain = roll.kubelet && canDrain(view, machine);
        const step = rollStep({ view, work: this.#planning.work }, this.#recorded(machine), { ...roll, drain }, reason);
        const first = firsts.get(machine.group);
        firsts.set(machine.group, first ?? step);
        return after(first ? [first] : [], step);
      });
  }

  #clusterSteps(): Step[] {
    const view = this.#view;
    const steps: Step[] = [];
    if (view.initialized !== configuredStamp(view))
      steps.push(initializeStep(this.#now, `store kubeadm's settings for ${describeHop(view)}`));
    if (view.core !== coreStamp(view)) {
      const subject = clusterSubject(view.cluster.metadata.name);
      const what = change(
        'update',
        subject,
        `bring kube-proxy and CoreDNS in line with Kubernetes ${view.version} and the spec`,
      );
      const rest = {
        change: what,
        timeoutMs: (10 + view.machines.length) * MINUTE,
        run: this.#planning.work.renewCore,
      };
      steps.push({ id: 'renew-core', title: 'updating kube-proxy and CoreDNS', subject, ...rest });
    }
    Object.assign(view, { initialized: configuredStamp(view), core: coreStamp(view) });
    return steps;
  }

  #arrive(machine: MachineRecord, stepsOf: typeof arrivalSteps = arrivalSteps): Step[] {
    const steps = stepsOf(this.#now, machine);
    this.#view.machines = this.#view.machines.map((each) => (each === machine ? { ...machine, joining: false } : each));
    this.#held.set(machine.name, heldAfter(this.#view, machine));
    return steps;
  }

  #depart(machine: MachineRecord): Step {
    this.#view.machines = this.#view.machines.filter((each) => each !== machine);
    return retireStep(this.#planning, machine);
  }

  /** Steps work on the record's own machines, not on the view's copies. */
  #recorded(machine: MachineRecord): MachineRecord {
    return this.#planning.record.machines.find(({ name }) => name === machine.name) ?? machine;
  }
}
