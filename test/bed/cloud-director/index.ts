// A fake of VMware Cloud Director, which has no simulator. It refuses what the real service is known to refuse.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { type Backing, serverCertificate } from '../backed/index.ts';
import { catalog } from './catalog.ts';
import { gateway } from './gateway.ts';
import { lookups } from './lookups.ts';
import { type Answer, type Call, errorXml, Refusal, type Routes } from './protocol.ts';
import { cidrOf, newSite } from './site.ts';
import { Tasks } from './tasks.ts';
import { vApps } from './vapps.ts';
import { vms } from './vms.ts';

export type FakeCloudDirector = Awaited<ReturnType<typeof startCloudDirector>>;

let issued: ReturnType<typeof serverCertificate> | undefined;

function entrance(sessions: Set<string>): Routes {
  const open = (): string => {
    const token = randomUUID();
    sessions.add(token);
    return token;
  };
  return {
    'GET /api/versions': ({ site }) => ({
      xml: `<SupportedVersions xmlns="http://www.vmware.com/vcloud/versions">
        ${site.versions.map((version) => `<VersionInfo deprecated="false"><Version>${version}</Version></VersionInfo>`).join('')}
      </SupportedVersions>`,
    }),
    'POST /cloudapi/1.0.0/sessions'({ site, headers }) {
      const expected = Buffer.from(`${site.user}@${site.org.name}:${site.password}`).toString('base64');
      if (headers.authorization !== `Basic ${expected}`) return { status: 401 };
      return { headers: { 'x-vmware-vcloud-access-token': open() }, json: {} };
    },
    'POST /oauth/tenant/([^/]+)/token'({ site, headers, body }, org) {
      const form = new URLSearchParams(
        headers['content-type']?.startsWith('application/x-www-form-urlencoded') ? body.toString() : '',
      );
      if (
        org !== site.org.name ||
        form.get('grant_type') !== 'refresh_token' ||
        form.get('refresh_token') !== site.apiToken
      )
        return { status: 400, json: { error: 'invalid_grant', error_description: 'Invalid refresh token' } };
      return { json: { access_token: open(), token_type: 'Bearer' } };
    },
  };
}

function route(routes: Routes, line: string, call: Call): Answer | undefined {
  for (const [pattern, handle] of Object.entries(routes)) {
    const match = new RegExp(`^${pattern}$`).exec(line);
    if (match) return handle(call, ...match.slice(1).map(decodeURIComponent));
  }
  return undefined;
}

function checkAccept({ url, headers, site }: Call): void {
  if (!/^\/(cloud)?api\/(?!versions)/.test(url.pathname)) return;
  const [, type, version = ''] = /^application\/([^;]+);version=(.+)$/.exec(headers.accept ?? '') ?? [];
  const types = ['*', url.pathname.startsWith('/api') ? '*+xml' : 'json'];
  if (!types.includes(type ?? '') || !site.versions.includes(version))
    throw new Refusal(406, 'NOT_ACCEPTABLE', 'The request has an invalid accept header, or an unsupported version.');
}

/** With `closed`, only the gateway or a jump host leads into the networks. */
export async function startCloudDirector(backing: Backing, { closed = false } = {}) {
  const [site, tasks, sessions] = [newSite(), new Tasks(), new Set<string>()];
  for (const network of site.networks) await backing.addNetwork({ cidr: cidrOf(network), private: closed });
  const { ca, ...certificate } = (issued ??= serverCertificate());
  const open = entrance(sessions);
  const routes = { ...lookups, ...vApps, ...vms, ...catalog, ...gateway(site) };
  /** Each request as "METHOD /path", and the XML bodies among them. */
  const [requests, documents] = [[] as string[], [] as string[]];

  function answer(line: string, call: Call): Answer {
    checkAccept(call);
    const entered = route(open, line, call);
    if (entered) return entered;
    const token = call.headers.authorization?.replace(/^Bearer /, '') ?? '';
    if (!sessions.has(token)) return { status: 401 };
    if (line === 'DELETE /cloudapi/1.0.0/sessions/current') return (sessions.delete(token), { status: 204 });
    const routed = route(routes, line, call);
    if (routed) return routed;
    throw new Refusal(404, 'RESOURCE_NOT_FOUND', `There is no ${line}.`);
  }

  async function serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { headers } = request;
    const url = new URL(request.url ?? '', `https://${headers.host}`);
    const line = `${request.method} ${url.pathname}`;
    const body = await buffer(request);
    requests.push(line);
    if (headers['content-type']?.includes('+xml')) documents.push(body.toString());
    let result: Answer;
    try {
      result = answer(line, { site, tasks, backing, origin: url.origin, url, headers, body });
    } catch (error) {
      const refusal = error instanceof Refusal ? error : new Refusal(500, 'INTERNAL_SERVER_ERROR', String(error));
      const json = { minorErrorCode: refusal.code, message: refusal.message };
      result = {
        status: refusal.status,
        ...(url.pathname.startsWith('/cloudapi') ? { json } : { xml: errorXml(refusal) }),
      };
    }
    const type = result.xml === undefined ? 'application/json' : 'application/xml';
    response.writeHead(result.status ?? 200, { 'content-type': type, ...result.headers });
    response.end(result.xml ?? JSON.stringify(result.json));
  }

  const server = createServer(
    certificate,
    (request, response) => void serve(request, response).catch(() => response.destroy()),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const url = `https://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return {
    url,
    ca,
    certificate,
    /** The login, and a provider's fields for the site. */
    env: { VCD_USER: site.user, VCD_PASSWORD: site.password },
    provider: { server: url, ca, org: site.org.name, vdc: site.vdc.name, network: 'routed-1' },
    site,
    tasks,
    sessions,
    requests,
    documents,
    async stop(): Promise<void> {
      server.closeAllConnections();
      await new Promise((done) => server.close(done));
    },
  };
}
