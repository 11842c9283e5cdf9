/** The parts of OpenStack's resources that Slipway reads. */

export interface Resource {
  readonly id: string;
  readonly name: string;
  readonly description?: string;
  readonly project_id?: string;
  readonly created_at?: string;
}

export interface Network extends Resource {
  readonly 'router:external'?: boolean;
  /** Absent where the cloud has no such extension, and then always on. */
  readonly port_security_enabled?: boolean;
}

export interface Subnet extends Resource {
  readonly network_id: string;
  readonly cidr: string;
  readonly ip_version: number;
  readonly dns_nameservers: readonly string[];
}

export interface Router extends Resource {
  readonly external_gateway_info: { readonly network_id: string } | null;
}

export interface Port extends Resource {
  readonly network_id: string;
  readonly device_id: string;
  readonly device_owner: string;
  readonly fixed_ips: readonly { readonly subnet_id: string; readonly ip_address: string }[];
  readonly security_groups: readonly string[];
}

export interface Rule extends Resource {
  readonly security_group_id: string;
  readonly protocol: string | null;
  readonly port_range_min: number | null;
  readonly remote_ip_prefix: string | null;
  readonly remote_group_id: string | null;
}

export interface FloatingIp extends Resource {
  readonly floating_ip_address: string;
  readonly port_id: string | null;
}

export interface LoadBalancer extends Resource {
  readonly provisioning_status: string;
  readonly provider: string;
  readonly vip_address: string;
  readonly vip_port_id: string;
  readonly vip_subnet_id: string;
  readonly listeners: readonly { readonly id: string }[];
  readonly tags?: readonly string[];
}

export interface Server {
  readonly id: string;
  readonly name: string;
  readonly status: string;
  readonly tags: readonly string[];
  readonly created: string;
  readonly fault?: { readonly message: string };
  readonly 'OS-EXT-STS:task_state'?: string | null;
  readonly 'OS-SRV-USG:launched_at'?: string | null;
}

export interface ServerGroup extends Resource {
  readonly members: readonly string[];
}

export interface Flavor extends Resource {
  readonly vcpus: number;
  readonly ram: number;
  readonly disk: number;
}

export interface Image extends Resource {
  readonly status: string;
  readonly min_disk: number;
  readonly min_ram: number;
  readonly virtual_size?: number | null;
  readonly os_distro?: string;
}

export interface Volume extends Resource {
  readonly size: number;
  readonly metadata: Readonly<Record<string, string>>;
}

export type Service = 'compute' | 'network' | 'image' | 'load-balancer' | 'block-storage';

/** A collection. Its items come under `singular`, or in a list under `singular` and an "s". */
export interface Kind<T> {
  readonly service: Service;
  readonly path: string;
  readonly singular: string;
  /** For messages. */
  readonly noun: string;
  /** Its plain list gives only names. */
  readonly detail?: boolean;
  /** Only carries the type. */
  readonly item?: T;
}

const kind = <T>(service: Service, path: string, singular: string, noun = singular.replaceAll('_', ' ')): Kind<T> => ({
  service,
  path,
  singular,
  noun,
});

export const NETWORKS = kind<Network>('network', 'networks', 'network');
export const SUBNETS = kind<Subnet>('network', 'subnets', 'subnet');
export const ROUTERS = kind<Router>('network', 'routers', 'router');
export const PORTS = kind<Port>('network', 'ports', 'port');
export const SECURITY_GROUPS = kind<Resource>('network', 'security-groups', 'security_group');
export const RULES = kind<Rule>('network', 'security-group-rules', 'security_group_rule');
export const FLOATING_IPS = kind<FloatingIp>('network', 'floatingips', 'floatingip', 'floating IP');
export const BALANCERS = kind<LoadBalancer>('load-balancer', 'loadbalancers', 'loadbalancer', 'load balancer');
export const SERVERS: Kind<Server> = { ...kind('compute', 'servers', 'server'), detail: true };
export const FLAVORS: Kind<Flavor> = { ...kind('compute', 'flavors', 'flavor'), detail: true };
export const SERVER_GROUPS = kind<ServerGroup>('compute', 'os-server-groups', 'server_group');
export const IMAGES = kind<Image>('image', 'images', 'image');
export const VOLUMES: Kind<Volume> = { ...kind('block-storage', 'volumes', 'volume'), detail: true };
export const VOLUME_TYPES = kind<Resource>('block-storage', 'types', 'volume_type');
export const PROVIDERS = kind<Resource>('load-balancer', 'providers', 'provider', 'load balancer provider');
export const LISTENERS = kind<
  Resource & { readonly default_pool_id: string | null; readonly allowed_cidrs?: readonly string[] | null }
>('load-balancer', 'listeners', 'listener');
export const POOLS = kind<Resource & { readonly healthmonitor_id: string | null }>('load-balancer', 'pools', 'pool');
export const MONITORS = kind<Resource>('load-balancer', 'healthmonitors', 'healthmonitor', 'health monitor');
export const membersOf = (pool: string): Kind<{ readonly address: string }> =>
  kind('load-balancer', `pools/${pool}/members`, 'member', 'load balancer member');
