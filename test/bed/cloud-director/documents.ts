// The XML that the fake answers with.
import { attributes, type Call, escape, XMLNS } from './protocol.ts';
import { computeUsed, type Hardware, type Nic, type Template, type VApp, type Vm } from './site.ts';
import { taskXml } from './tasks.ts';

const RASD = 'http://schemas.dmtf.org/wbem/wscim/1/cim-schema/2/CIM_ResourceAllocationSettingData';

const each = <T>(items: Iterable<T>, write: (item: T, index: number) => string): string =>
  [...items].map(write).join('\n');

const optional = (name: string, value: unknown): string => (value ? `<${name}>${escape(value)}</${name}>` : '');

function tasksXml({ tasks, origin }: Call, id: string): string {
  const running = tasks.running(id);
  return running.length > 0 ? `<Tasks>${each(running, (task) => taskXml(origin, task))}</Tasks>` : '';
}

function specXml({ origin, site }: Call, { cpus, coresPerSocket, memoryMb, diskMb }: Hardware, vmId?: string): string {
  const disk = (unit: number, size: number, more = ''): string => `<DiskSettings>
    <DiskId>${2000 + unit}</DiskId><SizeMb>${size}</SizeMb><UnitNumber>${unit}</UnitNumber><BusNumber>0</BusNumber>
    <AdapterType>5</AdapterType><ThinProvisioned>true</ThinProvisioned>${more}
  </DiskSettings>`;
  const attached = site.disks.filter(({ attachedTo }) => vmId && attachedTo === vmId);
  return `<VmSpecSection Modified="false">
    <ovf:Info>Virtual hardware</ovf:Info><OsType>ubuntu64Guest</OsType>
    <NumCpus>${cpus}</NumCpus><NumCoresPerSocket>${coresPerSocket}</NumCoresPerSocket>
    <MemoryResourceMb><Configured>${memoryMb}</Configured></MemoryResourceMb>
    <DiskSection>
      ${disk(0, diskMb)}
      ${each(attached, ({ id, name }, i) => disk(i + 1, 1024, `<Disk href="${origin}/api/disk/${id}" name="${name}"/>`))}
    </DiskSection>
    <HardwareVersion>vmx-19</HardwareVersion>
  </VmSpecSection>`;
}

export const hardwareXml = (vm: Vm): string => `<ovf:VirtualHardwareSection ${XMLNS} xmlns:rasd="${RASD}"
    xmlns:vmw="http://www.vmware.com/schema/ovf" ovf:transport="">
  <ovf:Info>Virtual hardware requirements</ovf:Info>
  <ovf:Item>
    <rasd:ElementName>${vm.hardware.cpus} virtual CPU(s)</rasd:ElementName><rasd:InstanceID>1</rasd:InstanceID>
    <rasd:ResourceType>3</rasd:ResourceType><rasd:VirtualQuantity>${vm.hardware.cpus}</rasd:VirtualQuantity>
  </ovf:Item>
  <Link rel="edit" href="https://vcd.invalid/edit"/>
  ${each(Object.entries(vm.extraConfig), ([key, value]) => `<vmw:ExtraConfig ${attributes({ 'ovf:required': false, 'vmw:key': key, 'vmw:value': value })}/>`)}
</ovf:VirtualHardwareSection>`;

export function vmXml(call: Call, vm: Vm): string {
  const { id, name, status, deployed } = vm;
  const leased = call.backing.guest(id)?.addresses[0];
  const nic = ({ network, mode, mac, address }: Nic, index: number): string =>
    `<NetworkConnection network="${escape(network)}">
      <NetworkConnectionIndex>${index}</NetworkConnectionIndex>${optional('IpAddress', mode === 'DHCP' ? leased : address)}
      <IsConnected>true</IsConnected><MACAddress>${mac}</MACAddress><IpAddressAllocationMode>${mode}</IpAddressAllocationMode>
    </NetworkConnection>`;
  return `<Vm ${XMLNS} ${attributes({ id: `urn:vcloud:vm:${id}`, href: `${call.origin}/api/vApp/vm-${id}`, name, status, deployed })}>
    ${optional('Description', vm.description)}${tasksXml(call, id)}
    ${specXml(call, vm.hardware, id)}
    <NetworkConnectionSection>
      <ovf:Info>Network connections</ovf:Info><PrimaryNetworkConnectionIndex>0</PrimaryNetworkConnectionIndex>
      ${each(vm.nics, nic)}
    </NetworkConnectionSection>
    <RuntimeInfoSection><ovf:Info>Runtime</ovf:Info>${status === 4 ? '<VMWareTools version="12389"/>' : ''}</RuntimeInfoSection>
  </Vm>`;
}

export function networkConfigXml({ origin, site }: Call, app: VApp): string {
  const config = (name: string): string => `<NetworkConfig networkName="${escape(name)}"><Configuration>
    <ParentNetwork href="${origin}/api/network/${site.networks.find((network) => network.name === name)?.id}"/>
    <FenceMode>bridged</FenceMode>
  </Configuration></NetworkConfig>`;
  return `<NetworkConfigSection ${XMLNS}><ovf:Info>Networks</ovf:Info>${each(app.networks, config)}</NetworkConfigSection>`;
}

export function vAppXml(call: Call, app: VApp): string {
  const { id, name, deployed, vms } = app;
  const states = new Set(vms.map(({ status }) => status));
  const status = states.size > 1 ? 10 : (vms[0]?.status ?? 1);
  return `<VApp ${XMLNS} ${attributes({ id: `urn:vcloud:vapp:${id}`, href: `${call.origin}/api/vApp/vapp-${id}`, name, status, deployed })}>
    ${optional('Description', app.description)}${tasksXml(call, id)}
    <LeaseSettingsSection>
      <ovf:Info>Leases</ovf:Info><DeploymentLeaseInSeconds>${app.leaseSeconds}</DeploymentLeaseInSeconds>
      <StorageLeaseInSeconds>0</StorageLeaseInSeconds>
    </LeaseSettingsSection>
    ${networkConfigXml(call, app)}
    ${vms.length > 0 ? `<Children>${each(vms, (vm) => vmXml(call, vm))}</Children>` : ''}
  </VApp>`;
}

export function templateXml(call: Call, { id, name, description, hardware, upload }: Template): string {
  const { origin } = call;
  const files = each(
    upload?.files ?? [],
    ([file, { size, received }]) => `<File ${attributes({ name: file, size, bytesTransferred: received })}>
      <Link rel="upload:default" href="${origin}/transfer/${id}/${file}"/>
    </File>`,
  );
  const children = `<Children><Vm name="template" href="${origin}/api/vAppTemplate/vm-${id}">${specXml(call, hardware)}</Vm></Children>`;
  return `<VAppTemplate ${XMLNS} ${attributes({ name, href: `${origin}/api/vAppTemplate/vappTemplate-${id}`, status: upload ? 0 : 8 })}>
    ${optional('Description', description)}${tasksXml(call, id)}${upload ? `<Files>${files}</Files>` : children}
  </VAppTemplate>`;
}

export const metadataXml = (entries: Record<string, string>): string =>
  `<Metadata ${XMLNS}>${each(
    Object.entries(entries),
    ([key, value]) =>
      `<MetadataEntry><Key>${escape(key)}</Key><TypedValue xsi:type="MetadataStringValue"><Value>${escape(value)}</Value></TypedValue></MetadataEntry>`,
  )}</Metadata>`;

export function vdcXml({ origin, site }: Call): string {
  const { id, name, enabled, vmQuota, cpuLimitMhz, memoryLimitMb, vcpuMhz } = site.vdc;
  const capacity = (units: string, limit: number, used: number): string =>
    `<Units>${units}</Units><Allocated>0</Allocated><Limit>${limit}</Limit><Used>${used}</Used>`;
  return `<Vdc ${XMLNS} ${attributes({ id: `urn:vcloud:vdc:${id}`, href: `${origin}/api/vdc/${id}`, name })}>
    <AllocationModel>AllocationVApp</AllocationModel>
    <ComputeCapacity>
      <Cpu>${capacity('MHz', cpuLimitMhz, computeUsed(site, 'cpus') * vcpuMhz)}</Cpu>
      <Memory>${capacity('MB', memoryLimitMb, computeUsed(site, 'memoryMb'))}</Memory>
    </ComputeCapacity>
    <AvailableNetworks>
      ${each(site.networks, (network) => `<Network href="${origin}/api/network/${network.id}" name="${escape(network.name)}"/>`)}
    </AvailableNetworks>
    <VmQuota>${vmQuota}</VmQuota><IsEnabled>${enabled}</IsEnabled>
    <VdcStorageProfiles>
      ${each(site.profiles, (profile) => `<VdcStorageProfile href="${origin}/api/vdcStorageProfile/${profile.id}" name="${escape(profile.name)}"/>`)}
    </VdcStorageProfiles>
    <VCpuInMhz2>${vcpuMhz}</VCpuInMhz2>
  </Vdc>`;
}
