import * as z from 'zod';
import { isAddress, isCidr } from '../../../src/util/cidr.ts';
import type { Row } from './state.ts';

const text = z.string().max(255).optional();
export const common = { name: text, description: text };
const address = z.string().refine(isAddress);
const range = z.string().refine(isCidr);
const portNumber = z.int().min(1).max(65_535).optional();
const pairs = z.array(z.strictObject({ ip_address: z.union([address, range]) })).max(10);
const groups = z.array(z.uuid());

// prettier-ignore
export const BODIES: Record<string, z.ZodType<Row>> = {
  network: z.strictObject(common),
  subnet: z.strictObject({ ...common, network_id: z.uuid(), cidr: range, ip_version: z.literal([4, 6]), dns_nameservers: z.array(address).max(5).optional() }),
  router: z.strictObject({ ...common, external_gateway_info: z.strictObject({ network_id: z.uuid() }).optional() }),
  port: z.strictObject({
    ...common, network_id: z.uuid(), security_groups: groups.optional(), allowed_address_pairs: pairs.optional(),
    fixed_ips: z.array(z.strictObject({ subnet_id: z.uuid().optional(), ip_address: address.optional() })).optional(),
  }),
  security_group: z.strictObject(common),
  security_group_rule: z.strictObject({
    description: text, security_group_id: z.uuid(), direction: z.enum(['ingress', 'egress']), ethertype: z.enum(['IPv4', 'IPv6']).default('IPv4'),
    protocol: z.enum(['tcp', 'udp', 'icmp']).optional(), port_range_min: portNumber, port_range_max: portNumber,
    remote_ip_prefix: range.optional(), remote_group_id: z.uuid().optional(),
  }),
  floatingip: z.strictObject({ description: text, floating_network_id: z.uuid(), port_id: z.uuid().optional(), fixed_ip_address: address.optional(), floating_ip_address: address.optional() }),
};
export const CHANGES: Record<string, z.ZodType<Row>> = {
  port: z.strictObject({ security_groups: groups.optional(), allowed_address_pairs: pairs.optional() }),
  subnet: z.strictObject({ dns_nameservers: z.array(address).max(5) }),
  floatingip: z.strictObject({ port_id: z.uuid().nullable(), fixed_ip_address: address.optional() }),
};
export const FILTERS: Record<string, string[]> = {
  network: ['router:external'],
  subnet: ['network_id'],
  port: ['network_id', 'device_id', 'device_owner', 'fixed_ips'],
  security_group_rule: ['security_group_id'],
  floatingip: ['port_id', 'floating_ip_address'],
};
