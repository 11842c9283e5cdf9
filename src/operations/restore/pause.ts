import { createReadStream } from 'node:fs';
import type { Task } from '../../engine/step.ts';
import { waitUntil } from '../../engine/wait.ts';
import type { KubeClient } from '../../kube/client.ts';
import type { EtcdClient } from '../../kube/etcd.ts';
import { parseJson } from '../../kube/http.ts';
import { found } from '../../kubeadm/founding.ts';
import { ANNOTATIONS, type ClusterResource, clustersPath } from '../../state/secrets-resource.ts';
import { peerUrlOf } from '../clients.ts';
import { etcdMembersOf } from '../roster.ts';
import type { Session } from '../session.ts';

// What a restored management cluster knows of its clusters is as old as the backup. A controller that has outlived the
// old servers acts as soon as an API server answers, so the resources are paused in etcd before any is started.

const KEYS = '/registry/slipway.dev/clusters/';
const PAUSE = { [ANNOTATIONS.paused]: 'its management cluster was restored from a backup' };

const base64 = (text: string): string => Buffer.from(text).toString('base64');

/** Whether a snapshot may have Cluster resources. It holds its keys as they are, and those of deleted objects too. */
export async function holdsClusters(snapshotPath: string): Promise<boolean> {
  let tail: Buffer = Buffer.alloc(0);
  for await (const chunk of createReadStream(snapshotPath)) {
    const window = Buffer.concat([tail, chunk as Buffer]);
    if (window.includes(KEYS)) return true;
    tail = window.subarray(-KEYS.length);
  }
  return false;
}

/** A resource that is encrypted at rest is left to `pauseClusters`. */
async function pauseInEtcd(etcd: EtcdClient, signal: AbortSignal): Promise<void> {
  const range = { key: base64(KEYS), range_end: base64(KEYS.replace(/\/$/, '0')) };
  const { kvs = [] } = await etcd.call<{ kvs?: { key: string; value: string }[] }>('kv/range', range, signal);
  for (const { key, value } of kvs) {
    const resource = parseJson(Buffer.from(value, 'base64').toString()) as ClusterResource | undefined;
    if (!resource) continue;
    const metadata = { ...resource.metadata, annotations: { ...PAUSE, ...resource.metadata.annotations } };
    await etcd.call('kv/put', { key, value: base64(JSON.stringify({ ...resource, metadata })) }, signal);
  }
}

/** Runs the restored members in their founding containers, which end when the static pods take over. */
export async function pauseBeforeServing(session: Session, task: Task): Promise<void> {
  const { id: clusterId, etcd } = session.record;
  const members = etcdMembersOf(session.record);
  await Promise.all(
    members.map(async (member) => {
      const { release, spec } = await session.settings(member, task);
      const existing = { quota: spec.kubernetes.etcd.extraArgs['quota-backend-bytes'] };
      const image = release.images.etcd.reference;
      const founding = { clusterId, image, founders: etcd.founders, existing, takesClients: true };
      const self = { name: member.name, peerUrl: peerUrlOf(member) };
      await waitUntil(task, () => found(session.host(member), self, founding, task.signal), 0);
    }),
  );
  for (const member of members.slice(0, 1)) await pauseInEtcd(await session.clients.etcd(member), task.signal);
}

/** The same through the API. */
export async function pauseClusters(api: KubeClient, signal: AbortSignal): Promise<void> {
  if (!(await api.find(`${clustersPath()}?limit=1`, signal))) return;
  for (const { metadata } of await api.list<ClusterResource>(clustersPath(), signal)) {
    if (metadata.annotations?.[ANNOTATIONS.paused] !== undefined) continue;
    const patch = { metadata: { annotations: PAUSE } };
    await api.patch(clustersPath(metadata.namespace, metadata.name), patch, 'merge', signal);
  }
}
