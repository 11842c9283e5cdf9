import type { Task } from '../../engine/step.ts';
import { notFound } from '../../guest/names.ts';
import { madeRequests } from '../../guest/requests.ts';
import { refuseOnErrors } from '../../model/error.ts';
import type { Finding } from '../../model/finding.ts';
import type { MachineRequest } from '../provider.ts';
import { tolerating } from './api/faults.ts';
import { type Item, read, walk } from './api/properties.ts';
import { perform } from './api/tasks.ts';
import type { VCenter } from './api/vcenter.ts';
import { type Fields, type Ref, typed, type Xml } from './api/xml.ts';
import type { Catalog, Entity } from './catalog.ts';
import { fieldOf } from './place.ts';
import { finding, SUBJECT } from './settings.ts';
import { findVm, uuidFor, type Vm } from './vms.ts';

/** A compute cluster as it is now. */
export interface Compute {
  readonly entity: Entity;
  readonly drs: boolean;
  /** Those that are in service, and reach one of the datastores. */
  readonly hosts: readonly Ref[];
  readonly rules: readonly Xml[];
  readonly vmGroups: readonly Xml[];
}

export async function readCompute(
  { soap }: VCenter,
  entity: Entity,
  datastores: readonly Ref[],
  signal: AbortSignal,
): Promise<Compute> {
  const members = entity.item.list('host').map(({ asRef }) => asRef);
  const [[item], hosts] = await Promise.all([
    read(soap, [entity.ref], ['configurationEx'], signal),
    read(soap, members, ['runtime.connectionState', 'runtime.inMaintenanceMode', 'datastore'], signal),
  ]);
  const configuration = item?.get('configurationEx');
  const reaches = (host: Item): boolean =>
    datastores.length === 0 ||
    !host.get('datastore') ||
    host.list('datastore').some(({ content }) => datastores.some(({ id }) => id === content));
  const isOut = (host: Item): boolean =>
    !reaches(host) ||
    host.text('runtime.inMaintenanceMode') === 'true' ||
    (host.text('runtime.connectionState') ?? 'connected') !== 'connected';
  const out = new Set(hosts.filter(isOut).map(({ ref }) => ref.id));
  return {
    entity,
    drs: configuration?.text('drsConfig.enabled') === 'true',
    hosts: members.filter(({ id }) => !out.has(id)),
    rules: configuration?.all('rule') ?? [],
    vmGroups: configuration?.all('group').filter(({ kind }) => kind === 'ClusterVmGroup') ?? [],
  };
}

/** The servers are kept apart unless the spec says otherwise, since a quorum on one host is none. */
export const affinityOf = ({ role, group }: MachineRequest): 'none' | 'preferred' | 'required' =>
  group.machine.antiAffinity ?? (role === 'worker' ? 'none' : 'preferred');

/** `count` of the group's machines are to run in this compute cluster. */
export function computeFindings(
  { entity, drs, hosts, vmGroups }: Compute,
  request: MachineRequest,
  count: number,
): Finding[] {
  const { placement, antiAffinity } = request.group.machine;
  const findings: Finding[] = [];
  const names = vmGroups.map((each) => each.text('name') ?? '');
  if (placement && !names.includes(placement)) {
    const missing = { what: 'VM group', name: placement, field: fieldOf(request, 'placement'), candidates: names };
    findings.push(notFound({ ...missing, code: 'VSPHERE_VM_GROUP_NOT_FOUND', subject: SUBJECT }));
  }
  if (hosts.length === 0) {
    const message = `No host of ${entity.path} is connected, out of maintenance and able to reach the datastore.`;
    return [...findings, finding('VSPHERE_NO_CAPACITY', message, 'Bring one back, or name another compute cluster.')];
  }
  const required = antiAffinity === 'required';
  const lack =
    count > hosts.length ? `has hosts for only ${hosts.length}` : required && !drs ? 'has no DRS' : undefined;
  if (lack && count > 1 && (required || antiAffinity === 'preferred')) {
    const message = `The ${count} machines of ${request.groupName} are to be kept apart, and ${entity.path} ${lack}.`;
    const fix = `Change the compute cluster, or ${fieldOf(request, 'antiAffinity')}.`;
    findings.push(finding('VSPHERE_ANTI_AFFINITY_UNMET', message, fix, required ? 'error' : 'warning'));
  }
  return findings;
}

/** The VMs of a machine's group that stay, in the order of the roster. */
export async function fellowsOf(vcenter: VCenter, { groupName }: MachineRequest, signal: AbortSignal): Promise<Vm[]> {
  const { context } = vcenter;
  const requests = madeRequests(context).filter((each) => each.groupName === groupName && !each.leaving);
  const vms = await Promise.all(requests.map((each) => findVm(vcenter, uuidFor(context, each), signal)));
  return vms.flatMap((vm) => (vm?.owner === context.clusterId ? vm : []));
}

const rulePrefix = ({ context }: VCenter): string => `slipway-${context.clusterId}-`;
const membersOf = (ruleOrGroup: Xml | undefined): Ref[] => ruleOrGroup?.all('vm').map(({ asRef }) => asRef) ?? [];
const removalOf = (rule: Xml): Fields => ({ operation: 'remove', removeKey: typed('int', rule.text('key') ?? '') });

function reconfigure({ soap }: VCenter, on: Ref, change: Fields, purpose: string, task: Task): Promise<unknown> {
  const fields = { spec: { $kind: 'ClusterConfigSpecEx', ...change }, modify: true };
  return perform(soap, { on, method: 'ReconfigureComputeResource_Task', fields, purpose }, task);
}

/** Puts a VM into the VM group and the anti-affinity rule of its group. Only one call may run at a time. */
export async function arrange(
  vcenter: VCenter,
  catalog: Catalog,
  vm: Vm,
  request: MachineRequest,
  task: Task,
): Promise<void> {
  const { placement, antiAffinity } = request.group.machine;
  const entity = catalog.ownerOf(vm.item.text('resourcePool'));
  if (!entity || (!placement && affinityOf(request) === 'none')) return;
  const compute = await readCompute(
    vcenter,
    entity,
    vm.item.list('datastore').map(({ asRef }) => asRef),
    task.signal,
  );
  if (placement) {
    refuseOnErrors(computeFindings(compute, request, 1));
    const members = membersOf(compute.vmGroups.find((each) => each.text('name') === placement));
    const groupSpec = {
      operation: 'edit',
      info: { $kind: 'ClusterVmGroup', name: placement, vm: [...members, vm.ref] },
    };
    if (!members.some(({ id }) => id === vm.ref.id))
      await reconfigure(vcenter, entity.ref, { groupSpec }, `add ${request.name} to the VM group ${placement}`, task);
  }
  if (!compute.drs || affinityOf(request) === 'none') return;

  const name = rulePrefix(vcenter) + request.groupName;
  const rule = compute.rules.find((each) => each.text('name') === name);
  const fellows = (await fellowsOf(vcenter, request, task.signal)).filter(
    ({ item }) => catalog.ownerOf(item.text('resourcePool')) === entity,
  );
  // DRS starts no VM against such a rule, so a mere preference takes in no more VMs than there are hosts.
  const wanted = fellows.slice(0, antiAffinity === 'required' ? undefined : compute.hosts.length).map(({ ref }) => ref);
  const key = (refs: readonly Ref[]): string =>
    refs
      .map(({ id }) => id)
      .toSorted()
      .join();
  // A rule needs two VMs.
  if (wanted.length < 2 ? !rule : key(wanted) === key(membersOf(rule))) return;
  const info = { $kind: 'ClusterAntiAffinityRuleSpec', key: rule?.text('key'), enabled: true, name, vm: wanted };
  const rulesSpec = rule && wanted.length < 2 ? removalOf(rule) : { operation: rule ? 'edit' : 'add', info };
  await reconfigure(vcenter, entity.ref, { rulesSpec }, `keep the machines of ${request.groupName} apart`, task).catch(
    antiAffinity ? tolerating() : tolerating('NoPermission'),
  );
}

export async function removeRules(vcenter: VCenter, task: Task): Promise<void> {
  for (const item of await walk(vcenter.soap, { ClusterComputeResource: ['configurationEx'] }, task.signal)) {
    const rules = item.get('configurationEx')?.all('rule') ?? [];
    const rulesSpec = rules.filter((rule) => rule.text('name')?.startsWith(rulePrefix(vcenter))).map(removalOf);
    if (rulesSpec.length > 0)
      await reconfigure(vcenter, item.ref, { rulesSpec }, 'remove the anti-affinity rules', task);
  }
}
