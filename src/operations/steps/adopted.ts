import { isBefore } from '../../adopt/versions.ts';
import { tagOf } from '../../adopt/manifest.ts';
import type { Task } from '../../engine/step.ts';
import type { DaemonSet } from '../../kube/objects.ts';
import { readCarried } from '../../kubeadm/carried.ts';
import type { Release } from '../../release/release.ts';
import type { MachineRecord } from '../../state/record.ts';
import { CORE_ADDONS, type CoreAddon } from '../observe.ts';
import { controlPlanesOf, isSettled } from '../roster.ts';
import type { Session } from '../session.ts';

/** The user may have edited the files of an adopted cluster's flags since, so the record takes them as they are now. */
export async function refreshCarried(session: Session, signal: AbortSignal, apart?: MachineRecord): Promise<void> {
  const { adopted } = session.record;
  const source = controlPlanesOf(session.record).find(
    (each) => each !== apart && isSettled(each) && !session.outage(each),
  );
  // A restore needs those that the backup's data was written with.
  if (!adopted || !source || session.record.restore) return;
  const { files } = await readCarried(
    session.host(source),
    adopted.files.map(({ path }) => path),
    signal,
  );
  const fresh = new Map(files.map((file) => [file.path, file]));
  await session.update(() => (adopted.files = adopted.files.map((file) => fresh.get(file.path) ?? file)));
}

/** Gives an adopted cluster's kube-proxy and CoreDNS a newer image, and nothing else. Returns those that it has. */
export async function updateCoreImages(session: Session, release: Release, { signal }: Task): Promise<CoreAddon[]> {
  const api = await session.clients.endpoint();
  const present: CoreAddon[] = [];
  for (const name of ['kube-proxy', 'coredns'] as const) {
    const workload = await api.find<DaemonSet>(CORE_ADDONS[name], signal);
    const runs = workload?.spec.template.spec.containers.find((each) => each.name === name)?.image;
    if (runs === undefined) continue;
    present.push(name);
    const image = release.images[name].reference;
    // An image that is named by its digest alone has been pinned on purpose.
    if (!tagOf(runs) || !isBefore(tagOf(runs), tagOf(image))) continue;
    await api.patch(
      CORE_ADDONS[name],
      { spec: { template: { spec: { containers: [{ name, image }] } } } },
      'strategic',
      signal,
    );
  }
  return present;
}
