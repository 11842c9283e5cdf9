import type { Location } from '../model/finding.ts';
import { describePath } from '../spec/fault.ts';
import { quoted } from '../util/text.ts';
import { isNull, type Path, plainValue, type YamlDocument, type YamlNode } from '../util/yaml.ts';
import { type Draft, Traced } from './draft.ts';
import type { Ledger, Weight } from './ledger.ts';

/** One document of a user's file, and which of its fields have been accounted for. */
export interface Source {
  readonly document: YamlDocument;
  readonly ledger: Ledger;
  /** Put before each path in messages, where a file has several documents: "VSphereMachineConfig/prod". */
  readonly title: string | undefined;
  readonly settled: Set<string>;
}

/** Some programs write 3 as 3.0, which Kubernetes takes. */
export const WHOLE_NUMBER = /^[-+]?\d{1,15}(\.0+)?$/;

const keyOf = (path: Path): string => JSON.stringify(path);

/**
 * A place in a user's file, which need not exist. Reading a value settles it, and whatever is still unsettled when the
 * importer ends is named in a warning. So no field can be dropped in silence.
 */
export class Field {
  readonly path: Path;
  readonly node: YamlNode | undefined;
  readonly #source: Source;

  constructor(source: Source, path: Path, node: YamlNode | undefined) {
    this.#source = source;
    this.path = path;
    this.node = node && !isNull(node) ? node : undefined;
  }

  /** It is in the file, and not null. */
  get present(): boolean {
    return this.node !== undefined;
  }

  /** It holds something other than null, "", {} and []. */
  get filled(): boolean {
    const { node } = this;
    return node?.kind === 'scalar' ? node.text !== '' : this.#children().some((child) => child.filled);
  }

  get location(): Location {
    return this.#source.document.locate(this.path);
  }

  get name(): string {
    const { title } = this.#source;
    if (this.path.length === 0) return title ?? 'The file';
    return title ? `${describePath(this.path)} of ${title}` : describePath(this.path);
  }

  /** The keys of a mapping, those with nothing after them too. Settles nothing. */
  get keys(): string[] {
    return this.node?.kind === 'map' ? [...this.node.entries.keys()] : [];
  }

  /** A field below this one, as in at('spec.clusterNetwork'). */
  at(dotted: string): Field {
    return dotted.split('.').reduce<Field>((field, key) => field.get(key), this);
  }

  /** For a key that may have dots in it. Like Go's decoder, it falls back on a key that differs in letter case. */
  get(key: string): Field {
    const entries = this.node?.kind === 'map' ? this.node.entries : undefined;
    const found = entries?.has(key) ? key : (this.keys.find((own) => own.toLowerCase() === key.toLowerCase()) ?? key);
    return new Field(this.#source, [...this.path, found], entries?.get(found)?.node);
  }

  /** This field if it is filled, or else the other. */
  or(other: Field): Field {
    return this.filled ? this : other;
  }

  items(): Field[] {
    if (this.node?.kind === 'list') return this.#children();
    return this.#mismatch('a list') ?? [];
  }

  entries(): [key: string, field: Field][] {
    if (this.node?.kind === 'map') return this.keys.map((key) => [key, this.get(key)]);
    return this.#mismatch('a mapping') ?? [];
  }

  /** The text as typed, without settling it. */
  peek(): string | undefined {
    return this.node?.kind === 'scalar' && this.node.text !== '' ? this.node.text : undefined;
  }

  /** As typed, so 1.20 stays "1.20". Empty text counts as left out. */
  text(): string | undefined {
    return this.node?.kind === 'scalar' ? this.settle().peek() : this.#mismatch('text');
  }

  integer(): number | undefined {
    const text = this.settle().peek();
    if (text !== undefined && WHOLE_NUMBER.test(text)) return Number(text);
    return this.filled ? this.#mismatch('a whole number') : undefined;
  }

  boolean(): boolean | undefined {
    const text = this.settle().peek();
    if (this.node?.kind === 'scalar' && typeof this.node.value === 'boolean') return this.node.value;
    if (text !== undefined && /^(true|false)$/i.test(text)) return /^t/i.test(text);
    return this.filled ? this.#mismatch('true or false') : undefined;
  }

  texts(): string[] {
    return this.items().flatMap((item) => item.text() ?? []);
  }

  /** A mapping of texts, such as labels. Here an empty value is kept. */
  textMap(): Record<string, string> {
    return Object.fromEntries(this.entries().map(([key, field]) => [key, field.text() ?? '']));
  }

  /** All of it, as Kubernetes would read it. */
  value(): unknown {
    this.settle();
    return this.node && plainValue(this.node);
  }

  /** A part of the native spec that was made from this field, so that a fault in it points here. */
  as(value: Draft): Traced {
    return new Traced(this, value);
  }

  /** Accounts for this field and all below it. For what was read another way, or means nothing, such as `status`. */
  settle(): this {
    this.#source.settled.add(keyOf(this.path));
    return this;
  }

  /** Says that it is not carried over, if it is filled. `why` is a clause: "Slipway has no autoscaler". */
  lose(weight: Weight, why: string, fix: string = 'Remove the field, or set this up by other means.'): void {
    if (!this.settle().filled) return;
    const message = `${this.name} is not carried over: ${why}.`;
    this.#source.ledger.lose(weight, { message, fix, location: this.location });
  }

  /** The source tool rejects it. `says` follows the field's name: "must be odd". */
  refuse(says: string, fix: string, code: Uppercase<string> = 'SOURCE_INVALID'): void {
    this.#source.ledger.refuse({ code, message: `${this.settle().name} ${says}.`, fix, location: this.location });
  }

  /** It is carried over, but differs in a way that the user should know of. */
  note(says: string, fix: string): void {
    const message = `${this.name} ${says}.`;
    this.#source.ledger.note({ code: 'FIELD_CHANGED', message, fix, location: this.location });
  }

  /** The topmost filled fields below this one that nothing has accounted for. */
  unsettled(): Field[] {
    if (this.#source.settled.has(keyOf(this.path)) || !this.filled) return [];
    if (!this.#isTouched()) return [this];
    return this.#children().flatMap((child) => child.unsettled());
  }

  #isTouched(): boolean {
    return this.#source.settled.has(keyOf(this.path)) || this.#children().some((child) => child.#isTouched());
  }

  #children(): Field[] {
    const { node, path } = this;
    if (node?.kind === 'list') return node.items.map((item, i) => new Field(this.#source, [...path, i], item));
    return this.keys.map((key) => this.get(key));
  }

  #mismatch(wanted: string): undefined {
    const { node } = this;
    if (!node) return undefined;
    const isShown = node.kind === 'scalar' && !wanted.startsWith('a l') && !wanted.startsWith('a m');
    const kinds = { list: 'a list', map: 'a mapping', scalar: 'a single value' };
    this.refuse(`must be ${wanted}, not ${isShown ? quoted(node.text) : kinds[node.kind]}`, `Write ${wanted}.`);
    return undefined;
  }
}
