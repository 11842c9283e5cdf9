import { randomBytes, randomUUID } from 'node:crypto';
import { all, attribute, type Element, first, textAt } from '../../../src/providers/cloud-director/xml.ts';
import { holds } from '../backed/addresses.ts';
import { metadataXml, networkConfigXml, vAppXml } from './documents.ts';
import { type Answer, type Call, demand, found, type Routes, xmlBody } from './protocol.ts';
import { addressesOf, type Nic, storageUsed, type VApp, vApp, type Vm, vmsOf } from './site.ts';
import { taskXml } from './tasks.ts';

export const accepted = (call: Call, ...task: Parameters<Call['tasks']['start']>): Answer => ({
  status: 202,
  xml: taskXml(call.origin, call.tasks.start(...task)),
});

const appAt = ({ site }: Call, id: string): VApp => found(site.vApps.find((app) => app.id === id));

/** What a reference leads to, by the id that ends its href. */
const referred = <T extends { id: string }>(items: T[], reference: Element | undefined): T | undefined =>
  reference && found(items.find(({ id }) => attribute(reference, 'href').endsWith(id)));

function networksIn({ site }: Call, section: Element | undefined): string[] {
  return all(section, 'NetworkConfig').map((config) => {
    const parent = referred(site.networks, first(config, 'Configuration/ParentNetwork'));
    demand(
      parent && textAt(config, 'Configuration/FenceMode') === 'bridged',
      'The network must be bridged to a parent.',
    );
    demand(attribute(config, 'networkName') === parent.name, 'A bridged network must be named as its parent.');
    return parent.name;
  });
}

function newNic({ site }: Call, app: VApp, connection: Element, taken: string[]): Nic {
  const [name, mode = ''] = [attribute(connection, 'network'), textAt(connection, 'IpAddressAllocationMode')];
  const network = site.networks.find((each) => each.name === name);
  demand(network && app.networks.includes(name), `The entity network "${name}" does not exist in the vApp.`);
  demand(['POOL', 'DHCP', 'MANUAL'].includes(mode), `The allocation mode ${mode} is unknown.`);
  const mac = `00:50:56:${[...randomBytes(3)].map((byte) => byte.toString(16).padStart(2, '0')).join(':')}`;
  if (mode === 'DHCP') return { network: name, mode, mac };
  const free = network.pool && [...addressesOf(network.pool)].find((each) => !taken.includes(each));
  const address = mode === 'POOL' ? free : textAt(connection, 'IpAddress');
  demand(address, 'Insufficient IP addresses. There is none left in the static pool, or none was given.');
  demand(holds(`${network.gateway}/${network.prefixLength}`, address), `${address} is outside the subnet.`);
  demand(!taken.includes(address), `The following IP/MAC addresses have already been used: ${address}.`);
  taken.push(address);
  return { network: name, mode, mac, address };
}

function newVm(call: Call, app: VApp, item: Element, taken: string[]): Vm {
  const { site } = call;
  const source = first(item, 'Source');
  demand(attribute(source, 'href').includes('/vAppTemplate/vm-'), 'The source must be a VM of a template.');
  const template = found(referred(site.templates, source));
  const name = textAt(item, 'VmGeneralParams/Name') ?? 'template';
  demand(!app.vms.some((vm) => vm.name === name), `There is already a VM named "${name}".`, 'DUPLICATE_NAME');
  const customization = first(item, 'InstantiationParams/GuestCustomizationSection');
  demand(/^[a-z\d-]{1,63}$/i.test(textAt(customization, 'ComputerName') ?? 'none'), 'The computer name is invalid.');
  const sizing = referred(site.policies, first(item, 'ComputePolicy/VmSizingPolicy'));
  const placement = referred(site.policies, first(item, 'ComputePolicy/VmPlacementPolicy'));
  demand(sizing?.isSizingOnly !== false && !placement?.isSizingOnly, 'A compute policy is of the wrong kind.');
  const { hardware } = template;
  return {
    id: randomUUID(),
    name,
    description: textAt(item, 'VmGeneralParams/Description') ?? '',
    template,
    status: 0,
    deployed: false,
    hardware: { ...hardware, cpus: sizing?.cpuCount ?? hardware.cpus, memoryMb: sizing?.memory ?? hardware.memoryMb },
    profile: found(referred(site.profiles, first(item, 'StorageProfile')) ?? site.profiles[0]).name,
    sizing: sizing?.name,
    placement: placement?.name,
    nics: all(item, 'InstantiationParams/NetworkConnectionSection/NetworkConnection').map((connection) =>
      newNic(call, app, connection, taken),
    ),
    extraConfig: { nvram: 'template.nvram' },
    properties: { 'instance-id': 'id-ovf', password: '' },
    metadata: {},
  };
}

export function requireStorage({ site }: Call, profile: string, moreMb: number): void {
  const limit = site.profiles.find(({ name }) => name === profile)?.limitMb;
  demand(
    !limit || storageUsed(site, profile) + moreMb <= limit,
    `The requested operation will exceed the VDC's storage quota: storage policy "${profile}".`,
  );
}

function recompose(call: Call, id: string): Answer {
  const { site } = call;
  const app = appAt(call, id);
  const body = xmlBody(call, 'recomposeVAppParams', 'RecomposeVAppParams');
  const locks = [id, ...app.vms.map((vm) => vm.id)];
  call.tasks.requireIdle(...locks);
  demand(textAt(body, 'AllEULAsAccepted') === 'true', 'The EULAs must be accepted.');
  const taken = vmsOf(site).flatMap(({ nics }) => nics.flatMap(({ address }) => address ?? []));
  const made = all(body, 'SourcedItem').map((item) => newVm(call, app, item, taken));
  demand(new Set(made.map(({ name }) => name)).size === made.length, 'Two VMs have one name.', 'DUPLICATE_NAME');
  demand(
    !site.vdc.vmQuota || vmsOf(site).length + made.length <= site.vdc.vmQuota,
    'The VM quota of the VDC would be exceeded.',
  );
  for (const { profile } of made)
    requireStorage(
      call,
      profile,
      made.reduce((sum, vm) => sum + (vm.profile === profile ? vm.hardware.diskMb : 0), 0),
    );
  // As in the real service, a description that is left out is erased.
  app.description = textAt(body, 'Description') ?? '';
  app.vms.push(...made);
  const settle = (status: number) => () => made.forEach((vm) => (vm.status = status));
  return accepted(call, 'vdcRecomposeVapp', [...locks, ...made.map((vm) => vm.id)], settle(8), settle(-1));
}

export function metadataRoutes(
  path: string,
  at: (call: Call, id: string) => { metadata: Record<string, string> },
): Routes {
  return {
    [`GET ${path}/metadata/?`]: (call, id) => ({ xml: metadataXml(at(call, id).metadata) }),
    [`POST ${path}/metadata/?`](call, id) {
      const { metadata } = at(call, id);
      const entries = all(xmlBody(call, 'metadata', 'Metadata'), 'MetadataEntry');
      for (const entry of entries)
        demand(attribute(first(entry, 'TypedValue'), 'type') === 'MetadataStringValue', 'A value has no type.');
      return accepted(call, 'metadataUpdate', [id], () => {
        for (const entry of entries) metadata[textAt(entry, 'Key') ?? ''] = textAt(entry, 'TypedValue/Value') ?? '';
      });
    },
    [`DELETE ${path}/metadata/([^/]+)`](call, id, key) {
      const { metadata } = at(call, id);
      found(key in metadata);
      return accepted(call, 'metadataDelete', [id], () => delete metadata[key]);
    },
  };
}

const APP = '/api/vApp/vapp-([^/]+)';

export const vApps: Routes = {
  'POST /api/vdc/([^/]+)/action/composeVApp'(call, id) {
    const { site } = call;
    found(id === site.vdc.id);
    demand(site.vdc.enabled, 'The VDC is disabled.');
    const body = xmlBody(call, 'composeVAppParams', 'ComposeVAppParams');
    const name = attribute(body, 'name');
    demand(!site.vApps.some((app) => app.name === name), `The VCD entity ${name} already exists.`, 'DUPLICATE_NAME');
    const app = vApp(name, {
      description: textAt(body, 'Description') ?? '',
      networks: networksIn(call, first(body, 'InstantiationParams/NetworkConfigSection')),
      leaseSeconds: site.lease.most || site.lease.initial,
    });
    site.vApps.push(app);
    call.tasks.start('vdcComposeVapp', [app.id], () => {});
    return { status: 201, xml: vAppXml(call, app) };
  },
  [`GET ${APP}`]: (call, id) => ({ xml: vAppXml(call, appAt(call, id)) }),
  [`POST ${APP}/action/recomposeVApp`]: recompose,
  [`GET ${APP}/networkConfigSection/`]: (call, id) => ({ xml: networkConfigXml(call, appAt(call, id)) }),
  [`PUT ${APP}/networkConfigSection/`](call, id) {
    const app = appAt(call, id);
    const networks = networksIn(call, xmlBody(call, 'networkConfigSection', 'NetworkConfigSection'));
    const dropped = app.networks.filter((name) => !networks.includes(name));
    demand(dropped.length === 0 || !app.deployed, 'Stop the vApp and try again.');
    demand(!app.vms.some(({ nics }) => nics.some(({ network }) => dropped.includes(network))), 'A network is in use.');
    return accepted(call, 'vdcUpdateVappNetworkSection', [id], () => (app.networks = networks));
  },
  [`PUT ${APP}/leaseSettingsSection/`](call, id) {
    const app = appAt(call, id);
    const seconds = Number(
      textAt(xmlBody(call, 'leaseSettingsSection', 'LeaseSettingsSection'), 'DeploymentLeaseInSeconds'),
    );
    const { most } = call.site.lease;
    demand(!most || (seconds > 0 && seconds <= most), "The requested lease exceeds the organization's maximum.");
    return accepted(call, 'vdcUpdateVapp', [id], () => (app.leaseSeconds = seconds));
  },
  [`POST ${APP}/action/undeploy`](call, id) {
    const app = appAt(call, id);
    xmlBody(call, 'undeployVAppParams', 'UndeployVAppParams');
    demand(app.deployed, `The requested operation could not be executed since vApp "${app.name}" is not running.`);
    return accepted(call, 'vappUndeployPowerOff', [id, ...app.vms.map((vm) => vm.id)], async () => {
      for (const vm of app.vms) await call.backing.powerOff(Object.assign(vm, { status: 8, deployed: false }).id);
      app.deployed = false;
    });
  },
  [`DELETE ${APP}`](call, id) {
    const app = appAt(call, id);
    demand(!app.deployed, 'Stop the vApp and try again.');
    return accepted(call, 'vdcDeleteVapp', [id, ...app.vms.map((vm) => vm.id)], async () => {
      for (const vm of app.vms) await call.backing.destroy(vm.id);
      call.site.vApps = call.site.vApps.filter((other) => other !== app);
    });
  },
  ...metadataRoutes(APP, appAt),
};
