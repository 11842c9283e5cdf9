import { BUILTIN_NETWORK_PATH } from '../addons/builtin-network.ts';
import type { HostFacts } from '../host/facts.ts';
import type { Node } from '../kube/objects.ts';
import { KUBE_PROXY_PATH } from '../kubeadm/initialize.ts';
import { awaitingCertificate, listServingRequests } from '../kubeadm/serving-requests.ts';
import { findingOf, messageOf } from '../model/error.ts';
import { type Finding, machineSubject } from '../model/finding.ts';
import type { Inventory } from '../providers/provider.ts';
import { awaitsCloudController } from '../spec/groups.ts';
import type { MachineRecord } from '../state/record.ts';
import { mapLimit } from '../util/concurrency.ts';
import { within } from '../util/deadline.ts';
import { controlPlanesOf, isEtcdMember } from './roster.ts';
import type { Session } from './session.ts';

const API_DEADLINE_MS = 5000;
const FACTS_DEADLINE_MS = 15_000;
const HOSTS_AT_ONCE = 64;

export type CoreAddon = 'kube-proxy' | 'coredns' | 'network';

export const CORE_ADDONS: Readonly<Record<CoreAddon, string>> = {
  'kube-proxy': KUBE_PROXY_PATH,
  coredns: '/apis/apps/v1/namespaces/kube-system/deployments/coredns',
  network: BUILTIN_NETWORK_PATH,
};

export interface ApiObservation {
  readonly nodes: ReadonlyMap<string, Node>;
  readonly installed: ReadonlySet<CoreAddon>;
  /** Nodes whose kubelet waits for a serving certificate. */
  readonly awaitingCertificate: ReadonlySet<string>;
}

/** The real state of a cluster. What is absent here could not be seen, which is not the same as missing. */
export interface Observation {
  readonly inventory: Inventory;
  readonly facts: ReadonlyMap<string, HostFacts>;
  readonly api?: ApiObservation;
  /** Machines that are to leave, and whose member of etcd does not serve. */
  readonly ailing?: ReadonlySet<string>;
  readonly problems: readonly Finding[];
}

/** The API's view, or why there is none. */
export async function observeApi(session: Session, outer: AbortSignal): Promise<ApiObservation | string> {
  const { record } = session;
  if (!record.initialized) return 'the control plane has not been set up yet';
  if (controlPlanesOf(record).every((machine) => session.outage(machine))) return 'no control plane is running';
  const signal = within(outer, API_DEADLINE_MS);
  try {
    const api = await session.clients.endpoint();
    const [nodes, requests, addons] = await Promise.all([
      api.list<Node>('/api/v1/nodes', signal),
      listServingRequests(api, signal),
      Promise.all(
        Object.entries(CORE_ADDONS).map(async ([name, path]) =>
          (await api.find(path, signal)) ? [name as CoreAddon] : [],
        ),
      ),
    ]);
    return {
      nodes: new Map(nodes.map((node) => [node.metadata.name, node])),
      installed: new Set(addons.flat()),
      awaitingCertificate: awaitingCertificate(requests, awaitsCloudController(record.cluster.spec)),
    };
  } catch (error) {
    outer.throwIfAborted();
    return signal.aborted ? `it did not answer within ${API_DEADLINE_MS / 1000} s` : messageOf(error);
  }
}

async function ailingLeavers(
  session: Session,
  running: readonly MachineRecord[],
  outer: AbortSignal,
): Promise<Set<string>> {
  const signal = within(outer, API_DEADLINE_MS);
  const members = running.filter((machine) => machine.leaving && isEtcdMember(session.record, machine));
  const reads = await Promise.allSettled(
    members.map(async (machine) => (await session.clients.etcd(machine)).read(signal)),
  );
  return new Set(members.filter((_, index) => reads[index]?.status === 'rejected').map(({ name }) => name));
}

export async function observe(session: Session, signal: AbortSignal): Promise<Observation> {
  const inventory = await session.observe(signal);
  const facts = new Map<string, HostFacts>();
  const problems: Finding[] = [];
  const running = session.record.machines.filter((machine) => session.outage(machine) === undefined);
  const [api, ailing] = await Promise.all([
    observeApi(session, signal),
    ailingLeavers(session, running, signal),
    mapLimit(running, HOSTS_AT_ONCE, async (machine) => {
      try {
        facts.set(machine.name, await session.facts(machine, within(signal, FACTS_DEADLINE_MS)));
      } catch (error) {
        signal.throwIfAborted();
        const subject = machineSubject(machine.name);
        problems.push({ ...findingOf(error), subject });
      }
    }),
  ]);
  return { inventory, facts, ailing, problems, ...(typeof api !== 'string' && { api }) };
}
