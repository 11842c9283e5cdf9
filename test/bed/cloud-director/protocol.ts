// What the fake's routes share: requests, refusals, filters and pages.
import type { IncomingHttpHeaders } from 'node:http';
import { type Element, parseXml, VCLOUD } from '../../../src/providers/cloud-director/xml.ts';
import type { Backing } from '../backed/index.ts';
import type { Json, Site } from './site.ts';
import type { Tasks } from './tasks.ts';

export interface Call {
  readonly site: Site;
  readonly tasks: Tasks;
  readonly backing: Backing;
  readonly origin: string;
  readonly url: URL;
  readonly headers: IncomingHttpHeaders;
  readonly body: Buffer;
}

export interface Answer {
  readonly status?: number;
  readonly headers?: Record<string, string>;
  readonly xml?: string;
  readonly json?: unknown;
}

/** `METHOD /path`, as a pattern whose groups are handed to the route. */
export type Routes = Record<string, (call: Call, ...groups: string[]) => Answer>;

export class Refusal extends Error {
  readonly status: number;
  readonly code: string;
  constructor(status: number, code: string, message: string) {
    super(message);
    this.status = status;
    this.code = code;
  }
}

export function demand(condition: unknown, message: string, code = 'BAD_REQUEST'): asserts condition {
  if (!condition) throw new Refusal(400, code, message);
}

/** Cloud Director does not tell what is missing from what is forbidden. */
export function found<T>(value: T | undefined): T {
  if (value) return value;
  const message =
    'Either you need some or all of the rights to perform the operation, or the target entity is invalid.';
  throw new Refusal(403, 'ACCESS_TO_RESOURCE_IS_FORBIDDEN', message);
}

export const escape = (text: unknown): string =>
  String(text).replaceAll('&', '&amp;').replaceAll('<', '&lt;').replaceAll('"', '&quot;').replaceAll('\n', '&#xA;');

export const attributes = (values: Json): string =>
  Object.entries(values)
    .flatMap(([key, value]) => (value === undefined ? [] : `${key}="${escape(value)}"`))
    .join(' ');

export const XMLNS = `xmlns="${VCLOUD}" xmlns:ovf="http://schemas.dmtf.org/ovf/envelope/1" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"`;

export const errorXml = ({ status, code, message }: Refusal): string =>
  `<Error ${XMLNS} ${attributes({ majorErrorCode: status, minorErrorCode: code, message })}/>`;

/** The children that an element may have, in the order that the server demands. */
const ORDER: Record<string, string> = {
  ComposeVAppParams: 'Description InstantiationParams SourcedItem AllEULAsAccepted',
  RecomposeVAppParams: 'Description InstantiationParams SourcedItem AllEULAsAccepted DeleteItem',
  SourcedItem:
    'Source VmGeneralParams VAppScopedLocalId InstantiationParams NetworkAssignment StorageProfile ComputePolicy',
  VmGeneralParams: 'Name Description NeedsCustomization RegenerateBiosUuid',
  ComputePolicy: 'VmPlacementPolicy VmSizingPolicy',
  NetworkConnectionSection: 'Info PrimaryNetworkConnectionIndex NetworkConnection',
  NetworkConnection:
    'NetworkConnectionIndex IpAddress IsConnected MACAddress IpAddressAllocationMode NetworkAdapterType',
  NetworkConfigSection: 'Info Link NetworkConfig',
  Configuration: 'IpScopes ParentNetwork FenceMode',
  GuestCustomizationSection: 'Info Enabled ComputerName',
  LeaseSettingsSection: 'Info DeploymentLeaseInSeconds StorageLeaseInSeconds',
  VirtualHardwareSection: 'Info System Item Link ExtraConfig',
  ProductSection: 'Info Product Property',
  Vm: 'Description VmSpecSection',
};

function checkOrder({ name, children }: Element): void {
  const allowed = ORDER[name.replace(/.*:/, '')]?.split(' ');
  let at = 0;
  for (const child of children) {
    if (typeof child === 'string') continue;
    at = allowed?.indexOf(child.name.replace(/.*:/, ''), at) ?? 0;
    demand(at >= 0, `cvc-complex-type.2.4.a: Invalid content was found starting with element '${child.name}'.`);
    checkOrder(child);
  }
}

export function xmlBody({ headers, body }: Call, type: string, root: string): Element {
  if (headers['content-type']?.split(';')[0] !== `application/vnd.vmware.vcloud.${type}+xml`)
    throw new Refusal(415, 'UNSUPPORTED_MEDIA_TYPE', `The body must be of the type ${type}.`);
  const document = parseXml(body.toString());
  demand(document?.name.replace(/.*:/, '') === root, `The body must be a ${root}.`);
  checkOrder(document);
  return document;
}

export function jsonBody({ headers, body }: Call, required: string, optional: string): Json {
  if (!headers['content-type']?.startsWith('application/json'))
    throw new Refusal(415, 'UNSUPPORTED_MEDIA_TYPE', 'The body must be JSON.');
  const value = JSON.parse(body.toString()) as Json;
  for (const key of required.split(' ')) demand(value[key] !== undefined, `The field ${key} is required.`);
  const known = `${required} ${optional}`.split(' ');
  for (const key of Object.keys(value)) demand(known.includes(key), `Unrecognized field "${key}".`);
  return value;
}

/** Applies `filter`, where ";" is and, and values are decoded only once. Each item is given with the values that it can be searched by. */
export function filtered<T>({ url }: Call, items: T[], fields: string, valuesOf: (item: T) => Json): T[] {
  const terms = (url.searchParams.get('filter')?.split(';') ?? []).map((term) => {
    const [, key = '', value = ''] = /^([\w.:]+)==([^,()]*)$/.exec(term) ?? [];
    demand(fields.split(' ').includes(key.replace(/:.*/, '')), `The filter "${term}" cannot be parsed.`);
    return [key, value] as const;
  });
  return items.filter((item) => terms.every(([key, value]) => String(valuesOf(item)[key]) === value));
}

export function paged<T>({ url, site }: Call, items: T[]): { page: number; pageSize: number; values: T[] } {
  const page = Number(url.searchParams.get('page') ?? 1);
  const asked = Number(url.searchParams.get('pageSize') ?? 25);
  demand(asked <= 128, 'The page size must be at most 128.');
  const pageSize = Math.min(asked, site.pageSize);
  demand(page === 1 || (page - 1) * pageSize < items.length, `Invalid parameter page: ${page} is out of range.`);
  return { page, pageSize, values: items.slice((page - 1) * pageSize, page * pageSize) };
}

export function jsonPage(call: Call, items: unknown[]): Answer {
  const page = paged(call, items);
  return { json: { resultTotal: items.length, pageCount: Math.ceil(items.length / page.pageSize), ...page } };
}
