import { clusterSubject, type Finding, type Location } from '../model/finding.ts';
import type { Path } from '../util/yaml.ts';
import { placedGroups } from './checks/places.ts';
import { describePath, type Fault } from './fault.ts';
import { providerName } from './groups.ts';
import type { Cluster, ClusterSpec } from './schema.ts';
import { SUPPORTED_FAMILIES } from './schema/machines.ts';

function* unavailable(spec: ClusterSpec): Generator<Fault> {
  const name = providerName(spec);
  for (const { size, group, path } of placedGroups(spec)) {
    const { family } = group.os;
    if (size > 0 && family && !SUPPORTED_FAMILIES.some((supported) => supported === family)) {
      yield {
        code: 'OS_FAMILY_UNSUPPORTED',
        path: [...path, 'os', 'family'],
        says: `is ${family}, which Slipway cannot run on yet`,
        fix: `Add --os-family ubuntu, and use an image of that system. Supported are: ${SUPPORTED_FAMILIES.join(', ')}.`,
      };
    }
    if (!group.hosts && name !== 'local') continue;
    for (const field of ['users', 'ntpServers', 'trustedCa'] as const) {
      if (!group.os[field]?.length) continue;
      yield {
        code: 'SPEC_NO_EFFECT',
        warning: true,
        path: [...path, 'os', field],
        says: `has no effect on ${group.hosts ? 'existing hosts' : 'the containers of provider local'}`,
        fix: "Remove it, or do the same with the group's files and commands.",
      };
    }
  }
  if (spec.repair?.enabled) {
    yield {
      code: 'FEATURE_UNAVAILABLE',
      warning: true,
      path: ['spec', 'repair'],
      says: 'takes effect only while a management cluster runs this cluster',
      fix: 'See `slipway manager install`, or run `slipway machine replace` when a machine has failed.',
    };
  }
}

/** What a valid spec asks for and this version cannot do. `validate` accepts it, and `plan` and `apply` report it. */
export const unavailableFindings = (cluster: Cluster, locate?: (path: Path) => Location): Finding[] =>
  [...unavailable(cluster.spec)].map(({ code, warning, path, says, fix }) => ({
    code,
    severity: warning ? 'warning' : 'error',
    subject: clusterSubject(cluster.metadata.name),
    message: `${describePath(path)} ${says}.`,
    fix,
    ...(locate && { location: locate(path) }),
  }));
