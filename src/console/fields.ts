import { button, choice, labelled } from './controls.ts';
import { type Child, fill, h, on } from './dom.ts';
import { words } from './format.ts';
import { prose, row } from './parts.ts';
import { child, isObject, item, listIn, objectIn, type Slot } from './slot.ts';

/** As much of JSON Schema as the spec's uses. */
export interface Schema {
  readonly type?: string | readonly string[];
  readonly description?: string;
  readonly default?: unknown;
  readonly enum?: readonly unknown[];
  readonly properties?: Readonly<Record<string, Schema>>;
  readonly additionalProperties?: Schema | boolean;
  readonly items?: Schema;
  readonly required?: readonly string[];
  readonly allOf?: readonly Schema[];
  readonly $ref?: string;
  readonly definitions?: Readonly<Record<string, Schema>>;
}

const is = ({ type = [] }: Schema, ...wanted: string[]): boolean => [type].flat().some((each) => wanted.includes(each));
const textOf = (value: unknown): string => (value === undefined || value === null ? '' : String(value));

function scalarControl(schema: Schema, slot: Slot): HTMLElement {
  const options = schema.enum ?? (schema.type === 'boolean' ? [true, false] : undefined);
  if (options) {
    const shown = (value: unknown): string => (value === true ? 'Yes' : value === false ? 'No' : String(value));
    const unset = schema.default === undefined ? 'Default' : `Default (${shown(schema.default)})`;
    return choice(
      [['', unset], ...options.map((each) => [String(each), shown(each)] as const)],
      textOf(slot.get()),
      (chosen) => slot.set(options.find((each) => String(each) === chosen)),
    );
  }
  const numeric = !is(schema, 'string');
  const input = h('input', {
    value: textOf(slot.get()),
    placeholder: textOf(schema.default),
    inputmode: numeric && 'numeric',
    spellcheck: 'false',
  });
  // What is not a number is sent as it is, for the server to refuse by name.
  return on(input, 'input', () => {
    const text = input.value.trim();
    slot.set(text === '' ? undefined : numeric && Number.isFinite(Number(text)) ? Number(text) : text);
  });
}

function area(
  text: string,
  placeholder: string,
  change: (text: string, element: HTMLTextAreaElement) => void,
): HTMLElement {
  const rows = String(Math.min(8, Math.max(2, text.split('\n').length)));
  return on(h('textarea', { rows, placeholder, spellcheck: 'false' }, text), 'input', (element) =>
    change(element.value, element),
  );
}

function linesControl(
  lines: readonly unknown[],
  placeholder: string,
  slot: Slot,
  read: (lines: string[]) => unknown,
): HTMLElement {
  return area(lines.join('\n'), placeholder, (text) => {
    const given = text
      .split('\n')
      .map((line) => line.trim())
      .filter(Boolean);
    slot.set(given.length > 0 ? read(given) : undefined);
  });
}

const jsonControl = (slot: Slot): HTMLElement =>
  area(JSON.stringify(slot.get(), null, 2) ?? '', 'JSON', (text, element) => {
    try {
      slot.set(text.trim() ? JSON.parse(text) : undefined);
      element.setCustomValidity('');
    } catch {
      element.setCustomValidity('This is not JSON.');
    }
  });

const isLine = (value: unknown): boolean => typeof value === 'string' && !value.includes('\n');
const pairOf = (line: string): string[] => /^(.*?)\s*=\s*(.*)$/.exec(line)?.slice(1) ?? [line, ''];

/** Its content is made when it is first opened: the whole spec has many hundreds of fields. */
export function folded(title: string, content: () => Child): HTMLElement {
  const place = h('div', { class: 'fields' });
  return on(
    h('details', { class: 'wide' }, h('summary', {}, title), place),
    'toggle',
    () => place.firstChild ?? fill(place, content()),
  );
}

/** Makes controls from the spec's JSON Schema. Each edits its own value, and leaves all others as they are. */
export class Fields {
  readonly #root: Schema;

  constructor(root: Schema) {
    this.#root = root;
  }

  /** The schema at a path below `from`, with its references followed. */
  at(from: Schema, ...[key, ...rest]: string[]): Schema {
    const target = from.$ref ? this.#root.definitions?.[from.$ref.replace('#/definitions/', '')] : undefined;
    const parts = [...(target ? [target] : []), ...(from.allOf ?? [])].map((part) => this.at(part));
    const schema: Schema = Object.assign({}, ...parts, from, { $ref: undefined, allOf: undefined });
    return key === undefined ? schema : this.at(schema.properties?.[key] ?? {}, ...rest);
  }

  /** The fields of an object. If `first` is given, the others are folded away. */
  of(schema: Schema, slot: Slot, first?: readonly string[]): Child {
    const keys = Object.keys(schema.properties ?? {});
    const some = (chosen: readonly string[], open: boolean): Child =>
      chosen
        .map((key) => this.field(words(key), this.at(schema, key), child(slot, key), open))
        .toSorted((a, b) => Number(a.matches('.wide')) - Number(b.matches('.wide')));
    if (!first?.length) return some(keys, false);
    const others = keys.filter((key) => !first.includes(key));
    return [
      some(
        keys.filter((key) => first.includes(key)),
        true,
      ),
      others.length > 0 && folded('More settings', () => some(others, false)),
    ];
  }

  field(title: string, schema: Schema, slot: Slot, open: boolean = false): HTMLElement {
    const { description, properties, additionalProperties: values } = schema;
    const items = schema.items && this.at(schema.items);
    const value = slot.get();
    const help = description && h('small', { class: 'wide' }, prose(description));
    const plain = (control: HTMLElement, hint: string = ''): HTMLElement =>
      labelled(title, control, `${description ?? ''} ${hint}`.trim());
    if (properties && (value === undefined || value === null || isObject(value)))
      return folded(title, () => [help, this.of(schema, slot)]);
    if (items && is(items, 'string') && listIn(slot).every(isLine)) {
      const usual = Array.isArray(schema.default) ? schema.default.join('\n') : '';
      return plain(
        linesControl(listIn(slot), usual, slot, (lines) => lines),
        'One on each line.',
      );
    }
    if (items?.properties && listIn(slot).every(isObject)) {
      const list = (): HTMLElement => this.list(title, slot, (each) => this.of(items, each, items.required));
      return open ? list() : folded(title, () => [help, list()]);
    }
    if (typeof values === 'object' && is(values, 'string') && Object.values(objectIn(slot)).every(isLine)) {
      const lines = Object.entries(objectIn(slot)).map((pair) => pair.join('='));
      return plain(
        linesControl(lines, '', slot, (given) => Object.fromEntries(given.map(pairOf))),
        'One `name=value` on each line.',
      );
    }
    if (!is(schema, 'string', 'integer', 'number', 'boolean') || (typeof value === 'object' && value !== null))
      return plain(jsonControl(slot));
    const isLong = textOf(value).includes('\n') || /\b(PEM|text)\b/.test(description ?? '');
    return plain(
      isLong && schema.type === 'string'
        ? area(textOf(value), '', (text) => slot.set(text || undefined))
        : scalarControl(schema, slot),
    );
  }

  list(title: string, slot: Slot, fieldsOf: (slot: Slot) => Child, adding: string = `Add to ${title}`): HTMLElement {
    const place = h('div', { class: 'stack wide' });
    const change = (values: unknown[], focus: string): void => {
      slot.set(values);
      draw();
      place.querySelector<HTMLElement>(focus)?.focus();
    };
    const draw = (): void => {
      const entries = listIn(slot).map((_, index) => {
        const name = `${title.replace(/s$/, '')} ${index + 1}`;
        const remove = button(
          `Remove ${name}`,
          () => change(listIn(slot).toSpliced(index, 1), ':scope > .row > button'),
          'small risky',
        );
        return h(
          'fieldset',
          {},
          h('legend', {}, name),
          h('div', { class: 'fields' }, fieldsOf(item(slot, index))),
          row(remove),
        );
      });
      const add = button(adding, () => change([...listIn(slot), {}], ':scope > fieldset:last-of-type input'), 'small');
      fill(place, entries, row(add));
    };
    draw();
    return place;
  }
}
