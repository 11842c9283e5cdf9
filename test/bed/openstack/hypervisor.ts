import { contains } from '../../../src/util/cidr.ts';
import type { Backing, GuestImage, PowerOn, Target } from '../backed/index.ts';
import { admits } from './filter.ts';
import { byId, type Hypervisor, type Row, type State } from './state.ts';

/** Stands for the computer that Slipway runs on. */
export const CLIENT = '198.51.100.7';

const keyOf = ({ address, port }: Target) => `${address}:${port}`;

/**
 * Puts the bed's machines behind the servers. Every server gets a config drive, since there is no metadata service.
 * The bed has no filter for each port, so security groups count only for what passes a floating IP or a load balancer.
 */
export function hypervisorOf(state: State, backing: Backing): Hypervisor {
  const { rows } = state;
  const machines = new Map<string, PowerOn>();
  let exposed = new Set<string>();
  let fronts = new Map<string, Target>();

  async function rewire(): Promise<void> {
    for (const { cidr, description, hidden = false } of rows.subnets.filter(
      ({ network_id }) => !byId(rows.networks, 'Network', network_id)['router:external'],
    ))
      await backing.addNetwork({ cidr, private: hidden || description.startsWith('Slipway') });

    const balanced = new Map<string, [Target, Target[]]>();
    for (const listener of rows.listeners) {
      const balancer = byId(rows.loadbalancers, 'Load Balancer', listener.loadbalancer_id);
      const members: Row[] = rows.pools.find(({ id }) => id === listener.default_pool_id)?.members ?? [];
      const backends = members
        .map(({ address, protocol_port }) => ({ address, port: protocol_port }))
        .filter(({ address, port }) => {
          const target = rows.ports.find(({ fixed_ips }) => fixed_ips[0].ip_address === address);
          return target && admits(state, target, balancer.vip_address, port);
        });
      const isOpen = listener.allowed_cidrs?.some((range: string) => contains(range, CLIENT)) ?? true;
      const floating = rows.floatingips.filter(({ port_id }) => isOpen && port_id === balancer.vip_port_id);
      for (const address of [balancer.vip_address, ...floating.map((ip) => ip.floating_ip_address)]) {
        const front = { address, port: listener.protocol_port };
        balanced.set(keyOf(front), [front, backends]);
      }
    }
    const forwarded = rows.floatingips.filter(({ port_id, fixed_ip_address }) => {
      const port = rows.ports.find(({ id }) => id === port_id);
      if (!port || port.device_owner === 'Octavia') return false;
      if (port.device_id) return admits(state, port, CLIENT, 22);
      const holders = rows.ports.filter((other) =>
        other.allowed_address_pairs.some((pair: Row) => pair.ip_address === fixed_ip_address),
      );
      return holders.some((holder) => admits(state, holder, CLIENT, 6443));
    });

    const [oldFronts, oldExposed] = [fronts, exposed];
    fronts = new Map([...balanced].map(([key, [front]]) => [key, front]));
    exposed = new Set(forwarded.map((ip) => ip.floating_ip_address));
    await Promise.all([
      ...[...oldFronts].filter(([key]) => !fronts.has(key)).map(([, front]) => backing.balance(front)),
      ...[...oldExposed].filter((address) => !exposed.has(address)).map((address) => backing.expose(address)),
      ...[...balanced.values()].map(([front, backends]) => backing.balance(front, backends)),
      ...forwarded.map((ip) => backing.expose(ip.floating_ip_address, ip.fixed_ip_address)),
    ]);
  }

  return {
    rewire,
    async create(server, [port], image) {
      const { id, name, user_data = '' } = server;
      const metaData = { uuid: id, name, hostname: name, availability_zone: server['OS-EXT-AZ:availability_zone'] };
      const seed = {
        datasource: 'ConfigDrive',
        userData: Buffer.from(user_data, 'base64').toString(),
        metaData,
      } as const;
      machines.set(id, {
        id,
        name,
        seed,
        address: port!.fixed_ips[0].ip_address,
        image: image.guest as GuestImage | undefined,
      });
      await backing.powerOn(machines.get(id)!);
    },
    power: ({ id }, power) => (power === 'on' ? backing.powerOn(machines.get(id)!) : backing.powerOff(id)),
    destroy: ({ id }) => backing.destroy(id),
    console: async ({ id }) => backing.guest(id)?.console ?? '',
  };
}
