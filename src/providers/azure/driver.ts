import type { Task } from '../../engine/step.ts';
import type { Backend, Boot, Driver, Estate, Extra, Instance, Network, Signs } from '../../guest/driver.ts';
import { quote } from '../../host/quote.ts';
import { SlipwayError } from '../../model/error.ts';
import type { Finding } from '../../model/finding.ts';
import { readAsset } from '../../util/assets.ts';
import { mapLimit } from '../../util/concurrency.ts';
import type { CloudAddon, MachineRequest, ProviderContext } from '../provider.ts';
import { addonsOf } from './addons.ts';
import { Arm } from './arm.ts';
import { endpointOf, setBackends } from './balancer.ts';
import { bastionRequest, Catalog, sizeNameOf } from './catalog.ts';
import { check } from './check.ts';
import { ensureSite, workFor } from './infrastructure.ts';
import { firstCardId, inspect, instanceOf, readVm } from './instances.ts';
import { Layout, same, TAG, type Tagged } from './layout.ts';
import { Machines } from './machines.ts';
import { pinSettings, settingsOf } from './settings.ts';
import { readSite, type Site } from './site.ts';
import { Teardown } from './teardown.ts';

const READS_AT_ONCE = 16;

interface Parts {
  readonly arm: Arm;
  readonly layout: Layout;
  readonly catalog: Catalog;
  readonly machines: Machines;
}

export class AzureDriver implements Driver {
  /** Compute allows 12 reads of a VM a minute, and `inspect` makes two. */
  readonly inspectEveryMs: number = 10_000;
  readonly #context: ProviderContext;
  #opened: Parts | undefined;
  /** As last seen with nothing missing. */
  #site: Site | undefined;

  constructor(context: ProviderContext) {
    this.#context = context;
  }

  async check(signal: AbortSignal): Promise<Finding[]> {
    let parts: Parts;
    try {
      parts = this.#parts;
    } catch (error) {
      if (error instanceof SlipwayError) return [...error.findings];
      throw error;
    }
    return check(parts.arm, parts.layout, parts.catalog, signal);
  }

  async observe(signal: AbortSignal): Promise<Estate> {
    const { arm, layout } = this.#parts;
    const { group } = arm.settings;
    const [site, listed, cards] = await Promise.all([
      readSite(arm, layout, signal),
      arm.list('the VMs', signal, (sdk) => sdk.compute.virtualMachines.list(group)),
      arm.list('the network interfaces', signal, (sdk) => sdk.network.networkInterfaces.list(group)),
    ]);
    // A list leaves out whether a VM runs.
    const ours = listed.filter((vm) => layout.owns(vm));
    const vms = await mapLimit(ours, READS_AT_ONCE, ({ name = '' }) => readVm(arm, name, signal));
    const instances = vms
      .filter((vm) => vm !== undefined)
      .map((vm) =>
        instanceOf(
          layout,
          site,
          vm,
          cards.find(({ id }) => same(id, firstCardId(vm))),
        ),
      );
    this.#site = workFor(layout, site).length === 0 ? site : undefined;
    const all = [site.group, site.network, ...site.addresses, ...site.balancers, ...site.securityGroups, ...listed];
    return { instances, network: this.#site && this.#networkOf(site), namesakes: this.#namesakes(all) };
  }

  async ensureInfrastructure(task: Task): Promise<Network> {
    const { arm, layout } = this.#parts;
    await arm.token();
    await pinSettings(this.#context, arm.settings);
    this.#site = await ensureSite(arm, layout, task);
    return this.#networkOf(this.#site);
  }

  extras(): readonly Extra[] {
    const request = bastionRequest(this.#parts.layout);
    return request
      ? [{ name: request.name, jump: true, ensure: (boot, task) => this.ensure(request, boot, task) }]
      : [];
  }

  async ensure(request: MachineRequest, boot: Boot, task: Task): Promise<Instance> {
    const { arm, layout, machines } = this.#parts;
    this.#site ??= await readSite(arm, layout, task.signal);
    return machines.ensure(this.#site, request, boot, task);
  }

  script({ role }: MachineRequest): string | undefined {
    const { layout } = this.#parts;
    const endpoint = layout.internal && role === 'control-plane' && this.#site && endpointOf(layout, this.#site);
    return endpoint ? `ENDPOINT=${quote(endpoint.host)}\n${readAsset('azure/hairpin.sh')}` : undefined;
  }

  inspect(instance: Instance, signal: AbortSignal): Promise<Instance & Signs> {
    return inspect(this.#parts.arm, instance, signal);
  }

  stop(instance: Instance, task: Task): Promise<void> {
    return this.#parts.machines.stop(instance, task);
  }

  remove(instance: Instance, task: Task): Promise<void> {
    return this.#parts.machines.remove(instance, task);
  }

  removeInfrastructure(task: Task): Promise<Finding[]> {
    this.#site = undefined;
    return new Teardown(this.#parts.arm, this.#parts.layout, task).run();
  }

  setBackends(backends: readonly Backend[], task: Task): Promise<void> {
    return setBackends(this.#parts.arm, this.#parts.layout, backends, task);
  }

  async addons(): Promise<CloudAddon[]> {
    const { arm, layout } = this.#parts;
    return addonsOf(layout, (signal) => readSite(arm, layout, signal));
  }

  describeCreation(request: MachineRequest): string {
    const scaleSet = this.#parts.layout.scaleSetOf(request);
    const { group } = request;
    return `a ${group.machine.spot ? 'spot ' : ''}${sizeNameOf(group)}${scaleSet ? ` in the scale set ${scaleSet}` : ''}`;
  }

  async close(): Promise<void> {
    await this.#opened?.arm.close();
  }

  get #parts(): Parts {
    if (this.#opened) return this.#opened;
    const settings = settingsOf(this.#context);
    const [arm, layout] = [new Arm(this.#context, settings), new Layout(this.#context, settings)];
    const catalog = new Catalog(arm);
    return (this.#opened = { arm, layout, catalog, machines: new Machines(arm, layout, catalog) });
  }

  #networkOf(site: Site): Network {
    return { endpoint: endpointOf(this.#parts.layout, site), routesPodTraffic: false };
  }

  #namesakes(resources: readonly (Tagged | undefined)[]): string[] {
    const { cluster, clusterId } = this.#context;
    const ids = resources.flatMap(
      (each) => (each?.tags?.[TAG.cluster] === cluster.metadata.name && each.tags[TAG.id]) || [],
    );
    return [...new Set(ids)].filter((id) => id !== clusterId);
  }
}
