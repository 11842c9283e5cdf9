import type { Step, Task } from '../../engine/step.ts';
import type { Subject } from '../../model/finding.ts';
import type { Change } from '../../model/results.ts';
import type { MachineRecord } from '../../state/record.ts';
import type { CoreAddon } from '../observe.ts';
import type { Hop } from '../versions.ts';

export type OnMachine<Detail extends unknown[] = []> = (
  machine: MachineRecord,
  task: Task,
  ...detail: Detail
) => Promise<void>;

/** How deep a change goes into a machine that is in service. */
export interface Roll {
  /** Its files, its programs and containerd. */
  readonly node: boolean;
  readonly kubelet: boolean;
  /** Its static pods. */
  readonly components: boolean;
  readonly drain: boolean;
  /** It was edited by hand, or left half changed. So it may not be serving, and nothing on it is taken on trust. */
  readonly mending: boolean;
}

/** Work that the user has asked for on machines that stay as they are. */
export interface Upkeep {
  /** Without a command, a patch is the system's own updates. */
  readonly patch?: { readonly command?: string };
  readonly reboot: 'auto' | 'always' | 'never';
}

/** `idle` answers, and runs nothing of the cluster's. `dead` is not asked. */
export type Condition = 'live' | 'idle' | 'dead';

/** What the steps do. The planner decides which are needed and in what order, and carries out none of it. */
export interface Work {
  /** The machines are servers, which take long to install and to start. */
  readonly physical?: boolean | undefined;
  /** What the provider has to add to the plan's line on a machine. These two change nothing. */
  describeCreation?(machine: MachineRecord): string | undefined;
  describeRemoval?(machine: MachineRecord): string | undefined;

  fetchRelease(task: Task): Promise<void>;
  ensureInfrastructure(task: Task): Promise<void>;
  ensureMachine: OnMachine;
  prepare: OnMachine;
  configure: OnMachine;
  foundEtcd(task: Task): Promise<void>;
  releaseEtcd: OnMachine;
  startComponents: OnMachine;
  initialize(task: Task): Promise<void>;
  installCore(addon: CoreAddon, task: Task): Promise<void>;
  join: OnMachine;
  register: OnMachine;
  runAfterCommands: OnMachine;

  /** Starts the services of a machine on the settings that it has. */
  wake: OnMachine;
  uncordon: OnMachine;
  /** Starts a new control plane or etcd member in a running cluster. */
  admit: OnMachine;
  /** Waits until a machine that has joined serves, and records that. */
  settle: OnMachine;
  /** Takes a machine out of the cluster and the record. */
  retire: OnMachine<[Condition]>;
  fetchHop(hop: Hop, task: Task): Promise<void>;
  /** Brings a hop's images to a machine and, if asked, its programs. Nothing that runs is touched. */
  stage: OnMachine<[Hop, programs: boolean]>;
  /** Saves a snapshot of etcd, and makes the hop the record's version. */
  beginHop(hop: Hop, task: Task): Promise<void>;
  finishHop(task: Task): Promise<void>;
  roll: OnMachine<[Roll]>;
  upkeep: OnMachine<[Upkeep, drain: boolean]>;
  /** Brings kube-proxy, CoreDNS and the builtin network in line. */
  renewCore(task: Task): Promise<void>;

  /** Waits for the API, then looks again and plans what could not be planned before. */
  planAgain(task: Task): Promise<readonly Step[]>;
}

export const MINUTE = 60_000;
/** Uploads to many machines share this computer's line. */
export const UPLOADING = { name: 'upload', max: 16 };

export const ids = (kind: string, machines: readonly MachineRecord[]): string[] =>
  machines.map(({ name }) => `${kind}/${name}`);

export const change = (
  action: Change['action'],
  subject: Subject,
  reason: string,
  disruption: Change['disruption'] = 'none',
): Change => ({ action, subject, disruption, reason });

export function machineStep(
  kind: string,
  title: string,
  machine: MachineRecord,
  run: OnMachine,
  rest: Partial<Step> = {},
): Step {
  return {
    id: `${kind}/${machine.name}`,
    title,
    // A server of an inventory gets its name only when it is installed.
    subject: {
      kind: 'Machine',
      get name(): string {
        return machine.name;
      },
    },
    run: (task) => run(machine, task),
    ...rest,
  };
}

/** Makes each step wait for the one before it. */
export const inTurn = (steps: readonly Step[]): Step[] =>
  steps.map((step, index) => after(steps.slice(Math.max(index - 1, 0), index), step));

export const after = (earlier: readonly Step[], step: Step): Step => ({
  ...step,
  needs: [...(step.needs ?? []), ...earlier.map(({ id }) => id)],
});

/** Makes each stage wait for all of the one before it. Within a stage, steps wait only for what they name. */
export function inStages(stages: readonly (readonly Step[])[]): Step[] {
  let last: readonly Step[] = [];
  return stages.flatMap((stage) => {
    const steps = stage.map((step) => after(last, step));
    const needed = new Set(stage.flatMap(({ needs = [] }) => needs));
    if (stage.length > 0) last = stage.filter(({ id }) => !needed.has(id));
    return steps;
  });
}

export const describeRole = ({ role, group }: MachineRecord): string =>
  `${role === 'etcd' ? 'an' : 'a'} ${role} machine in the group ${group}`;
