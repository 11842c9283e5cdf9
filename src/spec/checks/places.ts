import type { Path } from '../../util/yaml.ts';
import { groupsOf, type NamedGroup } from '../groups.ts';
import type { ClusterSpec, HostEntry } from '../schema.ts';

export interface PlacedGroup extends NamedGroup {
  readonly path: Path;
  /** The fields that decide the size. */
  readonly sizePaths: Path[];
}

export const PROVIDER: Path = ['spec', 'provider'];
export const ENDPOINT: Path = ['spec', 'endpoint'];

/** The groups, each with its path in the spec. */
export function placedGroups(spec: ClusterSpec): PlacedGroup[] {
  const firstWorker = spec.etcd ? 2 : 1;
  return groupsOf(spec).map((group, i) => {
    const path = i >= firstWorker ? ['spec', 'workers', i - firstWorker] : ['spec', i === 0 ? 'controlPlane' : 'etcd'];
    return {
      ...group,
      path,
      sizePaths: [
        [...path, 'count'],
        [...path, 'hosts'],
      ],
    };
  });
}

export const placedHosts = (spec: ClusterSpec): { host: HostEntry; path: Path }[] =>
  placedGroups(spec).flatMap(({ group, path }) =>
    (group.hosts ?? []).map((host, i) => ({ host, path: [...path, 'hosts', i] })),
  );
