import { SlipwayError } from '../../model/error.ts';
import { machineSubject } from '../../model/finding.ts';
import type { NodeHint } from '../provider.ts';
import type { VCenter } from './api/vcenter.ts';
import { findVm, guestAddressesOf, readVms, type Vm } from './vms.ts';

/** From virtual hardware 13 on, Linux shows the first three groups of the BIOS UUID with their bytes reversed. */
export const swapped = (uuid: string): string =>
  uuid
    .split('-')
    .map((group, index) => (index < 3 ? (group.match(/../g) ?? []).toReversed().join('') : group))
    .join('-');

/**
 * The VM under a Node. What is bound can later be destroyed, so a name is never enough: it takes the UUID that the
 * machine itself shows, or else both its address and its host name as VMware Tools reports them.
 */
export async function locate(vcenter: VCenter, node: NodeHint, signal: AbortSignal): Promise<Vm | undefined> {
  const { soap, context } = vcenter;
  const system = node.systemUuid?.toLowerCase();
  const stated = /^vsphere:\/\/(.+)$/.exec(node.providerId ?? '')?.[1]?.toLowerCase();
  const uuids = new Set([stated, system, system && swapped(system)].flatMap((each) => each || []));
  const byUuid = await Promise.all([...uuids].map((uuid) => findVm(vcenter, uuid, signal, true)));
  const hasAddress = (vm: Vm): boolean => guestAddressesOf(vm, context).some((each) => node.addresses.includes(each));
  // A restored copy of a VM has its BIOS UUID too, but is off or at another address.
  let found = byUuid.find((vm) => vm?.on && (hasAddress(vm) || guestAddressesOf(vm, context).length === 0));
  for (const ip of found ? [] : node.addresses) {
    const request = { on: 'searchIndex', method: 'FindAllByIp', fields: { ip, vmSearch: true }, repeatable: true };
    const refs = (await soap.call({ ...request, purpose: `look for ${node.name}` }, signal)).map(({ asRef }) => asRef);
    const isIt = ({ item, on }: Vm): boolean =>
      on &&
      (uuids.has(item.text('config.uuid') ?? '') ||
        item.text('guest.hostName')?.split('.')[0] === node.name.split('.')[0]);
    const candidates = (await readVms(vcenter, refs, signal)).filter(isIt);
    if (candidates.length === 1) found ??= candidates[0];
  }
  return found;
}

export const ownedByAnother = (name: string, owner: string): SlipwayError =>
  new SlipwayError(`The VM of ${name} belongs to another Slipway cluster, with the id ${owner}.`, {
    code: 'VSPHERE_VM_OWNED',
    subject: machineSubject(name),
    fix: "Use that cluster's state. If it is lost for good, remove the VM's advanced setting slipway.clusterId.",
  });
