import { contains, familyOf, networkOf } from '../../util/cidr.ts';
import { mapLimit } from '../../util/concurrency.ts';
import { type Cloud, intend, obtain, owned, persist } from './cloud.ts';
import { type Rule, RULES, SECURITY_GROUPS } from './resources.ts';
import { API_PORT, hostAddresses, madeGroups, type Site } from './site.ts';

export const ANYWHERE = '0.0.0.0/0';
const SSH_PORT = 22;

/** All nodes are in `nodes`, and the control planes in `api` too. */
export type Purpose = 'nodes' | 'api' | 'bastion';

/** Who is let in: to one TCP port, or else with everything. */
export type Opening = { readonly port?: number } & ({ readonly range: string } | { readonly group: Purpose });

export const groupName = ({ marks }: Cloud, purpose: Purpose): string => `${marks.cluster}-${purpose}`;

/** Neutron and Octavia store a range without its host bits, and refuse to hold one twice. */
export const distinct = (ranges: readonly string[]): string[] => [...new Set(ranges.map(networkOf))].toSorted();

/** The security groups that the cluster needs. */
export function openingsOf(cloud: Cloud, { range, borrowed }: Site): Map<Purpose, Opening[]> {
  const { bastion, allowedRanges: { api = [ANYWHERE], ssh = [ANYWHERE] } = {} } = cloud.settings;
  const { network, controlPlane } = cloud.context.cluster.spec;
  const to = (port: number | undefined, ranges: readonly string[]): Opening[] =>
    distinct(ranges).map((each) => ({ port, range: each }));
  // An address that is only dialled may be a floating one, which is not what the other nodes see.
  const hosts = hostAddresses(cloud).flatMap((address) =>
    address && contains(range, address) ? [`${address}/32`] : [range, ...(address ? [`${address}/32`] : [])],
  );
  const groups = new Map<Purpose, Opening[]>();
  if (bastion) groups.set('bastion', to(SSH_PORT, ssh));
  if (madeGroups(cloud).length > 0) {
    const login: Opening[] = bastion ? [{ port: SSH_PORT, group: 'bastion' }] : to(SSH_PORT, ssh);
    const pods = network.pods.filter((each) => familyOf(each) === 'ipv4');
    groups.set('nodes', [{ group: 'nodes' }, ...to(undefined, [...pods, ...hosts]), ...login]);
  }
  // A load balancer's own connections come from the subnet.
  if (!controlPlane.hosts) groups.set('api', to(API_PORT, [...api, range]));
  return borrowed?.network.port_security_enabled === false ? new Map() : groups;
}

/** Returns the ids of the groups. Rules that others have added to them stay. */
export async function ensureSecurityGroups(cloud: Cloud, site: Site): Promise<Map<Purpose, string>> {
  const { api, marks, signal } = cloud;
  const openings = openingsOf(cloud, site);
  const ids = new Map<Purpose, string>();
  for (const purpose of openings.keys())
    ids.set(purpose, (await obtain(cloud, SECURITY_GROUPS, { name: groupName(cloud, purpose) })).id);
  const wanted = [...openings].flatMap(([purpose, list]) =>
    list.map(({ port, ...remote }) => ({
      security_group_id: ids.get(purpose),
      direction: 'ingress',
      ethertype: 'range' in remote && familyOf(remote.range) === 'ipv6' ? 'IPv6' : 'IPv4',
      ...(port && { protocol: 'tcp', port_range_min: port, port_range_max: port }),
      ...('range' in remote ? { remote_ip_prefix: remote.range } : { remote_group_id: ids.get(remote.group) }),
    })),
  );
  const keyOf = (rule: Partial<Rule>): string =>
    [rule.security_group_id, rule.port_range_min, rule.remote_group_id ?? rule.remote_ip_prefix ?? ANYWHERE].join();

  const present = await owned(cloud, RULES);
  const missing = wanted.filter((rule) => !present.some((other) => keyOf(other) === keyOf(rule)));
  await mapLimit(missing, 4, (rule) =>
    persist(cloud, async () => {
      intend(cloud, 'adding rules to the security groups');
      const json = { [RULES.singular]: { ...rule, description: marks.description } };
      const request = { service: RULES.service, path: RULES.path, purpose: 'add a rule to a security group' };
      // Neutron holds no rule twice.
      await api.send({ ...request, method: 'POST', json, repeatable: true }, signal).catch((error: unknown) => {
        if (!/rule already exists/i.test(String(error))) throw error;
      });
    }),
  );
  for (const { id } of present.filter((rule) => !wanted.some((other) => keyOf(other) === keyOf(rule)))) {
    intend(cloud, 'removing rules from the security groups');
    await api.remove(RULES, id, signal);
  }
  return ids;
}
