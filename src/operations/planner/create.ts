import type { Step } from '../../engine/step.ts';
import { machineSubject } from '../../model/finding.ts';
import { controlPlanesOf, etcdMembersOf, nodesOf } from '../roster.ts';
import { configuredStamp } from '../stamps.ts';
import {
  afterSteps,
  configureStep,
  coreAddonsOf,
  coreStep,
  infrastructureSteps,
  initializeStep,
  joinSteps,
  lookAgainStep,
  machineSteps,
  needsPreparing,
  type Planning,
  prepareStep,
  registerStep,
  releaseStep,
} from './common.ts';
import { after, change, ids, machineStep, MINUTE } from './work.ts';

const needing =
  (...needs: string[]) =>
  (step: Step): Step => ({ ...step, needs });

/** The steps of a cluster that has never been proven. It serves nobody yet, so all that can goes side by side. */
export function planCreate(planning: Planning): Step[] {
  const { record, seen, stateOf } = planning;
  // What a stopped machine or a silent API holds is not known, and is never guessed.
  const blind =
    record.machines.some((machine) => (stateOf(machine) ?? 'running') !== 'running') ||
    (record.initialized === configuredStamp(record) && !seen.api);
  const [machines, preparation, servers] = [planMachines(planning), planPreparation(planning), planServers(planning)];
  if (!blind) return [...machines, ...preparation, ...servers, ...planCluster(planning)];
  const wake = servers.filter(({ id }) => record.etcd.formed && id.startsWith('start/'));
  const first = [...machines, ...[...preparation, ...wake].filter(({ subject }) => seen.facts.has(subject.name))];
  return [...first, after(first, lookAgainStep(planning))];
}

function planMachines(planning: Planning): Step[] {
  const { record, seen, stateOf } = planning;
  const needsRelease = record.machines.some(
    (machine) => !stateOf(machine) || (seen.facts.has(machine.name) && needsPreparing(planning, machine)),
  );
  return [
    ...(needsRelease ? [releaseStep(planning)] : []),
    ...infrastructureSteps(planning).map(needing('release')),
    ...record.machines.flatMap((machine) => machineSteps(planning, machine)).map(needing('release', 'infrastructure')),
  ];
}

function planPreparation(planning: Planning): Step[] {
  const { record } = planning;
  // NO_PROXY lists every machine, so behind a proxy all their addresses must be known first.
  const everyMachine = record.cluster.spec.proxy ? ids('machine', record.machines) : [];
  return record.machines
    .filter((machine) => needsPreparing(planning, machine))
    .map((machine) => ({
      ...prepareStep(planning, machine),
      needs: ['release', 'infrastructure', `machine/${machine.name}`, ...everyMachine],
    }));
}

/** All control planes and etcd members are configured side by side, and then start together. */
function planServers(planning: Planning): Step[] {
  const { record, work } = planning;
  const { facts } = planning.seen;
  const members = etcdMembersOf(record);
  const servers = record.machines.filter(({ role }) => role !== 'worker');
  const stale = servers.filter(
    ({ name, role }) => facts.get(name)?.stamps.configured !== configuredStamp(record, role),
  );
  const steps = stale.map((machine) =>
    needing(`prepare/${machine.name}`, ...ids('machine', servers))(configureStep(planning, machine)),
  );
  if (!record.etcd.formed) {
    const subject = { kind: 'Etcd', name: 'etcd' };
    steps.push({
      id: 'found-etcd',
      title: 'forming a quorum',
      subject,
      needs: [...ids('prepare', members), ...ids('configure', members)],
      change: change('create', subject, `start a new one on ${members.map(({ name }) => name).join(', ')}`),
      timeoutMs: MINUTE,
      run: work.foundEtcd,
    });
  }
  for (const member of members) {
    if (record.etcd.formed && facts.get(member.name)?.hasEtcdManifest && !stale.includes(member)) continue;
    const needs = ['found-etcd', `configure/${member.name}`];
    steps.push(machineStep('etcd', 'starting etcd', member, work.releaseEtcd, { needs }));
  }
  const unfinished = record.initialized !== configuredStamp(record);
  for (const machine of servers) {
    const stopped = facts.get(machine.name)?.kubeletActive === false && !stale.includes(machine);
    if (!unfinished && !stopped && !stale.includes(machine)) continue;
    const title = machine.role === 'etcd' ? 'waiting for etcd' : 'starting the control plane';
    steps.push(
      machineStep('start', title, machine, work.startComponents, {
        needs: [
          `prepare/${machine.name}`,
          `configure/${machine.name}`,
          ...ids('configure', members),
          ...(record.etcd.formed ? ids('etcd', members) : []),
        ],
        ...(stopped && { change: change('start', machineSubject(machine.name), 'its kubelet is not running') }),
        timeoutMs: 4 * MINUTE,
      }),
    );
  }
  return steps;
}

/** Everything that needs the API. */
function planCluster(planning: Planning): Step[] {
  const { record } = planning;
  const serving = ids('start', controlPlanesOf(record).slice(0, 1));
  const fresh = record.initialized !== configuredStamp(record);
  return [
    ...[
      ...(fresh ? [initializeStep(planning, "store kubeadm's settings and let nodes join")] : []),
      // An interrupted run may have installed only a part of one, or with other settings.
      ...coreAddonsOf(record).map((addon) => coreStep(planning, addon)),
    ].map(needing(...serving)),
    ...nodesOf(record).flatMap((machine) => {
      const own = (...kinds: string[]): string[] => kinds.map((kind) => `${kind}/${machine.name}`);
      return [
        ...joinSteps(planning, machine).map(needing(...own('prepare'), 'initialize', ...serving)),
        registerStep(planning, machine, { needs: [...own('join', 'start', 'prepare'), ...serving] }),
      ];
    }),
    ...record.machines.flatMap((machine) =>
      afterSteps(planning, machine).map(
        needing(...['prepare', 'start', 'register'].map((kind) => `${kind}/${machine.name}`)),
      ),
    ),
  ];
}
