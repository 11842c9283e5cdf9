import * as z from 'zod';
import { isAddress, isCidr } from '../../../src/util/cidr.ts';
import { addPort, removePort } from './neutron.ts';
import {
  type Answer,
  byId,
  type Call,
  drop,
  filtered,
  PROJECT,
  refuse,
  type Route,
  type Row,
  type State,
  valid,
} from './state.ts';

const text = z.string().max(255).optional();
const common = { name: text, description: text };
const address = z.string().refine(isAddress);
const port = z.int().min(1).max(65_535);
const cidrs = z.array(z.string().refine(isCidr)).nullable().optional();
const timeout = z.int().min(0).max(2_147_483_647).optional();
const retries = z.int().min(1).max(10);

// prettier-ignore
const BODIES = {
  loadbalancer: z.strictObject({ ...common, vip_subnet_id: z.uuid(), vip_address: address.optional(), provider: z.string().optional() }),
  listener: z.strictObject({ ...common, loadbalancer_id: z.uuid(), protocol: z.literal('TCP'), protocol_port: port, allowed_cidrs: cidrs, timeout_client_data: timeout, timeout_member_data: timeout }),
  pool: z.strictObject({ ...common, listener_id: z.uuid(), protocol: z.literal('TCP'), lb_algorithm: z.enum(['ROUND_ROBIN', 'LEAST_CONNECTIONS', 'SOURCE_IP', 'SOURCE_IP_PORT']) }),
  healthmonitor: z.strictObject({ name: text, pool_id: z.uuid(), type: z.enum(['TCP', 'HTTPS']), delay: z.int().min(0), timeout: z.int().min(0), max_retries: retries, max_retries_down: retries.optional(), url_path: z.string().startsWith('/').optional() }),
  members: z.array(z.strictObject({ name: text, address, protocol_port: port, subnet_id: z.uuid().optional() })),
};
const PROVIDERS = ['amphora', 'ovn'];

export function octavia(state: State): Route[] {
  const { rows } = state;
  const fieldsIn = ({ body }: Call, kind: keyof typeof BODIES): any =>
    valid(z.strictObject({ [kind]: BODIES[kind] }), body)[kind];
  const balancerOf = (row: Row) => byId(rows.loadbalancers, 'Load Balancer', row.loadbalancer_id);
  const unsupported = ({ provider }: Row, option: string) =>
    refuse(501, 'Client', `Provider '${provider}' does not support a requested option: ${option}`);

  /** A load balancer takes one change at a time. */
  function change<T>(balancer: Row, make: () => T, status = 'PENDING_UPDATE'): T {
    const allowed = status === 'PENDING_DELETE' ? ['ACTIVE', 'ERROR'] : ['ACTIVE'];
    if (!allowed.includes(balancer.provisioning_status))
      refuse(409, 'Client', `Load Balancer ${balancer.id} is immutable and cannot be updated.`);
    const made = make();
    balancer.provisioning_status = status;
    state.later(async () => {
      if (status === 'PENDING_DELETE') {
        for (const table of [rows.listeners, rows.pools, rows.healthmonitors])
          drop(table, (row) => row.loadbalancer_id === balancer.id);
        removePort(state, balancer.vip_port_id);
        drop(rows.loadbalancers, (row) => row === balancer);
      }
      await state.hypervisor?.rewire();
      balancer.provisioning_status = 'ACTIVE';
    });
    return made;
  }

  function createBalancer(call: Call): Answer {
    const { provider = 'amphora', ...fields } = fieldsIn(call, 'loadbalancer');
    if (!PROVIDERS.includes(provider)) refuse(400, 'Client', `Provider '${provider}' is not enabled.`);
    if (state.exceeds('load_balancer', rows.loadbalancers.length + 1))
      refuse(403, 'Client', 'Quota has been met for resources: Load Balancer');
    const { id: subnet_id, network_id } = byId(rows.subnets, 'Subnet', fields.vip_subnet_id, 400);
    const vip = addPort(state, {
      network_id,
      device_owner: 'Octavia',
      fixed_ips: [{ subnet_id, ip_address: fields.vip_address }],
    });
    const loadbalancer = state.add('loadbalancers', {
      ...fields,
      provider,
      vip_port_id: vip.id,
      vip_address: vip.fixed_ips[0].ip_address,
      listeners: [],
      pools: [],
      tags: [],
      provisioning_status: 'ACTIVE',
    });
    return change(loadbalancer, () => [201, { loadbalancer }], 'PENDING_CREATE');
  }

  function createListener(call: Call): Answer {
    const fields = fieldsIn(call, 'listener');
    const balancer = balancerOf(fields);
    return change(balancer, () => {
      if (
        rows.listeners.some(
          (other) => other.loadbalancer_id === balancer.id && other.protocol_port === fields.protocol_port,
        )
      )
        refuse(
          409,
          'Client',
          `Another Listener on this Load Balancer is already using protocol_port ${fields.protocol_port}`,
        );
      if (balancer.provider === 'ovn' && fields.allowed_cidrs) unsupported(balancer, 'allowed_cidrs');
      const listener = state.add('listeners', { allowed_cidrs: null, default_pool_id: null, ...fields });
      balancer.listeners.push({ id: listener.id });
      return [201, { listener }];
    });
  }

  function changeListener({ body }: Call, id: string): Answer {
    const listener = byId(rows.listeners, 'Listener', id);
    const fields = valid(z.strictObject({ listener: z.strictObject({ allowed_cidrs: cidrs }) }), body).listener;
    const balancer = balancerOf(listener);
    if (balancer.provider === 'ovn' && fields.allowed_cidrs) unsupported(balancer, 'allowed_cidrs');
    return change(balancer, () => [
      200,
      {
        listener: Object.assign(listener, {
          allowed_cidrs: fields.allowed_cidrs?.length ? fields.allowed_cidrs : null,
        }),
      },
    ]);
  }

  function createPool(call: Call): Answer {
    const fields = fieldsIn(call, 'pool');
    const listener = byId(rows.listeners, 'Listener', fields.listener_id);
    const balancer = balancerOf(listener);
    return change(balancer, () => {
      if (listener.default_pool_id) refuse(409, 'Client', 'This listener already has a default pool');
      if ((balancer.provider === 'ovn') !== (fields.lb_algorithm === 'SOURCE_IP_PORT'))
        unsupported(balancer, fields.lb_algorithm);
      const pool = state.add('pools', { ...fields, loadbalancer_id: balancer.id, healthmonitor_id: null, members: [] });
      listener.default_pool_id = pool.id;
      balancer.pools.push({ id: pool.id });
      return [201, { pool }];
    });
  }

  function createMonitor(call: Call): Answer {
    const fields = fieldsIn(call, 'healthmonitor');
    const pool = byId(rows.pools, 'Pool', fields.pool_id);
    const balancer = balancerOf(pool);
    return change(balancer, () => {
      if (pool.healthmonitor_id) refuse(409, 'Client', 'This pool already has a health monitor');
      if (balancer.provider === 'ovn' && fields.type !== 'TCP') unsupported(balancer, fields.type);
      if (fields.type === 'TCP' && fields.url_path)
        refuse(400, 'Client', 'url_path is not a valid option for health monitors of type TCP');
      const healthmonitor = state.add('healthmonitors', { ...fields, loadbalancer_id: balancer.id });
      pool.healthmonitor_id = healthmonitor.id;
      return [201, { healthmonitor }];
    });
  }

  function setMembers(call: Call, id: string): Answer {
    const [pool, members] = [byId(rows.pools, 'Pool', id), fieldsIn(call, 'members')];
    for (const { subnet_id } of members) if (subnet_id) byId(rows.subnets, 'Subnet', subnet_id);
    change(balancerOf(pool), () => (pool.members = members.map((member: Row) => ({ id: member.address, ...member }))));
    return [202];
  }

  function destroy({ query }: Call, id: string): Answer {
    const balancer = byId(rows.loadbalancers, 'Load Balancer', id);
    if (balancer.listeners.length > 0 && query.get('cascade') !== 'true')
      refuse(400, 'Client', `Cannot delete Load Balancer ${id} - it has children`);
    return change(balancer, () => [204], 'PENDING_DELETE');
  }

  const path = (rest: string) => new RegExp(`^/v2(?:\\.0)?/lbaas/${rest.replace('ID', '([^/]+)')}$`);
  const page = (key: string, all: Row[], call: Call): Answer => [
    200,
    state.page(key, filtered(all, call.query, ['name', 'description', 'project_id']), call, 'load-balancer'),
  ];
  // prettier-ignore
  return [
    ['GET', path('loadbalancers'), (call) => page('loadbalancers', rows.loadbalancers, call)],
    ['GET', path('loadbalancers/ID'), (_, id) => [200, { loadbalancer: byId(rows.loadbalancers, 'Load Balancer', id) }]],
    ['POST', path('loadbalancers'), createBalancer],
    ['DELETE', path('loadbalancers/ID'), destroy],
    ['GET', path('listeners/ID'), (_, id) => [200, { listener: byId(rows.listeners, 'Listener', id) }]],
    ['POST', path('listeners'), createListener],
    ['PUT', path('listeners/ID'), changeListener],
    ['GET', path('pools/ID'), (_, id) => [200, { pool: byId(rows.pools, 'Pool', id) }]],
    ['POST', path('pools'), createPool],
    ['POST', path('healthmonitors'), createMonitor],
    ['GET', path('pools/ID/members'), (call, id) => page('members', byId(rows.pools, 'Pool', id).members, call)],
    ['PUT', path('pools/ID/members'), setMembers],
    ['GET', path('providers'), () => [200, { providers: PROVIDERS.map((name) => ({ name })) }]],
    ['GET', path(`quotas/${PROJECT.id}`), () => [200, { quota: { load_balancer: state.quota.load_balancer } }]],
  ];
}
