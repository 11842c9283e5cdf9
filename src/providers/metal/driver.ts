import type { Task } from '../../engine/step.ts';
import type { Boot, Driver, Estate, Instance, Network, Signs } from '../../guest/driver.ts';
import type { Host } from '../../host/host.ts';
import { SlipwayError } from '../../model/error.ts';
import { type Finding, machineSubject } from '../../model/finding.ts';
import { mapLimit } from '../../util/concurrency.ts';
import type { MachineRequest, ProviderContext, Removal } from '../provider.ts';
import { checkSite } from './checks.ts';
import { type Claim, isClaimOn } from './claims.ts';
import { imageOf, install, installedDisk, recipeOf } from './install.ts';
import { describeDisk, isSelected, type Server } from './inventory.ts';
import { addressOf, isRunning, powerOn, shutDown } from './power.ts';
import { BMCS_AT_ONCE, Site } from './site.ts';
import { claimedBy, newcomers, planServers, type Sighting, survey } from './survey.ts';
import { release, releaseTagged, take } from './tenure.ts';

/** Nothing is made for a cluster: the endpoint is the spec's, and the network is the site's. */
const NETWORK: Network = { routesPodTraffic: false };

const instanceOf = (claim: Claim, name: string, running: boolean): Instance => ({
  name,
  id: claim.id,
  state: running ? 'running' : 'stopped',
  addresses: [addressOf(claim) ?? []].flat(),
});

/** Servers of an inventory. To make a machine is to claim one and install on it. */
export class MetalDriver implements Driver {
  readonly physical = true;
  readonly #site: Site;
  #sightings: readonly Sighting[] | undefined;
  /** The servers that the plan has shown, by ordinal, since names change. No other disk is erased. */
  readonly #promised = new Map<number, Server>();

  constructor(context: ProviderContext) {
    this.#site = new Site(context);
  }

  async check(signal: AbortSignal): Promise<Finding[]> {
    const sightings = (this.#sightings = await survey(this.#site, signal));
    return checkSite(this.#site, sightings, planServers(this.#site, sightings), signal);
  }

  async observe(signal: AbortSignal): Promise<Estate> {
    const site = this.#site;
    const claims = site.claims.all();
    const instances = await mapLimit(claims, BMCS_AT_ONCE, async (claim) =>
      instanceOf(claim, site.claims.nameOf(claim), await isRunning(site, claim, signal)),
    );
    if (claims.length > 0) return { instances, network: NETWORK, namesakes: [] };
    this.#sightings ??= await survey(site, signal);
    return { instances, namesakes: [...new Set(this.#sightings.flatMap(({ namesake }) => namesake ?? []))] };
  }

  async prepareImage(task: Task): Promise<void> {
    const images = newcomers(this.#site).map(imageOf);
    if (images.length > 0) await (await this.#site.boot()).prepare(images, task);
  }

  async ensureInfrastructure(): Promise<Network> {
    return NETWORK;
  }

  async ensure(request: MachineRequest, { userData }: Boot, task: Task): Promise<Instance> {
    const site = this.#site;
    const claim = site.claims.of(request);
    const server = request.identity ? undefined : await this.#serverFor(request, task.signal);
    if (claim && (server ? this.#isInstalled(request, server) : request.identity)) {
      await powerOn(site, claim, task);
      return instanceOf(claim, claim.machine, true);
    }
    if (!server) {
      throw new SlipwayError(`No server is known for ${request.name}.`, {
        code: request.identity ? 'MACHINE_MISSING' : 'HARDWARE_SHORT',
        subject: machineSubject(request.name),
        fix: 'Run `slipway plan` to see what is missing.',
      });
    }
    if (claim && !claimedBy(request, claim, [server])) await release(site, claim, { wipe: false }, task);
    // Until it is installed, the step goes by the name that the machine was planned under.
    const named = { ...task, progress: (detail: string): void => task.progress(`${server.name}: ${detail}`) };
    const installed = await install(site, await take(site, request, server, named), request, userData, named);
    return instanceOf(installed, installed.machine, true);
  }

  async inspect(instance: Instance, signal: AbortSignal): Promise<Instance & Signs> {
    const site = this.#site;
    const claim = site.claims.withId(instance.id);
    if (!claim) return { ...instance, state: 'stopped' };
    const { server, installed } = claim;
    const text = installed
      ? `The image was written to ${installed.disk} of ${server.name}, which had started by ${installed.firmware.toUpperCase()}.`
      : `The installation on ${server.name} has not finished.`;
    const evidence = [...(await site.boot()).evidence(server.name), { source: 'installer', text }];
    return { ...instanceOf(claim, instance.name, await isRunning(site, claim, signal)), evidence };
  }

  async stop({ id }: Instance, task: Task, host?: Host): Promise<void> {
    const claim = this.#site.claims.withId(id);
    if (claim) await shutDown(this.#site, claim, host, task);
  }

  async remove({ id }: Instance, task: Task, removal: Removal, host?: Host): Promise<void> {
    const claim = this.#site.claims.withId(id);
    if (claim) await release(this.#site, claim, removal, task, host);
  }

  async removeInfrastructure(task: Task, removal: Removal): Promise<void> {
    const site = this.#site;
    await mapLimit(site.claims.all(), BMCS_AT_ONCE, (claim) => release(site, claim, removal, task));
    await releaseTagged(site, (await site.inventory()).servers, task);
  }

  describeCreation(request: MachineRequest): string | undefined {
    const server = this.#promise(request);
    if (!server || this.#isInstalled(request, server)) return undefined;
    return `erases ${describeDisk(server)} of ${server.name} (${server.mac})`;
  }

  describeRemoval({ id }: Instance, removal: Removal): string | undefined {
    const claim = this.#site.claims.withId(id);
    if (!claim) return undefined;
    const { server, installed } = claim;
    const disk = describeDisk({ ...server, disk: installedDisk(claim) });
    return removal.wipe && installed
      ? `erases ${disk} of ${server.name}, and powers it off`
      : `takes Kubernetes off ${server.name} and powers it off; its disk is not wiped`;
  }

  close(): Promise<void> {
    return this.#site.close();
  }

  #isInstalled(request: MachineRequest, server: Server): boolean {
    return this.#site.claims.of(request)?.installed?.recipe === recipeOf(request, server);
  }

  /** Plans once for all newcomers, and again only for one that was not known then. */
  #promise({ ordinal }: MachineRequest): Server | undefined {
    if (this.#sightings && !this.#promised.has(ordinal)) {
      const { servers } = planServers(this.#site, this.#sightings);
      for (const each of newcomers(this.#site)) {
        const server = this.#promised.get(each.ordinal) ?? servers.get(each.name);
        if (server) this.#promised.set(each.ordinal, server);
      }
    }
    return this.#promised.get(ordinal);
  }

  async #serverFor(request: MachineRequest, signal: AbortSignal): Promise<Server | undefined> {
    const site = this.#site;
    this.#sightings ??= await survey(site, signal);
    const promised = this.#promise(request);
    const own = site.claims.of(request);
    const isFree = (server: Server): boolean =>
      !site.claims.all().some((claim) => claim.id !== own?.id && isClaimOn(claim, server));
    if (!promised || isFree(promised)) return promised;
    // The machines of a group may leave in another order than was foreseen. Two newcomers then swap.
    for (const other of newcomers(site).filter(({ groupName }) => groupName === request.groupName)) {
      const server = this.#promised.get(other.ordinal);
      if (!server || !isFree(server) || !isSelected(request.group, server)) continue;
      this.#promised.set(other.ordinal, promised).set(request.ordinal, server);
      return server;
    }
    return promised;
  }
}
