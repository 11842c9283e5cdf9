import type { Task } from '../../engine/step.ts';
import { waitUntil } from '../../engine/wait.ts';
import { faultOf, tolerating } from './api/faults.ts';
import { perform } from './api/tasks.ts';
import type { VCenter } from './api/vcenter.ts';
import type { Xml } from './api/xml.ts';
import { deviceChange } from './hardware.ts';
import { readVms, type Vm } from './vms.ts';

const SHUTDOWN_MS = 90_000;

const nameOf = ({ item }: Vm): string => item.text('name') ?? '';

export async function powerOn({ soap }: VCenter, vm: Vm, task: Task): Promise<void> {
  const request = { on: vm.ref, method: 'PowerOnVM_Task', purpose: `power ${nameOf(vm)} on` };
  await perform(soap, request, task).catch(tolerating('InvalidPowerState'));
}

async function powerOff({ soap }: VCenter, vm: Vm, task: Task): Promise<void> {
  const request = { on: vm.ref, method: 'PowerOffVM_Task', purpose: `power ${nameOf(vm)} off` };
  await perform(soap, request, task).catch(tolerating('InvalidPowerState', 'ManagedObjectNotFound'));
}

/** Asks the guest, and cuts the power if it has no VMware Tools or takes too long. */
export async function shutDown(vcenter: VCenter, vm: Vm, task: Task): Promise<void> {
  if (!vm.on) return;
  const request = { on: vm.ref, method: 'ShutdownGuest', purpose: `shut ${nameOf(vm)} down` };
  const asked = await vcenter.soap
    .call(request, task.signal)
    .catch(tolerating('ToolsUnavailable', 'InvalidPowerState'));
  const deadline = Date.now() + (asked ? SHUTDOWN_MS : 0);
  let on = true;
  const missing = async (): Promise<string | undefined> => {
    on = (await readVms(vcenter, [vm.ref], task.signal))[0]?.on ?? false;
    return on && Date.now() < deadline ? `waiting for ${nameOf(vm)} to shut down` : undefined;
  };
  await waitUntil(task, missing, 1000);
  if (on) await powerOff(vcenter, vm, task);
}

/** The CSI driver's volumes are first class disks. The older driver's lie in one folder. */
const isVolume = (device: Xml): boolean =>
  device.kind === 'VirtualDisk' &&
  (device.get('vDiskId') !== undefined || /\] ?(fcd|kubevols)\//.test(device.text('backing.fileName') ?? ''));

/** Returns the files of the persistent volumes that were attached. They are detached first, or they would go with the VM. */
export async function destroy(vcenter: VCenter, known: Vm, task: Task): Promise<string[]> {
  const { soap } = vcenter;
  if (known.on) await powerOff(vcenter, known, task);
  const [vm] = await readVms(vcenter, [known.ref], task.signal);
  if (!vm) return [];
  const volumes = vm.devices.filter(isVolume);
  const fields = { spec: { deviceChange: volumes.map((disk) => deviceChange('remove', disk)) } };
  try {
    if (volumes.length > 0)
      await perform(
        soap,
        { on: vm.ref, method: 'ReconfigVM_Task', fields, purpose: `detach the volumes of ${nameOf(vm)}` },
        task,
      );
    await perform(soap, { on: vm.ref, method: 'Destroy_Task', purpose: `destroy ${nameOf(vm)}` }, task);
  } catch (error) {
    if (faultOf(error) !== 'ManagedObjectNotFound') throw error;
  }
  return volumes.map((disk) => disk.text('backing.fileName') ?? '');
}
