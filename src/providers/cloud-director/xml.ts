import { XMLParser } from 'fast-xml-parser';
import { escape, localName, unescape } from '../../guest/xml-text.ts';

/** Names keep their prefixes and children their order, so that a section can be sent back as it was read. */
export interface Element {
  readonly name: string;
  readonly attributes: Readonly<Record<string, string>>;
  readonly children: readonly (Element | string)[];
}

export const VCLOUD = 'http://www.vmware.com/vcloud/v1.5';
export const OVF = 'http://schemas.dmtf.org/ovf/envelope/1';
export const NAMESPACES = { xmlns: VCLOUD, 'xmlns:ovf': OVF } as const;

type Content = Element | string | number | boolean | undefined;

export const element = (name: string, attributes: Element['attributes'] = {}, ...content: Content[]): Element => ({
  name,
  attributes,
  children: content.flatMap((each) => (each === undefined ? [] : [typeof each === 'object' ? each : String(each)])),
});

/** An element that holds one value, or nothing when there is none. */
export const leaf = (name: string, value: Exclude<Content, Element>): Element | undefined =>
  value === undefined ? undefined : element(name, {}, value);

export const isNamed = (node: Element | string, name: string): node is Element =>
  typeof node !== 'string' && localName(node.name) === name;

/** The elements at a path such as `Children/Vm`. The server's prefixes differ by version, so they are not compared. */
export function all(root: Element | undefined, path: string): Element[] {
  let found = root ? [root] : [];
  for (const name of path.split('/'))
    found = found.flatMap(({ children }) => children.filter((child) => isNamed(child, name)));
  return found;
}

export const first = (root: Element | undefined, path: string): Element | undefined => all(root, path)[0];

export const textAt = (root: Element | undefined, path: string): string | undefined =>
  first(root, path)
    ?.children.filter((child) => typeof child === 'string')
    .join('');

export const numberAt = (root: Element | undefined, path: string): number => Number(textAt(root, path) ?? 0);

export const attribute = (node: Element | undefined, name: string): string =>
  Object.entries(node?.attributes ?? {}).find(([key]) => !key.startsWith('xmlns') && localName(key) === name)?.[1] ??
  '';

/** A copy in which `change` has replaced the elements at the path. */
export function edit(root: Element, path: string, change: (found: Element) => Element): Element {
  const [name = '', ...rest] = path.split('/');
  const visit = (child: Element): Element => (rest.length > 0 ? edit(child, rest.join('/'), change) : change(child));
  return { ...root, children: root.children.map((child) => (isNamed(child, name) ? visit(child) : child)) };
}

export const withText = (root: Element, path: string, value: string | number): Element =>
  edit(root, path, (found) => ({ ...found, children: [String(value)] }));

const parser = new XMLParser({
  preserveOrder: true,
  ignoreAttributes: false,
  attributeNamePrefix: '',
  ignoreDeclaration: true,
  ignorePiTags: true,
  parseTagValue: false,
  trimValues: false,
  // The library leaves numeric references alone, unless it is told to read HTML's names too.
  processEntities: false,
  cdataPropName: '#cdata',
});

type Parsed = Record<string, unknown>;

function fromParsed(node: Parsed): Element | string {
  if ('#text' in node) return unescape(String(node['#text']));
  if ('#cdata' in node) return (node['#cdata'] as Parsed[]).map((part) => part['#text']).join('');
  const name = Object.keys(node).find((key) => key !== ':@') ?? '';
  const attributes = Object.entries((node[':@'] ?? {}) as Record<string, string>);
  return {
    name,
    attributes: Object.fromEntries(attributes.map(([key, value]) => [key, unescape(value)])),
    children: (node[name] as Parsed[]).map(fromParsed),
  };
}

/** Undefined for text that is not well-formed XML. */
export function parseXml(text: string): Element | undefined {
  try {
    const nodes = (parser.parse(text, true) as Parsed[]).map(fromParsed);
    return nodes.find((node) => typeof node !== 'string');
  } catch {
    return undefined;
  }
}

function write(node: Element | string): string {
  if (typeof node === 'string') return node.trim() === '' && node.includes('\n') ? node : escape(node);
  const attributes = Object.entries(node.attributes).map(([key, value]) => ` ${key}="${escape(value)}"`);
  return `<${node.name}${attributes.join('')}>${node.children.map(write).join('')}</${node.name}>`;
}

export const writeXml = (root: Element): string => `<?xml version="1.0" encoding="UTF-8"?>\n${write(root)}`;
