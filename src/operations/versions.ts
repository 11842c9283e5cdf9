import { describeRelease, resolveVersion } from '../release/index.ts';
import { ETCD_BRIDGE_TAGS, minorOf } from '../spec/versions.ts';
import type { ClusterRecord } from '../state/record.ts';

/** One stop on the way of an upgrade. */
export type Hop = Pick<ClusterRecord, 'version' | 'etcdTag'>;

type Versions = Pick<ClusterRecord, 'version' | 'etcdTag' | 'targetVersion' | 'upgrade' | 'releaseSource'>;

export const isOlder = (a: string, b: string): boolean => a.localeCompare(b, 'en', { numeric: true }) < 0;

const etcdMinorOf = (tag: string): string => tag.split('.', 2).join('.');

export const etcdTagOf = ({ releaseSource }: Pick<Versions, 'releaseSource'>, hop: Hop): string =>
  hop.etcdTag ?? describeRelease(releaseSource, hop.version).etcdTag;

/** Whether the hop that is under way takes etcd to another minor, from which it has no way back. */
export const crossesEtcdMinor = (record: Versions): boolean =>
  record.upgrade !== undefined &&
  etcdMinorOf(etcdTagOf(record, record.upgrade.from)) !== etcdMinorOf(etcdTagOf(record, record));

/** The versions as they were before a hop that can still be given up. */
export const withoutHop = ({ version, etcdTag, upgrade }: Versions): Hop & Pick<Versions, 'upgrade'> =>
  upgrade && !upgrade.committed
    ? { version: upgrade.from.version, etcdTag: upgrade.from.etcdTag, upgrade: undefined }
    : { version, etcdTag, upgrade };

/** The full version that a spec asks for. A minor keeps the patch that it was once resolved to. */
export function goalOf({ version, targetVersion, releaseSource }: Versions, wish: string | undefined): string {
  if (wish === undefined) return version;
  const known = [targetVersion, version].find((each) => `${each}.`.startsWith(`${wish}.`));
  return known ?? resolveVersion(releaseSource, wish);
}

/** An adopted etcd may be more than one minor behind, and cannot skip any. */
const bridgesBetween = (now: string, then: string): string[] =>
  Object.values(ETCD_BRIDGE_TAGS).filter((bridge) => isOlder(now, bridge) && minorOf(bridge) < minorOf(then));

/** The hops that have not begun: each minor in turn, and before a new minor of etcd the patch that it requires. */
export function hopsOf(record: Versions): Hop[] {
  const { targetVersion: goal = record.version, releaseSource } = record;
  const hops: Hop[] = [];
  for (let at: Hop = record; isOlder(at.version, goal);) {
    const minor = minorOf(at.version) + 1;
    const next = { version: minor < minorOf(goal) ? resolveVersion(releaseSource, `1.${minor}`) : goal };
    const [now, then] = [etcdTagOf(record, at), etcdTagOf(record, next)];
    hops.push(...bridgesBetween(now, then).map((etcdTag) => ({ version: at.version, etcdTag })));
    // Within one minor of etcd, a bridge that is in place is not taken out again.
    at = etcdMinorOf(now) === etcdMinorOf(then) && at.etcdTag && isOlder(then, now) ? { ...next, etcdTag: now } : next;
    hops.push(at);
  }
  return hops;
}

export const describeHop = ({ version, etcdTag }: Hop): string =>
  etcdTag ? `${version} with etcd ${etcdTag.replace(/-\d+$/, '')}` : version;
