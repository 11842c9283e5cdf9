import type { Task } from '../../engine/step.ts';
import { addressesIn } from '../../guest/addresses.ts';
import type { Backend, Instance, Network } from '../../guest/driver.ts';
import { codeOf } from '../../model/error.ts';
import type { Finding } from '../../model/finding.ts';
import { floatingAddress } from '../../node/system/needs.ts';
import { Once } from '../../util/once.ts';
import { chooseAddresses, recalledChoices, rememberChoices } from './choices.ts';
import { claimKey } from './floating.ts';
import { API_PORT, type Front, frontOf, needsGateway, networkOf } from './front.ts';
import { Gateway, type Item, KINDS } from './gateway.ts';
import { descriptionFor } from './ownership.ts';
import { addonClusterId, failure, fault, FIELD } from './settings.ts';
import type { Site } from './site.ts';

const FIRST_SSH_PORT = 2201;
/** Where VMware's cloud controller also puts the virtual services that stand behind a NAT rule. */
const ONE_ARM = '192.168.8.2-192.168.8.100';
/** Set before anything is made on the gateway. */
const GATEWAY_USED = 'gateway';

/** The cluster's part of the edge gateway: the way in to its API, and to its machines' SSH. */
export class Edge {
  readonly #site: Site;
  readonly #gateways = new Once<Gateway>();
  readonly #prefix: string;

  constructor(site: Site) {
    this.#site = site;
    this.#prefix = `slipway-${site.context.clusterId}-`;
  }

  async front(signal: AbortSignal): Promise<Front> {
    return frontOf(this.#site.context, await this.#site.directory.clusterNetwork(signal));
  }

  gateway(signal: AbortSignal): Promise<Gateway> {
    return this.#gateways.get('', async () => {
      const { name, connection } = await this.#site.directory.clusterNetwork(signal);
      const gateway = connection?.routerRef && (await Gateway.open(this.#site.api, connection.routerRef, signal));
      if (gateway && gateway.edge.gatewayBacking?.gatewayType !== 'NSXV_BACKED') return gateway;
      const message = `The network "${name}" is not routed through an NSX-T edge gateway, which expose, forwardSsh and loadBalancer need.`;
      throw failure(
        fault('GATEWAY_MISSING', message, `Use a routed network, or reach this one through ${FIELD}.ssh.jump.`),
      );
    });
  }

  /** The instances with their forwarded ports, and the network if all of it is in place. */
  async observe(
    instances: readonly Instance[],
    signal: AbortSignal,
  ): Promise<{ instances: Instance[]; network: Network | undefined }> {
    const { context } = this.#site;
    const front = await this.front(signal);
    const choices = recalledChoices(context, front);
    const gateway = needsGateway(front) || context.recall(GATEWAY_USED) ? await this.gateway(signal) : undefined;
    const rules = (await gateway?.list('NAT rule', signal)) ?? [];
    const services = (front.balanced && (await gateway?.list('virtual service', signal))) || [];
    const wanted = this.#rulesFor(front, instances);
    const own = rules.filter(({ name }) => name.startsWith(this.#prefix));
    const api = own.find(({ name }) => name === this.#api);
    const complete =
      own.length === wanted.length &&
      wanted.every((name) => own.some((rule) => rule.name === name)) &&
      (!api || api.externalAddresses === choices?.api) &&
      front.balanced === services.some(({ name }) => name === this.#api);
    return {
      instances: instances.map((instance) =>
        front.forwardsSsh
          ? withDoor(
              instance,
              own.find(({ name }) => name === this.#ssh(instance)),
            )
          : instance,
      ),
      network: choices && complete ? networkOf(context, front, choices) : undefined,
    };
  }

  async ensure(vAppHref: string, instances: readonly Instance[], task: Task): Promise<Network> {
    const { context, directory, vApp } = this.#site;
    const { signal } = task;
    const front = await this.front(signal);
    const choices = await chooseAddresses(this.#site, front, () => this.gateway(signal), signal);
    await rememberChoices(context, front, choices);
    const { id } = await directory.clusterNetwork(signal);
    if (choices.floating) await vApp.setMetadata(vAppHref, claimKey(choices.floating), id, task);
    if (needsGateway(front)) await context.remember(GATEWAY_USED, 'true');
    if (context.recall(GATEWAY_USED)) {
      const wanted = this.#rulesFor(front, instances);
      const unwanted = (name: string): boolean => name.startsWith(this.#prefix) && !wanted.includes(name);
      await (await this.gateway(signal)).remove('NAT rule', unwanted, task);
    }
    const target = front.balanced
      ? await this.#balancer(front, choices.api, task)
      : (choices.floating ?? floatingAddress(context.cluster.spec));
    if (front.translated && choices.api && target)
      await this.#translate(this.#api, choices.api, front.port, target, front.port, task);
    for (const instance of instances) await this.forward(instance, task);
    return networkOf(context, front, choices);
  }

  async setBackends(backends: readonly Backend[], task: Task): Promise<void> {
    const { context } = this.#site;
    const front = await this.front(task.signal);
    const { api, floating = floatingAddress(context.cluster.spec) } = recalledChoices(context, front) ?? {};
    const addresses = backends.map(({ address }) => address).toSorted();
    if (front.balanced) await this.#pool(addresses, task);
    else if (api && !floating && addresses[0])
      await this.#translate(this.#api, api, front.port, addresses[0], API_PORT, task);
  }

  /** Opens the machine's port on the gateway, if the spec wants that. */
  async forward(instance: Instance, task: Task): Promise<Instance> {
    const { ssh } = recalledChoices(this.#site.context, await this.front(task.signal)) ?? {};
    const [address] = instance.addresses;
    return ssh && address
      ? withDoor(instance, await this.#translate(this.#ssh(instance), ssh, undefined, address, 22, task))
      : instance;
  }

  async unforward(instance: Instance, task: Task): Promise<void> {
    if (!this.#site.context.recall(GATEWAY_USED)) return;
    await (await this.gateway(task.signal)).remove('NAT rule', (name) => name === this.#ssh(instance), task);
  }

  /** Also what the cloud controller made for Services, which it names after the cluster's id. */
  async remove(task: Task): Promise<void> {
    const { context, directory, vApp } = this.#site;
    const found = await vApp.find(task.signal);
    const front = await this.front(task.signal);
    const { floating } = recalledChoices(context, front) ?? {};
    if (found && !found.owner && floating) await vApp.setMetadata(found.href, claimKey(floating), undefined, task);
    const { connection, orgVdcIsNsxTBacked } = await directory.clusterNetwork(task.signal);
    if (!connection?.routerRef || !orgVdcIsNsxTBacked) return;
    const isOurs = (name: string): boolean =>
      name.startsWith(this.#prefix) || name.includes(`-${addonClusterId(context)}-`);
    for (const kind of KINDS) {
      const expected = kind === 'pool' || kind === 'virtual service' ? front.balanced : needsGateway(front);
      // An account without the right, or a gateway without a load balancer, refuses the list, and then has none of these.
      const listed = await this.gateway(task.signal)
        .then((gateway) => gateway.list(kind, task.signal))
        .catch((error: unknown) => {
          if (expected || !['PROVIDER_FORBIDDEN', 'PROVIDER_REFUSED'].includes(codeOf(error) ?? '')) throw error;
          return [];
        });
      if (listed.some(({ name }) => isOurs(name))) await (await this.gateway(task.signal)).remove(kind, isOurs, task);
    }
  }

  get #api(): string {
    return `${this.#prefix}api`;
  }

  #ssh({ name }: Instance): string {
    return `${this.#prefix}ssh-${name}`;
  }

  #rulesFor(front: Front, instances: readonly Instance[]): string[] {
    const forwarded = instances.filter(({ addresses }) => front.forwardsSsh && addresses.length > 0);
    return [...(front.translated ? [this.#api] : []), ...forwarded.map((each) => this.#ssh(each))];
  }

  /** A rule from `outer` to `inner`. Without `port` it keeps the one that it has, or takes the first that is free. */
  async #translate(
    name: string,
    outer: string,
    port: number | undefined,
    inner: string,
    innerPort: number,
    task: Task,
  ): Promise<Item> {
    const gateway = await this.gateway(task.signal);
    const { orgRef, ownerRef } = gateway.edge;
    const description = descriptionFor(this.#site.context);
    const ports = [{ protocol: 'TCP', destinationPorts: [String(innerPort)] }];
    const fresh = {
      description,
      scope: 'TENANT',
      orgRef: { id: orgRef.id },
      contextEntityId: ownerRef.id,
      applicationPorts: ports,
    };
    const profile = await gateway.ensure(
      'port profile',
      `${this.#prefix}tcp-${innerPort}`,
      (current) => (current ? undefined : fresh),
      task,
    );
    const rule = (current: Item | undefined, all: Item[]): object | undefined => {
      if (current?.externalAddresses === outer && current.internalAddresses === inner) return undefined;
      const others = all.filter((each) => each !== current && each.externalAddresses === outer);
      const holder = (wanted: number): Item | undefined =>
        others.find((each) => each.dnatExternalPort === String(wanted));
      let chosen = port ?? Number(current?.dnatExternalPort ?? FIRST_SSH_PORT);
      if (port && holder(port)) {
        const message = `The NAT rule "${holder(port)?.name}" already has ${outer}:${port}.`;
        throw failure(fault('GATEWAY_ADDRESS_IN_USE', message, `Name another address in ${FIELD}.externalAddress.`));
      }
      while (holder(chosen)) chosen++;
      const addresses = { externalAddresses: outer, internalAddresses: inner, dnatExternalPort: String(chosen) };
      return { description, enabled: true, type: 'DNAT', ...addresses, applicationPortProfile: { id: profile.id } };
    };
    return gateway.ensure('NAT rule', name, rule, task);
  }

  /** Without `members` it keeps those that it has. */
  async #pool(members: readonly string[] | undefined, task: Task): Promise<Item> {
    const gateway = await this.gateway(task.signal);
    const pool = (current: Item | undefined): object | undefined => {
      const has = (current?.members ?? []).map(({ ipAddress }) => ipAddress).toSorted();
      if (current && (members ?? has).join() === has.join()) return undefined;
      return {
        description: descriptionFor(this.#site.context),
        enabled: true,
        gatewayRef: { id: gateway.edge.id },
        defaultPort: API_PORT,
        healthMonitors: [{ type: 'TCP' }],
        members: (members ?? []).map((ipAddress) => ({ ipAddress, port: API_PORT, enabled: true })),
      };
    };
    return gateway.ensure('pool', this.#api, pool, task);
  }

  /** Returns the virtual service's address. */
  async #balancer(front: Front, outer: string | undefined, task: Task): Promise<string | undefined> {
    const gateway = await this.gateway(task.signal);
    const [pool, engines] = [await this.#pool(undefined, task), await gateway.serviceEngines(task.signal)];
    const service = (current: Item | undefined, all: Item[]): object | undefined => {
      if (current) return undefined;
      if (!engines) throw failure(noEngines(gateway));
      const isFree = (address: string): boolean => !all.some(({ virtualIpAddress }) => virtualIpAddress === address);
      return {
        description: descriptionFor(this.#site.context),
        enabled: true,
        gatewayRef: { id: gateway.edge.id },
        loadBalancerPoolRef: { id: pool.id },
        serviceEngineGroupRef: { id: engines.id },
        virtualIpAddress: front.inner ?? (front.translated ? [...addressesIn(ONE_ARM)].find(isFree) : outer),
        servicePorts: [{ portStart: front.port, sslEnabled: false, tcpUdpProfile: { type: 'TCP_PROXY' } }],
        applicationProfile: { type: 'L4', systemDefined: true },
      };
    };
    return (await gateway.ensure('virtual service', this.#api, service, task)).virtualIpAddress;
  }
}

const withDoor = (instance: Instance, rule: Item | undefined): Instance =>
  rule?.externalAddresses
    ? { ...instance, ssh: { host: rule.externalAddresses, port: Number(rule.dnatExternalPort) } }
    : instance;

export const noEngines = ({ edge }: Gateway): Finding =>
  fault(
    'LOAD_BALANCER_UNAVAILABLE',
    `The edge gateway "${edge.name}" has no service engine group with room for a virtual service.`,
    'Have one assigned to it, or use a floating address as the endpoint.',
  );
