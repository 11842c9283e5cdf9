import { isMapping, type Mapping } from '../util/mapping.ts';
import { nameThatFits, type Warn } from './lift.ts';

const SUFFIX = '-rehearsal';

const mapping = (value: unknown): Mapping => (isMapping(value) ? value : {});

const pick = (value: unknown, ...keys: string[]): Mapping =>
  Object.fromEntries(Object.entries(mapping(value)).filter(([key]) => keys.includes(key)));

function groupOf(group: unknown): Mapping {
  const { hosts } = mapping(group);
  return {
    ...pick(group, 'name', 'count', 'labels', 'taints', 'rollout'),
    ...(Array.isArray(hosts) && { count: hosts.length }),
  };
}

/**
 * The same machines, version and networks in containers. All else is left behind, and not picked over: a proxy, a
 * mirror, a command or an add-on could reach the real site from the rehearsal.
 */
export function rehearsalOf(cluster: Mapping, warn: Warn): Mapping {
  const spec = mapping(cluster.spec);
  const own = String(mapping(cluster.metadata).name ?? 'cluster');
  const name = `${nameThatFits(own, 40 - SUFFIX.length)}${SUFFIX}`;
  const network = pick(spec.network, 'plugin', 'pods', 'services', 'dnsDomain');
  const isLeftToUser = network.plugin === 'none';
  warn(['spec', 'provider'], {
    code: 'REHEARSAL',
    message:
      `This is a rehearsal named "${name}": the file's groups, labels, taints, version and networks, in containers. ` +
      `Its other settings and its add-ons are left out${isLeftToUser ? ', and the pod network is builtin' : ''}.`,
    fix: 'Leave out --provider local for the real cluster.',
  });
  return {
    metadata: { name },
    spec: {
      provider: { local: {} },
      kubernetes: pick(spec.kubernetes, 'version'),
      controlPlane: groupOf(spec.controlPlane),
      ...(spec.etcd !== undefined && { etcd: groupOf(spec.etcd) }),
      workers: Array.isArray(spec.workers) ? spec.workers.map(groupOf) : [],
      network: isLeftToUser ? { ...network, plugin: 'builtin' } : network,
      release: pick(spec.release, 'source'),
    },
  };
}
