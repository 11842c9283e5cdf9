import { gunzipSync } from 'node:zlib';
import { XMLBuilder } from 'fast-xml-parser';
import { parse } from 'yaml';
import type { PowerOn } from './index.ts';

const OVF = 'http://schemas.dmtf.org/ovf/environment/1';

function ovfEnvironment(properties: Readonly<Record<string, string>>): string {
  const Property = Object.entries(properties).map(([key, value]) => ({ '@_oe:key': key, '@_oe:value': value }));
  const Environment = { '@_xmlns': OVF, '@_xmlns:oe': OVF, PropertySection: { Property } };
  return new XMLBuilder({ ignoreAttributes: false, suppressBooleanAttributes: false }).build({ Environment });
}

/** Outside VMware, its datasource reads the same keys from these variables. */
function guestinfoVariables(guestinfo: Readonly<Record<string, string>>): string {
  const lines = Object.entries(guestinfo)
    .filter(([key]) => /^guestinfo\.(meta|user|vendor)data(\.encoding)?$/.test(key))
    .map(([key, value]) => `VMX_${key.toUpperCase().replaceAll('.', '_')}="${value.replaceAll(/["\\$`]/g, '\\$&')}"`);
  return ['VMX_GUESTINFO=true', ...lines, ''].join('\n');
}

/** The files through which the datasource gets the seed. `seed/` becomes cloud-init's own seed folder. */
export function seedFiles({ id, name, seed }: PowerOn): Record<string, string | undefined> {
  switch (seed.datasource) {
    case 'NoCloud':
      return {
        'seed/nocloud/user-data': seed.userData,
        'seed/nocloud/meta-data': seed.metaData ?? JSON.stringify({ 'instance-id': id, 'local-hostname': name }),
        'seed/nocloud/network-config': seed.networkConfig,
      };
    case 'ConfigDrive':
      return {
        'seed/config_drive/openstack/latest/user_data': seed.userData,
        'seed/config_drive/openstack/latest/meta_data.json': JSON.stringify(seed.metaData),
        'seed/config_drive/openstack/latest/network_data.json': JSON.stringify(seed.networkData),
      };
    case 'OVF':
      return { 'ovf-env.xml': ovfEnvironment(seed.properties) };
    case 'VMware':
      return { environment: guestinfoVariables(seed.guestinfo) };
  }
}

function decode(text: string | undefined, encoding: string | undefined): string {
  if (!text || !encoding) return text ?? '';
  const bytes = Buffer.from(text, 'base64');
  return (encoding.startsWith('gz') ? gunzipSync(bytes) : bytes).toString();
}

/** What a seed says, for a VM that has no cloud-init to read it. */
export function readSeed({ name, seed }: PowerOn): { userData: string; hostname?: string; network?: any } {
  switch (seed.datasource) {
    case 'NoCloud': {
      const hostname = seed.metaData === undefined ? name : parse(seed.metaData)?.['local-hostname'];
      return { userData: seed.userData, hostname, network: parse(seed.networkConfig ?? '') };
    }
    case 'ConfigDrive':
      return { userData: seed.userData, hostname: (seed.metaData as { hostname?: string }).hostname };
    case 'OVF': {
      const read = (key: string): string => decode(seed.properties[key], 'base64');
      return {
        userData: read('user-data'),
        hostname: seed.properties['hostname'],
        network: parse(read('network-config')),
      };
    }
    case 'VMware': {
      const read = (key: string): string =>
        decode(seed.guestinfo[`guestinfo.${key}`], seed.guestinfo[`guestinfo.${key}.encoding`]);
      const meta = parse(read('metadata')) ?? {};
      const network =
        typeof meta.network === 'string' ? parse(decode(meta.network, meta['network.encoding'])) : meta.network;
      return { userData: read('userdata'), hostname: meta['local-hostname'], network };
    }
  }
}

/** The first static IPv4 address of a network configuration of version 1 or 2. */
export function staticAddress(config: any): string | undefined {
  const { ethernets, bonds, vlans, config: devices = [] } = config?.network ?? config ?? {};
  const addresses: string[] = [
    ...Object.values<any>({ ...ethernets, ...bonds, ...vlans }).flatMap((device) => device.addresses ?? []),
    ...devices.flatMap(({ subnets = [] }: any) => subnets.flatMap((subnet: any) => subnet.address ?? [])),
  ];
  return addresses.find((address) => !address.includes(':'))?.split('/')[0];
}
