import type { Task } from '../engine/step.ts';
import { waitUntil } from '../engine/wait.ts';
import type { KubeClient } from '../kube/client.ts';
import type { KubeObject } from '../kube/objects.ts';
import { describeSubject } from '../model/finding.ts';
import { mapLimit } from '../util/concurrency.ts';
import { few } from '../util/words.ts';
import { FIELD_MANAGER } from './apply.ts';
import { lookAt, REQUESTS_AT_ONCE } from './cluster.ts';
import { isBuiltIn } from './kinds.ts';
import { at, KEEP_ANNOTATION, keyOf, listAt, stubOf, subjectOf, without } from './objects.ts';
import type { Reference } from './stored.ts';

const DATA_KINDS = new Set(['CustomResourceDefinition', 'Namespace', 'PersistentVolume', 'PersistentVolumeClaim']);
const SYSTEM_NAMESPACES = ['default', 'kube-system', 'kube-public', 'kube-node-lease'];

/** Deleting it takes other objects or stored data with it. */
export const holdsData = (reference: Reference): boolean => isBuiltIn(reference) && DATA_KINDS.has(reference.kind);
export const describeAll = (references: readonly Reference[], most?: number): string =>
  few(
    references.map((reference) => describeSubject(subjectOf(reference))),
    most,
  );

/** Of an add-on's former objects, those that nothing in `wanted` is or lives in. */
export function unwanted(
  former: readonly Reference[],
  wanted: readonly Reference[],
  homes: readonly string[],
): Reference[] {
  const inUse = new Set([...SYSTEM_NAMESPACES, ...homes, ...wanted.map(({ namespace }) => namespace)]);
  const unique = [...new Map(former.map((reference) => [keyOf(reference), reference])).values()];
  return without(unique, wanted).filter(({ kind, name, keep }) => !keep && !(kind === 'Namespace' && inUse.has(name)));
}

const isOurs = (live: KubeObject, addon: string): boolean =>
  live.metadata.annotations?.['meta.helm.sh/release-name'] === addon ||
  listAt(live, 'metadata', 'managedFields').some((entry) => at(entry, 'manager') === FIELD_MANAGER);

/** Leaves out what is gone, and what someone else has since made under the same name. */
export async function stillThere(
  api: KubeClient,
  addon: string,
  references: readonly Reference[],
  wanted: readonly Reference[],
  signal: AbortSignal,
): Promise<Reference[]> {
  // Only the cluster knows that a custom kind has no namespace, which makes two references the same object.
  const anywhere = (reference: Reference): string => keyOf({ ...reference, namespace: undefined });
  const names = new Set(wanted.map(anywhere));
  return (await lookAt(api, references, signal))
    .filter(
      ({ reference, live }) =>
        live && isOurs(live, addon) && (live.metadata.namespace || !names.has(anywhere(reference))),
    )
    .map(({ reference }) => reference);
}

/** Keeps Helm from deleting those that hold data. Slipway does that itself, when it is allowed to. */
export async function protectFromHelm(
  api: KubeClient,
  references: readonly Reference[],
  signal: AbortSignal,
): Promise<void> {
  const mark = { metadata: { annotations: { [KEEP_ANNOTATION]: 'keep' } } };
  for (const { live } of await lookAt(api, references.filter(holdsData), signal)) {
    if (live) await api.patch(await api.pathOf(live, signal), mark, 'merge', signal);
  }
}

/** Hooks go first, or they would block everything once their pods are gone; then custom resources, while their controller runs. */
function turnOf(reference: Reference): number {
  if (!isBuiltIn(reference)) return 1;
  if (reference.kind.endsWith('WebhookConfiguration')) return 0;
  return { APIService: 2, CustomResourceDefinition: 2, PersistentVolume: 4, Namespace: 4 }[reference.kind] ?? 3;
}

/** Returns once they are gone. */
export async function deleteObjects(api: KubeClient, references: readonly Reference[], task: Task): Promise<void> {
  const { signal } = task;
  for (const turn of [...new Set(references.map(turnOf))].sort()) {
    let left = references.filter((reference) => turnOf(reference) === turn);
    await mapLimit(left, REQUESTS_AT_ONCE, async (each) => api.delete(await api.pathOf(stubOf(each), signal), signal));
    await waitUntil(task, async () => {
      // One that is not being deleted has been made anew by its controller.
      const going = (await lookAt(api, left, signal)).filter(({ live }) => live?.metadata.deletionTimestamp);
      left = going.map(({ reference }) => reference);
      const finalizers = new Set(going.flatMap(({ live }) => listAt(live, 'metadata', 'finalizers').map(String)));
      const held = finalizers.size > 0 ? `, held by ${few([...finalizers])}` : '';
      return left.length > 0 ? `waiting for ${describeAll(left)} to go${held}` : undefined;
    });
  }
}
