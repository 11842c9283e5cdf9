import type { Task } from '../../engine/step.ts';
import { saveSnapshot } from '../../kube/etcd-snapshot.ts';
import { allowKubeletAccess } from '../../kubeadm/kubelet-access.ts';
import { filesFor } from '../../node/install.ts';
import { stageFiles, stageImages } from '../../node/staging.ts';
import type { MachineRecord } from '../../state/record.ts';
import type { Session } from '../session.ts';
import type { Hop } from '../versions.ts';
import { imagesOn } from './nodes.ts';
import { someVoter } from './quorum.ts';

/** Gets a release for each architecture that the machines have. */
export async function fetchHop(session: Session, hop: Hop, task: Task): Promise<void> {
  for (const machine of session.record.machines) {
    if (!machine.leaving && session.outage(machine) === undefined) await session.releaseFor(machine, task, hop);
  }
}

export async function stage(
  session: Session,
  machine: MachineRecord,
  hop: Hop,
  programs: boolean,
  task: Task,
): Promise<void> {
  const host = session.host(machine);
  const [facts, release] = [await session.facts(machine, task.signal), await session.releaseFor(machine, task, hop)];
  if (programs) await stageFiles(host, filesFor({ facts, release }), task);
  await stageImages(host, await imagesOn(session, machine, release), task);
}

export async function beginHop(session: Session, { version, etcdTag }: Hop, task: Task): Promise<void> {
  const { record, context } = session;
  await allowKubeletAccess(await session.clients.endpoint(), task.signal);
  const path = session.pathOf(`etcd-before-${etcdTag ? `${version}-etcd-${etcdTag}` : version}.db`);
  await saveSnapshot((await someVoter(session, task.signal)).client, path, task);
  context.emit({ type: 'note', message: `A snapshot of etcd is in ${path}.` });
  const from = { version: record.version, etcdTag: record.etcdTag };
  await session.update(() => Object.assign(record, { version, etcdTag, upgrade: { from, committed: false } }));
}

/** Once an API server has written at the new version, or etcd at its new minor, there is no going back. */
export async function commitHop(session: Session): Promise<void> {
  const { upgrade } = session.record;
  if (upgrade) await session.update(() => (upgrade.committed = true));
}

export function finishHop(session: Session): Promise<void> {
  return session.update((record) => {
    delete record.upgrade;
    if (record.targetVersion === record.version) delete record.targetVersion;
  });
}
