import { builtinNetworkObjects } from '../../addons/builtin-network.ts';
import type { Task } from '../../engine/step.ts';
import { waitUntil } from '../../engine/wait.ts';
import type { KubeObject } from '../../kube/objects.ts';
import { objectStatus } from '../../kube/status.ts';
import { proxyFeatureGates } from '../../kubeadm/config.ts';
import { corednsObjects, installKubeProxy, updateKubeProxy } from '../../kubeadm/initialize.ts';
import { CORE_ADDONS, type CoreAddon } from '../observe.ts';
import { coreAddonsOf } from '../planner/common.ts';
import type { Session } from '../session.ts';
import { coreStamp, spreadsCoreDns } from '../stamps.ts';
import { updateCoreImages } from './adopted.ts';
import { awaitEndpoint, firstControlPlane } from './control-plane.ts';

async function objectsOf(session: Session, addon: Exclude<CoreAddon, 'kube-proxy'>, task: Task): Promise<KubeObject[]> {
  const { record, infrastructure } = session;
  const machine = firstControlPlane(session);
  const { release, spec } = await session.settings(machine, task);
  if (addon === 'coredns') return corednsObjects(session.host(machine), release, spreadsCoreDns(record), task.signal);
  const { mode, pods, mtu } = spec.network;
  return builtinNetworkObjects({
    image: release.images.probe.reference,
    mode: mode === 'auto' ? (infrastructure.routesPodTraffic ? 'direct' : 'vxlan') : mode,
    podRanges: pods,
    mtu,
    endpoint: infrastructure.endpoint,
  });
}

export async function installCore(session: Session, addon: CoreAddon, task: Task): Promise<void> {
  await awaitEndpoint(session, task);
  if (addon === 'kube-proxy') return installKubeProxy(session.host(firstControlPlane(session)), task.signal);
  const api = await session.clients.endpoint();
  for (const object of await objectsOf(session, addon, task)) await api.apply(object, task.signal);
}

/** As `kubeadm upgrade` does, it keeps the Corefile and the number of replicas that the cluster has. */
async function updateCore(session: Session, addon: CoreAddon, task: Task): Promise<void> {
  if (addon === 'network') return installCore(session, addon, task);
  const api = await session.clients.endpoint();
  if (addon === 'kube-proxy') {
    const node = await session.settings(firstControlPlane(session), task);
    const featureGates = proxyFeatureGates(node, session.record.proxyMode ?? 'iptables');
    return updateKubeProxy(api, { image: node.release.images['kube-proxy'].reference, featureGates }, task.signal);
  }
  const { replicas } = (await api.get<{ spec: { replicas: number } }>(CORE_ADDONS.coredns, task.signal)).spec;
  for (const object of await objectsOf(session, addon, task)) {
    if (object.kind === 'ConfigMap') continue;
    const kept = object.kind === 'Deployment' ? { spec: { ...(object['spec'] as object), replicas } } : {};
    await api.apply({ ...object, ...kept }, task.signal);
  }
}

export async function renewCore(session: Session, task: Task): Promise<void> {
  const { record } = session;
  await awaitEndpoint(session, task);
  await Promise.all(coreAddonsOf(record).map((addon) => updateCore(session, addon, task)));
  const addons = record.adopted
    ? await updateCoreImages(session, await session.releaseFor(firstControlPlane(session), task), task)
    : coreAddonsOf(record);
  const api = await session.clients.endpoint();
  // A node whose kube-proxy or routes restart would miss the moves of the drains that follow.
  for (const addon of addons.filter((name) => name !== 'coredns')) {
    await waitUntil(
      task,
      async () => {
        const status = objectStatus(await api.get<KubeObject>(CORE_ADDONS[addon], task.signal));
        return status.state === 'current' ? undefined : `${addon}: ${status.reason}`;
      },
      500,
    );
  }
  await session.update(() => (record.core = coreStamp(record)));
}
