import { notFound } from '../../guest/names.ts';
import type { Finding } from '../../model/finding.ts';
import type { MachineRequest } from '../provider.ts';
import { type Catalog, type Entity, idsIn, isWithin, matching } from './catalog.ts';
import { FIELD, finding, type Settings, SUBJECT } from './settings.ts';

/** Where a machine goes. */
export interface Place {
  readonly compute: Entity;
  readonly pool: Entity;
  readonly folder: Entity;
  /** One, or the usable members of a datastore cluster. */
  readonly datastores: readonly Entity[];
  readonly networks: readonly Entity[];
}

/** A name, and the field that gave it. */
interface Named {
  readonly name: string | undefined;
  readonly field: string;
}

export const fieldOf = ({ role, groupName }: MachineRequest, field: string): string =>
  role === 'worker'
    ? `machine.${field} of the workers ${groupName}`
    : `spec.${role === 'etcd' ? 'etcd' : 'controlPlane'}.machine.${field}`;

export const isUrl = (image: string): boolean => /^https?:\/\//i.test(image);

const isUsable = ({ item }: Entity): boolean =>
  item.text('summary.accessible') === 'true' && (item.text('summary.maintenanceMode') ?? 'normal') === 'normal';

/** Resolves a spec's names, and collects what is wrong with them. */
export class Resolver {
  readonly #catalog: Catalog;
  readonly #settings: Settings;
  readonly #findings = new Map<string, Finding>();
  readonly #datacenter: Entity | undefined;

  constructor(catalog: Catalog, settings: Settings) {
    this.#catalog = catalog;
    this.#settings = settings;
    const named = { name: settings.datacenter, field: `${FIELD}.datacenter` };
    this.#datacenter = this.#one('datacenter', named, catalog.ofType('Datacenter'));
  }

  /** One for each wrong name, however many groups use it. */
  get findings(): Finding[] {
    return [...this.#findings.values()];
  }

  get datacenter(): Entity | undefined {
    return this.#datacenter;
  }

  /** The template that the machine's group names. Those in the datacenter come first. */
  template(request: MachineRequest): Entity | undefined {
    const all = this.#catalog.ofType('VirtualMachine');
    const templates = all.filter(({ item }) => item.text('summary.config.template') === 'true');
    const named = { name: request.group.machine.image, field: fieldOf(request, 'image') };
    return this.#one('template', named, all, { preferred: this.#local(templates), suggested: templates });
  }

  /** Whatever could be resolved. A zone's names come before the group's, and those before the provider's. */
  place(request: MachineRequest, zoneName: string | undefined): Partial<Place> {
    const { machine } = request.group;
    const zone = this.#settings.zones?.find(({ name }) => name === zoneName);
    if (zoneName !== undefined && !zone) {
      const message = `${request.groupName} is in the zone "${zoneName}", which ${FIELD}.zones does not define.`;
      this.#report(zoneName, finding('ZONE_UNKNOWN', message, 'Define it there.'));
    }
    const named = (key: keyof Omit<NonNullable<typeof zone>, 'name'>, own?: string, ownField: string = key): Named => {
      if (zone?.[key]) return { name: zone[key], field: `${key} of the zone ${zone.name}` };
      return own
        ? { name: own, field: fieldOf(request, ownField) }
        : { name: this.#settings[key], field: `${FIELD}.${key}` };
    };
    const inherits = Boolean(zone?.computeCluster && !zone.resourcePool);
    const { compute, pool } = this.#compute(
      named('computeCluster'),
      named('resourcePool', machine.resourcePool),
      inherits,
    );
    const interfaces = machine.networks?.length ? machine.networks : [{ name: undefined }];
    const networks = interfaces.map(({ name }, index) =>
      this.#network(
        index > 0 && name ? { name, field: fieldOf(request, 'networks') } : named('network', name, 'networks'),
        compute,
      ),
    );
    return {
      compute,
      pool,
      folder: this.#folder(named('folder', machine.folder)),
      datastores: this.#datastores(named('datastore', machine.datastore), compute),
      networks: networks.every((each) => each !== undefined) ? networks : undefined,
    };
  }

  #compute(cluster: Named, named: Named, inherits: boolean): Pick<Partial<Place>, 'compute' | 'pool'> {
    const computes = this.#local(this.#catalog.ofType('ClusterComputeResource', 'ComputeResource'));
    const pools = this.#local(this.#catalog.ofType('ResourcePool'));
    const chosen = cluster.name || !named.name ? this.#one('compute cluster', cluster, computes) : undefined;
    const own = pools.filter((each) => chosen && isWithin(each, chosen));
    // A zone that names only its compute cluster cannot use another cluster's pool.
    if (!named.name || (inherits && matching(named.name, own).length === 0))
      return { compute: chosen, pool: this.#catalog.get(chosen?.item.text('resourcePool')) };
    const pool = this.#one('resource pool', named, pools, { preferred: own });
    // A group or a zone may choose a pool in another compute cluster than the provider's.
    const together = cluster.field.replace('computeCluster', 'resourcePool') === named.field;
    if (together && chosen && pool && !isWithin(pool, chosen)) {
      const message = `The resource pool ${pool.path} is not in ${chosen.path}, which ${cluster.field} names.`;
      this.#report(pool.path, finding('VSPHERE_RESOURCE_POOL_ELSEWHERE', message, 'Correct one of the two.'));
    }
    return { pool, compute: this.#catalog.ownerOf(pool?.ref.id) ?? chosen };
  }

  #folder(named: Named): Entity | undefined {
    const roots = this.#local(
      this.#catalog.ofType('Datacenter').flatMap(({ item }) => this.#catalog.get(item.text('vmFolder')) ?? []),
    );
    if (!named.name) return this.#datacenter && roots[0];
    const folders = this.#catalog
      .ofType('Folder')
      .filter((each) => roots.some((root) => root === each || isWithin(each, root)));
    const preferred = folders.filter(({ path }) => roots.some((root) => path === `${root.path}/${named.name}`));
    return this.#one('folder', named, folders, { preferred });
  }

  #datastores(named: Named, compute: Entity | undefined): Entity[] | undefined {
    if (!named.name && !compute) return undefined;
    const isMounted = ({ ref }: Entity): boolean => !compute || idsIn(compute, 'datastore').includes(ref.id);
    const all = this.#local(this.#catalog.ofType('Datastore', 'StoragePod'));
    const found = this.#one('datastore', named, named.name ? all : all.filter(isMounted));
    if (!found) return undefined;
    const members =
      found.ref.type === 'StoragePod'
        ? idsIn(found, 'childEntity').flatMap((id) => this.#catalog.get(id) ?? [])
        : [found];
    const usable = members.filter((each) => isMounted(each) && isUsable(each));
    if (usable.length > 0) return usable;
    const why = members.some(isMounted) ? 'is inaccessible or in maintenance' : `is not mounted in ${compute?.path}`;
    const fix = `Mend that, or name another in ${named.field}.`;
    return this.#report(found.path, finding('VSPHERE_DATASTORE_UNUSABLE', `The datastore ${found.path} ${why}.`, fix));
  }

  #network(named: Named, compute: Entity | undefined): Entity | undefined {
    if (!named.name && !compute) return undefined;
    const all = this.#local(this.#catalog.ofType('Network', 'DistributedVirtualPortgroup', 'OpaqueNetwork'));
    const attached = all.filter(({ ref }) => !compute || idsIn(compute, 'network').includes(ref.id));
    const found = this.#one('network', named, named.name ? all : attached, { preferred: attached });
    if (!found) return undefined;
    const unusable = (why: string, fix: string): undefined =>
      this.#report(found.path, finding('VSPHERE_NETWORK_UNUSABLE', `The network ${found.path} ${why}.`, fix));
    if (!attached.includes(found))
      return unusable(`reaches no host of ${compute?.path}`, `Name another in ${named.field}.`);
    if (found.ref.type === 'DistributedVirtualPortgroup' && !switchUuidOf(this.#catalog, found))
      return unusable(
        'is on a distributed switch that the account cannot see',
        'Give it the role Read-only on that switch.',
      );
    return found;
  }

  /** With a wrong datacenter the other names are still looked for, in all of them. */
  #local(entities: readonly Entity[]): Entity[] {
    const datacenter = this.#datacenter;
    return entities.filter((each) => !datacenter || isWithin(each, datacenter));
  }

  /** With no name, the only candidate. */
  #one(
    what: string,
    { name, field }: Named,
    candidates: readonly Entity[],
    { preferred = [], suggested = candidates }: { preferred?: readonly Entity[]; suggested?: readonly Entity[] } = {},
  ): Entity | undefined {
    const first = name ? matching(name, preferred) : candidates;
    const found = first.length > 0 || !name ? first : matching(name, candidates);
    if (found.length === 1) return found[0];
    const code = (end: string): Uppercase<string> =>
      `VSPHERE_${what}_${end}`.replace(' ', '_').toUpperCase() as Uppercase<string>;
    if (name && found.length === 0) {
      const paths = suggested.map(({ path }) => path);
      const missing = { code: code('NOT_FOUND'), what, name, field, candidates: paths, subject: SUBJECT };
      return this.#report(name, notFound(missing));
    }
    if (what !== 'datacenter' && !this.#datacenter) return undefined;
    const paths = found.map(({ path }) => path).toSorted();
    const message = name
      ? `"${name}", which ${field} names, fits ${found.length} of the ${what}s.`
      : `${field} is not set.`;
    const fix =
      paths.length > 0
        ? `Name one of: ${paths.slice(0, 8).join(', ')}.`
        : `The account sees no ${what}. Let it see one.`;
    return this.#report(name ?? '', finding(code(name ? 'AMBIGUOUS' : 'MISSING'), message, fix));
  }

  #report(name: string, found: Finding): undefined {
    const key = `${found.code} ${name}`;
    if (!this.#findings.has(key)) this.#findings.set(key, found);
    return undefined;
  }
}

export const switchUuidOf = (catalog: Catalog, { item }: Entity): string | undefined =>
  catalog.get(item.text('config.distributedVirtualSwitch'))?.item.text('uuid');

export const isWhole = (place: Partial<Place>): place is Place =>
  Boolean(place.compute && place.pool && place.folder && place.datastores && place.networks);
