import { createHash } from 'node:crypto';
import ipaddr from 'ipaddr.js';
import type { Estate, Instance } from '../../guest/driver.ts';
import { madeRequests } from '../../guest/requests.ts';
import { SlipwayError } from '../../model/error.ts';
import { machineSubject } from '../../model/finding.ts';
import type { MachineRequest, ProviderContext } from '../provider.ts';
import { type Item, read, walk } from './api/properties.ts';
import type { VCenter } from './api/vcenter.ts';
import { type Fields, type Ref, typed, type Xml } from './api/xml.ts';

/** The advanced settings that say whose a VM is. Unlike a tag, they are given in the very call that makes it. */
export const MARK = {
  clusterId: 'slipway.clusterId',
  clusterName: 'slipway.clusterName',
  machine: 'slipway.machine',
  /** Its instance UUID. A copy of the VM inherits the marks, but gets another UUID. */
  instance: 'slipway.instance',
  stage: 'slipway.stage',
  address: 'slipway.address',
} as const;

/** How far a VM has come: a mere copy, one with its hardware, or one that can be started. */
export type Stage = 'cloned' | 'sized' | 'ready';

const INSTANCE_UUID = 'summary.config.instanceUuid';
const PROPERTIES = [
  ...['uuid', 'version', 'changeVersion', 'extraConfig', 'hardware.device', 'files.vmPathName', 'vAppConfig'].map(
    (each) => `config.${each}`,
  ),
  ...['powerState', 'connectionState', 'host', 'question'].map((each) => `runtime.${each}`),
  ...['net', 'hostName', 'toolsRunningStatus'].map((each) => `guest.${each}`),
  'name',
  'resourcePool',
  'datastore',
  INSTANCE_UUID,
];

export interface Vm {
  readonly ref: Ref;
  readonly item: Item;
  readonly instanceUuid: string;
  readonly on: boolean;
  readonly extra: ReadonlyMap<string | undefined, string | undefined>;
  readonly devices: readonly Xml[];
  /** The id of the cluster that it belongs to. */
  readonly owner: string | undefined;
}

function vmOf(item: Item): Vm {
  const extra = new Map(item.list('config.extraConfig').map((each) => [each.text('key'), each.text('value')]));
  const instanceUuid = item.text(INSTANCE_UUID) ?? '';
  const owner = extra.get(MARK.instance) === instanceUuid ? extra.get(MARK.clusterId) : undefined;
  const on = item.text('runtime.powerState') === 'poweredOn';
  return { ref: item.ref, item, instanceUuid, on, extra, devices: item.list('config.hardware.device'), owner };
}

export const readVms = async ({ soap }: VCenter, refs: readonly Ref[], signal: AbortSignal): Promise<Vm[]> =>
  (await read(soap, refs, PROPERTIES, signal)).map(vmOf);

/** By its instance UUID, or with `bios` by the one that its guest sees. */
export async function findVm(
  vcenter: VCenter,
  uuid: string,
  signal: AbortSignal,
  bios: boolean = false,
): Promise<Vm | undefined> {
  const fields = { uuid, vmSearch: true, instanceUuid: !bios };
  const request = { on: 'searchIndex', method: 'FindByUuid', fields, purpose: 'look for a VM', repeatable: true };
  const refs = (await vcenter.soap.call(request, signal)).map(({ asRef }) => asRef);
  return (await readVms(vcenter, refs, signal))[0];
}

const hashOf = (text: string): string => createHash('sha256').update(text).digest('hex');
const prefixOf = ({ cluster }: ProviderContext): string => hashOf(cluster.metadata.name).slice(0, 8);

/**
 * The instance UUID of a machine's VM. It is known before the VM is, so an interrupted clone is found again. Its start
 * follows from the cluster's name, so that few of a large vCenter's VMs have to be read.
 */
export function uuidFor(
  context: ProviderContext,
  { name, identity }: Pick<MachineRequest, 'name' | 'identity'>,
): string {
  if (identity) return identity.split('/')[0] ?? '';
  const rest = hashOf(`${context.clusterId}/${name}`);
  return [
    prefixOf(context),
    rest.slice(0, 4),
    `5${rest.slice(4, 7)}`,
    `8${rest.slice(7, 10)}`,
    rest.slice(10, 22),
  ].join('-');
}

/** A later machine of the same name has the same instance UUID, and another BIOS UUID. */
export const identityOf = ({ instanceUuid, item }: Vm): string => `${instanceUuid}/${item.text('config.uuid')}`;

/** vCenter lacks the configuration of a VM whose files are out of reach, or are still being copied. */
export const isReadable = ({ item }: Vm): boolean => item.text('config.uuid') !== undefined;

export const optionsOf = (settings: Readonly<Record<string, string>>): Fields[] =>
  Object.entries(settings).map(([key, value]) => ({ $kind: 'OptionValue', key, value: typed('string', value) }));

export const marksFor = ({ clusterId, cluster }: ProviderContext, name: string, uuid: string, stage: Stage): Fields[] =>
  optionsOf({
    [MARK.clusterId]: clusterId,
    [MARK.clusterName]: cluster.metadata.name,
    [MARK.machine]: name,
    [MARK.instance]: uuid,
    [MARK.stage]: stage,
    [MARK.address]: '',
  });

/** In the order of their slots. */
export const cardsOf = ({ devices }: Vm): Xml[] =>
  devices
    .filter(({ kind }) => /^Virtual(Vmxnet|E1000|PCNet|SriovEthernet)/.test(kind ?? ''))
    .toSorted((a, b) => Number(a.text('key')) - Number(b.text('key')));

/** What VMware Tools reports for the first interface. It also lists those of the pod network. */
export function guestAddressesOf(vm: Vm, { cluster }: ProviderContext): string[] {
  const key = cardsOf(vm)[0]?.text('key');
  const all = vm.item
    .list('guest.net')
    .filter((each) => vm.on && each.text('deviceConfigId') === key)
    .flatMap((each) => each.all('ipAddress').map(({ content }) => content))
    .filter((each) => ipaddr.isValid(each) && !/linkLocal|loopback/.test(ipaddr.parse(each).range()))
    .toSorted((a, b) => Number(a.includes(':')) - Number(b.includes(':')));
  return all.filter((each) => each !== cluster.spec.endpoint?.host || each === vm.extra.get(MARK.address));
}

export function instanceOf(vm: Vm, context: ProviderContext): Instance {
  const fixed = vm.extra.get(MARK.address);
  return {
    name: (vm.owner && vm.extra.get(MARK.machine)) || (vm.item.text('name') ?? ''),
    id: identityOf(vm),
    state: vm.on ? 'running' : 'stopped',
    addresses: [...new Set([...(fixed ? [fixed] : []), ...guestAddressesOf(vm, context)])],
    providerId: `vsphere://${vm.item.text('config.uuid')}`,
  };
}

export const BOUND = 'vsphere/bound';

export const unreadable = (name: string): SlipwayError =>
  new SlipwayError(`vCenter has a VM named ${name}, but cannot read its configuration.`, {
    code: 'VSPHERE_VM_INACCESSIBLE',
    subject: machineSubject(name),
    fix: 'Reconnect its host or its datastore. If it is lost for good, remove it from the inventory.',
  });

/** The cluster's VMs, wherever they have been moved and whatever they are called by now. */
export async function survey(
  vcenter: VCenter,
  signal: AbortSignal,
): Promise<Estate & { vms: Vm[]; lost: MachineRequest[] }> {
  const { context, soap } = vcenter;
  const { name: clusterName } = context.cluster.metadata;
  const recorded = madeRequests(context).filter(({ identity }) => identity);
  const known = new Set([
    ...recorded.map((each) => uuidFor(context, each)),
    ...(context.recall(BOUND)?.split(',') ?? []),
  ]);
  const prefix = prefixOf(context);
  const candidates = (await walk(soap, { VirtualMachine: ['name', INSTANCE_UUID] }, signal)).filter((item) => {
    const [name = '', uuid = ''] = [item.text('name'), item.text(INSTANCE_UUID)];
    const likely = uuid.startsWith(prefix) || known.has(uuid) || name.startsWith(clusterName);
    return item.ref.type === 'VirtualMachine' && (likely || recorded.some((each) => each.name === name));
  });
  const seen = await readVms(
    vcenter,
    candidates.map(({ ref }) => ref),
    signal,
  );
  const vms = seen.filter(({ owner }) => owner === context.clusterId);
  const instances = vms.map((vm) => instanceOf(vm, context));
  // One that vCenter cannot read may well run, so it must not pass for one that is gone.
  const lost = recorded.filter(
    (each) =>
      !instances.some(({ id }) => id === each.identity) &&
      seen.some(
        (vm) => !isReadable(vm) && (vm.instanceUuid === uuidFor(context, each) || vm.item.text('name') === each.name),
      ),
  );
  for (const { name, identity = '', addresses = [] } of lost)
    instances.push({ name, id: identity, state: 'running', addresses });
  const namesakes = seen.filter(({ extra }) => extra.get(MARK.clusterName) === clusterName).map(({ owner }) => owner);
  return {
    vms,
    lost,
    instances,
    namesakes: [...new Set(namesakes.flatMap((id) => (id && id !== context.clusterId ? id : [])))],
  };
}
