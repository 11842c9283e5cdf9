// The XML that is sent. The server insists on the order of the children.
import type { Change } from './api.ts';
import type { Blueprint, Size } from './blueprint.ts';
import type { OrgNetwork, Policy } from './directory.ts';
import {
  all,
  attribute,
  edit,
  type Element,
  element,
  first,
  isNamed,
  leaf,
  NAMESPACES,
  OVF,
  textAt,
  withText,
} from './xml.ts';

const info = (text: string): Element => element('ovf:Info', {}, text);
const hrefOf = (entity: Element): string => attribute(entity, 'href');

/** What a part of a document needs in order to stand in another. */
const namespacesOf = ({ attributes }: Element): Element['attributes'] =>
  Object.fromEntries(Object.entries(attributes).filter(([key]) => key.startsWith('xmlns')));

const bridgeTo = ({ name, href }: OrgNetwork): Element =>
  element(
    'NetworkConfig',
    { networkName: name },
    element('Configuration', {}, element('ParentNetwork', { href }), leaf('FenceMode', 'bridged')),
  );

export const composeVApp = (vdcHref: string, name: string, description: string): Change => ({
  method: 'POST',
  href: `${vdcHref}/action/composeVApp`,
  type: 'composeVAppParams',
  body: element(
    'ComposeVAppParams',
    { ...NAMESPACES, name, deploy: 'false', powerOn: 'false' },
    leaf('Description', description),
  ),
});

/** Keeps the vApp's networks but those named in `drop`, and adds `add`. */
export function setNetworks(vApp: Element, add: readonly OrgNetwork[], drop: readonly string[] = []): Change {
  const kept = all(vApp, 'NetworkConfigSection/NetworkConfig').filter(
    (each) => !drop.includes(attribute(each, 'networkName')),
  );
  const namespaces = { ...namespacesOf(vApp), ...NAMESPACES };
  return {
    method: 'PUT',
    href: `${hrefOf(vApp)}/networkConfigSection/`,
    type: 'networkConfigSection',
    body: element('NetworkConfigSection', namespaces, info('Networks'), ...kept, ...add.map(bridgeTo)),
  };
}

export const neverExpire = (vApp: Element): Change => ({
  method: 'PUT',
  href: `${hrefOf(vApp)}/leaseSettingsSection/`,
  type: 'leaseSettingsSection',
  body: element(
    'LeaseSettingsSection',
    NAMESPACES,
    info('Leases'),
    leaf('DeploymentLeaseInSeconds', 0),
    leaf('StorageLeaseInSeconds', 0),
  ),
});

export interface NewVm {
  readonly name: string;
  readonly description: string;
  readonly blueprint: Blueprint;
  /** One for each interface whose mode is MANUAL. */
  readonly addresses: readonly (string | undefined)[];
}

function sourcedItem({ name, description, blueprint, addresses }: NewVm, site: string): Element {
  const { template, nics, profile, sizing, placement } = blueprint;
  const policy = (kind: string, chosen: Policy | undefined): Element | undefined =>
    chosen && element(kind, { href: `${site}/cloudapi/2.0.0/vdcComputePolicies/${chosen.id}`, id: chosen.id });
  const connections = nics.map(({ network, mode }, index) =>
    element(
      'NetworkConnection',
      { network: network.name },
      leaf('NetworkConnectionIndex', index),
      leaf('IpAddress', addresses[index]),
      leaf('IsConnected', true),
      leaf('IpAddressAllocationMode', mode),
      leaf('NetworkAdapterType', 'VMXNET3'),
    ),
  );
  return element(
    'SourcedItem',
    {},
    element('Source', { href: template?.vmHref ?? '', name }),
    element(
      'VmGeneralParams',
      {},
      leaf('Name', name),
      leaf('Description', description),
      leaf('NeedsCustomization', false),
      leaf('RegenerateBiosUuid', true),
    ),
    leaf('VAppScopedLocalId', name),
    element(
      'InstantiationParams',
      {},
      // VMware's own customization would compete with cloud-init, and restart the guest.
      element(
        'GuestCustomizationSection',
        {},
        info('Customization'),
        leaf('Enabled', false),
        leaf('ComputerName', name),
      ),
      element(
        'NetworkConnectionSection',
        {},
        info('Interfaces'),
        leaf('PrimaryNetworkConnectionIndex', 0),
        ...connections,
      ),
    ),
    profile && element('StorageProfile', { href: profile.href ?? '' }),
    (sizing ?? placement) &&
      element('ComputePolicy', {}, policy('VmPlacementPolicy', placement), policy('VmSizingPolicy', sizing)),
  );
}

export const addVms = (vApp: Element, vms: readonly NewVm[]): Change => ({
  method: 'POST',
  href: `${hrefOf(vApp)}/action/recomposeVApp`,
  type: 'recomposeVAppParams',
  body: element(
    'RecomposeVAppParams',
    { ...NAMESPACES, name: attribute(vApp, 'name'), deploy: 'false', powerOn: 'false' },
    leaf('Description', textAt(vApp, 'Description')),
    ...vms.map((vm) => sourcedItem(vm, new URL(hrefOf(vApp)).origin)),
    leaf('AllEULAsAccepted', true),
  ),
});

export function resize(vm: Element, { cpus, coresPerSocket, memoryMiB, diskMiB }: Size): Change {
  const systemDisk = first(vm, 'VmSpecSection/DiskSection/DiskSettings');
  let changed = withText(vm, 'VmSpecSection/NumCpus', cpus);
  changed = withText(changed, 'VmSpecSection/NumCoresPerSocket', coresPerSocket);
  changed = withText(changed, 'VmSpecSection/MemoryResourceMb/Configured', memoryMiB);
  changed = edit(changed, 'VmSpecSection/DiskSection/DiskSettings', (disk) =>
    disk === systemDisk ? withText(disk, 'SizeMb', diskMiB) : disk,
  );
  changed = edit(changed, 'VmSpecSection', (spec) => ({
    ...spec,
    attributes: { ...spec.attributes, Modified: 'true' },
  }));
  return {
    method: 'POST',
    href: `${hrefOf(vm)}/action/reconfigureVm`,
    type: 'vm',
    body: element(
      vm.name,
      { ...namespacesOf(vm), name: attribute(vm, 'name') },
      first(changed, 'Description'),
      first(changed, 'VmSpecSection'),
    ),
  };
}

/** The hardware goes back as it was read. Keys that are left out stay as they are. */
export function setExtraConfig(vmHref: string, section: Element, values: Readonly<Record<string, string>>): Change {
  const hardware = section.children.filter((child) => ['Info', 'System', 'Item'].some((name) => isNamed(child, name)));
  const entries = Object.entries(values).map(([key, value]) =>
    element('vmw:ExtraConfig', { 'ovf:required': 'true', 'vmw:key': key, 'vmw:value': value }),
  );
  const namespaces = { ...namespacesOf(section), 'xmlns:ovf': OVF, 'xmlns:vmw': 'http://www.vmware.com/schema/ovf' };
  return {
    method: 'PUT',
    href: `${vmHref}/virtualHardwareSection/`,
    type: 'virtualHardwareSection',
    body: element(section.name, namespaces, ...hardware, ...entries),
  };
}

export function setProperties(vmHref: string, values: Readonly<Record<string, string>>): Change {
  const properties = Object.entries(values).map(([key, value]) =>
    element('ovf:Property', {
      'ovf:key': key,
      'ovf:type': 'string',
      'ovf:userConfigurable': 'true',
      'ovf:value': value,
    }),
  );
  return {
    method: 'PUT',
    href: `${vmHref}/productSections`,
    type: 'productSections',
    body: element(
      'ProductSectionList',
      NAMESPACES,
      element('ovf:ProductSection', {}, info('cloud-init'), ...properties),
    ),
  };
}

export function mergeMetadata(href: string, values: Readonly<Record<string, string>>): Change {
  const entries = Object.entries(values).map(([key, value]) =>
    element(
      'MetadataEntry',
      {},
      leaf('Key', key),
      element('TypedValue', { 'xsi:type': 'MetadataStringValue' }, leaf('Value', value)),
    ),
  );
  const namespaces = { ...NAMESPACES, 'xmlns:xsi': 'http://www.w3.org/2001/XMLSchema-instance' };
  return {
    method: 'POST',
    href: `${href}/metadata`,
    type: 'metadata',
    body: element('Metadata', namespaces, ...entries),
  };
}

export const undeploy = (entity: Element, action: 'shutdown' | 'powerOff'): Change => ({
  method: 'POST',
  href: `${hrefOf(entity)}/action/undeploy`,
  type: 'undeployVAppParams',
  body: element('UndeployVAppParams', NAMESPACES, leaf('UndeployPowerAction', action)),
});

export const detachDisk = (vm: Element, disk: Element): Change => ({
  method: 'POST',
  href: `${hrefOf(vm)}/disk/action/detach`,
  type: 'diskAttachOrDetachParams',
  body: element('DiskAttachOrDetachParams', NAMESPACES, element('Disk', { href: hrefOf(disk) })),
});

export const startUpload = (catalogHref: string, name: string, description: string): Change => ({
  method: 'POST',
  href: `${catalogHref}/action/upload`,
  type: 'uploadVAppTemplateParams',
  body: element('UploadVAppTemplateParams', { ...NAMESPACES, name }, leaf('Description', description)),
});
