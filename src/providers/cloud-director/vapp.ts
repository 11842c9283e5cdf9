import type { Task } from '../../engine/step.ts';
import { codeOf } from '../../model/error.ts';
import type { Finding } from '../../model/finding.ts';
import { mapLimit } from '../../util/concurrency.ts';
import type { ProviderContext } from '../provider.ts';
import type { Api, Change, Filter } from './api.ts';
import { addVms, composeVApp, mergeMetadata, neverExpire, type NewVm, setNetworks, undeploy } from './bodies.ts';
import type { Directory, OrgNetwork } from './directory.ts';
import { descriptionFor, markFor, metadataOf, OWNER_KEY, ownerOf } from './ownership.ts';
import { failure, fault, FIELD, settingsOf, vAppNameOf, warning } from './settings.ts';
import { converge, perform, Queue, whenIdle } from './tasks.ts';
import { all, attribute, type Element, numberAt } from './xml.ts';

/** The networks that were added to a vApp of the user's, to be taken off it again. */
const ADDED_NETWORKS = 'vApp/networks';

export interface FoundVApp {
  readonly href: string;
  readonly entity: Element;
  /** The id of a cluster, or nothing for a vApp of the user's. */
  readonly owner: string | undefined;
}

export const vmsIn = (vApp: Element | undefined): Element[] => all(vApp, 'Children/Vm');
export const leaseOf = (vApp: Element | undefined): number =>
  numberAt(vApp, 'LeaseSettingsSection/DeploymentLeaseInSeconds');

const networksIn = (vApp: Element): string[] =>
  all(vApp, 'NetworkConfigSection/NetworkConfig').map((each) => attribute(each, 'networkName'));

/** The cluster's vApp: one that Slipway makes, or one that the spec names, which is never deleted. */
export class VApp {
  readonly #api: Api;
  readonly #context: ProviderContext;
  readonly #directory: Directory;
  readonly #queue = new Queue();
  #waiting: { vms: NewVm[]; tasks: Task[]; added: Promise<void> } | undefined;

  constructor(api: Api, context: ProviderContext, directory: Directory) {
    this.#api = api;
    this.#context = context;
    this.#directory = directory;
  }

  /** By the cluster's id, so that a vApp that was renamed is found, or else by name, whoever's that one is. */
  async find(signal: AbortSignal): Promise<FoundVApp | undefined> {
    const vdc = await this.#directory.vdcHref(signal);
    const filters: Filter[] = [
      { [`metadata:${OWNER_KEY}`]: `STRING:${this.#context.clusterId}` },
      { name: vAppNameOf(this.#context) },
    ];
    const [stamped = [], called = []] = await Promise.all(
      filters.map((filter) => this.#api.query('vApp', { vdc, ...filter }, signal)),
    );
    let namesake: FoundVApp | undefined;
    for (const href of new Set([...stamped, ...called].map((each) => each.href ?? ''))) {
      const entity = await this.#api.xml(href, 'show the vApp', signal);
      const owner = await ownerOf(this.#api, entity, signal);
      if (owner === this.#context.clusterId) return { href, entity, owner };
      if (href === called[0]?.href) namesake = { href, entity, owner };
    }
    return namesake;
  }

  /** Why the cluster may not put its machines in it. */
  objection({ entity, owner }: FoundVApp): Finding | undefined {
    if (owner === this.#context.clusterId || (!owner && settingsOf(this.#context).vApp)) return undefined;
    const name = attribute(entity, 'name');
    return fault(
      'VAPP_TAKEN',
      `The vApp "${name}" exists, and ${owner ? `belongs to the cluster with the id ${owner}` : 'Slipway did not make it'}.`,
      `Rename the cluster, or name ${owner ? 'another vApp' : 'this or another vApp'} in ${FIELD}.vApp.`,
      { kind: 'VApp', name },
    );
  }

  async ourVms(vApp: Element | undefined, signal: AbortSignal): Promise<Element[]> {
    const vms = vmsIn(vApp);
    const owners = await mapLimit(vms, 8, (vm) => ownerOf(this.#api, vm, signal));
    return vms.filter((_, index) => owners[index] === this.#context.clusterId);
  }

  ensure(task: Task): Promise<string> {
    const { clusterId } = this.#context;
    return this.#change(task, async () => {
      let found = await this.find(task.signal);
      if (!found) {
        const vdc = await this.#directory.vdcHref(task.signal);
        await this.#perform(
          composeVApp(vdc, vAppNameOf(this.#context), descriptionFor(this.#context)),
          'make the vApp',
          task,
        );
        found = await this.#require(task.signal);
      }
      const objection = this.objection(found);
      if (objection) throw failure(objection);
      const entity = await whenIdle(this.#api, found.href, task);
      if (found.owner === clusterId && !(await metadataOf(this.#api, entity, task.signal))[OWNER_KEY]) {
        await this.#endLeases(entity, task);
        await this.#perform(mergeMetadata(found.href, markFor(this.#context, entity)), 'mark the vApp', task);
      }
      return found.href;
    });
  }

  /** A vApp takes one change at a time, so the VMs that are asked for meanwhile are cloned together in the next. */
  add(vm: NewVm, task: Task): Promise<void> {
    if (!this.#waiting) {
      const [vms, tasks] = [[] as NewVm[], [] as Task[]];
      const shared = { signal: task.signal, progress: (text: string) => tasks.forEach((each) => each.progress(text)) };
      const close = (): void => void (this.#waiting?.vms === vms && (this.#waiting = undefined));
      const added = this.#change(shared, async () => {
        const found = await this.#require(task.signal);
        const entity = await whenIdle(this.#api, found.href, shared);
        close();
        await this.#clone({ ...found, entity }, vms, shared);
      }).finally(close);
      this.#waiting = { vms, tasks, added };
    }
    this.#waiting.vms.push(vm);
    this.#waiting.tasks.push(task);
    return this.#waiting.added;
  }

  setMetadata(href: string, key: string, value: string | undefined, task: Task): Promise<void> {
    return this.#change(task, async () => {
      const entity = await whenIdle(this.#api, href, task);
      if ((await metadataOf(this.#api, entity, task.signal))[key] === value) return;
      const removal = { method: 'DELETE', href: `${href}/metadata/${encodeURIComponent(key)}` } as const;
      await this.#perform(value ? mergeMetadata(href, { [key]: value }) : removal, 'mark the vApp', task);
    });
  }

  /** Call it when the cluster's VMs are gone. Returns a warning if the vApp has to stay. */
  remove(task: Task): Promise<Finding[]> {
    return this.#change(task, async () => {
      const found = await this.find(task.signal);
      if (!found || this.objection(found)) return [];
      const entity = await whenIdle(this.#api, found.href, task);
      const [name, strangers] = [attribute(entity, 'name'), vmsIn(entity).map((vm) => attribute(vm, 'name'))];
      if (!found.owner) return this.#returnBorrowed(entity, task);
      if (strangers.length > 0) {
        const message = `The vApp "${name}" is kept, as it holds VMs that Slipway did not make: ${strangers.join(', ')}.`;
        return [warning('VAPP_KEPT', message, 'Delete it when they are no longer needed.', { kind: 'VApp', name })];
      }
      if (attribute(entity, 'deployed') === 'true')
        await this.#perform(undeploy(entity, 'powerOff'), 'stop the vApp', task);
      await this.#perform({ method: 'DELETE', href: found.href }, 'delete the vApp', task);
      return [];
    });
  }

  async #returnBorrowed(entity: Element, task: Task): Promise<Finding[]> {
    const name = attribute(entity, 'name');
    const added = this.#addedNetworks().filter((each) => networksIn(entity).includes(each));
    if (added.length === 0) return [];
    const empty = vmsIn(entity).length === 0;
    if (!empty) {
      const message = `The vApp "${name}" stays connected to ${added.join(', ')}, since it holds other VMs.`;
      return [warning('VAPP_KEPT', message, 'Stop the vApp to take a network off it.', { kind: 'VApp', name })];
    }
    if (attribute(entity, 'deployed') === 'true')
      await this.#perform(undeploy(entity, 'powerOff'), 'stop the vApp', task);
    await this.#perform(setNetworks(entity, [], added), 'disconnect the vApp', task);
    return [];
  }

  #addedNetworks(): string[] {
    return JSON.parse(this.#context.recall(ADDED_NETWORKS) ?? '[]') as string[];
  }

  async #clone({ entity, owner }: FoundVApp, wanted: readonly NewVm[], task: Task): Promise<void> {
    const missing = wanted.filter(({ name }) => !vmsIn(entity).some((vm) => attribute(vm, 'name') === name));
    if (missing.length === 0) return;
    const needed = missing.flatMap(({ blueprint }) => blueprint.nics.map(({ network }) => network));
    const absent: OrgNetwork[] = [...new Set(needed)].filter(({ name }) => !networksIn(entity).includes(name));
    if (absent.length > 0) {
      const added = new Set([...this.#addedNetworks(), ...absent.map(({ name }) => name)]);
      if (!owner) await this.#context.remember(ADDED_NETWORKS, JSON.stringify([...added]));
      await this.#perform(setNetworks(entity, absent), 'connect the vApp to its networks', task);
    }
    await this.#perform(addVms(entity, missing), `clone ${missing.map(({ name }) => name).join(', ')}`, task);
  }

  /** When a vApp's lease runs out, Cloud Director stops it. */
  async #endLeases(entity: Element, task: Task): Promise<void> {
    if (leaseOf(entity) === 0) return;
    await this.#perform(neverExpire(entity), "lift the vApp's lease", task).catch((error: unknown) => {
      if (!['PROVIDER_REFUSED', 'PROVIDER_FORBIDDEN', 'VCD_TASK_FAILED'].includes(codeOf(error) ?? '')) throw error;
      const { message, fix } = leaseFinding(leaseOf(entity));
      this.#context.notify(`${message} ${fix}`);
    });
  }

  async #require(signal: AbortSignal): Promise<FoundVApp> {
    const found = await this.find(signal);
    if (found && !this.objection(found)) return found;
    const missing = fault(
      'VAPP_MISSING',
      `The vApp "${vAppNameOf(this.#context)}" is not there.`,
      'Repeat the command.',
    );
    throw failure((found && this.objection(found)) ?? missing);
  }

  #change<T>(task: Task, attempt: () => Promise<T>): Promise<T> {
    return this.#queue.run(() => converge(task, attempt));
  }

  #perform(change: Change, purpose: string, task: Task): Promise<void> {
    return perform(this.#api, change, purpose, task);
  }
}

export const leaseFinding = (seconds: number): Finding =>
  warning(
    'VAPP_LEASE_LIMITED',
    `Cloud Director stops the cluster's vApp after ${Math.round(seconds / 3600)} hours, unless its lease is renewed.`,
    'Have the runtime lease set to "Never Expires" in the policies of the organization, and then on the vApp.',
  );
