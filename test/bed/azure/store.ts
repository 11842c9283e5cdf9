/** A refusal, as Resource Manager words it. */
export class ArmError extends Error {
  readonly status: number;
  readonly code: string;
  readonly headers: Record<string, string>;

  constructor(status: number, code: string, message: string, headers: Record<string, string> = {}) {
    super(message);
    this.status = status;
    this.code = code;
    this.headers = headers;
  }
}

export function demand(holds: unknown, code: string, message: string, status = 400): asserts holds {
  if (!holds) throw new ArmError(status, code, message);
}

/** As on the wire. A subnet, a rule and the like are resources inside their parent's properties. */
export interface Resource {
  id: string;
  name: string;
  type?: string;
  location?: string;
  tags?: Record<string, string>;
  properties: any;
  [field: string]: any;
}

export const same = (a: string | undefined, b: string | undefined) => !!a && a.toLowerCase() === b?.toLowerCase();
export const topOf = (id: string) => id.split('/').slice(0, 9).join('/');
export const groupIdOf = (id: string) => id.split('/').slice(0, 5).join('/');
export const isBelow = (id: string, parent: string) => `${id}/`.toLowerCase().startsWith(`${parent}/`.toLowerCase());
/** Azure does this to the ids in some of its answers. */
export const shouting = (id: string) => id.replace(/(?<=\/resourceGroups\/)[^/]+/i, (name) => name.toUpperCase());

/** The ids that a value refers to. A part's own id is none. */
export function* referencesIn(value: any, isPart = true): Generator<string> {
  if (typeof value !== 'object' || value === null) return;
  if (!isPart && !value.properties?.provisioningState && value.id?.startsWith('/subscriptions/')) yield value.id;
  for (const inner of Object.values(value)) yield* referencesIn(inner, false);
}

export function partIn(top: Resource | undefined, id: string): Resource | undefined {
  const [collection, name] = id.split('/').slice(9);
  if (!top || !collection) return top;
  const [, parts = []] = Object.entries<any>(top.properties).find(([key]) => same(key, collection)) ?? [];
  return parts.find((part: Resource) => same(part.name, name));
}

/** All of a subscription: its resource groups, and the resources in them. */
export class Store {
  readonly #all = new Map<string, Resource>();

  get all(): Resource[] {
    return [...this.#all.values()];
  }

  get(id: string | undefined): Resource | undefined {
    return id ? partIn(this.#all.get(topOf(id).toLowerCase()), id) : undefined;
  }

  set(resource: Resource): void {
    this.#all.set(resource.id.toLowerCase(), resource);
  }

  delete(id: string): void {
    this.#all.delete(id.toLowerCase());
  }

  /** `type` is the last part of it, as `virtualMachines`. */
  ofType(type: string): Resource[] {
    return this.all.filter((each) => each.type?.toLowerCase().endsWith(`/${type.toLowerCase()}`));
  }

  /** The other resources that refer to this one, or to a part of it. */
  usersOf(id: string): Resource[] {
    return this.all.filter(
      (each) => !same(each.id, topOf(id)) && [...referencesIn(each)].some((reference) => isBelow(reference, id)),
    );
  }
}

/** What one type of resource does. All may throw an ArmError. */
export interface Kind {
  /** The collections of its properties whose items are resources. */
  readonly parts?: readonly string[];
  /** The code for deleting it, or one of its parts, while it is in use. */
  readonly inUse?: Readonly<Record<string, string>>;
  /** Checks and completes a PUT. */
  admit?(next: Resource, present: Resource | undefined): void;
  /** The slow half of a PUT. */
  provision?(resource: Resource): unknown;
  destroy?(resource: Resource): unknown;
  /** Adds what is derived to a copy. */
  view?(copy: Resource, query: URLSearchParams): void;
}
