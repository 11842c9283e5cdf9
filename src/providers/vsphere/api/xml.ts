import { XMLParser } from 'fast-xml-parser';
import { escape, localName, unescape } from '../../../guest/xml-text.ts';

/** Names one of vCenter's objects. */
export class Ref {
  readonly type: string;
  readonly id: string;

  constructor(type: string, id: string) {
    this.type = type;
    this.id = id;
  }
}

/** An element of an answer. Paths are written as vCenter's are: `backing.fileName`. */
export class Xml {
  readonly name: string;
  /** Its `xsi:type`. */
  readonly kind: string | undefined;
  readonly refType: string | undefined;
  readonly content: string;
  readonly children: readonly Xml[];

  constructor(name: string, parts: Partial<Pick<Xml, 'kind' | 'refType' | 'content' | 'children'>>) {
    this.name = name;
    this.kind = parts.kind;
    this.refType = parts.refType;
    this.content = parts.content ?? '';
    this.children = parts.children ?? [];
  }

  get asRef(): Ref {
    return new Ref(this.refType ?? '', this.content);
  }

  all(path: string): Xml[] {
    const step = (found: Xml[], name: string): Xml[] =>
      found.flatMap(({ children }) => children.filter((child) => child.name === name));
    return path.split('.').reduce(step, [this]);
  }

  get(path: string): Xml | undefined {
    return this.all(path)[0];
  }

  text(path: string): string | undefined {
    return this.get(path)?.content;
  }
}

const parser = new XMLParser({
  preserveOrder: true,
  ignoreAttributes: false,
  attributeNamePrefix: '',
  ignoreDeclaration: true,
  parseTagValue: false,
  processEntities: false,
  trimValues: false,
});

type Parsed = Record<string, unknown> & { '#text'?: string; ':@'?: Record<string, string> };

function elementsOf(nodes: readonly Parsed[]): Xml[] {
  return nodes.flatMap(({ ':@': attributes = {}, ...rest }) =>
    Object.entries(rest as Record<string, Parsed[]>)
      .filter(([name]) => name !== '#text')
      .map(([name, inner]) => {
        const kind = Object.entries(attributes).find(([key]) => key.endsWith(':type'))?.[1];
        const content = unescape(inner.map((node) => node['#text'] ?? '').join(''));
        return new Xml(localName(name), { kind, refType: attributes['type'], content, children: elementsOf(inner) });
      }),
  );
}

/** The document's children are its root elements. Text that is no XML has none. */
export function parseXml(text: string): Xml {
  try {
    return new Xml('', { children: elementsOf(parser.parse(text) as Parsed[]) });
  } catch {
    return new Xml('', {});
  }
}

export type Value = string | number | boolean | undefined | Ref | Xml | Fields | readonly Value[];

/** vCenter takes the fields only in the order of its schema, which is how they are written. `$kind` is the `xsi:type`. */
export interface Fields {
  readonly [field: string]: Value;
}

/** A simple value where the schema allows any. */
export const typed = (kind: 'string' | 'int', content: string): Xml => new Xml('', { kind: `xsd:${kind}`, content });

export function encode(name: string, value: Value): string {
  const element = (inner: string, kind?: Value, refType?: string): string =>
    `<${name}${refType ? ` type="${escape(refType)}"` : ''}${kind ? ` xsi:type="${escape(String(kind))}"` : ''}>${inner}</${name}>`;
  if (value === undefined) return '';
  if (typeof value !== 'object') return element(escape(String(value)));
  if (Array.isArray(value)) return value.map((each: Value) => encode(name, each)).join('');
  if (value instanceof Ref) return element(escape(value.id), undefined, value.type);
  if (value instanceof Xml) {
    const inner = value.children.map((child) => encode(child.name, child)).join('');
    return element(inner || escape(value.content), value.kind, value.refType);
  }
  const { $kind, ...fields } = value as Fields;
  return element(encodeFields(fields), $kind);
}

export const encodeFields = (fields: Fields): string =>
  Object.entries(fields)
    .map(([name, value]) => encode(name, value))
    .join('');
