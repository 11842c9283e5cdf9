import { perform } from '../../../src/providers/vsphere/api/tasks.ts';
import { VCenter } from '../../../src/providers/vsphere/api/vcenter.ts';
import { type Fields, Ref } from '../../../src/providers/vsphere/api/xml.ts';
import type { ProviderContext } from '../../../src/providers/provider.ts';
import { optionsOf } from '../../../src/providers/vsphere/vms.ts';
import { task } from '../conformance-subject.ts';
import { LOGIN, type SimulatedVcenter, type SimulatedVm, TEMPLATE } from './vcenter.ts';

/** What a person or another tool does in vCenter. */
export class Administrator {
  readonly #simulated: SimulatedVcenter;

  constructor(simulated: SimulatedVcenter) {
    this.#simulated = simulated;
  }

  /** Runs one of a VM's methods that start a task. */
  async run(
    name: string,
    method: string,
    fields: (find: (path: string) => Promise<Ref>) => Promise<Fields> | Fields = () => ({}),
  ): Promise<void> {
    const cluster = { spec: { provider: { vsphere: this.#simulated.settings } } };
    const vcenter = new VCenter({ cluster, env: LOGIN } as unknown as ProviderContext);
    const find = async (inventoryPath: string): Promise<Ref> => {
      const request = {
        on: 'searchIndex',
        method: 'FindByInventoryPath',
        fields: { inventoryPath },
        purpose: 'find it',
      };
      return (await vcenter.soap.call(request, task().signal))[0]!.asRef;
    };
    try {
      const on = new Ref('VirtualMachine', (await this.vm(name)).id);
      await perform(vcenter.soap, { on, method, fields: await fields(find), purpose: method }, task());
    } finally {
      await vcenter.close();
    }
  }

  async vm(name: string): Promise<SimulatedVm> {
    return (await this.#simulated.state()).vms.find((vm) => vm.name === name)!;
  }

  /** The copy has all the advanced settings of the original. */
  copy(original: string, name: string): Promise<void> {
    return this.run(original, 'CloneVM_Task', async (find) => ({
      folder: await find('/DC0/vm'),
      name,
      spec: { location: { pool: await find('/DC0/host/DC0_C0/Resources') }, template: false, powerOn: false },
    }));
  }

  /** A running VM as Cluster API or Terraform makes it, in which `user` may use sudo. */
  async makeVm(name: string, { user, publicKey }: { user: string; publicKey: string }): Promise<SimulatedVm> {
    const users = [
      { name: user, shell: '/bin/bash', sudo: 'ALL=(ALL) NOPASSWD:ALL', ssh_authorized_keys: [publicKey] },
    ];
    const network = { version: 2, ethernets: { eth0: { dhcp4: true } } };
    const extraConfig = optionsOf({
      'guestinfo.userdata': btoa(`#cloud-config\n${JSON.stringify({ users })}`),
      'guestinfo.userdata.encoding': 'base64',
      'guestinfo.metadata': btoa(JSON.stringify({ 'instance-id': name, 'local-hostname': name, network })),
      'guestinfo.metadata.encoding': 'base64',
    });
    await this.copy(TEMPLATE, name);
    await this.run(name, 'ReconfigVM_Task', () => ({ spec: { extraConfig, vAppConfigRemoved: true } }));
    await this.run(name, 'PowerOnVM_Task');
    return this.vm(name);
  }
}
