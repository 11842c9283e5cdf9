import { createHash } from 'node:crypto';
import { once } from 'node:events';
import * as http from 'node:http';
import * as https from 'node:https';
import type { AddressInfo } from 'node:net';
import { buffer } from 'node:stream/consumers';

/** `before` and `after` say whether the service behind the proxy has acted on the call. */
export const FAULTS = ['throttle', 'fail-before', 'fail-after', 'drop-before', 'drop-after'] as const;
export type Fault = (typeof FAULTS)[number] | 'unavailable';

export interface Call {
  readonly method: string;
  readonly path: string;
  readonly body: string;
  /** The same for all calls that do the same to different objects: the method, the path without ids, a SOAP verb. */
  readonly kind: string;
}

/** Chooses a call's fault, if it is to have one. It may take its time, and so hold the call back. */
export type Rule = (call: Call) => Fault | undefined | Promise<Fault | undefined>;

const ANSWERS: Partial<Record<Fault, [number, http.OutgoingHttpHeaders?]>> = {
  throttle: [429, { 'retry-after': '1' }],
  unavailable: [503, { 'retry-after': '0' }],
  'fail-before': [503],
  'fail-after': [502],
};

/** Gives this share of all calls one of the faults. The same seed gives the nth call the same fate. */
export function atRandom(share: number, seed: number): Rule {
  let count = 0;
  return () => {
    const dice = createHash('sha256').update(`${seed} ${count++}`).digest();
    return dice.readUInt32BE() / 2 ** 32 < share ? FAULTS[dice.readUInt32BE(4) % FAULTS.length] : undefined;
  };
}

/** Gives the first call of each kind this fault. */
export function firstOfEachKind(fault: Fault): Rule {
  const seen = new Set<string>();
  return ({ kind }) => (seen.size < seen.add(kind).size ? fault : undefined);
}

function kindOf(method: string, path: string, body: string): string {
  const general = path.split('?')[0]!.replaceAll(/[^/]*(\d\d|-\d)[^/]*/g, '*');
  return `${method} ${general} ${/<(?:\w+:)?Body[^>]*>\s*<([\w:]+)/.exec(body)?.[1] ?? ''}`.trim();
}

/** Stands before a provider's services, and mistreats calls as `rule` says. It passes the Host header on as it came. */
export class FaultyProxy {
  rule: Rule | undefined;
  readonly calls: { readonly kind: string; readonly fault: Fault | undefined }[] = [];
  readonly #servers: http.Server[] = [];

  /** Returns `url` with the proxy's port in it. For HTTPS, `tls` is the certificate that the proxy is to show. */
  readonly front = async (url: string, tls?: { cert: string; key: string }): Promise<string> => {
    const target = new URL(url);
    if ((target.protocol === 'https:') !== Boolean(tls)) throw new Error('A certificate goes with HTTPS, and only so.');
    const handle: http.RequestListener = (request, response) =>
      void this.#handle(target, request, response).catch(() => response.destroy());
    const server = tls ? https.createServer({ cert: tls.cert, key: tls.key }, handle) : http.createServer(handle);
    this.#servers.push(server);
    await once(server.listen(0, target.hostname), 'listening');
    return url.replace(target.host, `${target.hostname}:${(server.address() as AddressInfo).port}`);
  };

  /** The calls that were mistreated. */
  get faults(): Fault[] {
    return this.calls.flatMap(({ fault }) => fault ?? []);
  }

  async stop(): Promise<void> {
    for (const server of this.#servers.splice(0)) {
      const closed = once(server.close(), 'close');
      server.closeAllConnections();
      await closed;
    }
  }

  async #handle(target: URL, request: http.IncomingMessage, response: http.ServerResponse) {
    const { method = 'GET', url: path = '/', headers } = request;
    const bytes = await buffer(request);
    const body = bytes.subarray(0, 2 ** 20).toString();
    const kind = kindOf(method, path, body);
    const fault = await this.rule?.({ method, path, body, kind });
    this.calls.push({ kind, fault });
    if (!fault || fault.endsWith('-after')) {
      const options = { host: target.hostname, port: target.port, method, path, headers, agent: false };
      const sent =
        target.protocol === 'https:' ? https.request({ ...options, rejectUnauthorized: false }) : http.request(options);
      const answer: http.IncomingMessage = (await once(sent.end(bytes), 'response'))[0];
      const content = await buffer(answer);
      if (!fault) {
        const { connection: _, ...passed } = answer.headers;
        return void response.writeHead(answer.statusCode!, passed).end(content);
      }
    }
    const [status, more] = ANSWERS[fault] ?? [];
    if (status) response.writeHead(status, { 'content-type': 'text/plain', ...more }).end(http.STATUS_CODES[status]);
    else response.destroy();
  }
}
