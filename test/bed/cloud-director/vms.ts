import { all, attribute, first, numberAt, textAt } from '../../../src/providers/cloud-director/xml.ts';
import type { Seed } from '../backed/index.ts';
import { hardwareXml, vmXml } from './documents.ts';
import { type Answer, type Call, demand, found, type Routes, xmlBody } from './protocol.ts';
import { cidrOf, computeUsed, type VApp, type Vm, vmsOf } from './site.ts';
import { accepted, metadataRoutes, requireStorage } from './vapps.ts';

const vmAt = ({ site }: Call, id: string): Vm => found(vmsOf(site).find((vm) => vm.id === id));
const appOf = ({ site }: Call, vm: Vm): VApp => found(site.vApps.find(({ vms }) => vms.includes(vm)));

/** A VM takes no change while it or its vApp has a task. */
function change(call: Call, vm: Vm, operation: string, effect: () => unknown): Answer {
  call.tasks.requireIdle(appOf(call, vm).id);
  demand(vm.status !== -1 || operation === 'vdcDeleteVm', 'The VM could not be created, and can only be deleted.');
  return accepted(call, operation, [vm.id], effect);
}

const seedOf = ({ template, extraConfig, properties }: Vm): Seed =>
  template.datasource === 'OVF' ? { datasource: 'OVF', properties } : { datasource: 'VMware', guestinfo: extraConfig };

/** The guests have no VMware Tools, so the fake sets the keys that their user data would set through them. */
function reportBack({ template, extraConfig, properties }: Vm): void {
  const encoded = template.datasource === 'OVF' ? properties['user-data'] : extraConfig['guestinfo.userdata'];
  const userData = template.image === 'ignores-user-data' ? '' : Buffer.from(encoded ?? '', 'base64').toString();
  for (const [, key = '', value = ''] of userData.matchAll(/info-set (guestinfo\.\S+) (\w+)/g))
    extraConfig[key] = value;
}

function powerOn(call: Call, id: string): Answer {
  const { site, backing } = call;
  const vm = vmAt(call, id);
  demand(vm.status !== 4, `The requested operation could not be executed since VM "${vm.name}" is already powered on.`);
  return change(call, vm, 'vappDeploy', async () => {
    const { memoryLimitMb, cpuLimitMhz, vcpuMhz } = site.vdc;
    const fits = (limit: number, of: 'cpus' | 'memoryMb'): boolean =>
      !limit || computeUsed(site, of) + vm.hardware[of] <= limit;
    demand(
      fits(memoryLimitMb, 'memoryMb') && fits(cpuLimitMhz / vcpuMhz, 'cpus'),
      'The VDC has run out of memory or CPU.',
    );
    Object.assign(vm, { status: 4, deployed: true });
    appOf(call, vm).deployed = true;
    // An address of the pool is only reserved, so the guest has it only if its seed says so.
    const [nic] = vm.nics;
    const network = cidrOf(found(site.networks.find(({ name }) => name === nic?.network)));
    await backing.powerOn({ id, name: vm.name, seed: seedOf(vm), network, mac: nic?.mac, image: vm.template.image });
    reportBack(vm);
  });
}

function reconfigure(call: Call, id: string): Answer {
  const vm = vmAt(call, id);
  const body = xmlBody(call, 'vm', 'Vm');
  const spec = first(body, 'VmSpecSection');
  demand(attribute(spec, 'Modified') === 'true', 'The VmSpecSection is not marked as modified.');
  const hardware = {
    cpus: numberAt(spec, 'NumCpus'),
    coresPerSocket: numberAt(spec, 'NumCoresPerSocket'),
    memoryMb: numberAt(spec, 'MemoryResourceMb/Configured'),
    diskMb: numberAt(spec, 'DiskSection/DiskSettings/SizeMb'),
  };
  const policy = call.site.policies.find(({ name }) => name === vm.sizing);
  demand(vm.status !== 4, 'The VM must be powered off.');
  demand(hardware.diskMb >= vm.hardware.diskMb, 'A disk cannot be made smaller.');
  demand(hardware.cpus % hardware.coresPerSocket === 0, 'The CPUs must be a multiple of the cores per socket.');
  demand(
    (policy?.cpuCount ?? hardware.cpus) === hardware.cpus &&
      (policy?.memory ?? hardware.memoryMb) === hardware.memoryMb,
    'The sizing policy fixes the CPUs and the memory.',
  );
  requireStorage(call, vm.profile, hardware.diskMb - vm.hardware.diskMb);
  const description = textAt(body, 'Description') ?? '';
  return change(call, vm, 'vappUpdateVm', () =>
    Object.assign(vm, { hardware, description, name: attribute(body, 'name') }),
  );
}

const VM = '/api/vApp/vm-([^/]+)';

export const vms: Routes = {
  [`GET ${VM}`]: (call, id) => ({ xml: vmXml(call, vmAt(call, id)) }),
  [`POST ${VM}/action/reconfigureVm`]: reconfigure,
  [`GET ${VM}/virtualHardwareSection/`]: (call, id) => ({ xml: hardwareXml(vmAt(call, id)) }),
  [`PUT ${VM}/virtualHardwareSection/`](call, id) {
    const vm = vmAt(call, id);
    const body = xmlBody(call, 'virtualHardwareSection', 'VirtualHardwareSection');
    demand(numberAt(body, 'Item/VirtualQuantity') === vm.hardware.cpus, 'The section must hold the hardware as it is.');
    return change(call, vm, 'vappUpdateVm', () => {
      for (const entry of call.site.mayWriteExtraConfig ? all(body, 'ExtraConfig') : []) {
        vm.extraConfig[attribute(entry, 'key')] = attribute(entry, 'value');
        if (!attribute(entry, 'value')) delete vm.extraConfig[attribute(entry, 'key')];
      }
    });
  },
  [`PUT ${VM}/productSections/?`](call, id) {
    const vm = vmAt(call, id);
    const properties = all(xmlBody(call, 'productSections', 'ProductSectionList'), 'ProductSection/Property');
    const entries = properties.map((each) => [
      attribute(each, 'key'),
      attribute(first(each, 'Value') ?? each, 'value'),
    ]);
    return change(call, vm, 'vappUpdateVm', () => (vm.properties = Object.fromEntries(entries)));
  },
  [`POST ${VM}/power/action/powerOn`]: powerOn,
  [`POST ${VM}/action/undeploy`](call, id) {
    const vm = vmAt(call, id);
    const action = textAt(xmlBody(call, 'undeployVAppParams', 'UndeployVAppParams'), 'UndeployPowerAction');
    demand(action === 'powerOff' || action === 'shutdown', 'The power action is unknown.');
    demand(vm.deployed, `The requested operation could not be executed since VM "${vm.name}" is not running.`);
    return change(call, vm, 'vappUndeployPowerOff', async () => {
      await call.backing.powerOff(id);
      Object.assign(vm, { status: 8, deployed: false });
    });
  },
  [`POST ${VM}/disk/action/detach`](call, id) {
    const href = attribute(
      first(xmlBody(call, 'diskAttachOrDetachParams', 'DiskAttachOrDetachParams'), 'Disk'),
      'href',
    );
    const disk = found(call.site.disks.find((each) => href.endsWith(each.id) && each.attachedTo === id));
    return change(call, vmAt(call, id), 'vappDetachDisk', () => delete disk.attachedTo);
  },
  [`DELETE ${VM}`](call, id) {
    const vm = vmAt(call, id);
    const app = appOf(call, vm);
    demand(!vm.deployed, 'Stop the VM and try again.');
    demand(!call.site.disks.some(({ attachedTo }) => attachedTo === id), 'The VM has a named disk attached.');
    return accepted(call, 'vdcDeleteVm', [id, app.id], async () => {
      await call.backing.destroy(id);
      app.vms = app.vms.filter((other) => other !== vm);
    });
  },
  ...metadataRoutes(VM, vmAt),
};
