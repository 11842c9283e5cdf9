// What the fake Cloud Director holds. Tests change it directly, as an administrator would in the portal.
import { randomUUID } from 'node:crypto';
import { type GuestImage, PUBLIC_PREFIX } from '../backed/index.ts';

export interface Hardware {
  cpus: number;
  coresPerSocket: number;
  memoryMb: number;
  diskMb: number;
}

export interface Template {
  id: string;
  name: string;
  catalog: string;
  hardware: Hardware;
  metadata: Record<string, string>;
  description?: string;
  image?: GuestImage;
  /** Which datasource its cloud-init takes. */
  datasource?: 'VMware' | 'OVF';
  /** Set until an upload is complete. */
  upload?: { task: string; files: Map<string, { size: number; received: number }>; done(): void };
}

export interface Nic {
  network: string;
  mode: string;
  mac: string;
  address?: string;
}

export interface Vm {
  id: string;
  name: string;
  description: string;
  template: Template;
  /** 0 while it is being made, -1 if that failed, 4 on, 8 off. */
  status: number;
  deployed: boolean;
  hardware: Hardware;
  profile: string;
  sizing?: string;
  placement?: string;
  nics: Nic[];
  extraConfig: Record<string, string>;
  properties: Record<string, string>;
  metadata: Record<string, string>;
}

export interface VApp {
  id: string;
  name: string;
  description: string;
  deployed: boolean;
  networks: string[];
  leaseSeconds: number;
  metadata: Record<string, string>;
  vms: Vm[];
}

export interface OrgNetwork {
  id: string;
  name: string;
  gateway: string;
  prefixLength: number;
  pool?: [string, string];
  dhcp?: [string, string];
  routed: boolean;
}

export interface Disk {
  id: string;
  name: string;
  description: string;
  attachedTo?: string;
}

export type Json = Record<string, any>;

export const TKG_TEMPLATE = 'ubuntu-2204-kube-v1.34.3+vmware.1-tkg.1';
/** The start of the addresses on the routed network. */
export const INNER = '10.78.5.';

export const template = (name: string, more: Partial<Template> = {}): Template => ({
  id: randomUUID(),
  name,
  catalog: 'cse',
  hardware: { cpus: 2, coresPerSocket: 1, memoryMb: 2048, diskMb: 20_480 },
  metadata: {},
  ...more,
});

export const vApp = (name: string, more: Partial<VApp> = {}): VApp => ({
  id: randomUUID(),
  name,
  description: '',
  deployed: false,
  networks: [],
  leaseSeconds: 0,
  metadata: {},
  vms: [],
  ...more,
});

const named = <T>(name: string, more: T) => ({ id: randomUUID() as string, name, ...more });

export function newSite() {
  const networks: OrgNetwork[] = [
    named('isolated', { gateway: '10.78.9.1', prefixLength: 24, pool: ['10.78.9.10', '10.78.9.19'], routed: false }),
    named('routed-1', {
      gateway: `${INNER}1`,
      prefixLength: 24,
      pool: [`${INNER}100`, `${INNER}149`],
      routed: true,
    }),
  ];
  return {
    versions: ['9.0', '36.3', '37.0', '37.2', '38.1'],
    /** The longest page, whatever is asked for. Small, so that every list is paged. */
    pageSize: 2,
    user: 'ops',
    password: 'p&ss:w<rd "7"',
    apiToken: 'token+of/the=test',
    org: named('acme', {}),
    vdc: named('acme-vdc', { enabled: true, vmQuota: 0, memoryLimitMb: 0, cpuLimitMhz: 0, vcpuMhz: 1000 }),
    /** The organization's longest runtime lease, and the one that a new vApp gets. 0 never expires. */
    lease: { most: 0, initial: 604_800 },
    /** Without the right, extraConfig keys are dropped without a word. */
    mayWriteExtraConfig: true,
    /** An organization administrator may read roles and settings; a vApp author may not. */
    isAdministrator: true,
    networks,
    profiles: [
      named('bronze', { limitMb: 0, isDefault: true }),
      named('silver', { limitMb: 0, isDefault: false }),
      named('gold', { limitMb: 0, isDefault: false }),
    ],
    policies: [
      named('System Default', { isSizingOnly: true }),
      named('small', { isSizingOnly: true, cpuCount: 2, memory: 2048 }),
      named('medium', { isSizingOnly: true, cpuCount: 2, memory: 4096 }),
      named('rack-a', { isSizingOnly: false }),
      named('rack-b', { isSizingOnly: false }),
    ] as { id: string; name: string; isSizingOnly: boolean; cpuCount?: number; memory?: number }[],
    catalogs: [named('public', { isLocal: false }), named('cse', { isLocal: true })],
    templates: [
      template('photon-v2_k8-1.14_weave-2.5.2_rev3'),
      template('golden; 2026, (core)', { catalog: 'public' }),
      template(TKG_TEMPLATE, { metadata: { kind: 'TKGm', os: 'ubuntu', kubernetes_version: 'v1.34.3+vmware.1' } }),
    ],
    vApps: [vApp('accounting'), vApp('intranet')],
    disks: [] as Disk[],
    gateway: named('acme-edge', {
      /** The first is the gateway's own. */
      range: [`${PUBLIC_PREFIX}10`, `${PUBLIC_PREFIX}15`] as [string, string] | undefined,
      hasServiceEngines: true,
    }),
    rules: [
      {
        id: randomUUID(),
        name: 'outbound',
        type: 'SNAT',
        externalAddresses: `${PUBLIC_PREFIX}11`,
        internalAddresses: `${INNER}0/24`,
      },
    ] as Json[],
    portProfiles: [
      {
        id: `urn:vcloud:applicationPortProfile:${randomUUID()}`,
        name: 'SSH',
        scope: 'SYSTEM',
        applicationPorts: [{ protocol: 'TCP', destinationPorts: ['22'] }],
      },
    ] as Json[],
    pools: [] as Json[],
    services: [] as Json[],
  };
}

export type Site = ReturnType<typeof newSite>;

export const cidrOf = ({ gateway, prefixLength }: OrgNetwork): string => gateway.replace(/\d+$/, `0/${prefixLength}`);

export const vmsOf = (site: Site): Vm[] => site.vApps.flatMap(({ vms }) => vms);

export const storageUsed = (site: Site, profile: string): number =>
  vmsOf(site).reduce((sum, vm) => sum + (vm.profile === profile ? vm.hardware.diskMb : 0), 0);

/** Only running VMs count against processors and memory. */
export const computeUsed = (site: Site, of: 'cpus' | 'memoryMb'): number =>
  vmsOf(site).reduce((sum, vm) => sum + (vm.status === 4 ? vm.hardware[of] : 0), 0);

export function* addressesOf([from, to]: readonly [string, string]): Generator<string> {
  const last = (address: string): number => Number(address.split('.')[3]);
  for (let n = last(from); n <= last(to); n++) yield from.replace(/\d+$/, String(n));
}

/** Everything that a cluster could leave behind, for comparing before and after. */
export const inventoryOf = (site: Site): string[] =>
  [
    ...site.vApps.map(({ name, networks, metadata }) => `vApp ${name} ${JSON.stringify([networks, metadata])}`),
    ...vmsOf(site).map(({ name }) => `VM ${name}`),
    ...(['templates', 'disks', 'rules', 'portProfiles', 'pools', 'services'] as const).flatMap((kind) =>
      site[kind].map(({ name }) => `${kind} ${name}`),
    ),
  ].toSorted();
