import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { sha256Of } from '../cache.ts';
import { bearerChallenge } from './challenge.ts';
import { Http } from './http.ts';
import { Repository } from './registry.ts';

type Handler = (url: URL, request: IncomingMessage, response: ServerResponse) => unknown;

async function listen(handler: Handler): Promise<string> {
  const server = createServer((request, response) => handler(new URL(request.url!, origin), request, response));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const origin: string = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return origin;
}

/** The repository of registry.invalid/app:1 at a mirror, for which there is a login. */
const at = <T>(mirror: string, work: (repository: Repository) => Promise<T>, actions?: 'pull,push') =>
  Http.use({ env: {}, signal: new AbortController().signal, attempts: 1 }, (http) => {
    const registryCredentials = { [new URL(mirror).host]: { username: 'ann', password: 'secret' } };
    const access = { mirrors: { registries: { '*': mirror } }, registryCredentials };
    return work(new Repository(http, 'registry.invalid/app:1', access, actions));
  });
const pull = (repository: Repository) => repository.pull('amd64', () => Promise.reject(new Error('It has no layer.')));

test.each([
  [
    'Bearer realm="a",service="b",scope="repository:c:pull,push"',
    { realm: 'a', service: 'b', scope: 'repository:c:pull,push' },
  ],
  ['Basic realm="bearer x", bearer Realm = a', { realm: 'a' }],
  ['Bearer realm="a", Basic realm="b"', { realm: 'a' }],
  ['Negotiate YQ==, Bearer error="a \\"b\\", c",realm="a"', { error: 'a "b", c', realm: 'a' }],
  ['Basic realm="Bearer"', undefined],
])('the challenge in %s is read', (header, parameters) => expect(bearerChallenge(header)).toEqual(parameters));

test.each(['', ',scope=""', ',scope="repository:app:pull"'])(
  'a push asks for the right to push, though the challenge ends in [%s] and none follows',
  async (scope) => {
    const origin = await listen(({ pathname, searchParams, origin: own }, { method, headers }, response) => {
      if (pathname === '/token') return response.end(JSON.stringify({ token: searchParams.getAll('scope').join('+') }));
      if (!headers.authorization)
        return response.writeHead(401, { 'www-authenticate': `Bearer realm="${own}/token"${scope}` }).end();
      return response
        .writeHead(method === 'HEAD' ? 404 : headers.authorization.includes('app:pull,push') ? 202 : 403)
        .end();
    });
    const upload = async (repository: Repository) => {
      await repository.ask('blobs/sha256:0', { method: 'HEAD' });
      return (await repository.ask('blobs/uploads/', { method: 'POST' })).status;
    };
    expect(await at(origin, upload, 'pull,push')).toBe(202);
  },
);

test('a registry that a gateway redirects to is logged in to anonymously', async () => {
  const seen: unknown[] = [];
  const target = await listen(({ pathname, searchParams, origin }, { headers }, response) => {
    seen.push(headers.authorization);
    if (pathname === '/token') return response.end(JSON.stringify({ token: searchParams.getAll('scope').join('+') }));
    const challenge = { 'www-authenticate': `Bearer realm="${origin}/token",scope="repository:team/app:pull"` };
    return response.writeHead(headers.authorization === 'Bearer repository:team/app:pull' ? 200 : 401, challenge).end();
  });
  const gateway = await listen(({ pathname }, { headers }, response) =>
    headers.authorization
      ? response.writeHead(307, { location: `${target}${pathname.replace('app', 'team/app')}` }).end()
      : response.writeHead(401, { 'www-authenticate': 'Basic realm="gateway"' }).end(),
  );
  await at(gateway, (repository) => repository.probe());
  expect(seen).toEqual([undefined, undefined, 'Bearer repository:team/app:pull']);
});

test('a mirror is told which registry is meant, and the plainest variant is taken', async () => {
  const documents = new Map<string, string>();
  const add = (value: object) => {
    const text = JSON.stringify(value);
    documents.set(`sha256:${sha256Of(text)}`, text);
    return { digest: `sha256:${sha256Of(text)}`, size: text.length };
  };
  const manifests = ['v3', undefined].map((variant) => {
    const platform = { os: 'linux', architecture: 'amd64', variant };
    return { ...add({ config: add(platform), layers: [] }), platform };
  });
  documents.set('1', JSON.stringify({ manifests }));
  const mirror = await listen(({ pathname, searchParams }, _, response) =>
    response
      .writeHead(searchParams.get('ns') === 'registry.invalid' ? 200 : 404)
      .end(documents.get(pathname.split('/').at(-1)!)),
  );
  expect(`sha256:${(await at(mirror, pull)).manifest.sha256}`).toBe(manifests[1]!.digest);
});

test("a refusal carries the registry's own reason", async () => {
  const errors = [{ code: 'TOOMANYREQUESTS', message: 'You have reached your pull rate limit.' }];
  const mirror = await listen((_url, _request, response) => response.writeHead(429).end(JSON.stringify({ errors })));
  await expect(at(mirror, pull)).rejects.toMatchObject({
    transient: true,
    finding: { evidence: [{ text: 'TOOMANYREQUESTS: You have reached your pull rate limit.' }] },
  });
});
