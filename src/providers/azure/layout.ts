import { SlipwayError } from '../../model/error.ts';
import { groupsOf } from '../../spec/groups.ts';
import { endpointType } from '../../spec/schema.ts';
import type { MachineRequest, ProviderContext } from '../provider.ts';
import { AZURE, type AzureSpec, type Settings } from './settings.ts';

export const API_PORT = 6443;
export const SSH_PORT = 22;
const FIRST_FORWARDED_PORT = 22_000;

/** The names of the parts of the load balancer that are Slipway's. The cloud controller adds its own beside them. */
export const FRONTEND = 'slipway';
export const API_PART = 'slipway-api';

export const TAG = { id: 'slipway-cluster-id', cluster: 'slipway-cluster', machine: 'slipway-machine' } as const;

export interface Tagged {
  readonly id?: string;
  readonly name?: string;
  readonly tags?: Readonly<Record<string, string>>;
}

export interface SubnetPlan {
  readonly name: string;
  readonly range: string | undefined;
  readonly securityGroup: string;
  readonly routeTable: string | undefined;
  /** Whether control planes are in it. */
  readonly api: boolean;
}

/** Azure keeps the case of a name, ignores it, and changes it in ids. */
export const same = (a: string | undefined, b: string | undefined): boolean =>
  a !== undefined && a.toLowerCase() === b?.toLowerCase();

export const named = <T extends { name?: string }>(items: readonly T[] | undefined, name: string): T | undefined =>
  items?.find((item) => same(item.name, name));

export const lastPart = (id: string | undefined): string => id?.split('/').at(-1) ?? '';

/** What the cluster's resources are called, and which of them it needs. It asks Azure nothing. */
export class Layout {
  readonly context: ProviderContext;
  readonly settings: Settings;
  /** No other cluster's names begin with it. The cloud controller knows the cluster by it. */
  readonly stem: string;
  readonly network: { readonly name: string; readonly group: string };
  readonly controlPlaneSubnet: SubnetPlan;
  readonly workerSubnet: SubnetPlan;
  /** Those in use, each once. */
  readonly subnets: readonly SubnetPlan[];
  readonly internal: boolean;
  /** Whether the API is behind the provider's load balancer. */
  readonly balancesApi: boolean;
  /** Whether SSH reaches each machine through a port of the public load balancer. */
  readonly forwardsSsh: boolean;
  readonly balancer: string | undefined;
  readonly bastion: string | undefined;

  constructor(context: ProviderContext, settings: Settings) {
    const { metadata, spec: cluster } = context.cluster;
    const { spec, group } = settings;
    this.context = context;
    this.settings = settings;
    // The cloud controller adds 33 characters to it, and a name may have 80.
    this.stem = `${metadata.name.slice(0, 30).replace(/-+$/, '')}-${context.clusterId.slice(0, 8)}`;
    this.network = { name: spec.network ?? `${metadata.name}-vnet`, group: spec.networkResourceGroup ?? group };
    this.internal = spec.loadBalancer?.internal ?? false;
    this.balancesApi = cluster.endpoint ? endpointType(cluster.endpoint) === 'provider' : !cluster.controlPlane.hosts;
    this.bastion = spec.bastion && `${metadata.name}-bastion`;
    this.forwardsSsh = !this.internal && !this.bastion;
    if (this.balancesApi || this.forwardsSsh) this.balancer = this.internal ? `${this.stem}-internal` : this.stem;

    const plan = (given: AzureSpec['workerSubnet'], role: string, api: boolean): SubnetPlan => ({
      name: given?.name ?? `${metadata.name}-${role}`,
      range: given?.range,
      securityGroup: given?.securityGroup ?? `${this.stem}-${role}`,
      routeTable: given?.routeTable,
      api,
    });
    const [servers, workers] = [
      plan(spec.controlPlaneSubnet, 'control-plane', true),
      plan(spec.workerSubnet, 'workers', false),
    ];
    const shared = same(servers.name, workers.name);
    const makesServers = groupsOf(cluster).some(({ role, group: each }) => role !== 'worker' && !each.hosts);
    this.controlPlaneSubnet = shared
      ? plan({ ...spec.workerSubnet, ...spec.controlPlaneSubnet }, 'nodes', true)
      : servers;
    this.workerSubnet = shared ? this.controlPlaneSubnet : workers;
    this.subnets = [...(!shared && (makesServers || this.bastion) ? [servers] : []), this.workerSubnet];
  }

  get balancerAddress(): string {
    return `${this.stem}-api`;
  }

  /** Both the NAT gateway and its public address. */
  get egress(): string {
    return `${this.stem}-egress`;
  }

  subnetOf({ role }: Pick<MachineRequest, 'role'>): SubnetPlan {
    return role === 'worker' ? this.workerSubnet : this.controlPlaneSubnet;
  }

  sshPortOf({ ordinal }: MachineRequest): number {
    return FIRST_FORWARDED_PORT + ordinal;
  }

  /** A scale set's zones are fixed, so other zones make another. */
  scaleSetOf({ group, groupName }: MachineRequest): string | undefined {
    const zones = group.zones?.length ? `-z${group.zones.toSorted().join('')}` : '';
    return group.pool ? `${this.context.cluster.metadata.name}-${groupName}${zones}` : undefined;
  }

  /** `path` is as `Microsoft.Network/loadBalancers/NAME`. */
  idOf(path: string, group: string = this.settings.group): string {
    return `/subscriptions/${this.settings.subscription}/resourceGroups/${group}/providers/${path}`;
  }

  subnetId(name: string): string {
    return this.idOf(`Microsoft.Network/virtualNetworks/${this.network.name}/subnets/${name}`, this.network.group);
  }

  /** `path` is as `probes/NAME`. */
  balancerPart(path: string): string {
    return this.idOf(`Microsoft.Network/loadBalancers/${this.balancer}/${path}`);
  }

  /** What every resource is made with. */
  envelope(more: Readonly<Record<string, string>> = {}): { location: string; tags: Record<string, string> } {
    const { clusterId, cluster } = this.context;
    const tags = { ...this.settings.spec.metadata, ...more, [TAG.id]: clusterId, [TAG.cluster]: cluster.metadata.name };
    return { location: this.settings.location, tags };
  }

  owns(resource: Tagged | undefined): boolean {
    return resource?.tags?.[TAG.id] === this.context.clusterId;
  }

  /** A PUT replaces whatever has the name, so another's resource ends the work. */
  ours<T extends Tagged>(resource: T | undefined): T | undefined {
    if (!resource || this.owns(resource)) return resource;
    throw new SlipwayError(`${resource.id} exists, and does not belong to this cluster.`, {
      code: 'NAME_TAKEN',
      subject: AZURE,
      fix: 'Use another resource group, or give the cluster another name.',
    });
  }
}
