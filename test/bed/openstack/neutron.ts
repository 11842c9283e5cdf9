import * as z from 'zod';
import { contains, nthAddress, overlaps, prefixOf } from '../../../src/util/cidr.ts';
import { BODIES, CHANGES, common, FILTERS } from './neutron-bodies.ts';
import { byId, drop, filtered, PROJECT, refuse, type Route, type Row, type State, type Table, valid } from './state.ts';

const ROUTER_PORT = 'network:router_interface';
// prettier-ignore
const NO_RULE = { protocol: null, port_range_min: null, port_range_max: null, remote_ip_prefix: null, remote_group_id: null };

const conflict = (type: string, message: string): never => refuse(409, type, message);
const forbidden = (rule: string): never => refuse(403, 'PolicyNotAuthorized', `rule:${rule} is disallowed by policy`);

function allocate({ rows }: State, subnet: Row, wanted?: string): string {
  const taken = new Set([
    ...rows.ports
      .flatMap(({ fixed_ips }) => fixed_ips.filter((ip: Row) => ip.subnet_id === subnet.id))
      .map((ip) => ip.ip_address),
    ...rows.floatingips.map((ip) => ip.floating_ip_address),
  ]);
  if (wanted) {
    if (!contains(subnet.cidr, wanted))
      refuse(400, 'InvalidIpForSubnet', `IP address ${wanted} is not a valid IP for the specified subnet.`);
    return taken.has(wanted)
      ? conflict('IpAddressAlreadyAllocated', `IP address ${wanted} already allocated in subnet ${subnet.id}`)
      : wanted;
  }
  const size = Math.min(2 ** (32 - prefixOf(subnet.cidr)) - 1, 250);
  for (let n = Math.min(100, size - 4); n < size; n++)
    if (!taken.has(nthAddress(subnet.cidr, n))) return nthAddress(subnet.cidr, n);
  return conflict('IpAddressGenerationFailure', `No more IP addresses available on network ${subnet.network_id}.`);
}

function checkPort({ rows }: State, network: Row, { security_groups = [], allowed_address_pairs = [] }: Row): void {
  for (const id of security_groups) byId(rows.security_groups, 'SecurityGroup', id);
  if (allowed_address_pairs.length > 0 && network.project_id !== PROJECT.id)
    forbidden('create_port:allowed_address_pairs');
  if (network.port_security_enabled) return;
  if (security_groups.length > 0)
    refuse(
      400,
      'PortSecurityAndIPRequiredForSecurityGroups',
      'Port security must be enabled and port must have an IP address in order to use security groups.',
    );
  if (allowed_address_pairs.length > 0)
    conflict(
      'AddressPairAndPortSecurityRequired',
      'Port Security must be enabled in order to have allowed address pairs on a port.',
    );
}

export function addPort(state: State, fields: Row): Row {
  const network = byId(state.rows.networks, 'Network', fields.network_id);
  checkPort(state, network, fields);
  const fixed_ips = (fields.fixed_ips ?? [{}]).map(({ subnet_id = network.subnets[0], ip_address }: Row) => {
    const subnet = byId(state.rows.subnets, 'Subnet', subnet_id);
    if (subnet.network_id !== network.id)
      refuse(400, 'InvalidInput', `Subnet ${subnet_id} is not on network ${network.id}.`);
    if (ip_address && network.project_id !== PROJECT.id) forbidden('create_port:fixed_ips:ip_address');
    return { subnet_id, ip_address: allocate(state, subnet, ip_address) };
  });
  const defaults = { device_id: '', device_owner: '', security_groups: [], allowed_address_pairs: [] };
  return state.add('ports', {
    ...defaults,
    port_security_enabled: network.port_security_enabled,
    ...fields,
    fixed_ips,
  });
}

export function removePort({ rows }: State, id: string): void {
  for (const ip of rows.floatingips)
    if (ip.port_id === id) Object.assign(ip, { port_id: null, fixed_ip_address: null });
  drop(rows.ports, (port) => port.id === id);
}

export function attachRouter(state: State, router: Row, subnet: Row): Row {
  const fixed_ips = [{ subnet_id: subnet.id, ip_address: subnet.gateway_ip }];
  return addPort(state, { network_id: subnet.network_id, fixed_ips, device_id: router.id, device_owner: ROUTER_PORT });
}

function association({ rows }: State, floating: Row, { port_id }: Row): Row {
  if (!port_id) return { port_id: null, fixed_ip_address: null, router_id: null };
  const [{ subnet_id, ip_address }] = byId(rows.ports, 'Port', port_id).fixed_ips;
  const router = rows.routers.find(
    ({ id, external_gateway_info }) =>
      external_gateway_info?.network_id === floating.floating_network_id &&
      rows.ports.some((port) => port.device_id === id && port.fixed_ips[0].subnet_id === subnet_id),
  );
  if (!router)
    refuse(
      404,
      'ExternalGatewayForFloatingIPNotFound',
      `External network ${floating.floating_network_id} is not reachable from subnet ${subnet_id}.`,
    );
  if (rows.floatingips.some((other) => other !== floating && other.port_id === port_id))
    conflict('FloatingIPPortAlreadyAssociated', `Port ${port_id} already has a floating IP on that external network.`);
  return { port_id, fixed_ip_address: ip_address, router_id: router.id };
}

function externalNetwork({ rows }: State, id: string): Row {
  const network = byId(rows.networks, 'Network', id);
  return network['router:external']
    ? network
    : refuse(400, 'BadRequest', `Network ${id} is not a valid external network.`);
}

export const MAKE: Record<string, (state: State, fields: Row) => Row> = {
  network: (state, fields) =>
    state.add('networks', {
      'router:external': false,
      shared: false,
      port_security_enabled: true,
      subnets: [],
      ...fields,
    }),
  subnet(state, fields) {
    const network = byId(state.rows.networks, 'Network', fields.network_id);
    if (state.rows.subnets.some((other) => other.network_id === network.id && overlaps(other.cidr, fields.cidr)))
      refuse(400, 'InvalidInput', `Requested subnet with cidr: ${fields.cidr} overlaps with another subnet.`);
    const subnet = state.add('subnets', {
      ip_version: 4,
      enable_dhcp: true,
      dns_nameservers: [],
      gateway_ip: nthAddress(fields.cidr, 1),
      ...fields,
    });
    network.subnets.push(subnet.id);
    return subnet;
  },
  router(state, fields) {
    if (fields.external_gateway_info) externalNetwork(state, fields.external_gateway_info.network_id);
    return state.add('routers', { external_gateway_info: null, ...fields });
  },
  port: addPort,
  security_group(state, fields) {
    const group = state.add('security_groups', fields);
    for (const ethertype of ['IPv4', 'IPv6'])
      state.add('security_group_rules', { ...NO_RULE, security_group_id: group.id, direction: 'egress', ethertype });
    return group;
  },
  security_group_rule(state, fields) {
    const rule: Row = { ...NO_RULE, ...fields };
    for (const id of [rule.security_group_id, rule.remote_group_id])
      if (id) byId(state.rows.security_groups, 'SecurityGroup', id);
    if (rule.remote_group_id && rule.remote_ip_prefix)
      refuse(400, 'SecurityGroupMultipleRemoteEntites', 'Only one remote may be given.');
    if (rule.port_range_min && !rule.protocol)
      refuse(400, 'SecurityGroupProtocolRequiredWithPorts', 'Must also specify protocol if port range is given.');
    if (rule.remote_ip_prefix && rule.remote_ip_prefix.includes(':') !== (rule.ethertype === 'IPv6'))
      refuse(
        400,
        'SecurityGroupRuleParameterConflict',
        `Conflicting value ethertype ${rule.ethertype} for CIDR ${rule.remote_ip_prefix}`,
      );
    const keys = [...Object.keys(NO_RULE), 'security_group_id', 'direction', 'ethertype'];
    const same = state.rows.security_group_rules.find((other) => keys.every((key) => other[key] === rule[key]));
    if (same) conflict('SecurityGroupRuleExists', `Security group rule already exists. Rule id is ${same.id}.`);
    return state.add('security_group_rules', rule);
  },
  floatingip(state, fields) {
    if (fields.floating_ip_address) forbidden('create_floatingip:floating_ip_address');
    const subnet = byId(state.rows.subnets, 'Subnet', externalNetwork(state, fields.floating_network_id).subnets[0]);
    return state.add('floatingips', {
      ...fields,
      ...association(state, fields, fields),
      floating_ip_address: allocate(state, subnet),
    });
  },
};

function remove(state: State, kind: string, row: Row): void {
  const { ports, subnets, networks, security_group_rules } = state.rows;
  const unless = (type: string, uses: (port: Row) => boolean) => {
    if (ports.some(uses)) conflict(type, `The ${kind} ${row.id} is in use by one or more ports.`);
  };
  if (row.project_id !== PROJECT.id) forbidden(`delete_${kind}`);
  if (kind === 'network') {
    unless('NetworkInUse', (port) => port.network_id === row.id);
    drop(subnets, (subnet) => subnet.network_id === row.id);
  } else if (kind === 'subnet') {
    unless('SubnetInUse', (port) => port.fixed_ips[0].subnet_id === row.id);
    drop(byId(networks, 'Network', row.network_id).subnets, (id) => id === row.id);
  } else if (kind === 'router') unless('RouterInUse', (port) => port.device_id === row.id);
  else if (kind === 'security_group') {
    unless('SecurityGroupInUse', (port) => port.security_groups.includes(row.id));
    drop(security_group_rules, (rule) => rule.security_group_id === row.id || rule.remote_group_id === row.id);
  } else if (kind === 'port') {
    if (row.device_owner === ROUTER_PORT)
      conflict('ServicePortInUse', `Port ${row.id} cannot be deleted directly via the port API.`);
    removePort(state, row.id);
  }
  drop(state.rows[`${kind}s` as Table], (other) => other === row);
}

export function neutron(state: State): Route[] {
  const { rows } = state;
  const interfaceOf = (router: string, subnet: string) =>
    rows.ports.find((port) => port.device_id === router && port.fixed_ips[0].subnet_id === subnet);
  const subnetIn = (body: unknown) =>
    byId(rows.subnets, 'Subnet', valid(z.strictObject({ subnet_id: z.uuid() }), body).subnet_id);
  const used = (kind: string) => state.own(`${kind}s` as Table).length;

  const resources = Object.entries(BODIES).flatMap(([kind, schema]): Route[] => {
    const table = `${kind}s` as Table;
    const path = `^/v2.0/${table.replaceAll('_', '-')}`;
    const [all, one] = [new RegExp(`${path}$`), new RegExp(`${path}/([^/]+)$`)];
    const filters = ['id', 'name', 'description', 'project_id', ...(FILTERS[kind] ?? [])];
    const fieldsIn = (body: unknown, shape: z.ZodType<Row>) => valid(z.strictObject({ [kind]: shape }), body)[kind]!;
    return [
      ['GET', all, (call) => [200, state.page(table, filtered(rows[table], call.query, filters), call, 'network')]],
      ['GET', one, (_, id) => [200, { [kind]: byId(rows[table], kind, id) }]],
      [
        'POST',
        all,
        ({ body }) => {
          const fields = fieldsIn(body, schema);
          if (state.exceeds(kind, used(kind) + 1)) conflict('OverQuota', `Quota exceeded for resources: ['${kind}'].`);
          return [201, { [kind]: MAKE[kind]!(state, fields) }];
        },
      ],
      [
        'PUT',
        one,
        ({ body }, id) => {
          const row = byId(rows[table], kind, id);
          const fields = fieldsIn(body, CHANGES[kind] ?? z.strictObject(common));
          if (kind === 'port') checkPort(state, byId(rows.networks, 'Network', row.network_id), fields);
          return [
            200,
            { [kind]: Object.assign(row, kind === 'floatingip' ? association(state, row, fields) : fields) },
          ];
        },
      ],
      ['DELETE', one, (_, id) => (remove(state, kind, byId(rows[table], kind, id)), [204])],
    ];
  });
  return [
    ...resources,
    [
      'PUT',
      /^\/v2.0\/routers\/([^/]+)\/add_router_interface$/,
      ({ body }, id) => {
        const [router, subnet] = [byId(rows.routers, 'Router', id), subnetIn(body)];
        if (interfaceOf(id, subnet.id))
          refuse(400, 'BadRequest', `Bad router request: Router already has a port on subnet ${subnet.id}.`);
        return [200, { id, subnet_id: subnet.id, port_id: attachRouter(state, router, subnet).id }];
      },
    ],
    [
      'PUT',
      /^\/v2.0\/routers\/([^/]+)\/remove_router_interface$/,
      ({ body }, id) => {
        const subnet = subnetIn(body);
        const port =
          interfaceOf(id, subnet.id) ??
          refuse(404, 'RouterInterfaceNotFoundForSubnet', `Router ${id} has no interface on subnet ${subnet.id}`);
        if (
          rows.floatingips.some((ip) => ip.port_id && ip.router_id === id && contains(subnet.cidr, ip.fixed_ip_address))
        )
          conflict('RouterInterfaceInUseByFloatingIP', 'The router interface is required by one or more floating IPs.');
        removePort(state, port.id);
        return [200, { id, subnet_id: subnet.id, port_id: port.id }];
      },
    ],
    [
      'GET',
      new RegExp(`^/v2.0/quotas/${PROJECT.id}/details$`),
      () => {
        const entries = Object.keys(BODIES).map((kind) => [
          kind,
          { limit: state.quota[kind], used: used(kind), reserved: 0 },
        ]);
        return [200, { quota: Object.fromEntries(entries) }];
      },
    ],
  ];
}
