import type { Location } from '../model/finding.ts';
import type { Path, YamlNode } from '../util/yaml.ts';

/** Where a part of the spec came from. */
export interface Origin {
  readonly name: string;
  readonly location: Location;
}

/** A field of the user's file. Put into a draft, it is copied as it stands, or left out if it is not filled. */
export interface Copy extends Origin {
  readonly node: YamlNode | undefined;
  readonly filled: boolean;
  settle(): unknown;
}

/** A native spec in the making: plain values, with fields and traced values among them. `undefined` is left out. */
export type Draft =
  undefined | null | string | number | boolean | Copy | Traced | readonly Draft[] | { readonly [key: string]: Draft };

export class Traced {
  readonly origin: Origin;
  readonly value: Draft;

  constructor(origin: Origin, value: Draft) {
    this.origin = origin;
    this.value = value;
  }
}

export interface Finished {
  readonly root: YamlNode;
  /** The origin of a field of the spec, or else of the nearest of its parents that has one. */
  originOf(path: Path): Origin | undefined;
}

const isCopy = (draft: object): draft is Copy => typeof (draft as Copy).settle === 'function';

export function finish(whole: Draft): Finished {
  const origins = new Map<string, Origin>();

  function build(draft: Draft, path: Path): YamlNode | undefined {
    if (draft === undefined) return undefined;
    if (typeof draft !== 'object' || draft === null) {
      return { kind: 'scalar', offset: 0, value: draft, text: String(draft) };
    }
    if (draft instanceof Traced) {
      if (draft.value !== undefined) origins.set(JSON.stringify(path), draft.origin);
      return build(draft.value, path);
    }
    if (isCopy(draft)) {
      draft.settle();
      if (draft.filled) origins.set(JSON.stringify(path), draft);
      return draft.filled ? draft.node : undefined;
    }
    if (Array.isArray(draft)) {
      const items: YamlNode[] = [];
      for (const item of draft as readonly Draft[]) {
        const node = build(item, [...path, items.length]);
        if (node) items.push(node);
      }
      return { kind: 'list', offset: 0, items };
    }
    const entries = Object.entries(draft).flatMap(([key, value]) => {
      const node = build(value, [...path, key]);
      return node ? [[key, { offset: 0, node }] as const] : [];
    });
    return { kind: 'map', offset: 0, entries: new Map(entries) };
  }

  const originOf = (path: Path): Origin | undefined =>
    origins.get(JSON.stringify(path)) ?? (path.length > 0 ? originOf(path.slice(0, -1)) : undefined);
  return { root: build(whole, []) ?? { kind: 'map', offset: 0, entries: new Map() }, originOf };
}

/** So that the spec does not show an empty list. */
export const some = <T>(items: readonly T[]): readonly T[] | undefined => (items.length > 0 ? items : undefined);

/** So that the spec does not show an empty mapping, and the defaults apply. */
export const unlessEmpty = <T extends object>(value: T): T | undefined =>
  Object.values(value).some((each) => each !== undefined) ? value : undefined;
