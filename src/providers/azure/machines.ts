import type { VirtualMachine } from '@azure/arm-compute';
import type { NetworkInterface } from '@azure/arm-network';
import type { Task } from '../../engine/step.ts';
import { fixedAddresses } from '../../guest/addresses.ts';
import type { Boot, Instance } from '../../guest/driver.ts';
import { madeRequests, zoneFor } from '../../guest/requests.ts';
import { SlipwayError } from '../../model/error.ts';
import { machineSubject } from '../../model/finding.ts';
import type { MachineRequest } from '../provider.ts';
import { type Arm, pauses, POLLING } from './arm.ts';
import type { Catalog } from './catalog.ts';
import { imageNotFound } from './check-groups.ts';
import { failure } from './failures.ts';
import { STANDARD_ADDRESS } from './infrastructure.ts';
import { faultOf, firstCardId, instanceOf, isRunning, powerOf, readVm } from './instances.ts';
import { FRONTEND, lastPart, type Layout, same, SSH_PORT, TAG } from './layout.ts';
import type { Site } from './site.ts';
import { addressName, cardModels, cardName, envelopeOf, sshRuleName, vmModel } from './vm-model.ts';

/**
 * Makes, starts and removes VMs. A pool's machines are put one by one into a scale set with flexible orchestration. So
 * each has the name and the host key that Slipway gave it, and scaling in removes the very machine that was drained.
 */
export class Machines {
  readonly #arm: Arm;
  readonly #layout: Layout;
  readonly #catalog: Catalog;
  readonly #group: string;
  readonly #turns = new Map<string, Promise<unknown>>();

  constructor(arm: Arm, layout: Layout, catalog: Catalog) {
    this.#arm = arm;
    this.#layout = layout;
    this.#catalog = catalog;
    this.#group = arm.settings.group;
  }

  async ensure(site: Site, request: MachineRequest, boot: Boot, task: Task): Promise<Instance> {
    const [arm, group, { name, identity }] = [this.#arm, this.#group, request];
    let vm = this.#layout.ours(await readVm(arm, name, task.signal));
    if (identity && !vm) throw gone(name);
    // One that Azure failed to make holds nothing, and starting it would not set it up.
    if (vm && !identity && (vm.provisioningState === 'Deleting' || (faultOf(vm) && !isRunning(vm)))) {
      await this.#delete(name, task);
      vm = undefined;
    }
    if (!vm) await this.#create(site, request, boot, task);
    if (!identity || vm?.vmId === identity) vm = await this.#run(request, task);
    if (!vm) throw gone(name);
    const first = lastPart(firstCardId(vm));
    const [card, outer] = await Promise.all([
      arm.find(first, task.signal, (sdk) => sdk.network.networkInterfaces.get(group, first)),
      request.group.machine.publicAddress &&
        arm.find(addressName(name), task.signal, (sdk) => sdk.network.publicIPAddresses.get(group, addressName(name))),
    ]);
    return instanceOf(this.#layout, { ...site, addresses: [...site.addresses, ...(outer ? [outer] : [])] }, vm, card);
  }

  /** Deallocates it, since a VM that is only powered off is still paid for. */
  async stop({ name, id }: Instance, task: Task): Promise<void> {
    if ((await readVm(this.#arm, name, task.signal))?.vmId !== id) return;
    await this.#arm.change(`stop ${name}`, task, ({ compute }) =>
      compute.virtualMachines.deallocate(this.#group, name, POLLING),
    );
  }

  async remove({ name, id, ssh }: Instance, task: Task): Promise<void> {
    const [arm, layout, group] = [this.#arm, this.#layout, this.#group];
    const vm = await readVm(arm, name, task.signal);
    if (vm && vm.vmId !== id) return;
    if (vm) await this.#delete(name, task);
    const { balancer } = layout;
    if (balancer && ssh && ssh.port !== SSH_PORT) {
      await this.#inTurn(balancer, () =>
        arm.remove(`the SSH port of ${name}`, task, ({ network }) =>
          network.inboundNatRules.beginDeleteAndWait(group, balancer, sshRuleName(ssh.port), POLLING),
        ),
      );
    }
    const scaleSet = vm?.virtualMachineScaleSet?.id;
    if (scaleSet) await this.#retireScaleSet(scaleSet, name, task);
  }

  #delete(name: string, task: Task): Promise<void> {
    return this.#arm.remove(`the VM ${name}`, task, ({ compute }) =>
      compute.virtualMachines.delete(this.#group, name, POLLING),
    );
  }

  async #create(site: Site, request: MachineRequest, boot: Boot, task: Task): Promise<void> {
    const [arm, layout, { name, group }] = [this.#arm, this.#layout, request];
    const [size, image] = await Promise.all([
      this.#catalog.sizeOf(group, task.signal),
      this.#catalog.bootImageOf(group, task.signal),
    ]);
    if ('missing' in image) {
      const finding = imageNotFound(request, image);
      throw new SlipwayError(finding.message, finding);
    }
    // Servers that the spec leaves unplaced are spread over the zones that have their size.
    const spread = request.role !== 'worker' && !group.machine.placement && name !== layout.bastion;
    const zones = group.zones?.length || !spread ? group.zones : [...(size?.zones ?? [])];
    const zone = await zoneFor(layout.context, { ...request, group: { ...group, zones } });
    await this.#ensureScaleSet(request, task);
    const cardIds = await this.#ensureCards(site, request, task);
    const model = vmModel(layout, request, { boot, image, size, zone, cardIds });
    // The operation lasts until the guest reports, which an image without cloud-init never does.
    await arm.change(`make the VM ${name}`, task, ({ compute }) =>
      compute.virtualMachines.createOrUpdate(this.#group, name, model, POLLING).submitted(),
    );
  }

  /** Waits for whatever Azure is doing with the VM, and starts it if that leaves it off. */
  async #run({ name, identity }: MachineRequest, task: Task): Promise<VirtualMachine | undefined> {
    const pause = pauses(task.signal);
    for (let started = false; ;) {
      const vm = await readVm(this.#arm, name, task.signal);
      if (!vm || isRunning(vm)) return vm;
      const [fault, power] = [faultOf(vm), powerOf(vm)];
      if (fault && !(identity && power)) throw failure(`make the VM ${name}`, fault, machineSubject(name));
      const isOff = vm.provisioningState === 'Succeeded' && (power === 'stopped' || power === 'deallocated');
      if (fault || isOff) {
        if (started) return vm;
        started = true;
        await this.#arm.change(`start ${name}`, task, ({ compute }) =>
          compute.virtualMachines.start(this.#group, name, POLLING),
        );
      } else {
        task.progress(`waiting for Azure: the VM is ${power ?? vm.provisioningState?.toLowerCase()}`);
        await pause();
      }
    }
  }

  async #ensureCards(site: Site, request: MachineRequest, task: Task): Promise<string[]> {
    const [arm, layout, group] = [this.#arm, this.#layout, this.#group];
    if (request.group.machine.publicAddress) {
      const name = addressName(request.name);
      const model = { ...envelopeOf(layout, request), ...STANDARD_ADDRESS };
      layout.ours(await arm.find(name, task.signal, (sdk) => sdk.network.publicIPAddresses.get(group, name)));
      await arm.change(`make the public address ${name}`, task, ({ network }) =>
        network.publicIPAddresses.beginCreateOrUpdateAndWait(group, name, model, POLLING),
      );
    }
    if (layout.forwardsSsh) await this.#forwardSsh(request, task);
    const ids: string[] = [];
    const models = cardModels(layout, site, request, await fixedAddresses(layout.context, request));
    for (const [index, model] of models.entries()) {
      const name = cardName(request.name, index);
      layout.ours(await this.#readCard(name, task));
      await arm.change(`make the network interface ${name}`, task, ({ network }) =>
        network.networkInterfaces.beginCreateOrUpdateAndWait(group, name, model, POLLING),
      );
      ids.push(layout.idOf(`Microsoft.Network/networkInterfaces/${name}`));
    }
    return ids;
  }

  #readCard(name: string, { signal }: Task): Promise<NetworkInterface | undefined> {
    return this.#arm.find(name, signal, (sdk) => sdk.network.networkInterfaces.get(this.#group, name));
  }

  async #forwardSsh(request: MachineRequest, task: Task): Promise<void> {
    const [arm, layout, group] = [this.#arm, this.#layout, this.#group];
    const { balancer = '' } = layout;
    const port = layout.sshPortOf(request);
    const name = sshRuleName(port);
    const present = await arm.find(name, task.signal, (sdk) => sdk.network.inboundNatRules.get(group, balancer, name));
    // A machine that left the spec half made has left an interface, which still holds the port.
    const holderName = present?.backendIPConfiguration?.id?.split('/').at(-3);
    const holder = holderName ? await this.#readCard(holderName, task) : undefined;
    if (holder && layout.owns(holder) && holder.tags?.[TAG.machine] !== request.name && !holder.virtualMachine) {
      await arm.remove(`the unused interface ${holderName}`, task, ({ network }) =>
        network.networkInterfaces.beginDeleteAndWait(group, holder.name ?? '', POLLING),
      );
    }
    if (present?.provisioningState === 'Succeeded') return;
    const rule = {
      protocol: 'Tcp',
      frontendIPConfiguration: { id: layout.balancerPart(`frontendIPConfigurations/${FRONTEND}`) },
      frontendPort: port,
      backendPort: SSH_PORT,
      enableTcpReset: true,
      idleTimeoutInMinutes: 30,
    };
    await this.#inTurn(balancer, () =>
      arm.change(`forward port ${port} to ${request.name}`, task, ({ network }) =>
        network.inboundNatRules.beginCreateOrUpdateAndWait(group, balancer, name, rule, POLLING),
      ),
    );
  }

  /** A load balancer or a scale set takes one change at a time. */
  #inTurn(resource: string, change: () => Promise<unknown>): Promise<unknown> {
    const done = (this.#turns.get(resource) ?? Promise.resolve()).then(change);
    this.#turns.set(
      resource,
      done.catch(() => undefined),
    );
    return done;
  }

  async #ensureScaleSet(request: MachineRequest, task: Task): Promise<void> {
    const [arm, layout, group] = [this.#arm, this.#layout, this.#group];
    const name = layout.scaleSetOf(request);
    if (!name) return;
    const { zones } = request.group;
    const model = {
      ...layout.envelope(),
      zones: zones?.length ? zones : undefined,
      orchestrationMode: 'Flexible',
      platformFaultDomainCount: 1,
      singlePlacementGroup: false,
    };
    await this.#inTurn(name, async () => {
      const present = await arm.find(name, task.signal, (sdk) => sdk.compute.virtualMachineScaleSets.get(group, name));
      if (layout.ours(present)?.provisioningState === 'Succeeded') return;
      await arm.change(`make the scale set ${name}`, task, ({ compute }) =>
        compute.virtualMachineScaleSets.createOrUpdate(group, name, model, POLLING),
      );
    });
  }

  /** A scale set goes with its last machine, unless another is about to be made in it. */
  async #retireScaleSet(id: string, last: string, task: Task): Promise<void> {
    const [arm, layout, group, name] = [this.#arm, this.#layout, this.#group, lastPart(id)];
    const others = madeRequests(layout.context).filter((each) => each.name !== last && !each.leaving);
    if (others.some((each) => same(layout.scaleSetOf(each), name))) return;
    const vms = await arm.list('the VMs', task.signal, (sdk) => sdk.compute.virtualMachines.list(group));
    if (vms.some((vm) => same(vm.virtualMachineScaleSet?.id, id))) return;
    const present = await arm.find(name, task.signal, (sdk) => sdk.compute.virtualMachineScaleSets.get(group, name));
    if (!layout.owns(present)) return;
    await arm.remove(`the scale set ${name}`, task, ({ compute }) =>
      compute.virtualMachineScaleSets.delete(group, name, POLLING),
    );
  }
}

const gone = (name: string): SlipwayError =>
  new SlipwayError(`The VM ${name} no longer exists on Azure.`, {
    code: 'MACHINE_UNAVAILABLE',
    subject: machineSubject(name),
    fix: "Look in the resource group's activity log for who deleted it, then repeat the command.",
  });
