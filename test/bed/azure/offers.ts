import { ArmError, same } from './store.ts';

export const LOCATION = 'westeurope';
export const REGIONS = ['West Europe', 'North Europe', 'East US'];

export interface Size {
  name: string;
  family: string;
  cpus: number;
  memory: number;
  zones?: string[];
  arm?: boolean;
  generations?: string;
  standardDisksOnly?: boolean;
  barred?: boolean;
}

export const SIZES: Size[] = [
  { name: 'Standard_D2s_v5', family: 'standardDSv5Family', cpus: 2, memory: 8 },
  { name: 'Standard_D4s_v5', family: 'standardDSv5Family', cpus: 4, memory: 16 },
  { name: 'Standard_B1s', family: 'standardBSFamily', cpus: 1, memory: 1 },
  {
    name: 'Standard_D2ps_v5',
    family: 'standardDPSv5Family',
    cpus: 2,
    memory: 8,
    arm: true,
    generations: 'V2',
    zones: ['1', '3'],
  },
  {
    name: 'Standard_A2_v2',
    family: 'standardAv2Family',
    cpus: 2,
    memory: 4,
    generations: 'V1',
    standardDisksOnly: true,
  },
  { name: 'Standard_M8ms', family: 'standardMSFamily', cpus: 8, memory: 218, barred: true },
];

export const zonesOf = (size: Size) => size.zones ?? ['1', '2', '3'];
export const generationsOf = (size: Size) => size.generations ?? 'V1,V2';

export function skus(): object[] {
  const sizes = SIZES.map((size) => ({
    resourceType: 'virtualMachines',
    name: size.name,
    family: size.family,
    locations: [LOCATION],
    locationInfo: [{ location: 'WestEurope', zones: zonesOf(size).toReversed() }],
    capabilities: Object.entries({
      vCPUs: size.cpus,
      MemoryGB: size.memory,
      CpuArchitectureType: size.arm ? 'Arm64' : 'x64',
      HyperVGenerations: generationsOf(size),
      PremiumIO: size.standardDisksOnly ? 'False' : 'True',
      LowPriorityCapable: size.name.includes('_B') ? 'False' : 'True',
      MaxDataDiskCount: size.cpus * 2,
      MaxNetworkInterfaces: 2,
    }).map(([name, value]) => ({ name, value: String(value) })),
    restrictions: size.barred
      ? [
          {
            type: 'Location',
            values: [LOCATION],
            restrictionInfo: { locations: [LOCATION] },
            reasonCode: 'NotAvailableForSubscription',
          },
        ]
      : [],
  }));
  return [{ resourceType: 'disks', name: 'Premium_LRS', locations: [LOCATION] }, ...sizes];
}

export interface Image {
  architecture?: string;
  system?: string;
  plan?: { name: string; publisher: string; product: string };
  /** What the backing is to boot. */
  guest?: 'ignores-user-data';
}

const VERSIONS = ['1.9.0', '1.10.0'];
const IMAGES: Record<string, Image> = {
  'Canonical:ubuntu-24_04-lts:server': {},
  'Canonical:ubuntu-24_04-lts:server-arm64': { architecture: 'Arm64' },
  'Debian:debian-13:13-gen2': {},
  'MicrosoftWindowsServer:WindowsServer:2025-datacenter-g2': { system: 'Windows' },
  'resf:rockylinux-x86_64:9-base': { plan: { name: '9-base', publisher: 'resf', product: 'rockylinux-x86_64' } },
  'example:appliance:sealed': { guest: 'ignores-user-data' },
};

export const COMMUNITY_IMAGE = '/communityGalleries/example-0000/images/node/versions/1.10.0';

export function imageOf({ publisher, offer, sku, version, communityGalleryImageId }: any): Image | undefined {
  if (communityGalleryImageId) return same(communityGalleryImageId, COMMUNITY_IMAGE) ? {} : undefined;
  const [, image] = Object.entries(IMAGES).find(([name]) => same(name, `${publisher}:${offer}:${sku}`)) ?? [];
  return [...VERSIONS, 'latest'].includes(version) ? image : undefined;
}

/** `path` follows `publishers/`: PUBLISHER/artifacttypes/vmimage/offers[/OFFER/skus[/SKU/versions[/VERSION]]]. */
export function marketplace(path: string[]): unknown {
  const [publisher, , , , offer, , sku, , version] = path;
  const given = [publisher, offer, sku].filter(Boolean);
  const matches = Object.keys(IMAGES)
    .map((name) => name.split(':'))
    .filter((parts) => given.every((part, index) => same(part, parts[index])));
  const image = imageOf({ publisher, offer, sku, version });
  if (matches.length === 0 || (version && (!image || version === 'latest')))
    throw new ArmError(404, 'NotFound', 'Artifact: VMImage was not found.');
  if (!image) {
    const names = sku ? VERSIONS : [...new Set(matches.map((parts) => parts[given.length]))];
    return names.map((name) => ({ name, location: LOCATION }));
  }
  const { architecture = 'x64', system: operatingSystem = 'Linux', plan } = image;
  const properties = { hyperVGeneration: 'V2', architecture, plan, osDiskImage: { operatingSystem } };
  return { name: version, location: LOCATION, properties };
}

export function communityImage(path: string): unknown {
  if (!`${COMMUNITY_IMAGE}/`.toLowerCase().startsWith(`/${path}/`.toLowerCase()))
    throw new ArmError(404, 'NotFound', 'The gallery image was not found.');
  return {
    location: LOCATION,
    properties: { osType: 'Linux', osState: 'Generalized', hyperVGeneration: 'V2', architecture: 'x64' },
  };
}
