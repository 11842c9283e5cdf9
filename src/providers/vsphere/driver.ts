import type { Task } from '../../engine/step.ts';
import { fixedAddresses } from '../../guest/addresses.ts';
import type { Boot, Driver, Estate, Instance, Network, Signs } from '../../guest/driver.ts';
import { madeRequests } from '../../guest/requests.ts';
import { SlipwayError } from '../../model/error.ts';
import { type Finding, machineSubject } from '../../model/finding.ts';
import { mapLimit } from '../../util/concurrency.ts';
import type { CloudAddon, MachineRequest, NodeHint, ProviderContext } from '../provider.ts';
import { addonsOf } from './addons/index.ts';
import { notYet, tolerating } from './api/faults.ts';
import { perform } from './api/tasks.ts';
import { VCenter } from './api/vcenter.ts';
import type { Fields } from './api/xml.ts';
import { check } from './check.ts';
import { Cloner } from './clone.ts';
import { arrange, removeRules } from './compute.ts';
import { guestinfoFor, signsOf } from './guestinfo.ts';
import { CSI_HARDWARE_VERSION, hardwareFor } from './hardware.ts';
import { isImported } from './import.ts';
import { locate, ownedByAnother } from './locate.ts';
import { destroy, powerOn, shutDown } from './power.ts';
import { finding, wantsCsi } from './settings.ts';
import { Site } from './site.ts';
import { Tags } from './tags.ts';
import { hardwareVersionOf } from './template.ts';
import {
  BOUND,
  findVm,
  identityOf,
  instanceOf,
  isReadable,
  MARK,
  marksFor,
  optionsOf,
  readVms,
  survey,
  unreadable,
  uuidFor,
  type Vm,
} from './vms.ts';

const BEGUN = 'vsphere/begun';
const REMOVALS_AT_ONCE = 8;
/** NSX drops packets from addresses that it does not know, and zones may lie on different subnets. */
const NETWORK: Network = { routesPodTraffic: false };

const gone = (name: string): SlipwayError =>
  new SlipwayError(`The VM of ${name} is no longer in vCenter.`, {
    code: 'MACHINE_MISSING',
    subject: machineSubject(name),
    fix: 'Repeat the command, or run `slipway machine replace` for it.',
  });

/** Clones VMs from a template, in a vCenter whose networks, folders and pools exist. */
export class VsphereDriver implements Driver {
  readonly #context: ProviderContext;
  readonly #vcenter: VCenter;
  readonly #site: Site;
  readonly #cloner: Cloner;
  readonly #tags: Tags;
  /** The files of the persistent volumes that were taken off VMs in this run. */
  readonly #volumes: string[] = [];
  #arranging: Promise<unknown> = Promise.resolve();

  constructor(context: ProviderContext) {
    this.#context = context;
    this.#vcenter = new VCenter(context);
    this.#site = new Site(this.#vcenter);
    this.#cloner = new Cloner(this.#vcenter, this.#site);
    this.#tags = new Tags(this.#vcenter);
  }

  check(signal: AbortSignal): Promise<Finding[]> {
    return check({ vcenter: this.#vcenter, site: this.#site, tags: this.#tags, signal });
  }

  async observe(signal: AbortSignal): Promise<Estate> {
    const { instances, namesakes } = await survey(this.#vcenter, signal);
    const begun = instances.length > 0 || this.#context.recall(BEGUN);
    return { instances, namesakes, ...(begun && { network: NETWORK }) };
  }

  async prepareImage(task: Task): Promise<void> {
    const fresh = madeRequests(this.#context).filter(({ identity, leaving }) => !identity && !leaving);
    for (const request of fresh.filter(isImported)) await this.#site.template(request, task);
  }

  async ensureInfrastructure(): Promise<Network> {
    await this.#context.remember(BEGUN, 'yes');
    return NETWORK;
  }

  async ensure(request: MachineRequest, boot: Boot, task: Task): Promise<Instance> {
    const { name, identity } = request;
    await this.#cloner.settle(task, name);
    let vm = await this.#find(request, task.signal);
    if (!vm && identity) throw gone(name);
    vm ??= await this.#cloner.clone(request, task);
    if (vm.extra.get(MARK.stage) === 'cloned') vm = await this.#size(vm, request, task);
    if (vm.extra.get(MARK.stage) === 'sized') {
      const fixed = await fixedAddresses(this.#context, request);
      await this.#tags.attach(vm.ref, request, task.signal);
      await this.#arrange(vm, request, task);
      const marks = { [MARK.stage]: 'ready', [MARK.address]: fixed[0]?.address ?? '' };
      const extraConfig = optionsOf({ ...guestinfoFor(vm, request, boot, fixed), ...marks });
      vm = await this.#reconfigure(vm, { extraConfig }, `give ${name} its user data`, task);
    }
    if (vm.on) return instanceOf(vm, this.#context);
    await powerOn(this.#vcenter, vm, task);
    return instanceOf(await this.#reread(vm, task.signal), this.#context);
  }

  async inspect({ name, id }: Instance, signal: AbortSignal): Promise<Instance & Signs> {
    const vm = await this.#find({ name, identity: id }, signal);
    if (!vm) throw gone(name);
    return { ...instanceOf(vm, this.#context), ...signsOf(vm, this.#context) };
  }

  async stop({ name, id }: Instance, task: Task): Promise<void> {
    const vm = await this.#find({ name, identity: id }, task.signal);
    if (vm) await shutDown(this.#vcenter, vm, task);
  }

  async remove({ name, id }: Instance, task: Task): Promise<void> {
    const vm = await this.#find({ name, identity: id }, task.signal);
    if (vm) this.#volumes.push(...(await destroy(this.#vcenter, vm, task)));
    else if ((await survey(this.#vcenter, task.signal)).lost.some(({ identity }) => identity === id))
      throw unreadable(name);
  }

  async removeInfrastructure(task: Task): Promise<Finding[]> {
    await this.#cloner.settle(task);
    const { vms, lost } = await survey(this.#vcenter, task.signal);
    if (lost[0]) throw unreadable(lost[0].name);
    this.#volumes.push(...(await mapLimit(vms, REMOVALS_AT_ONCE, (vm) => destroy(this.#vcenter, vm, task))).flat());
    await removeRules(this.#vcenter, task);
    const findings = await this.#tags.removeOwn(task.signal);
    await this.#context.remember(BEGUN, '');
    if (this.#volumes.length === 0) return findings;
    const message = `The persistent volumes that were in use are kept: ${this.#volumes.toSorted().join(', ')}.`;
    const fix = 'If you no longer need them, delete them under Container Volumes in the vSphere Client.';
    return [...findings, finding('VOLUMES_KEPT', message, fix, 'warning')];
  }

  async addons(): Promise<CloudAddon[]> {
    return addonsOf(this.#context, this.#site);
  }

  async locate(node: NodeHint, signal: AbortSignal): Promise<Instance | undefined> {
    const vm = await locate(this.#vcenter, node, signal);
    if (vm?.owner && vm.owner !== this.#context.clusterId) throw ownedByAnother(node.name, vm.owner);
    return vm && instanceOf(vm, this.#context);
  }

  async bind({ id }: Instance, request: MachineRequest, task: Task): Promise<void> {
    const { name } = request;
    const uuid = uuidFor(this.#context, { name, identity: id });
    const vm = await findVm(this.#vcenter, uuid, task.signal);
    if (!vm || identityOf(vm) !== id) throw gone(name);
    if (vm.owner && vm.owner !== this.#context.clusterId) throw ownedByAnother(name, vm.owner);
    const bound = new Set([...(this.#context.recall(BOUND)?.split(',') ?? []), uuid]);
    await this.#context.remember(BOUND, [...bound].join(','));
    if (!vm.owner)
      await this.#reconfigure(vm, { extraConfig: marksFor(this.#context, name, uuid, 'ready') }, `mark ${name}`, task);
    await this.#tags.attach(vm.ref, request, task.signal);
  }

  close(): Promise<void> {
    return this.#vcenter.close();
  }

  /** The machine's VM, if that carries the cluster's id and is the one on record. */
  async #find(machine: Pick<MachineRequest, 'name' | 'identity'>, signal: AbortSignal): Promise<Vm | undefined> {
    const vm = await findVm(this.#vcenter, uuidFor(this.#context, machine), signal);
    if (vm && !isReadable(vm)) throw unreadable(machine.name);
    return vm?.owner === this.#context.clusterId && (machine.identity ?? identityOf(vm)) === identityOf(vm)
      ? vm
      : undefined;
  }

  async #size(vm: Vm, request: MachineRequest, task: Task): Promise<Vm> {
    const { signal } = task;
    const { networks } = await this.#site.place(request, signal);
    const equipment = {
      networks,
      catalog: await this.#site.catalog(signal),
      policy: await this.#site.policyIds(request, signal),
    };
    let current = vm;
    if (wantsCsi(this.#context) && hardwareVersionOf(vm.item.text('config.version')) < CSI_HARDWARE_VERSION) {
      const fields = { version: `vmx-${CSI_HARDWARE_VERSION}` };
      const upgrade = {
        on: vm.ref,
        method: 'UpgradeVM_Task',
        fields,
        purpose: `raise the virtual hardware of ${request.name}`,
      };
      await perform(this.#vcenter.soap, upgrade, task).catch(tolerating('AlreadyUpgraded'));
      current = await this.#reread(vm, signal);
    }
    return this.#reconfigure(
      current,
      hardwareFor(current, request, equipment),
      `give ${request.name} its hardware`,
      task,
    );
  }

  /** Rules and VM groups are replaced whole, so machines take turns. */
  async #arrange(vm: Vm, request: MachineRequest, task: Task): Promise<void> {
    const catalog = await this.#site.catalog(task.signal);
    const done = this.#arranging.then(() => arrange(this.#vcenter, catalog, vm, request, task));
    this.#arranging = done.catch(() => undefined);
    await done;
  }

  async #reconfigure(vm: Vm, spec: Fields, purpose: string, task: Task): Promise<Vm> {
    await perform(this.#vcenter.soap, { on: vm.ref, method: 'ReconfigVM_Task', fields: { spec }, purpose }, task);
    return this.#reread(vm, task.signal);
  }

  async #reread({ ref, item }: Vm, signal: AbortSignal): Promise<Vm> {
    const [vm] = await readVms(this.#vcenter, [ref], signal);
    if (!vm) throw notYet(`${item.text('name')} was removed while it was being set up.`);
    return vm;
  }
}
