import { describeRelease, type ReleaseDescription, resolveVersion } from '../release/index.ts';
import { ETCD_BRIDGE_TAGS, minorOf } from '../spec/versions.ts';
import type { ClusterRecord } from '../state/record.ts';

/** One stop on the way of an upgrade. */
export type Hop = Pick<ClusterRecord, 'version' | 'etcdTag'>;

type Versions = Pick<
  ClusterRecord,
  'version' | 'etcdTag' | 'targetVersion' | 'upgrade' | 'releaseSource' | 'imageTags'
>;

export const isOlder = (a: string, b: string): boolean => a.localeCompare(b, 'en', { numeric: true }) < 0;

const etcdMinorOf = (tag: string): string => tag.split('.', 2).join('.');

type Images = Pick<Versions, 'releaseSource' | 'imageTags'>;

/** The images that this cluster has with a version. */
export const imagesAt = ({ releaseSource, imageTags }: Images, version: string): ReleaseDescription =>
  describeRelease(releaseSource, version, imageTags?.[version]);

export const etcdTagOf = (record: Images, hop: Hop): string => hop.etcdTag ?? imagesAt(record, hop.version).etcdTag;

/** Whether the hop that is under way takes etcd to another minor, from which it has no way back. */
export const crossesEtcdMinor = (record: Versions): boolean =>
  record.upgrade !== undefined &&
  etcdMinorOf(etcdTagOf(record, record.upgrade.from)) !== etcdMinorOf(etcdTagOf(record, record));

/** The versions as they were before a hop that can still be given up. */
export const withoutHop = ({ version, etcdTag, upgrade }: Versions): Hop & Pick<Versions, 'upgrade'> =>
  upgrade && !upgrade.committed
    ? { version: upgrade.from.version, etcdTag: upgrade.from.etcdTag, upgrade: undefined }
    : { version, etcdTag, upgrade };

/** The full version that a spec asks for, if it is known already. A minor keeps the patch that it was once resolved to. */
export function goalOf({ version, targetVersion }: Versions, wish: string | undefined): string | undefined {
  if (wish === undefined) return version;
  return [targetVersion, version].find((each) => `${each}.`.startsWith(`${wish}.`));
}

/** An adopted etcd may be more than one minor behind, and cannot skip any. */
const bridgesBetween = (now: string, then: string): string[] =>
  Object.values(ETCD_BRIDGE_TAGS).filter((bridge) => isOlder(now, bridge) && minorOf(bridge) < minorOf(then));

/** Of a minor that an upgrade passes through: the patch that has been looked up for it, or else the table's. */
const patchOf = ({ imageTags = {}, releaseSource }: Images, minor: number): string =>
  Object.keys(imageTags).find((version) => minorOf(version) === minor) ?? resolveVersion(releaseSource, `1.${minor}`);

/** The hops that have not begun: each minor in turn, and before a new minor of etcd the patch that it requires. */
export function hopsOf(record: Versions): Hop[] {
  const { targetVersion: goal = record.version } = record;
  const hops: Hop[] = [];
  for (let at: Hop = record; isOlder(at.version, goal);) {
    const minor = minorOf(at.version) + 1;
    const next = { version: minor < minorOf(goal) ? patchOf(record, minor) : goal };
    const [now, then] = [etcdTagOf(record, at), etcdTagOf(record, next)];
    hops.push(...bridgesBetween(now, then).map((etcdTag) => ({ version: at.version, etcdTag })));
    // A bridge that is in place is not taken out again, and an older release does not take etcd back by a minor.
    const keepsEtcd = isOlder(then, now) && (at.etcdTag !== undefined || etcdMinorOf(now) !== etcdMinorOf(then));
    at = keepsEtcd ? { ...next, etcdTag: now } : next;
    hops.push(at);
  }
  return hops;
}

export const describeHop = ({ version, etcdTag }: Hop): string =>
  etcdTag ? `${version} with etcd ${etcdTag.replace(/-\d+$/, '')}` : version;
