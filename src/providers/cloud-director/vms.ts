import type { Task } from '../../engine/step.ts';
import type { Instance, Signs } from '../../guest/driver.ts';
import { isTransient } from '../../model/error.ts';
import { machineSubject } from '../../model/finding.ts';
import { within } from '../../util/deadline.ts';
import type { ProviderContext } from '../provider.ts';
import type { Api, Change } from './api.ts';
import { type Blueprint, sizeIn } from './blueprint.ts';
import { detachDisk, mergeMetadata, type NewVm, resize, setExtraConfig, setProperties, undeploy } from './bodies.ts';
import { uuidIn } from './directory.ts';
import { descriptionFor, markFor, metadataOf, OWNER_KEY, ownerOf } from './ownership.ts';
import { connectionsOf, RECEIPT_KEY, seedFor, USER_DATA_KEY } from './seed.ts';
import { failure, fault } from './settings.ts';
import { converge, perform, whenIdle } from './tasks.ts';
import { type VApp, vmsIn } from './vapp.ts';
import { all, attribute, type Element, first, textAt } from './xml.ts';

export const EXTRA_CONFIG_RIGHT = 'vApp: Preserve All ExtraConfig Elements During OVF Import and Export';
const SHUTDOWN_MS = 120_000;
const STATES: Readonly<Record<string, string>> = {
  '-1': 'failed creation',
  0: 'unresolved',
  3: 'suspended',
  4: 'powered on',
  8: 'powered off',
};

const stateOf = (vm: Element): string => STATES[attribute(vm, 'status')] ?? `status ${attribute(vm, 'status')}`;
const hrefOf = ({ id }: Pick<Instance, 'id'>): string => `/api/vApp/vm-${uuidIn(id)}`;

export function instanceOf(vm: Element): Instance {
  const [address, ...others] = connectionsOf(vm).map((each) => textAt(each, 'IpAddress'));
  const id = attribute(vm, 'id');
  return {
    name: attribute(vm, 'name'),
    id,
    state: stateOf(vm) === 'powered on' ? 'running' : 'stopped',
    addresses: address ? [address] : [],
    providerId: `vmware-cloud-director://${id}`,
    aliases: others.flatMap((each) => each ?? []),
  };
}

export interface Order {
  readonly name: string;
  readonly identity?: string | undefined;
  readonly userData: string;
  readonly metadata?: Readonly<Record<string, string>> | undefined;
  /** Asked only for a VM that is not finished, whose template may since have gone otherwise. */
  design(): Promise<Pick<NewVm, 'blueprint' | 'addresses'>>;
}

/** The life of the cluster's VMs. */
export class Vms {
  readonly #api: Api;
  readonly #context: ProviderContext;
  readonly #vApp: VApp;

  constructor(api: Api, context: ProviderContext, vApp: VApp) {
    this.#api = api;
    this.#context = context;
    this.#vApp = vApp;
  }

  async ensure(order: Order, task: Task): Promise<Instance> {
    const { name, identity } = order;
    let vm = await this.#find(order, task);
    if (vm && !identity && ['failed creation', 'unresolved'].includes(stateOf(vm))) {
      await this.remove(instanceOf(vm), task);
      vm = undefined;
    }
    if (!vm && !identity) {
      await this.#vApp.add({ name, description: descriptionFor(this.#context), ...(await order.design()) }, task);
      vm = await this.#find(order, task);
    }
    if (!vm) {
      const fix = `Replace it: slipway machine replace ${this.#context.cluster.metadata.name} ${name}`;
      throw failure(
        fault('MACHINE_MISSING', `The VM of ${name} is no longer in the cluster's vApp.`, fix, machineSubject(name)),
      );
    }
    const href = attribute(vm, 'href');
    const running = await converge(task, async () => {
      const current = await whenIdle(this.#api, href, task);
      if (stateOf(current) === 'powered on') return instanceOf(current);
      if (!(await metadataOf(this.#api, current, task.signal))[OWNER_KEY])
        await this.#configure(current, order, (await order.design()).blueprint, task);
      await this.#perform({ method: 'POST', href: `${href}/power/action/powerOn` }, `power ${name} on`, task);
      return instanceOf(await this.#api.xml(href, `show ${name}`, task.signal));
    });
    return { ...running, name };
  }

  async inspect(instance: Instance, signal: AbortSignal): Promise<Instance & Signs> {
    const [vm, extraConfig, [record]] = await Promise.all([
      this.#api.xml(hrefOf(instance), `show ${instance.name}`, signal),
      this.#extraConfig(instance, signal),
      this.#api.query('vm', { id: instance.id }, signal),
    ]);
    const now = instanceOf(vm);
    const mode = textAt(connectionsOf(vm)[0], 'IpAddressAllocationMode');
    const tools = record?.vmToolsStatus;
    const agent = /^tools_?(ok|old)$/i.test(tools ?? '') || (/^tools_?not/i.test(tools ?? '') ? false : undefined);
    const text = `${stateOf(vm)}; address ${now.addresses[0] ?? 'none'} (${mode}); VMware Tools: ${tools ?? 'unknown'}`;
    return {
      ...now,
      agent,
      // Any other address is only a reservation.
      guestAddresses: mode === 'DHCP' ? now.addresses : undefined,
      // A guest without VMware Tools has no way to say so.
      userDataRead: RECEIPT_KEY in extraConfig.values || (agent ? false : undefined),
      evidence: [{ source: 'Cloud Director', text }],
    };
  }

  stop(instance: Instance, task: Task): Promise<void> {
    let asked = false;
    return converge(task, async () => {
      const vm = await whenIdle(this.#api, hrefOf(instance), task);
      if (attribute(vm, 'deployed') !== 'true') return;
      const force = (): Promise<void> => this.#perform(undeploy(vm, 'powerOff'), `power ${instance.name} off`, task);
      if (asked) return force();
      const patient = { ...task, signal: within(task.signal, SHUTDOWN_MS) };
      await this.#perform(undeploy(vm, 'shutdown'), `shut ${instance.name} down`, patient).catch((error: unknown) => {
        if (task.signal.aborted || isTransient(error)) throw error;
        // A guest without VMware Tools cannot be asked, and one that hangs does not obey.
        asked = true;
        return force();
      });
    });
  }

  remove({ id, name }: Instance, task: Task): Promise<void> {
    return converge(task, async () => {
      // A VM that is gone and one that is forbidden get the same answer, so the vApp is asked.
      const vm = await this.#find({ name, identity: id }, task);
      if (!vm) return;
      if (attribute(vm, 'deployed') === 'true')
        await this.#perform(undeploy(vm, 'powerOff'), `power ${name} off`, task);
      for (const disk of all(vm, 'VmSpecSection/DiskSection/DiskSettings/Disk'))
        await this.#perform(detachDisk(vm, disk), `detach ${attribute(disk, 'name')} from ${name}`, task);
      await this.#perform({ method: 'DELETE', href: attribute(vm, 'href') }, `delete ${name}`, task);
    });
  }

  async #find({ name, identity }: Pick<Order, 'name' | 'identity'>, task: Task): Promise<Element | undefined> {
    const found = await this.#vApp.find(task.signal);
    const vms = vmsIn(found && (await whenIdle(this.#api, found.href, task)));
    const vm = vms.find((each) => (identity ? attribute(each, 'id') === identity : attribute(each, 'name') === name));
    if (!vm || (await ownerOf(this.#api, vm, task.signal)) === this.#context.clusterId) return vm;
    const message = `The vApp holds a VM named ${name} that is not this cluster's.`;
    throw failure(fault('MACHINE_NAME_TAKEN', message, 'Rename that VM, or use another vApp.', machineSubject(name)));
  }

  async #configure(vm: Element, order: Order, { size, nics }: Blueprint, task: Task): Promise<void> {
    const instance = instanceOf(vm);
    const { name } = instance;
    const has = sizeIn(first(vm, 'VmSpecSection'));
    const wanted = { ...size, diskMiB: Math.max(size.diskMiB, has.diskMiB) };
    if (Object.entries(has).some(([key, value]) => value !== wanted[key as keyof typeof has]))
      await this.#perform(resize(vm, wanted), `resize ${name}`, task);

    const { extraConfig, properties } = seedFor(vm, nics, order.userData);
    const before = await this.#extraConfig(instance, task.signal);
    if (before.values[USER_DATA_KEY] !== extraConfig[USER_DATA_KEY]) {
      await this.#perform(
        setExtraConfig(hrefOf(instance), before.section, extraConfig),
        `give ${name} its user data`,
        task,
      );
      if (!(await this.#extraConfig(instance, task.signal)).values[USER_DATA_KEY]) {
        const message = `Cloud Director dropped the user data of ${name}, as it does when the user lacks a right.`;
        const fix = `Have "${EXTRA_CONFIG_RIGHT}" published to the organization and added to the user's role, then repeat the command.`;
        throw failure(fault('VCD_RIGHT_MISSING', message, fix, machineSubject(name)));
      }
    }
    await this.#perform(setProperties(hrefOf(instance), properties), `set the guest properties of ${name}`, task);
    // The mark comes last, and so tells that all the rest is done.
    const metadata = { ...order.metadata, ...markFor(this.#context, vm) };
    await this.#perform(mergeMetadata(hrefOf(instance), metadata), `set the metadata of ${name}`, task);
  }

  async #extraConfig(
    instance: Instance,
    signal: AbortSignal,
  ): Promise<{ section: Element; values: Record<string, string> }> {
    const section = await this.#api.xml(
      `${hrefOf(instance)}/virtualHardwareSection/`,
      `show the hardware of ${instance.name}`,
      signal,
    );
    const entries = all(section, 'ExtraConfig').map((each) => [attribute(each, 'key'), attribute(each, 'value')]);
    return { section, values: Object.fromEntries(entries) };
  }

  #perform(change: Change, purpose: string, task: Task): Promise<void> {
    return perform(this.#api, change, purpose, task);
  }
}
