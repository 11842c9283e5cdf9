import type { SecurityRule } from '@azure/arm-network';
import { contains, networkOf } from '../../util/cidr.ts';
import { API_PORT, type Layout, named, SSH_PORT } from './layout.ts';

const RULES = {
  api: { name: 'slipway-api', port: API_PORT, priority: 200 },
  ssh: { name: 'slipway-ssh', port: SSH_PORT, priority: 210 },
} as const;

function ruleFor(kind: keyof typeof RULES, ranges: readonly string[] | undefined): SecurityRule[] {
  const { name, port, priority } = RULES[kind];
  if (ranges?.length === 0) return [];
  const distinct = [...new Set(ranges?.map(networkOf))];
  // Azure refuses a rule whose ranges overlap.
  const sources = distinct.filter((range) => !distinct.some((other) => other !== range && contains(other, range)));
  return [
    {
      name,
      priority,
      direction: 'Inbound',
      access: 'Allow',
      protocol: 'Tcp',
      ...(!ranges || sources.includes('0.0.0.0/0') ? { sourceAddressPrefix: '*' } : { sourceAddressPrefixes: sources }),
      sourcePortRange: '*',
      destinationAddressPrefix: '*',
      destinationPortRange: String(port),
    },
  ];
}

/**
 * The rules of a security group. Azure's own let in the virtual network and the load balancer's probes, and nothing
 * else. The nodes reach a public load balancer from `egress`, so that address may always use the API.
 */
export function rulesFor(layout: Layout, securityGroup: string, egress: string | undefined): SecurityRule[] {
  const { api, ssh } = layout.settings.spec.allowedRanges ?? {};
  const guardsApi = layout.subnets.some((each) => each.api && each.securityGroup === securityGroup);
  const nodes = egress && !layout.internal ? [`${egress}/32`] : [];
  return [...(guardsApi ? ruleFor('api', api && [...api, ...nodes]) : []), ...ruleFor('ssh', ssh)];
}

const gist = (rule: SecurityRule | undefined): string =>
  JSON.stringify([
    rule?.provisioningState === 'Failed',
    rule?.access,
    rule?.destinationPortRange,
    rule?.sourceAddressPrefix || rule?.sourceAddressPrefixes?.toSorted(),
  ]);

/** Rule by rule, since a group is written as a whole and the cloud controller has rules in it too. */
export function ruleChanges(
  wanted: readonly SecurityRule[],
  present: readonly SecurityRule[] = [],
): { name: string; rule: SecurityRule | undefined }[] {
  return Object.values(RULES)
    .map(({ name }) => ({ name, rule: named(wanted, name) }))
    .filter(({ name, rule }) => gist(rule) !== gist(named(present, name)));
}
