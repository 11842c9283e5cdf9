import type { Step } from '../../engine/step.ts';
import { clusterSubject, machineSubject } from '../../model/finding.ts';
import { commandsStamp } from '../../node/prepare.ts';
import type { ClusterRecord, MachineRecord } from '../../state/record.ts';
import type { CoreAddon, Observation } from '../observe.ts';
import { groupOf } from '../roster.ts';
import { preparedStamp } from '../stamps.ts';
import { change, describeRole, machineStep, MINUTE, UPLOADING, type Work } from './work.ts';

// The steps that a create and a change share. They carry no needs: the order is the caller's.

export interface Planning {
  readonly record: ClusterRecord;
  readonly seen: Observation;
  readonly work: Work;
  /** Nothing for a machine that does not exist. */
  stateOf(machine: MachineRecord): 'running' | 'stopped' | 'unreachable' | undefined;
}

const patienceOf = ({ physical }: Work): number => (physical ? 120 : 30) * MINUTE;

export const releaseStep = ({ record, work }: Planning): Step => ({
  id: 'release',
  title: `getting Kubernetes ${record.version}`,
  subject: clusterSubject(record.cluster.metadata.name),
  timeoutMs: 60 * MINUTE,
  run: work.fetchRelease,
});

export function infrastructureSteps({ record, seen, work }: Planning): Step[] {
  if (seen.inventory.infrastructure && record.infrastructure) return [];
  const subject = clusterSubject(record.cluster.metadata.name);
  const mending = record.cluster.spec.provider.local
    ? change('start', subject, 'its load balancer is not running')
    : change('update', subject, 'its network, load balancer or other machines are not as the spec says');
  const what = record.infrastructure
    ? mending
    : change('create', subject, `Kubernetes ${record.version} from the ${record.releaseSource} release`);
  return [
    {
      id: 'infrastructure',
      title: 'setting up the network',
      subject,
      change: what,
      timeoutMs: patienceOf(work),
      run: work.ensureInfrastructure,
    },
  ];
}

/** Makes, starts or adopts a machine. */
export function machineSteps({ work, stateOf }: Planning, machine: MachineRecord): Step[] {
  const state = stateOf(machine);
  if (state === 'running' && machine.identity !== undefined) return [];
  const about = machineSubject(machine.name);
  const what = state
    ? change('start', about, `it is ${state}`)
    : change(
        'create',
        about,
        [describeRole(machine), work.describeCreation?.(machine)].filter(Boolean).join('; '),
        work.physical && machine.host === undefined ? 'data-loss' : 'none',
      );
  const title = state ? 'starting the machine' : 'creating the machine';
  const rest = {
    ...(state !== 'running' && { change: what }),
    ...((!state || work.physical) && { timeoutMs: patienceOf(work) }),
  };
  return [machineStep('machine', title, machine, work.ensureMachine, rest)];
}

export function needsPreparing({ record, seen }: Planning, machine: MachineRecord): boolean {
  const known = seen.facts.get(machine.name);
  return known?.stamps.prepared !== preparedStamp(record, machine) || !known.containerdActive;
}

export const prepareStep = ({ work }: Planning, machine: MachineRecord): Step =>
  machineStep('prepare', 'preparing the node', machine, work.prepare, {
    change: change('install', machineSubject(machine.name), 'install containerd, the kubelet and the images'),
    limit: UPLOADING,
    timeoutMs: 30 * MINUTE,
  });

export const configureStep = ({ work }: Planning, machine: MachineRecord): Step =>
  machineStep('configure', 'writing certificates and manifests', machine, work.configure, {
    change: change(
      'configure',
      machineSubject(machine.name),
      machine.role === 'etcd' ? 'run etcd' : 'run the control plane',
    ),
  });

export const initializeStep = ({ record, work }: Planning, reason: string): Step => {
  const subject = clusterSubject(record.cluster.metadata.name);
  const what = change('configure', subject, reason);
  return {
    id: 'initialize',
    title: 'storing the configuration',
    subject,
    change: what,
    timeoutMs: 3 * MINUTE,
    run: work.initialize,
  };
};

/** Those that Slipway installs. An adopted cluster's are its own. */
export function coreAddonsOf({ cluster, adopted }: ClusterRecord): CoreAddon[] {
  if (adopted) return [];
  const { network, kubernetes } = cluster.spec;
  return [
    ...(network.plugin === 'builtin' ? (['network'] as const) : []),
    ...(kubernetes.kubeProxy.mode === 'none' ? [] : (['kube-proxy'] as const)),
    'coredns',
  ];
}

export function coreStep({ work }: Planning, addon: CoreAddon): Step {
  const subject = { kind: 'Addon', name: addon };
  return {
    id: `core/${addon}`,
    title: `installing ${addon === 'network' ? 'the pod network' : addon}`,
    subject,
    change: change(
      'install',
      subject,
      addon === 'network' ? 'the builtin pod network' : 'part of every kubeadm cluster',
    ),
    timeoutMs: 3 * MINUTE,
    run: (task) => work.installCore(addon, task),
  };
}

export function joinSteps({ seen, work }: Planning, machine: MachineRecord): Step[] {
  const [node, known] = [seen.api?.nodes.get(machine.name), seen.facts.get(machine.name)];
  if (machine.role !== 'worker' || (node && known?.hasKubeletCredentials && known.kubeletActive)) return [];
  const what =
    node && known?.hasKubeletCredentials
      ? change('start', machineSubject(machine.name), 'its kubelet is not running')
      : change('join', machineSubject(machine.name), 'as a worker');
  return [machineStep('join', 'joining the cluster', machine, work.join, { change: what, timeoutMs: 4 * MINUTE })];
}

export const registerStep = ({ work }: Planning, machine: MachineRecord, rest?: Partial<Step>): Step =>
  machineStep('register', 'registering the node', machine, work.register, { timeoutMs: 4 * MINUTE, ...rest });

export function afterSteps({ record, seen, work }: Planning, machine: MachineRecord): Step[] {
  const { after } = groupOf(record, machine).commands;
  if (after.length === 0 || seen.facts.get(machine.name)?.stamps.after === commandsStamp(after)) return [];
  const rest = {
    change: change('configure', machineSubject(machine.name), 'run commands.after'),
    timeoutMs: 30 * MINUTE,
  };
  return [machineStep('after', 'running commands.after', machine, work.runAfterCommands, rest)];
}

export const lookAgainStep = ({ record, work }: Planning): Step => ({
  id: 'look-again',
  title: 'waiting for the cluster',
  subject: clusterSubject(record.cluster.metadata.name),
  // It may have to ask the user. Its wait for the API has a deadline of its own.
  timeoutMs: 30 * MINUTE,
  run: work.planAgain,
});
