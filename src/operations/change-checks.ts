import type { Step } from '../engine/step.ts';
import { conditionOf, isNodeReady, kubeletVersionOf } from '../kube/objects.ts';
import { checkDrains, checkRemovedApis, checkRemovedFlags, checkSkew } from '../kube/upgrade-checks/index.ts';
import { clusterSubject, type Finding, machineSubject } from '../model/finding.ts';
import { checkRelease, hostArchitecture } from '../release/index.ts';
import type { Architecture } from '../release/release.ts';
import { endpointType } from '../spec/schema.ts';
import type { ClusterRecord, MachineRecord } from '../state/record.ts';
import type { Request } from './desired.ts';
import type { Observation } from './observe.ts';
import { releaseRequest } from './release-request.ts';
import { controlPlanesOf, groupOf, isSettled, isStaying, nodesOf } from './roster.ts';
import type { Session } from './session.ts';
import { etcdTagOf, hopsOf } from './versions.ts';

/** What would keep the releases that the steps need from being had. */
export async function checkReleases(
  { context, record }: Session,
  seen: Observation,
  steps: readonly Step[],
  signal: AbortSignal,
): Promise<Finding[]> {
  const planned = new Set(steps.map(({ id }) => id));
  const hops = planned.has('release/0') ? hopsOf(record).map(({ version }) => version) : [];
  const versions = new Set([...(planned.has('release') ? [record.version] : []), ...hops]);
  const known = [...seen.facts.values()].map(({ architecture }) => architecture);
  const architectures = new Set(known.length > 0 ? known : [hostArchitecture()]);
  const supported = [...architectures].filter((name): name is Architecture => name === 'amd64' || name === 'arm64');
  const requests = [...versions].flatMap((version) =>
    supported.map((name) => releaseRequest({ ...record, version }, name)),
  );
  return (await Promise.all(requests.map((request) => checkRelease(context, request, signal)))).flat();
}

function* checkServers(record: ClusterRecord): Iterable<Finding> {
  const { endpoint } = record.cluster.spec;
  const subject = clusterSubject(record.cluster.metadata.name);
  const planes = controlPlanesOf(record);
  const moving = planes.filter((machine) => machine.joining || machine.leaving);
  if (endpoint && endpointType(endpoint) === 'external' && moving.length > 0) {
    const hosts = (some: readonly MachineRecord[]): string => some.map(({ host, name }) => host ?? name).join(', ');
    yield {
      code: 'BALANCER_BACKENDS',
      severity: 'warning',
      subject,
      message: `Slipway does not manage the load balancer at ${endpoint.host}, and the control planes change: ${hosts(moving)}.`,
      fix: `Add the new ones to it first, with a health check on /readyz. In the end it needs ${hosts(planes.filter(isStaying))}.`,
    };
  }
  for (const machine of record.machines) {
    if (machine.role === 'worker' || !machine.leaving || !isSettled(machine)) continue;
    const replaced = record.machines.some(({ group, joining }) => group === machine.group && joining);
    if (!replaced || groupOf(record, machine).machine.ports.length === 0) continue;
    yield {
      code: 'REPLACE_UNSUPPORTED',
      severity: 'error',
      subject: machineSubject(machine.name),
      message: `${machine.name} must run until its replacement does, and two machines cannot publish the same ports.`,
      fix: 'Publish the ports on a worker instead, or keep the machine.',
    };
  }
}

function* checkHealth(record: ClusterRecord, { api, facts }: Observation): Iterable<Finding> {
  for (const { name } of nodesOf(record).filter((machine) => isSettled(machine) && isStaying(machine))) {
    const [node, known] = [api?.nodes.get(name), facts.get(name)];
    // Those are mended on the way.
    if (!node || isNodeReady(node) || !known?.kubeletActive || !known.containerdActive) continue;
    if (known.interrupted || known.drift.length > 0) continue;
    yield {
      code: 'NODE_UNHEALTHY',
      severity: 'error',
      subject: machineSubject(name),
      message: `An upgrade needs a healthy cluster, and ${name} is not Ready: ${conditionOf(node, 'Ready')?.message}`,
      fix: 'Mend it, or replace it with `slipway machine replace`, then repeat the command.',
    };
  }
}

async function checkUpgrade(
  session: Session,
  seen: Observation,
  request: Request | undefined,
  signal: AbortSignal,
): Promise<Finding[]> {
  const { record, clients } = session;
  const target = record.targetVersion ?? record.version;
  const planes = controlPlanesOf(record).filter((machine) => isSettled(machine) && !session.outage(machine));
  const ours = new Set(record.machines.map(({ name }) => name));
  const kubelets = [...(seen.api?.nodes ?? [])].flatMap(([name, node]) => {
    const version = kubeletVersionOf(node);
    return version ? [{ name, version }] : [];
  });
  const apiServers = planes.map(({ name, version = record.version }) => ({ name, version }));
  const unmanaged = kubelets.map(({ name }) => name).filter((name) => !ours.has(name));
  const upgrade = { from: record.version, to: target, allowed: request?.allowRemovedApis };
  const etcdTag = etcdTagOf(record, hopsOf(record).at(-1) ?? record);
  return [
    ...checkHealth(record, seen),
    ...checkRemovedFlags(record.cluster.spec, { version: target, etcdTag }),
    ...checkSkew({ target, apiServers, kubelets, unmanaged }),
    ...(await checkRemovedApis(
      await Promise.all(planes.map((machine) => clients.apiServer(machine))),
      upgrade,
      signal,
    )),
  ];
}

/** What would stop a change of a running cluster half-way, or make it unsafe. It changes nothing. */
export async function checkChange(
  session: Session,
  seen: Observation,
  steps: readonly Step[],
  request: Request | undefined,
  signal: AbortSignal,
): Promise<Finding[]> {
  const { record } = session;
  const has = (kind: RegExp): boolean => steps.some(({ id }) => kind.test(id));
  const partial: Finding = {
    code: 'PLAN_PARTIAL',
    severity: 'warning',
    subject: clusterSubject(session.name),
    message: 'What else there is to do can be seen only after these steps.',
    fix: '`apply` then looks again, and asks before it disrupts anything more.',
  };
  const notes = [
    ...(has(/^(admit|retire)\//) ? checkServers(record) : []),
    ...(request && has(/^look-again$/) ? [partial] : []),
  ];
  if (!seen.api) return notes;
  const nodes = new Set(nodesOf(record).map(({ name }) => name));
  const drained = steps
    .filter(({ id, change }) => /^(roll|retire|upkeep)\//.test(id) && change?.disruption === 'drain')
    .map(({ subject }) => subject.name)
    .filter((name) => nodes.has(name));
  // Either may give evicted pods a place that they lack now.
  const newNodes = has(/^register\//);
  const api = await session.clients.endpoint();
  const found = await Promise.all([
    checkDrains(api, [...new Set(drained)], signal, { newNodes }),
    has(/^begin-hop/) ? checkUpgrade(session, seen, request, signal) : [],
  ]);
  return [...notes, ...found.flat()];
}
