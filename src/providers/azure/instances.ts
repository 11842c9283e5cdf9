import type { InstanceViewStatus, VirtualMachine } from '@azure/arm-compute';
import type { NetworkInterface } from '@azure/arm-network';
import type { Instance, Signs } from '../../guest/driver.ts';
import type { Address } from '../provider.ts';
import type { Arm } from './arm.ts';
import type { Refusal } from './failures.ts';
import { type Layout, same, SSH_PORT } from './layout.ts';
import { frontAddress, type Site } from './site.ts';
import { sshPortIn } from './vm-model.ts';

export const readVm = (arm: Arm, name: string, signal: AbortSignal): Promise<VirtualMachine | undefined> =>
  arm.find(`the VM ${name}`, signal, (sdk) =>
    sdk.compute.virtualMachines.get(arm.settings.group, name, { expand: 'instanceView' }),
  );

const statusOf = (vm: VirtualMachine, kind: string): InstanceViewStatus | undefined =>
  vm.instanceView?.statuses?.find(({ code }) => code?.startsWith(`${kind}/`));

/** `running`, `deallocated` and the like. A VM that has never had a host has none. */
export const powerOf = (vm: VirtualMachine): string | undefined => statusOf(vm, 'PowerState')?.code?.split('/')[1];

export const isRunning = (vm: VirtualMachine): boolean =>
  powerOf(vm) === 'running' && vm.provisioningState !== 'Deleting';

/** Why Azure's last operation on the VM failed, if it did. */
export function faultOf(vm: VirtualMachine): Refusal | undefined {
  if (vm.provisioningState !== 'Failed') return undefined;
  const { code = '', message = 'it gives no reason' } = statusOf(vm, 'ProvisioningState') ?? {};
  return { code: code.split('/')[2] ?? '', message };
}

export function firstCardId({ networkProfile }: VirtualMachine): string | undefined {
  const cards = networkProfile?.networkInterfaces ?? [];
  return (cards.find(({ primary }) => primary) ?? cards[0])?.id;
}

export function instanceOf(
  layout: Layout,
  site: Site,
  vm: VirtualMachine,
  card: NetworkInterface | undefined,
): Instance {
  const { name = '', vmId = '' } = vm;
  const { privateIPAddress, publicIPAddress, loadBalancerInboundNatRules = [] } = card?.ipConfigurations?.[0] ?? {};
  const outer = site.addresses.find(({ id }) => same(id, publicIPAddress?.id))?.ipAddress;
  const door = (): Address | undefined => {
    const host = frontAddress(layout, site)?.ipAddress;
    const port = loadBalancerInboundNatRules.map(({ id }) => sshPortIn(id)).find(Boolean);
    if (host && port) return { host, port };
    return outer && (!layout.bastion || name === layout.bastion) ? { host: outer, port: SSH_PORT } : undefined;
  };
  return {
    name,
    id: vmId,
    state: isRunning(vm) ? 'running' : 'stopped',
    addresses: privateIPAddress ? [privateIPAddress] : [],
    ssh: door(),
    // The cloud controller writes the resource group in lower case.
    providerId: `azure://${layout.idOf(`Microsoft.Compute/virtualMachines/${name}`, layout.settings.group.toLowerCase())}`,
    aliases: outer ? [outer] : undefined,
  };
}

/** The serial log that boot diagnostics keep. There is none for the first moments, nor where Storage is out of reach. */
async function readConsole(arm: Arm, name: string, signal: AbortSignal): Promise<string | undefined> {
  try {
    const { serialConsoleLogBlobUri: url } = await arm.call(`read the console of ${name}`, signal, ({ compute }) =>
      compute.virtualMachines.retrieveBootDiagnosticsData(arm.settings.group, name, {
        sasUriExpirationTimeInMinutes: 5,
      }),
    );
    return url && (await arm.download(url, signal));
  } catch {
    signal.throwIfAborted();
    return undefined;
  }
}

export async function inspect(arm: Arm, instance: Instance, signal: AbortSignal): Promise<Instance & Signs> {
  const { name, id } = instance;
  const [vm, log] = await Promise.all([readVm(arm, name, signal), readConsole(arm, name, signal)]);
  if (vm?.vmId !== id)
    return { ...instance, state: 'stopped', evidence: [{ source: 'Azure', text: 'The VM no longer exists.' }] };
  const lines = vm.instanceView?.statuses?.map(({ code, message }) => [code, message].filter(Boolean).join(': ')) ?? [];
  if (vm.priority === 'Spot' && powerOf(vm) === 'deallocated') lines.push('It is a spot VM, which Azure may evict.');
  return {
    ...instance,
    state: isRunning(vm) ? 'running' : 'stopped',
    console: log,
    evidence: lines.map((text) => ({ source: 'Azure', text })),
  };
}
