import assert from 'node:assert/strict';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { Agent, fetch, type Response } from 'undici';
import { expect } from 'vitest';
import { stringify } from 'yaml';
import { desiredRecord } from '../../src/operations/desired.ts';
import { errorBody, streamItem } from '../../src/server/answers.ts';
import { readConfig } from '../../src/server/config.ts';
import { digestOf } from '../../src/server/identity.ts';
import { ROUTES, startServer } from '../../src/server/index.ts';
import { Tenant } from '../../src/server/tenant.ts';
import { parseSpec } from '../../src/spec/load.ts';
import type { Cli } from './cli.ts';

export interface Reply {
  readonly status: number;
  readonly headers: Response['headers'];
  readonly bytes: Buffer;
  readonly json: any;
  /** Of the error. */
  readonly code: string | undefined;
}

/** Holds every answer in JSON to the schema that OpenAPI gives for it, with no field left over. */
export class Client {
  readonly url: string;
  readonly token: string | undefined;
  readonly #base: string;
  readonly #ca: string | undefined;

  constructor(url: string, token?: string, { tenant, ca }: { tenant?: string; ca?: string } = {}) {
    this.url = url;
    this.token = token;
    this.#base = tenant ? `/tenants/${tenant}` : '';
    this.#ca = ca;
  }

  open(method: string, path: string, body?: unknown, headers: Record<string, string> = {}): Promise<Response> {
    return fetch(`${this.url}/api/v1${this.#base}${path}`, {
      method,
      redirect: 'manual',
      headers: { ...(this.token && { authorization: `Bearer ${this.token}` }), ...headers },
      body: body === undefined || typeof body === 'string' || Buffer.isBuffer(body) ? body : JSON.stringify(body),
      ...(this.#ca && { dispatcher: new Agent({ connect: { ca: this.#ca } }) }),
    });
  }

  async send(...call: Parameters<Client['open']>): Promise<Reply> {
    const response = await this.open(...call);
    const { status, headers } = response;
    const bytes = Buffer.from(await response.arrayBuffer());
    const json = headers.get('content-type')?.startsWith('application/json') ? JSON.parse(String(bytes)) : undefined;
    const called = `${call[0]} ${this.#base}${call[1].replace(/\?.*/, '')}`;
    const route = ROUTES.find(({ method, path }) =>
      new RegExp(`^${method} ${path.replace(/:\w+/g, '[^/]+')}$`).test(called),
    );
    const schema = status >= 400 ? errorBody : route?.answer;
    if (schema) assert.deepEqual(schema.parse(json), json);
    return { status, headers, bytes, json, code: json?.error?.code };
  }

  get(path: string): Promise<Reply> {
    return this.send('GET', path);
  }

  post(path: string, body?: unknown): Promise<Reply> {
    return this.send('POST', path, body);
  }

  /** Reads an operation's events until the stream ends, or `until` holds for one. */
  async events(id: string, until: (item: any) => unknown = () => false, after?: number): Promise<any[]> {
    const response = await this.open(
      'GET',
      `/operations/${id}/events`,
      undefined,
      after ? { 'last-event-id': String(after) } : {},
    );
    assert.match(response.headers.get('content-type') ?? '', /^text\/event-stream/);
    const items = [];
    let rest = '';
    for await (const text of response.body!.pipeThrough(new TextDecoderStream())) {
      const blocks = (rest + text).split('\n\n');
      rest = blocks.pop()!;
      for (const block of blocks.filter((each) => !each.startsWith(':'))) {
        const [, number, data] = /^id: (\d+)\ndata: (.*)$/s.exec(block)!;
        items.push({ id: Number(number), ...streamItem.parse(JSON.parse(data!)) });
        if (until(items.at(-1))) return items;
      }
    }
    return items;
  }

  async start(request: object): Promise<string> {
    const { status, json } = await this.post('/operations', request);
    assert.equal(status, 202, JSON.stringify(json));
    return json.id;
  }

  /** The operation once it waits for an answer, or has ended. */
  async asked(id: string): Promise<any> {
    return (await this.events(id, ({ operation }) => operation?.question)).at(-1).operation;
  }

  async ended(id: string): Promise<any> {
    return (await this.events(id)).at(-1).operation;
  }

  /** Runs an operation that must succeed, and gives its result. */
  async operate(request: object): Promise<any> {
    const { failure, result } = await this.ended(await this.start(request));
    assert.equal(failure, null, JSON.stringify(failure));
    return result;
  }
}

export const tokenOf = (name: string): string => `the-token-of-${name}`;

/** The tenants `shop` and `bank`, each with the tokens TENANT-viewer and TENANT-operator. */
export function twoTenants({ shop = {}, bank = {}, ...rest }: Record<string, unknown> = {}): object {
  const tokens = ['shop', 'bank'].flatMap((tenant) =>
    ['viewer', 'operator'].map((role) => {
      const name = `${tenant}-${role}`;
      return { name, sha256: digestOf(tokenOf(name)), roles: { [tenant]: role } };
    }),
  );
  return {
    tenants: [
      { name: 'shop', ...(shop as object) },
      { name: 'bank', ...(bank as object) },
    ],
    tokens,
    ...rest,
  };
}

/** The server in this process, on loopback. It can start no program, since it has no PATH. */
export async function serveHere(settings: object, files: Record<string, string> = {}, variables: object = {}) {
  const directory = mkdtempSync(join(tmpdir(), 'slipway-test-'));
  for (const [name, text] of Object.entries({ ...files, 'server.yaml': stringify(settings) })) {
    mkdirSync(dirname(join(directory, name)), { recursive: true });
    writeFileSync(join(directory, name), text);
  }
  const home = join(directory, 'state');
  const env = { PATH: join(directory, 'bin'), HOME: directory, SLIPWAY_HOME: home, ...variables };
  const remove = () => rmSync(directory, { recursive: true, force: true });
  try {
    const configFile = join(directory, 'server.yaml');
    const config = await readConfig(configFile);
    const reported: unknown[] = [];
    const { url, close } = await startServer({
      config,
      configFile,
      env,
      host: '127.0.0.1',
      port: 0,
      report: (error) => reported.push(error),
    });
    return {
      url,
      directory,
      home,
      /** What went to the server's log. Any that are left fail `stop`. */
      reported,
      as: (name: string, tenant = name.split('-')[0]) => new Client(url, tokenOf(name), { tenant }),
      /** Stores a cluster whose creation has not begun. Its host is a port of loopback, with no key to log in with. */
      async seed(tenant: string, name: string): Promise<void> {
        const context = await new Tenant(
          config.tenants.find((each) => each.name === tenant)!,
          env,
        ).context();
        const hosts = [{ address: '127.0.0.1', port: Number(new URL(url).port) }];
        const text = stringify({ metadata: { name }, spec: { provider: { ssh: {} }, controlPlane: { hosts } } });
        const { record } = await desiredRecord(context, { spec: parseSpec(text, 'cluster.yaml') }, undefined);
        const lock = await context.store.lock(name, 'test');
        await lock.write(
          {
            ...record,
            infrastructure: { routesPodTraffic: false, endpoint: { host: '127.0.0.1', port: hosts[0]!.port } },
          } as any,
          undefined,
        );
        await lock.release();
      },
      async stop(): Promise<void> {
        await close();
        remove();
        expect(reported).toEqual([]);
      },
    };
  } catch (error) {
    remove();
    throw error;
  }
}

/** The built `slipway serve`, once it listens. */
export async function serveProgram(cli: Cli, ...args: string[]) {
  const running = cli.start('serve', '--port=0', '-o', 'json', ...args);
  const failed = running.done.then(({ stderr, stdout }) => Promise.reject(new Error(`It ended:\n${stdout}${stderr}`)));
  const [line] = await Promise.race([once(running.child.stdout!, 'data'), failed]);
  const { url, token } = JSON.parse(line);
  expect(url, line).toBeDefined();
  const stop = (signal: NodeJS.Signals = 'SIGTERM') => {
    running.child.kill(signal);
    return running.done;
  };
  return { url: url as string, token: token as string, stop };
}
