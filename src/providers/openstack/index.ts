import { setMaxListeners } from 'node:events';
import type { Task } from '../../engine/step.ts';
import { fixedAddresses } from '../../guest/addresses.ts';
import type { Backend, Boot, Driver, Estate, Extra, Instance, Network, Signs } from '../../guest/driver.ts';
import { zoneFor } from '../../guest/requests.ts';
import { findingOf } from '../../model/error.ts';
import type { Finding } from '../../model/finding.ts';
import { Once } from '../../util/once.ts';
import type { CloudAddon, MachineRequest, ProviderContext } from '../provider.ts';
import { addonsOf } from './addons.ts';
import { Api } from './api.ts';
import { setMembers } from './balancer.ts';
import { check } from './check.ts';
import { type Cloud, persist, Unfinished } from './cloud.ts';
import { cloudConfigOf } from './cloud-config.ts';
import { ensureInfrastructure, type Infrastructure } from './infrastructure.ts';
import { inspect, instancesOf, ownServers } from './instances.ts';
import { Mismatch } from './lookup.ts';
import { bastionName, ID_TAG, idInDescription, marksOf, SUBJECT } from './names.ts';
import { SECURITY_GROUPS, SERVER_GROUPS, SERVERS } from './resources.ts';
import { groupName } from './security.ts';
import { ensureServer, stopServer } from './servers.ts';
import { bastionOf, type Kin, policyOf, serverGroupName } from './shape.ts';
import { isPublic, siteOf } from './site.ts';
import { ownServerGroups, removeEverything, removeMachine, removePorts } from './teardown.ts';

const NOTHING_MADE: Network = { routesPodTraffic: false };

export const openDriver = (context: ProviderContext): Driver => new OpenStack(context);

class OpenStack implements Driver {
  readonly #base: Omit<Cloud, keyof Task>;
  readonly #serverGroups = new Once<string>();
  /** As last seen whole. */
  #infrastructure: Infrastructure | undefined;

  constructor(context: ProviderContext) {
    const settings = context.cluster.spec.provider.openstack ?? {};
    const marks = marksOf(context.cluster.metadata.name, context.clusterId);
    this.#base = { context, settings, marks, api: new Api(context, settings) };
  }

  async check(signal: AbortSignal): Promise<Finding[]> {
    const findings: Finding[] = [];
    await check(this.#looking(signal), findings).catch((error: unknown) => {
      signal.throwIfAborted();
      findings.push(findingOf(error, SUBJECT));
    });
    return [...new Map(findings.map((finding) => [finding.message, finding])).values()];
  }

  async observe(signal: AbortSignal): Promise<Estate> {
    const cloud = this.#looking(signal);
    const [instances, namesakes, network] = await Promise.all([
      ownServers(cloud).then((servers) => instancesOf(cloud, servers)),
      namesakesOf(cloud),
      this.#converge(cloud).catch((error: unknown) => {
        if (!(error instanceof Unfinished || error instanceof Mismatch)) throw error;
        return undefined;
      }),
    ]);
    return { instances, namesakes, ...(network && { network }) };
  }

  async ensureInfrastructure(task: Task): Promise<Network> {
    const cloud = this.#cloud(task);
    await cloud.api.pin(task.signal);
    const network = await this.#converge(cloud);
    // A load balancer that had to be made anew has lost its members.
    const backends = cloud.context
      .requests()
      .flatMap(({ name, role, leaving, addresses: [address] = [] }) =>
        role === 'control-plane' && !leaving && address ? [{ name, address }] : [],
      );
    if (backends.length > 0) await setMembers(cloud, backends, true);
    return network;
  }

  extras(): readonly Extra[] {
    const [kin, name] = [bastionOf(this.#base), bastionName(this.#base.marks)];
    if (!kin) return [];
    const ensure = (boot: Boot, task: Task): Promise<Instance> =>
      ensureServer(this.#cloud(task), {
        name,
        kin,
        boot,
        infrastructure: () => this.#plugs(task),
        isPublic: () => true,
      });
    return [{ name, jump: true, ensure }];
  }

  async ensure(request: MachineRequest, boot: Boot, task: Task): Promise<Instance> {
    const cloud = this.#cloud(task);
    const { context } = cloud;
    const { name, role, group, identity } = request;
    const kin = { name: request.groupName, role, machine: group.machine };
    // They count against the quota, and may hold a fixed address that is given out again.
    if (!identity)
      await removePorts(
        cloud,
        (machine) => machine !== bastionName(cloud.marks) && !context.requests().some((each) => each.name === machine),
      );
    return ensureServer(cloud, {
      name,
      kin,
      identity,
      boot,
      infrastructure: () => this.#plugs(task),
      isPublic: ({ site }) => isPublic(cloud, site, group),
      serverGroup: () => this.#serverGroup(cloud, kin),
      zone: () => zoneFor(context, request),
      addresses: async () => (await fixedAddresses(context, request)).map((fixed) => fixed?.address),
    });
  }

  inspect(instance: Instance, signal: AbortSignal): Promise<Instance & Signs> {
    return inspect(this.#looking(signal), instance);
  }

  stop(instance: Instance, task: Task): Promise<void> {
    return stopServer(this.#cloud(task), instance);
  }

  remove(instance: Instance, task: Task): Promise<void> {
    return removeMachine(this.#cloud(task), instance);
  }

  removeInfrastructure(task: Task): Promise<Finding[]> {
    return removeEverything(this.#cloud(task));
  }

  setBackends(backends: readonly Backend[], task: Task): Promise<void> {
    return setMembers(this.#cloud(task), backends);
  }

  async addons(): Promise<CloudAddon[]> {
    const { cluster, version } = this.#base.context;
    return addonsOf(cluster.spec, version, async (signal) => {
      const cloud = this.#looking(signal);
      const site = await siteOf(cloud);
      return cloudConfigOf(cloud, site && (await this.#plugs(cloud)));
    });
  }

  close(): Promise<void> {
    return this.#base.api.close();
  }

  #cloud(task: Task): Cloud {
    // Many calls are under way at once, and each listens.
    setMaxListeners(0, task.signal);
    return { ...this.#base, signal: task.signal, progress: (detail) => task.progress(detail) };
  }

  #looking(signal: AbortSignal): Cloud {
    return { ...this.#cloud({ signal, progress: () => undefined }), looking: true };
  }

  async #converge(cloud: Cloud): Promise<Network> {
    const site = await siteOf(cloud);
    this.#infrastructure = site && (await ensureInfrastructure(cloud, site));
    return this.#infrastructure?.network ?? NOTHING_MADE;
  }

  async #plugs(task: Task): Promise<Infrastructure> {
    if (!this.#infrastructure) await this.#converge(this.#cloud(task));
    if (!this.#infrastructure) throw new TypeError('The cluster has no machine for OpenStack to make.');
    return this.#infrastructure;
  }

  async #serverGroup(cloud: Cloud, kin: Kin): Promise<string | undefined> {
    const [policy, name] = [policyOf(kin), serverGroupName(cloud, kin)];
    if (!policy) return undefined;
    return this.#serverGroups.get(name, () =>
      persist(cloud, async () => {
        const found = (await ownServerGroups(cloud)).find((group) => group.name === name);
        return (found ?? (await cloud.api.create(SERVER_GROUPS, { name, policies: [policy] }, cloud.signal))).id;
      }),
    );
  }
}

async function namesakesOf(cloud: Cloud): Promise<string[]> {
  const { api, marks, context, signal } = cloud;
  const { project } = await api.session(signal);
  const [servers, groups] = await Promise.all([
    api.list(SERVERS, { tags: marks.nameTag }, signal),
    api.list(SECURITY_GROUPS, { name: groupName(cloud, 'nodes'), project_id: project.id }, signal),
  ]);
  const ids = [
    ...servers.flatMap(({ tags }) =>
      tags.filter((tag) => tag.startsWith(ID_TAG)).map((tag) => tag.slice(ID_TAG.length)),
    ),
    ...groups.flatMap(({ description = '' }) => idInDescription(description) ?? []),
  ];
  return [...new Set(ids)].filter((id) => id !== context.clusterId);
}
