import type { Task } from '../../engine/step.ts';
import { zoneFor } from '../../guest/requests.ts';
import { refuseOnErrors } from '../../model/error.ts';
import { Once } from '../../util/once.ts';
import type { MachineRequest } from '../provider.ts';
import type { VCenter } from './api/vcenter.ts';
import { Catalog, type Entity } from './catalog.ts';
import { ensureTemplate, isImported, sourceOf } from './import.ts';
import { fieldOf, isWhole, type Place, Resolver } from './place.ts';
import { missingPolicy, type Policies, policyId, readPolicies } from './policies.ts';
import { settingsOf } from './settings.ts';
import { readTemplate, type Template, templateFindings } from './template.ts';

export const freeSpaceOf = ({ item }: Entity): number => Number(item.text('summary.freeSpace') ?? 0);

/** The storage policies that a machine's disks name, with the field of each. */
export const policiesOf = (request: MachineRequest): (readonly [name: string, field: string])[] =>
  [
    [request.group.machine.diskType, fieldOf(request, 'diskType')] as const,
    ...(request.group.machine.dataDisks ?? []).map(({ type }) => [type, fieldOf(request, 'dataDisks')] as const),
  ].flatMap(([name, field]) => (name ? [[name, field] as const] : []));

/** What a spec's names stand for in one vCenter. Each thing is looked up once in a run. */
export class Site {
  readonly #vcenter: VCenter;
  readonly #catalog = new Once<Catalog>();
  readonly #policies = new Once<Policies>();
  readonly #templates = new Once<Template>();
  /** Bytes that this run has put on each datastore. */
  readonly #claimed = new Map<Entity, number>();

  constructor(vcenter: VCenter) {
    this.#vcenter = vcenter;
  }

  catalog(signal: AbortSignal): Promise<Catalog> {
    return this.#catalog.get('', () => Catalog.read(this.#vcenter.soap, signal));
  }

  policies(signal: AbortSignal): Promise<Policies> {
    return this.#policies.get('', () => readPolicies(this.#vcenter.soap, signal));
  }

  async resolver(signal: AbortSignal): Promise<Resolver> {
    return new Resolver(await this.catalog(signal), settingsOf(this.#vcenter.context));
  }

  /** Settles the machine's zone. Throws if a name is wrong. */
  async place(request: MachineRequest, signal: AbortSignal): Promise<Place> {
    const resolver = await this.resolver(signal);
    const place = resolver.place(request, await zoneFor(this.#vcenter.context, request));
    refuseOnErrors(resolver.findings);
    if (!isWhole(place)) throw new TypeError('A place that cannot be resolved has a finding that says why.');
    return place;
  }

  /** The member of a datastore cluster that has the most room. */
  claimDatastore({ datastores }: Place, bytes: number): Entity {
    const room = (each: Entity): number => freeSpaceOf(each) - (this.#claimed.get(each) ?? 0);
    const chosen = datastores.reduce((best, each) => (room(each) > room(best) ? each : best));
    this.#claimed.set(chosen, (this.#claimed.get(chosen) ?? 0) + bytes);
    return chosen;
  }

  /** Gives the ids of the machine's storage policies by their names. */
  async policyIds(
    request: MachineRequest,
    signal: AbortSignal,
  ): Promise<(name: string | undefined) => string | undefined> {
    const named = policiesOf(request);
    const policies: Policies = named.length > 0 ? await this.policies(signal) : new Map();
    refuseOnErrors(
      named.flatMap(([name, field]) => (policyId(policies, name) ? [] : missingPolicy(policies, name, field))),
    );
    return (name) => (name === undefined ? undefined : policyId(policies, name));
  }

  existingTemplate(entity: Entity, signal: AbortSignal): Promise<Template> {
    return this.#templates.get(entity.ref.id, () => readTemplate(this.#vcenter.soap, entity, signal));
  }

  /** The machine's template, which is imported if need be. */
  async template(request: MachineRequest, task: Task): Promise<Template> {
    const template = await (isImported(request) ? this.#imported(request, task) : this.#named(request, task.signal));
    refuseOnErrors(templateFindings(request, template));
    return template;
  }

  async #named(request: MachineRequest, signal: AbortSignal): Promise<Template> {
    const resolver = await this.resolver(signal);
    const entity = resolver.template(request);
    refuseOnErrors(resolver.findings);
    if (!entity) throw new TypeError('A template that cannot be resolved has a finding that says why.');
    return this.existingTemplate(entity, signal);
  }

  async #imported(request: MachineRequest, task: Task): Promise<Template> {
    const place = await this.place(request, task.signal);
    const source = await sourceOf(this.#vcenter.context, request, task.signal);
    return this.#templates.get(`${place.folder.ref.id} ${source.name}`, () =>
      ensureTemplate(this.#vcenter, source, place, this.claimDatastore(place, 0).ref, task),
    );
  }
}
