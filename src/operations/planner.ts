import type { Step, Task } from '../engine/step.ts';
import { isRegistered } from '../kubeadm/registration.ts';
import { clusterSubject, machineSubject, type Subject } from '../model/finding.ts';
import type { Change } from '../model/results.ts';
import { commandsStamp } from '../node/prepare.ts';
import type { ClusterRecord, MachineRecord } from '../state/record.ts';
import type { CoreAddon, Observation } from './observe.ts';
import { controlPlanesOf, etcdMembersOf, groupOf, nodesOf } from './roster.ts';
import { configuredStamp, preparedStamp } from './stamps.ts';

type OnMachine = (machine: MachineRecord, task: Task) => Promise<void>;

/** What the steps do. The planner decides which are needed and in what order, and calls none of it. */
export interface Work {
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
  /** Waits for the API, then looks again and plans what could not be planned without it. */
  planAgain(task: Task): Promise<readonly Step[]>;
}

const MINUTE = 60_000;
/** Uploads to many machines share this computer's line. */
const PREPARING = { name: 'prepare', max: 16 };
const ids = (kind: string, machines: readonly MachineRecord[]): string[] =>
  machines.map(({ name }) => `${kind}/${name}`);

const change = (
  action: Change['action'],
  subject: Subject,
  reason: string,
  disruption: Change['disruption'] = 'none',
): Change => ({ action, subject, disruption, reason });

function machineStep(kind: string, title: string, machine: MachineRecord, run: OnMachine, rest: Partial<Step>): Step {
  return {
    id: `${kind}/${machine.name}`,
    title,
    subject: machineSubject(machine.name),
    run: (task) => run(machine, task),
    ...rest,
  };
}

/** The steps that close the gap between a record and what was observed. With no gap there are none. */
export function planSteps(record: ClusterRecord, seen: Observation, work: Work): Step[] {
  const running = new Set(seen.inventory.machines.filter(({ state }) => state === 'running').map(({ name }) => name));
  const present = new Set(seen.inventory.machines.map(({ name }) => name));
  const machines = planMachines(record, seen, work, { running, present });
  // What a stopped machine or a silent API holds is not known, and is never guessed.
  const blind =
    record.machines.some(({ name }) => present.has(name) && !running.has(name)) ||
    (record.initialized === configuredStamp(record) && !seen.api);
  if (blind) {
    const wake = planControlPlane(record, seen, work).filter(
      ({ id }) => record.etcd.formed && id.startsWith('start/') && seen.facts.has(id.slice('start/'.length)),
    );
    const prepare = planPreparation(record, seen, work).filter(({ subject }) => seen.facts.has(subject.name));
    const first = [...machines, ...prepare, ...wake];
    const subject = clusterSubject(record.cluster.metadata.name);
    return [
      ...first,
      {
        id: 'look-again',
        title: 'waiting for the cluster',
        subject,
        needs: first.map(({ id }) => id),
        timeoutMs: 3 * MINUTE,
        run: work.planAgain,
      },
    ];
  }
  const steps = [...machines, ...planPreparation(record, seen, work), ...planControlPlane(record, seen, work)];
  return [...steps, ...planCluster(record, seen, work, new Set(steps.map(({ id }) => id)))];
}

function planMachines(
  record: ClusterRecord,
  seen: Observation,
  work: Work,
  { running, present }: Record<'running' | 'present', Set<string>>,
): Step[] {
  const subject = clusterSubject(record.cluster.metadata.name);
  const steps: Step[] = [];
  if (
    record.machines.some(
      (machine) =>
        !present.has(machine.name) || (seen.facts.has(machine.name) && needsPreparing(record, seen, machine)),
    )
  ) {
    steps.push({
      id: 'release',
      title: `getting Kubernetes ${record.version}`,
      subject,
      timeoutMs: 60 * MINUTE,
      run: work.fetchRelease,
    });
  }
  if (!seen.inventory.infrastructure || !record.infrastructure) {
    const what = record.infrastructure
      ? change('start', subject, 'its load balancer is not running')
      : change('create', subject, `Kubernetes ${record.version} from the ${record.releaseSource} release`);
    steps.push({
      id: 'infrastructure',
      title: 'setting up the network',
      subject,
      needs: ['release'],
      change: what,
      run: work.ensureInfrastructure,
    });
  }
  for (const machine of record.machines) {
    if (running.has(machine.name) && machine.identity !== undefined) continue;
    const about = machineSubject(machine.name);
    const what = present.has(machine.name)
      ? change('start', about, 'it is stopped')
      : change('create', about, `a ${machine.role} machine in the group ${machine.group}`);
    const title = present.has(machine.name) ? 'starting the machine' : 'creating the machine';
    steps.push(
      machineStep('machine', title, machine, work.ensureMachine, {
        needs: ['release', 'infrastructure'],
        ...(!running.has(machine.name) && { change: what }),
      }),
    );
  }
  return steps;
}

function needsPreparing(record: ClusterRecord, { facts }: Observation, machine: MachineRecord): boolean {
  const known = facts.get(machine.name);
  return known?.stamps.prepared !== preparedStamp(record, machine) || !known.containerdActive;
}

function planPreparation(record: ClusterRecord, seen: Observation, work: Work): Step[] {
  // NO_PROXY lists every machine, so behind a proxy all their addresses must be known first.
  const everyMachine = record.cluster.spec.proxy ? ids('machine', record.machines) : [];
  return record.machines
    .filter((machine) => needsPreparing(record, seen, machine))
    .map((machine) => {
      const reason = machine.proven
        ? 'its container runtime is not running'
        : 'install containerd, the kubelet and the images';
      return machineStep('prepare', 'preparing the node', machine, work.prepare, {
        needs: ['release', 'infrastructure', `machine/${machine.name}`, ...everyMachine],
        change: change('install', machineSubject(machine.name), reason),
        limit: PREPARING,
        timeoutMs: 30 * MINUTE,
      });
    });
}

/** All control planes and etcd members are configured side by side, and then start together. */
function planControlPlane(record: ClusterRecord, { facts }: Observation, work: Work): Step[] {
  const members = etcdMembersOf(record);
  const servers = record.machines.filter(({ role }) => role !== 'worker');
  const stale = servers.filter(({ name }) => facts.get(name)?.stamps.configured !== configuredStamp(record));
  const steps = stale.map((machine) =>
    machineStep('configure', 'writing certificates and manifests', machine, work.configure, {
      needs: [`prepare/${machine.name}`, ...ids('machine', servers)],
      change: change(
        'configure',
        machineSubject(machine.name),
        machine.role === 'etcd' ? 'run etcd' : 'run the control plane',
      ),
    }),
  );
  if (!record.etcd.formed) {
    const subject = { kind: 'Etcd', name: 'etcd' };
    const what = change('create', subject, `found it on ${members.map(({ name }) => name).join(', ')}`);
    steps.push({
      id: 'found-etcd',
      title: 'forming a quorum',
      subject,
      needs: [...ids('prepare', members), ...ids('configure', members)],
      change: what,
      timeoutMs: MINUTE,
      run: work.foundEtcd,
    });
  }
  for (const member of members) {
    if (record.etcd.formed && facts.get(member.name)?.hasEtcdManifest && !stale.includes(member)) continue;
    steps.push(
      machineStep('etcd', 'starting etcd', member, work.releaseEtcd, {
        needs: ['found-etcd', `configure/${member.name}`],
      }),
    );
  }
  const unfinished = record.initialized !== configuredStamp(record);
  for (const machine of servers) {
    const stopped = facts.get(machine.name)?.kubeletActive === false && !stale.includes(machine);
    if (!unfinished && !stopped && !stale.includes(machine)) continue;
    steps.push(
      machineStep(
        'start',
        machine.role === 'etcd' ? 'waiting for etcd' : 'starting the control plane',
        machine,
        work.startComponents,
        {
          needs: [
            `prepare/${machine.name}`,
            `configure/${machine.name}`,
            ...ids('configure', members),
            ...(record.etcd.formed ? ids('etcd', members) : []),
          ],
          ...(stopped && { change: change('start', machineSubject(machine.name), 'its kubelet is not running') }),
          timeoutMs: 4 * MINUTE,
        },
      ),
    );
  }
  return steps;
}

/** Everything that needs the API. */
function planCluster(
  record: ClusterRecord,
  { api, facts }: Observation,
  work: Work,
  planned: ReadonlySet<string>,
): Step[] {
  const { network, kubernetes } = record.cluster.spec;
  const subject = clusterSubject(record.cluster.metadata.name);
  const steps: Step[] = [];
  const fresh = record.initialized !== configuredStamp(record);
  const serving = ids('start', controlPlanesOf(record).slice(0, 1));
  if (fresh) {
    const what = change('configure', subject, "store kubeadm's settings and let nodes join");
    steps.push({
      id: 'initialize',
      title: 'storing the configuration',
      subject,
      needs: serving,
      change: what,
      timeoutMs: 3 * MINUTE,
      run: work.initialize,
    });
  }
  const core: CoreAddon[] = [
    ...(network.plugin === 'builtin' ? (['network'] as const) : []),
    ...(kubernetes.kubeProxy.mode === 'none' ? [] : (['kube-proxy'] as const)),
    'coredns',
  ];
  for (const addon of core) {
    // Until the first proof an interrupted run may have installed only a part of it, or with other settings.
    if (api?.installed.has(addon) && record.phase !== 'creating') continue;
    const about = { kind: 'Addon', name: addon };
    const what = change(
      'install',
      about,
      addon === 'network' ? 'the builtin pod network' : 'part of every kubeadm cluster',
    );
    steps.push({
      id: `core/${addon}`,
      title: `installing ${addon === 'network' ? 'the pod network' : addon}`,
      subject: about,
      needs: serving,
      change: what,
      timeoutMs: 3 * MINUTE,
      run: (task) => work.installCore(addon, task),
    });
  }
  for (const machine of nodesOf(record)) {
    const { name, role } = machine;
    const node = api?.nodes.get(name);
    const known = facts.get(name);
    const joins = role === 'worker' && !(node && known?.hasKubeletCredentials && known.kubeletActive);
    if (joins) {
      const what = node
        ? change('start', machineSubject(name), 'its kubelet is not running')
        : change('join', machineSubject(name), 'as a worker');
      steps.push(
        machineStep('join', 'joining the cluster', machine, work.join, {
          needs: [`prepare/${name}`, 'initialize', ...serving],
          change: what,
          timeoutMs: 4 * MINUTE,
        }),
      );
    }
    const renewing = api?.awaitingCertificate.has(name) ?? false;
    if (!machine.proven || !isRegistered(node) || renewing) {
      const quiet = joins || planned.has(`start/${name}`) || !machine.proven;
      const what = change(
        'update',
        machineSubject(name),
        renewing ? "check its kubelet's request for a serving certificate" : 'register its Node',
      );
      steps.push(
        machineStep('register', 'registering the node', machine, work.register, {
          needs: [`join/${name}`, `start/${name}`, `prepare/${name}`, ...serving],
          ...(!quiet && { change: what }),
          timeoutMs: 4 * MINUTE,
        }),
      );
    }
  }
  for (const machine of record.machines) {
    const { after } = groupOf(record, machine).commands;
    if (after.length === 0 || facts.get(machine.name)?.stamps.after === commandsStamp(after)) continue;
    const what = change('configure', machineSubject(machine.name), 'run commands.after');
    steps.push(
      machineStep('after', 'running commands.after', machine, work.runAfterCommands, {
        needs: ['prepare', 'start', 'register'].map((kind) => `${kind}/${machine.name}`),
        change: what,
        timeoutMs: 30 * MINUTE,
      }),
    );
  }
  return steps;
}
