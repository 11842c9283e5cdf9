import { type Item, walk } from './api/properties.ts';
import type { Soap } from './api/soap.ts';
import type { Ref } from './api/xml.ts';

const WANTED = {
  ManagedEntity: ['name', 'parent'],
  ComputeResource: ['datastore', 'network', 'host', 'resourcePool'],
  Datacenter: ['vmFolder'],
  Datastore: ['summary.freeSpace', 'summary.accessible', 'summary.maintenanceMode'],
  StoragePod: ['childEntity'],
  DistributedVirtualPortgroup: ['key', 'config.distributedVirtualSwitch'],
  DistributedVirtualSwitch: ['uuid'],
  OpaqueNetwork: ['summary'],
  VirtualMachine: ['summary.config.instanceUuid', 'summary.config.template'],
};

export interface Entity {
  readonly ref: Ref;
  /** With the escapes that vCenter stores, such as %2f for a slash. */
  readonly name: string;
  /** As govc writes it: /DC/vm/Folder. */
  readonly path: string;
  /** The nearest first. */
  readonly ancestors: readonly Entity[];
  readonly item: Item;
}

export const plainName = (name: string): string => name.replace(/%(2f|5c|25)/gi, (code) => decodeURIComponent(code));
export const isWithin = ({ ancestors }: Entity, outer: Entity): boolean => ancestors.includes(outer);
export const idsIn = ({ item }: Entity, property: string): string[] =>
  item.list(property).map(({ content }) => content);

/** Those that a name stands for: a whole path, the end of one, an id or a UUID, or else a pattern with `*`. */
export function matching<T extends Pick<Entity, 'ref' | 'path' | 'item'>>(
  given: string,
  candidates: readonly T[],
): T[] {
  const name = given.replace(/^\.\//, '').replace(/(?<=.)\/+$/, '');
  const literal = name.replace(/[.*+?^${}()|[\]\\]/g, '\\$&');
  const by = (pattern: string): T[] => {
    const expression = new RegExp(`${name.startsWith('/') ? '^' : '/'}${pattern}$`);
    return candidates.filter(({ path }) => expression.test(path) || expression.test(plainName(path)));
  };
  const byId = candidates.filter(({ ref, item }) =>
    [ref.id, `${ref.type}:${ref.id}`, item.text('summary.config.instanceUuid')].includes(name),
  );
  return [by(literal), byId, by(literal.replace(/(\\\*)+/g, '[^/]*'))].find((found) => found.length > 0) ?? [];
}

/** vCenter's inventory as it was at one moment. Names are resolved here, so that a wrong one can be given a near match. */
export class Catalog {
  readonly #entities = new Map<string, Entity>();

  constructor(items: readonly Item[]) {
    const byId = new Map(items.map((item) => [item.ref.id, item]));
    const entityOf = (item: Item): Entity => {
      const known = this.#entities.get(item.ref.id);
      if (known) return known;
      const above = byId.get(item.text('parent') ?? '');
      const parent = above && entityOf(above);
      const name = item.text('name') ?? item.ref.id;
      const isRoot = !item.text('parent') && item.ref.type === 'Folder';
      const path = isRoot ? '' : `${parent?.path ?? ''}/${name}`;
      const entity = { ref: item.ref, name, path, ancestors: parent ? [parent, ...parent.ancestors] : [], item };
      this.#entities.set(item.ref.id, entity);
      return entity;
    };
    items.forEach(entityOf);
  }

  static async read(soap: Soap, signal: AbortSignal): Promise<Catalog> {
    return new Catalog(await walk(soap, WANTED, signal));
  }

  get(id: string | undefined): Entity | undefined {
    return this.#entities.get(id ?? '');
  }

  ofType(...types: readonly string[]): Entity[] {
    return [...this.#entities.values()].filter(({ ref }) => types.includes(ref.type));
  }

  /** The compute cluster, or the lone host, that a resource pool is part of. */
  ownerOf(poolId: string | undefined): Entity | undefined {
    return this.get(poolId)?.ancestors.find(({ ref }) => ref.type.endsWith('ComputeResource'));
  }
}
