import { contains } from '../../../src/util/cidr.ts';
import type { Row, State } from './state.ts';

/** Would the security groups of a port let this TCP connection in? */
export function admits({ rows }: State, port: Row, source: string, number: number): boolean {
  const isIn = (group: string) =>
    rows.ports.some((other) => other.security_groups.includes(group) && other.fixed_ips[0].ip_address === source);
  return (
    !port.port_security_enabled ||
    rows.security_group_rules.some(
      (rule) =>
        rule.direction === 'ingress' &&
        rule.ethertype === 'IPv4' &&
        port.security_groups.includes(rule.security_group_id) &&
        (rule.protocol ?? 'tcp') === 'tcp' &&
        (rule.port_range_min ?? 1) <= number &&
        number <= (rule.port_range_max ?? 65_535) &&
        (rule.remote_group_id ? isIn(rule.remote_group_id) : contains(rule.remote_ip_prefix ?? '0.0.0.0/0', source)),
    )
  );
}
