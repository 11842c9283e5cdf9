import { isAlias, isMap, isScalar, isSeq, type ParsedNode, type Scalar, type YAMLMap } from 'yaml';
import { refuseOnErrors } from '../model/error.ts';
import type { Finding, Location } from '../model/finding.ts';
import { decodeText, describeSize, fileError, quoted, tooLarge } from './text.ts';
import { parseSyntax, type Syntax, tooDeep } from './yaml-syntax.ts';

export { byPosition } from './yaml-syntax.ts';

export type Path = readonly (string | number)[];

export interface YamlLimits {
  /** Of the file, and again of the text that its aliases repeat. */
  readonly maxBytes: number;
  readonly maxDepth: number;
  /** How many values aliases may repeat, over the whole file. */
  readonly maxAliasedValues: number;
  /** Lets a repeated key replace the earlier one, as Kubernetes' lenient readers do. */
  readonly lastKeyWins?: boolean;
}

export const MANIFEST_LIMITS: YamlLimits = { maxBytes: 32 * 2 ** 20, maxDepth: 200, maxAliasedValues: 500_000 };

/** A value with aliases and merge keys resolved. A scalar keeps its `text`, for callers who know that they want text. */
export type YamlNode = { readonly offset: number } & (
  | { readonly kind: 'scalar'; readonly value: string | number | boolean | null; readonly text: string }
  | { readonly kind: 'list'; readonly items: readonly YamlNode[] }
  | { readonly kind: 'map'; readonly entries: ReadonlyMap<string, Entry> }
);

interface Entry {
  readonly offset: number;
  readonly node: YamlNode;
}

export interface YamlDocument {
  readonly root: YamlNode;
  /** The document as Kubernetes would read it. */
  readonly value: unknown;
  /** Where the field or item is, or else the nearest of its parents that the file has. */
  locate(path: Path): Location;
}

export interface YamlFile {
  readonly documents: YamlDocument[];
  /** Errors that did not stop the reading: duplicate keys. */
  readonly findings: Finding[];
  /** Smart quotes and non-breaking spaces in unquoted text: legal, but seldom meant. */
  readonly lookalikes: Finding[];
}

/** The documents of a YAML or JSON file, without the empty ones. Throws on any error. */
export function parseYaml(input: Uint8Array | string, file: string, limits = MANIFEST_LIMITS): YamlDocument[] {
  const { documents, findings } = readYaml(input, file, limits);
  refuseOnErrors(findings, { badInput: true });
  return documents;
}

/** Like parseYaml, for a caller who reports its own findings together with the file's. */
export function readYaml(input: Uint8Array | string, file: string, limits: YamlLimits): YamlFile {
  if (Buffer.byteLength(input) > limits.maxBytes) throw tooLarge(file, limits.maxBytes);
  const { documents, at, lookalikes } = parseSyntax(decodeText(input, file), file, limits.maxDepth);
  const resolver = new Resolver(at, limits);
  const roots = documents.map(({ contents }) => resolver.document(contents));
  return {
    documents: roots
      .filter((root) => !isNull(root))
      .map((root) => ({ root, value: plainValue(root), locate: (path) => at(offsetOf(root, path)) })),
    findings: resolver.findings,
    lookalikes,
  };
}

export const isNull = (node: YamlNode): boolean => node.kind === 'scalar' && node.value === null;

export function plainValue(node: YamlNode): unknown {
  if (node.kind === 'scalar') return node.value;
  if (node.kind === 'list') return node.items.map(plainValue);
  return Object.fromEntries([...node.entries].map(([key, entry]) => [key, plainValue(entry.node)]));
}

function offsetOf(node: YamlNode, [step, ...rest]: Path, offset = node.offset): number {
  const item = node.kind === 'list' && typeof step === 'number' ? node.items[step] : undefined;
  if (item) return offsetOf(item, rest);
  const entry = node.kind === 'map' && step !== undefined ? node.entries.get(String(step)) : undefined;
  return entry ? offsetOf(entry.node, rest, entry.offset) : offset;
}

function scalarNode({ value, source, range }: Scalar.Parsed): YamlNode {
  // The library takes "." and "e3" for numbers, and JSON has no infinity.
  const fits = value === null || typeof value === 'boolean' || (typeof value === 'number' && Number.isFinite(value));
  return { kind: 'scalar', offset: range[0], value: fits ? value : source, text: source };
}

interface Extent {
  values: number;
  characters: number;
  depth: number;
}

/** An alias shares its anchor's node and adds up its extent, so a bomb is refused without being expanded. */
class Resolver {
  readonly findings: Finding[] = [];
  readonly #at: Syntax['at'];
  readonly #limits: YamlLimits;
  readonly #anchors = new Map<string, { node: YamlNode; extent: Extent }>();
  readonly #aliased = { values: 0, characters: 0 };

  constructor(at: Syntax['at'], limits: YamlLimits) {
    this.#at = at;
    this.#limits = limits;
  }

  document(contents: ParsedNode | null): YamlNode {
    this.#anchors.clear();
    return this.#node(contents, 0, { values: 0, characters: 0, depth: 0 });
  }

  #node(source: ParsedNode | null, offset: number, parent: Extent): YamlNode {
    if (source === null) return { kind: 'scalar', offset, value: null, text: '' };
    const { node, extent } = isAlias(source) ? this.#alias(source.source, source.range[0]) : this.#written(source);
    if (extent.depth > this.#limits.maxDepth) throw tooDeep(this.#at(source.range[0]), this.#limits.maxDepth);
    if (source.anchor) this.#anchors.set(source.anchor, { node, extent });
    parent.values += extent.values;
    parent.characters += extent.characters;
    parent.depth = Math.max(parent.depth, extent.depth + 1);
    return node;
  }

  #written(source: ParsedNode): { node: YamlNode; extent: Extent } {
    const offset = source.range[0];
    if (isScalar(source)) {
      return { node: scalarNode(source), extent: { values: 1, characters: source.source.length, depth: 0 } };
    }
    const extent = { values: 1, characters: 0, depth: 1 };
    if (isMap(source)) return { node: { kind: 'map', offset, entries: this.#entries(source, extent) }, extent };
    const items = isSeq(source) ? source.items.map((item) => this.#node(item, offset, extent)) : [];
    return { node: { kind: 'list', offset, items }, extent };
  }

  #alias(name: string, offset: number): { node: YamlNode; extent: Extent } {
    const target = this.#anchors.get(name);
    if (!target) {
      throw fileError(
        'YAML_ALIAS',
        this.#at(offset),
        'This value begins with "*", which marks an alias, but no finished anchor of that name comes before it.',
        'Define the anchor (&name) earlier and outside this value. If the value is text, put it in quotes.',
      );
    }
    const { maxAliasedValues, maxBytes } = this.#limits;
    this.#aliased.values += target.extent.values;
    this.#aliased.characters += target.extent.characters;
    if (this.#aliased.values > maxAliasedValues || this.#aliased.characters > maxBytes) {
      throw fileError(
        'YAML_ALIAS_LIMIT',
        this.#at(offset),
        `Aliases repeat more than the limit of ${maxAliasedValues} values or ${describeSize(maxBytes)} of text.`,
        'Use fewer aliases, above all to values that hold aliases themselves.',
      );
    }
    return { node: { ...target.node, offset }, extent: target.extent };
  }

  #entries(source: YAMLMap.Parsed, extent: Extent): Map<string, Entry> {
    const entries = new Map<string, Entry>();
    const merged: YamlNode[] = [];
    for (const pair of source.items) {
      const key = this.#node(pair.key, source.range[0], extent);
      const { offset } = key;
      if (key.kind !== 'scalar') {
        const fix = 'If this is a template such as {{ name }}, render it first. If it is text, put it in quotes.';
        throw fileError('YAML_SYNTAX', this.#at(offset), 'A mapping or list stands where a key should be.', fix);
      }
      const node = this.#node(pair.value, offset, extent);
      const first = entries.get(key.text);
      if (key.text === '<<' && isScalar(pair.key) && pair.key.type === 'PLAIN') {
        for (const item of node.kind === 'list' ? node.items : [node]) merged.push(item);
      } else if (first && !this.#limits.lastKeyWins) {
        const message = `${quoted(key.text)} is given twice, first on line ${this.#at(first.offset).line}.`;
        const fix = 'Remove one, or join the two. In a list, begin each item with "- ".';
        this.findings.push(fileError('YAML_DUPLICATE_KEY', this.#at(offset), message, fix).finding);
      } else entries.set(key.text, { offset, node });
    }
    for (const other of merged) {
      if (other.kind !== 'map') {
        throw fileError(
          'YAML_SYNTAX',
          this.#at(other.offset),
          '"<<" can only merge mappings.',
          'Point it at a mapping.',
        );
      }
      for (const [key, entry] of other.entries) if (!entries.has(key)) entries.set(key, entry);
    }
    return entries;
  }
}
