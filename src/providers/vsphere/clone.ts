import type { Task } from '../../engine/step.ts';
import { isTransient, SlipwayError } from '../../model/error.ts';
import { machineSubject } from '../../model/finding.ts';
import type { MachineRequest } from '../provider.ts';
import { faultOf, notYet } from './api/faults.ts';
import { read } from './api/properties.ts';
import { isUnderWay, outcomeOf, perform } from './api/tasks.ts';
import type { VCenter } from './api/vcenter.ts';
import { Ref } from './api/xml.ts';
import { affinityOf, fellowsOf, readCompute } from './compute.ts';
import { profileOf } from './hardware.ts';
import type { Place } from './place.ts';
import type { Site } from './site.ts';
import { diskOf, isLinked } from './template.ts';
import { findVm, marksFor, uuidFor, type Vm } from './vms.ts';

const CLONING = 'vsphere/cloning';

/**
 * Clones templates. vCenter goes on with a clone when the command that asked for it has ended, and until it is done the
 * VM may be unmarked or not there at all. So each is noted before it is asked for, and a note that is left is waited out.
 */
export class Cloner {
  readonly #vcenter: VCenter;
  readonly #site: Site;
  /** The hosts that this run has chosen, by the machine's instance UUID. */
  readonly #hosts = new Map<string, { group: string; host: string }>();

  constructor(vcenter: VCenter, site: Site) {
    this.#vcenter = vcenter;
    this.#site = site;
  }

  /** Waits for the clones, of one machine or of all, whose outcome was never seen. */
  async settle(task: Task, name?: string): Promise<void> {
    const { soap } = this.#vcenter;
    const noted = Object.entries(this.#notes).filter(([machine]) => name === undefined || machine === name);
    const templates = [...new Set(noted.map(([, id]) => id))].map((id) => new Ref('VirtualMachine', id));
    const recent = (await read(soap, templates, ['recentTask'], task.signal)).flatMap((each) =>
      each.list('recentTask'),
    );
    // A task does not show the name of its clone, so all of the template's are waited for.
    for (const each of await read(
      soap,
      recent.map(({ asRef }) => asRef),
      ['info'],
      task.signal,
    )) {
      if (isUnderWay(each.get('info'))) await outcomeOf(soap, each.ref, 'finish a clone that was begun earlier', task);
    }
    for (const [machine] of noted) await this.#note(machine, undefined);
  }

  async clone(request: MachineRequest, task: Task): Promise<Vm> {
    const { soap, context } = this.#vcenter;
    const { name, group } = request;
    const instanceUuid = uuidFor(context, request);
    const place = await this.#site.place(request, task.signal);
    const template = await this.#site.template(request, task);
    const policy = await this.#site.policyIds(request, task.signal);
    const linked = isLinked(request, template);
    const datastore = this.#site.claimDatastore(place, diskOf(request, template.disk)).ref;
    const profile = profileOf(policy(group.machine.diskType));
    const location = {
      datastore,
      diskMoveType: linked ? 'createNewChildDiskBacking' : 'moveAllDiskBackingsAndDisallowSharing',
      pool: place.pool.ref,
      host: await this.#hostFor(request, place, datastore, task.signal),
      // The VM's own policy covers only its home folder.
      disk: profile && template.diskKeys.map((diskId) => ({ diskId, datastore, profile })),
      profile,
    };
    const config = { instanceUuid, extraConfig: marksFor(context, name, instanceUuid, 'cloned') };
    const spec = {
      location,
      template: false,
      config,
      powerOn: false,
      snapshot: linked ? template.snapshot : undefined,
    };
    const fields = { folder: place.folder.ref, name, spec };

    await this.#note(name, template.ref.id);
    task.progress(`cloning ${template.path}`);
    try {
      await perform(soap, { on: template.ref, method: 'CloneVM_Task', fields, purpose: `clone ${name}` }, task);
    } catch (error) {
      if (isTransient(error) || !faultOf(error)) throw error;
      // The earlier clone of this very machine may have overtaken the look for it.
      await (faultOf(error) === 'DuplicateName' ? this.settle(task, name) : this.#note(name, undefined));
      if (faultOf(error) !== 'DuplicateName') throw error;
      const earlier = await findVm(this.#vcenter, instanceUuid, task.signal);
      if (earlier?.owner === context.clusterId) return earlier;
      throw nameTaken(name, place.folder.path);
    }
    await this.#note(name, undefined);
    const vm = await findVm(this.#vcenter, instanceUuid, task.signal);
    if (!vm) throw notYet(`vCenter has cloned ${name}, but does not list it yet.`);
    return vm;
  }

  /** Without DRS vCenter takes any host, and no rule counts. So a machine gets the one with the fewest of its group. */
  async #hostFor(request: MachineRequest, place: Place, datastore: Ref, signal: AbortSignal): Promise<Ref | undefined> {
    if (place.compute.ref.type !== 'ClusterComputeResource' || affinityOf(request) === 'none') return undefined;
    const { drs, hosts } = await readCompute(this.#vcenter, place.compute, [datastore], signal);
    if (drs) return undefined;
    const { groupName: group, ordinal } = request;
    const fellows = await fellowsOf(this.#vcenter, request, signal);
    for (const { instanceUuid, item } of fellows)
      this.#hosts.set(instanceUuid, { group, host: item.text('runtime.host') ?? '' });
    const load = ({ id }: Ref): number =>
      [...this.#hosts.values()].filter((each) => each.group === group && each.host === id).length;
    const first = ordinal % Math.max(hosts.length, 1);
    const [host] = [...hosts.slice(first), ...hosts.slice(0, first)].toSorted((a, b) => load(a) - load(b));
    if (host) this.#hosts.set(uuidFor(this.#vcenter.context, request), { group, host: host.id });
    return host;
  }

  /** The id of the template, by the name of the machine. */
  get #notes(): Record<string, string> {
    return JSON.parse(this.#vcenter.context.recall(CLONING) || '{}') as Record<string, string>;
  }

  #note(name: string, template: string | undefined): Promise<void> {
    const text = JSON.stringify({ ...this.#notes, [name]: template });
    return this.#vcenter.context.remember(CLONING, text === '{}' ? '' : text);
  }
}

export const nameTaken = (name: string, folder: string): SlipwayError =>
  new SlipwayError(`${folder} has a VM named ${name} that is not this cluster's.`, {
    code: 'VSPHERE_NAME_TAKEN',
    subject: machineSubject(name),
    fix: 'If it is part of a cluster that you want to take over, run `slipway adopt`. Otherwise rename it, or use another folder.',
  });
