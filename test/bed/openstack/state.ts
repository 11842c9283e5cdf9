import { randomUUID } from 'node:crypto';
import type * as z from 'zod';

export type Row = Record<string, any>;

export interface Call {
  readonly method: string;
  /** Below the service's root. */
  readonly path: string;
  readonly query: URLSearchParams;
  readonly body: any;
  /** Nova's, as 52 for 2.52. */
  readonly microversion: number;
}

export type Answer = [status: number, body?: unknown, headers?: Record<string, string>];
export type Route = [
  method: string,
  path: RegExp,
  handle: (call: Call, ...parts: string[]) => Answer | Promise<Answer>,
];

/** Each service wraps it in its own kind of body. */
export class Refusal extends Error {
  readonly status: number;
  readonly type: string;

  constructor(status: number, type: string, message: string) {
    super(message);
    this.status = status;
    this.type = type;
  }
}

export function refuse(status: number, type: string, message: string): never {
  throw new Refusal(status, type, message);
}

export function valid<T>(schema: z.ZodType<T>, input: unknown): T {
  const { data, error } = schema.safeParse(input);
  const issue = error?.issues[0];
  return issue ? refuse(400, 'HTTPBadRequest', `Invalid input for ${issue.path.join('/')}: ${issue.message}`) : data!;
}

export const byId = (rows: Row[], kind: string, id: string, status = 404): Row =>
  rows.find((row) => row.id === id) ?? refuse(status, `${kind}NotFound`, `${kind} ${id} could not be found.`);

export function drop(rows: Row[], doomed: (row: Row) => boolean): void {
  rows.splice(0, rows.length, ...rows.filter((row) => !doomed(row)));
}

/** What stands behind the servers. Without one they are only records, as with Nova's fake driver. */
export interface Hypervisor {
  create(server: Row, ports: Row[], image: Row): Promise<void>;
  power(server: Row, state: 'on' | 'off'): Promise<void>;
  destroy(server: Row): Promise<void>;
  console(server: Row): Promise<string>;
  /** Floating addresses, load balancers or security groups have changed. */
  rewire(): Promise<void>;
}

export const PROJECT = {
  id: 'a3f1c0de5b7e4d2f9c8b6a5d4e3f2a1b',
  name: 'lab',
  domain: { id: 'default', name: 'Default' },
};
export const OPERATOR = '0f9e8d7c6b5a49388271605f4e3d2c1b';

// prettier-ignore
const TABLES = [
  'networks', 'subnets', 'routers', 'ports', 'security_groups', 'security_group_rules', 'floatingips',
  'servers', 'server_groups', 'flavors', 'images', 'volumes', 'loadbalancers', 'listeners', 'pools', 'healthmonitors',
] as const;
export type Table = (typeof TABLES)[number];

export class State {
  readonly rows = Object.fromEntries(TABLES.map((table) => [table, [] as Row[]])) as Record<Table, Row[]>;
  /** The services' own defaults. */
  readonly quota: Record<string, number> = {
    instances: 10,
    cores: 20,
    ram: 51_200,
    server_groups: 10,
    server_group_members: 10,
    network: 100,
    subnet: 100,
    router: 10,
    port: 500,
    floatingip: 50,
    security_group: 10,
    security_group_rule: 100,
    volumes: 10,
    gigabytes: 1000,
    load_balancer: -1,
  };
  zones = ['nova', 'east'];
  keyPairs = ['ops'];
  volumeTypes = ['__DEFAULT__', 'fast'];
  hypervisors = 3;
  deletesSoftly = false;
  maxMicroversion = 100;
  hypervisor?: Hypervisor;
  url = '';
  /** Faults of the fake itself, which a test must not mistake for the cloud's. */
  readonly crashes: unknown[] = [];
  readonly #pending = new Set<Promise<void>>();
  readonly #pageSize: number;

  constructor(pageSize: number) {
    this.#pageSize = pageSize;
  }

  add(table: Table, fields: Row): Row {
    const created_at = new Date().toISOString().replace(/\.\d+/, '');
    const row = { id: randomUUID(), name: '', description: '', project_id: PROJECT.id, created_at, ...fields };
    this.rows[table].push(row);
    return row;
  }

  own(table: Table): Row[] {
    return this.rows[table].filter(({ project_id }) => project_id === PROJECT.id);
  }

  exceeds(resource: string, total: number): boolean {
    return this.quota[resource]! >= 0 && total > this.quota[resource]!;
  }

  /** Finishes an accepted call after its answer has gone out. */
  later(work: () => unknown): void {
    const done: Promise<void> = new Promise((resolve) => setTimeout(resolve, 15))
      .then(async () => void (await work()))
      .catch((error) => void this.crashes.push(error))
      .finally(() => this.#pending.delete(done));
    this.#pending.add(done);
  }

  async settled(): Promise<void> {
    while (this.#pending.size > 0) await Promise.all(this.#pending);
  }

  /** One page, with the link to the next as Nova, Neutron, Octavia and Cinder write it. */
  page(key: string, rows: Row[], { path, query }: Call, service: string): Row {
    const marker = query.get('marker');
    const start = marker ? rows.indexOf(byId(rows, 'Marker', marker, service === 'network' ? 404 : 400)) + 1 : 0;
    const items = rows.slice(start, start + this.#pageSize);
    if (items.length < this.#pageSize) return { [key]: items };
    const next = new URLSearchParams(query);
    next.set('marker', items.at(-1)!.id);
    return { [key]: items, [`${key}_links`]: [{ rel: 'next', href: `${this.url}/${service}${path}?${next}` }] };
  }
}

/** Exact matches on a resource's own fields. Another filter is refused. */
export function filtered(rows: Row[], query: URLSearchParams, known: readonly string[]): Row[] {
  const keys = [...new Set(query.keys())].filter((key) => key !== 'marker' && key !== 'limit');
  const unknown = keys.find((key) => !known.includes(key));
  if (unknown) refuse(400, 'HTTPBadRequest', `['${unknown}'] is invalid attribute for filtering`);
  const has = (row: Row, key: string, value: string) =>
    key === 'fixed_ips'
      ? row.fixed_ips.some(
          (ip: Row) => value === `ip_address=${ip.ip_address}` || value === `subnet_id=${ip.subnet_id}`,
        )
      : String(row[key]) === (typeof row[key] === 'boolean' ? value.toLowerCase() : value);
  return rows.filter((row) => keys.every((key) => query.getAll(key).some((value) => has(row, key, value))));
}
