import { builtinNetworkObjects } from '../../addons/builtin-network.ts';
import type { Task } from '../../engine/step.ts';
import { corednsObjects, installKubeProxy } from '../../kubeadm/initialize.ts';
import type { CoreAddon } from '../observe.ts';
import { controlPlanesOf } from '../roster.ts';
import type { Session } from '../session.ts';
import { awaitEndpoint, firstControlPlane } from './control-plane.ts';

export async function installCore(session: Session, addon: CoreAddon, task: Task): Promise<void> {
  const { record, infrastructure } = session;
  const { signal } = task;
  const machine = firstControlPlane(session);
  await awaitEndpoint(session, task);
  if (addon === 'kube-proxy') return installKubeProxy(session.host(machine), signal);

  const { release, spec } = await session.settings(machine, task);
  const { mode, pods, mtu } = spec.network;
  // CoreDNS tolerates only the usual taint of control planes, so with others they may be no place for it.
  const spread = controlPlanesOf(record).length > 1 && !spec.controlPlane.taints?.length;
  const objects =
    addon === 'coredns'
      ? await corednsObjects(session.host(machine), release, spread, signal)
      : builtinNetworkObjects({
          image: release.images.probe.reference,
          mode: mode === 'auto' ? (infrastructure.routesPodTraffic ? 'direct' : 'vxlan') : mode,
          podRanges: pods,
          mtu,
          endpoint: infrastructure.endpoint,
        });
  const api = await session.clients.endpoint();
  for (const object of objects) await api.apply(object, signal);
}
