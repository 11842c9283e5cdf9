import semver from 'semver';
import { REQUESTS_AT_ONCE } from '../../addons/cluster.ts';
import { at, listAt } from '../../addons/objects.ts';
import type { KubeClient } from '../../kube/client.ts';
import type { KubeObject } from '../../kube/objects.ts';
import type { Finding, Subject } from '../../model/finding.ts';
import { mapLimit } from '../../util/concurrency.ts';
import { fingerprint } from '../../util/fingerprint.ts';
import type { Entry } from '../inventory.ts';
import { isCapi, type Kind, kindOf } from '../kinds.ts';
import { isSame, labelOf, PROVIDER_TYPES, providerSubject } from '../providers.ts';
import { type Item, nameOf, subjectOf } from './graph.ts';
import { annotationOf, COPIED, DELETE_FOR_MOVE, has, isPausable, isPaused, MOVE, pathOf } from './marks.ts';

const error = (code: Uppercase<string>, subject: Subject, message: string, fix: string): Finding => ({
  code,
  severity: 'error',
  subject,
  message,
  fix,
});

export const about = (object: KubeObject, code: Uppercase<string>, problem: string, fix: string): Finding =>
  error(code, subjectOf(object), `${nameOf(object)} ${problem}.`, fix);

/** Reads the status of v1beta2 and that of the versions before it. */
function unfinished(object: KubeObject): string | undefined {
  const status = at(object, 'status');
  if (isCapi(object, 'Machine')) return at(status, 'nodeRef', 'name') ? undefined : 'has no node yet';
  if (!isCapi(object, 'Cluster')) return undefined;
  if (!at(status, 'initialization', 'infrastructureProvisioned') && !at(status, 'infrastructureReady')) {
    return 'is still provisioning its infrastructure';
  }
  const isTrue = (each: unknown): boolean =>
    at(each, 'type') === 'ControlPlaneInitialized' && at(each, 'status') === 'True';
  const initialized =
    at(status, 'initialization', 'controlPlaneInitialized') ||
    at(status, 'controlPlaneInitialized') ||
    listAt(status, 'conditions').some(isTrue);
  return initialized ? undefined : 'has no initialized control plane yet';
}

function checkPause(object: KubeObject, move: string): Finding[] {
  if (!isPausable(object) || !isPaused(object)) return [];
  const mark = annotationOf(object, MOVE);
  if (mark === move) return [];
  if (mark === undefined) {
    return [
      about(
        object,
        'MOVE_PAUSED',
        'is paused, and a move would resume it',
        'Find out why it was paused, and resume it first.',
      ),
    ];
  }
  const fix = `Repeat the command of that move${has(object, COPIED) ? '' : ', as it was or with --abort'}.`;
  return [about(object, 'MOVE_UNFINISHED', `is in the middle of another move (${mark})`, fix)];
}

/** What keeps these objects from being moved, whatever the target. */
export function checkSource(items: readonly Item[], move: string): Finding[] {
  // Once deleting has begun, what is left no longer adds up to a healthy status.
  const deleting = items.some(({ object }) => has(object, COPIED));
  return items.flatMap(({ object }): Finding[] => {
    if (object.metadata.deletionTimestamp && !has(object, DELETE_FOR_MOVE)) {
      return [
        about(object, 'MOVE_NOT_READY', 'is being deleted, and a move would bring it back', 'Wait until it is gone.'),
      ];
    }
    const lack = deleting ? undefined : unfinished(object);
    const fix = 'Wait until it is provisioned. `clusterctl describe cluster NAME` shows what it waits for.';
    return [...checkPause(object, move), ...(lack ? [about(object, 'MOVE_NOT_READY', lack, fix)] : [])];
  });
}

/** clusterctl leaves such an object behind without a word, for the garbage collector to delete. */
export function strayOwners(items: readonly Item[]): Finding[] {
  const moving = new Set(items.map(({ uid }) => uid));
  return items.flatMap(({ object }) =>
    (object.metadata.ownerReferences ?? [])
      .filter(({ uid }) => !moving.has(uid))
      .map(({ kind, name }): Finding => ({
        ...about(
          object,
          'MOVE_OWNER_LEFT',
          `is also owned by ${kind} ${name}, which does not move`,
          'The copy will lack that one owner reference.',
        ),
        severity: 'warning',
      })),
  );
}

export function checkProviders(source: readonly Entry[], target: readonly Entry[]): Finding[] {
  return source.flatMap((provider) => {
    const { name, type, version } = provider;
    const there = target.find((other) => isSame(provider, other));
    const older = there && semver.valid(there.version) && semver.valid(version) && semver.lt(there.version, version);
    if (there && !older) return [];
    const message = `The source has ${labelOf(provider)} ${version}, and the target has ${there ? `the older ${there.version}` : 'no such provider'}.`;
    const fix = `On the target, ${there ? 'delete it and ' : ''}run \`clusterctl init --${PROVIDER_TYPES[type]} ${name}:${version}\`.`;
    return [error('MOVE_PROVIDER_MISSING', providerSubject(provider), message, fix)];
  });
}

export function checkKinds(objects: readonly KubeObject[], served: readonly Kind[]): Finding[] {
  const lacking = objects.filter((object) => !kindOf(served, object)?.served.includes(object.apiVersion));
  return [...new Map(lacking.map((object) => [`${object.kind} in ${object.apiVersion}`, object]))].map(
    ([type, object]) =>
      error(
        'MOVE_KIND_MISSING',
        subjectOf(object),
        `The target does not serve ${type}.`,
        "Install its provider there, at the source's version.",
      ),
  );
}

const endpointOf = (cluster: KubeObject): string => fingerprint(at(cluster, 'spec', 'controlPlaneEndpoint'));

/** A Cluster on the target may be replaced only if it is a paused copy of this very one. */
export function checkCopy(object: KubeObject, there: KubeObject | undefined, move: string): Finding[] {
  if (!isCapi(object, 'Cluster')) return [];
  if (!there) {
    const fix =
      'Parts of it have been deleted from the source already. Bring its copy back on the target from a backup.';
    return has(object, COPIED)
      ? [about(object, 'MOVE_COPY_LOST', 'had been copied to the target, and is gone from there', fix)]
      : [];
  }
  const isCopy = has(there, MOVE) ? annotationOf(there, MOVE) === move : endpointOf(there) === endpointOf(object);
  if (isCopy && isPaused(there)) return [];
  const fix =
    'If it is a copy that was resumed too early, pause it again. If it is another cluster, move to another target.';
  return [about(object, 'MOVE_CONFLICT', 'exists on the target, and is not a paused copy from this move', fix)];
}

export async function checkCopies(
  target: KubeClient,
  items: readonly Item[],
  move: string,
  signal: AbortSignal,
): Promise<Finding[]> {
  const clusters = items.filter(({ object }) => isCapi(object, 'Cluster'));
  const found = await mapLimit(clusters, REQUESTS_AT_ONCE, async (item) =>
    checkCopy(item.object, await target.find<KubeObject>(pathOf(item), signal), move),
  );
  return found.flat();
}

/** A move can be given up while the source is whole, and no copy has been resumed. */
export function checkAbort(source: readonly Item[], target: readonly Item[], move: string): Finding[] {
  const clusters = (items: readonly Item[]): KubeObject[] =>
    items
      .map(({ object }) => object)
      .filter((object) => isCapi(object, 'Cluster') && annotationOf(object, MOVE) === move);
  const whole = new Set(
    clusters(source)
      .filter((cluster) => !has(cluster, COPIED))
      .map(nameOf),
  );
  const broken = new Map(
    [...clusters(source), ...clusters(target)]
      .filter((cluster) => !whole.has(nameOf(cluster)))
      .map((cluster) => [nameOf(cluster), cluster]),
  );
  const running = clusters(target).filter((cluster) => !isPaused(cluster));
  return [
    ...[...broken.values()].map((cluster) =>
      about(
        cluster,
        'MOVE_UNFINISHED',
        'is no longer whole on the source',
        'Finish the move by repeating it without --abort, then move back.',
      ),
    ),
    ...running.map((cluster) =>
      about(cluster, 'MOVE_CONFLICT', 'has been resumed on the target', 'Pause it there again.'),
    ),
  ];
}
