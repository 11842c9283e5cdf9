import { mkdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { Client, serveHere, tokenOf, twoTenants } from '../../test/bed/serve.ts';
import { ROUTES } from './index.ts';
import { Run } from './run.ts';

const SPEC = 'metadata: {name: till}\nspec: {provider: {local: {}}}';

/** Written out, so that a route's role cannot change, nor a route be added, unseen. */
const ACCESS: [route: string, role: string, allowed: number, body?: unknown][] = [
  ['GET /sign-in', 'public', 200],
  ['GET /sign-in/start', 'public', 404],
  ['GET /sign-in/callback', 'public', 404],
  ['GET /me', 'signed-in', 200],
  ['GET /openapi.json', 'signed-in', 200],
  ['GET /schema', 'signed-in', 200],
  ['GET /starters/:provider', 'signed-in', 200],
  ['GET /audit', 'operator', 200],
  ['GET /clusters', 'viewer', 200],
  ['GET /clusters/:cluster', 'viewer', 200],
  ['GET /clusters/:cluster/status', 'viewer', 200],
  ['GET /clusters/:cluster/diagnosis', 'viewer', 200],
  ['GET /clusters/:cluster/backups', 'viewer', 200],
  ['GET /clusters/:cluster/certificates', 'viewer', 200],
  ['GET /clusters/:cluster/spec', 'operator', 200],
  ['GET /clusters/:cluster/kubeconfig', 'operator', 200],
  ['GET /clusters/:cluster/bundle', 'operator', 200],
  ['POST /validations', 'operator', 200, { text: SPEC }],
  ['POST /plans', 'operator', 200, { source: { text: SPEC } }],
  ['POST /operations', 'operator', 202, { kind: 'backup', cluster: 'till' }],
  ['POST /clusters', 'operator', 422, SPEC],
  ['GET /operations', 'viewer', 200],
  ['GET /operations/:id', 'viewer', 200],
  ['GET /operations/:id/events', 'viewer', 200],
  ['POST /operations/:id/answer', 'operator', 409, { question: 'q', approve: true }],
  ['POST /operations/:id/cancel', 'operator', 409],
];
const OF_TENANTS = ACCESS.filter(([, role]) => role === 'viewer' || role === 'operator');

describe('with two tenants', () => {
  let server: Awaited<ReturnType<typeof serveHere>>;
  let id: string;
  const call = (client: Client, route: string, body?: unknown) => {
    const [method, path] = route.split(' ') as [string, string];
    return client.send(method, path.replace(':cluster', 'till').replace(':id', id).replace(':provider', 'ssh'), body);
  };
  const refusalOf = async (...given: Parameters<typeof call>) => {
    const { status, code } = await call(...given);
    return `${status} ${code}`;
  };

  beforeAll(async () => {
    server = await serveHere(twoTenants({ limits: { anonymousRequestsPerMinute: 1000 } }));
    await server.seed('shop', 'till');
    id = await server.as('shop-operator').start({ kind: 'stop', cluster: 'till' });
    await server.as('shop-viewer').ended(id);
  });
  afterAll(() => server.stop());

  test('the table has every route, and so has OpenAPI', async () => {
    const expected = ACCESS.map(([route, role]) => `${route} ${role}`).toSorted();
    expect(
      ROUTES.map(
        ({ method, path, access }) => `${method} ${path.replace('/tenants/:tenant', '')} ${access}`,
      ).toSorted(),
    ).toEqual(expected);
    const { json, bytes } = await server.as('shop-viewer', '').get('/openapi.json');
    const documented = Object.entries<any>(json.paths).flatMap(([path, methods]) =>
      Object.entries<any>(methods).map(
        ([method, { security, 'x-role': role }]) =>
          `${method.toUpperCase()} ${path.replace('/tenants/{tenant}', '').replace(/\{(\w+)\}/g, ':$1')} ${role ?? (security ? 'public' : 'signed-in')}`,
      ),
    );
    expect(documented.toSorted()).toEqual(expected);
    const references = [...String(bytes).matchAll(/"\$ref":"([^"]+)"/g)].map(([, reference]) => reference);
    expect(Object.keys(json.components.schemas).map((name) => `#/components/schemas/${name}`)).toEqual(
      expect.arrayContaining(references),
    );
  });

  test.each(ACCESS.filter((row) => !OF_TENANTS.includes(row)))('%s is %s', async (route, role, allowed) => {
    for (const token of [undefined, 'wrong'])
      expect((await call(new Client(server.url, token), route)).status).toBe(role === 'public' ? allowed : 401);
    expect((await call(server.as('bank-viewer', ''), route)).status).toBe(allowed);
  });

  test.each(OF_TENANTS)(
    '%s refuses no token, the wrong tenant and any role below %s',
    async (route, role, allowed, body) => {
      for (const token of [undefined, 'wrong', `${tokenOf('shop-operator')}x`])
        expect(await refusalOf(new Client(server.url, token, { tenant: 'shop' }), route, body)).toBe(
          '401 UNAUTHENTICATED',
        );
      for (const client of [
        server.as('bank-operator', 'shop'),
        server.as('bank-viewer', 'shop'),
        server.as('shop-operator', 'absent'),
      ])
        expect(await refusalOf(client, route, body)).toBe('403 TENANT_FORBIDDEN');
      const { code } = await call(server.as('shop-viewer'), route, body);
      expect(code).toBe(role === 'operator' ? 'ROLE_FORBIDDEN' : undefined);
      const { status, bytes } = await call(server.as(`shop-${role}`), route, body);
      expect(status, String(bytes)).toBe(allowed);
    },
  );

  test.each(OF_TENANTS.filter(([route]) => route.includes(':')))(
    "%s does not find another tenant's under its own name",
    async (route, _role, _allowed, body) => {
      expect((await call(server.as('bank-operator'), route, body)).status).toBe(404);
    },
  );

  test("a tenant's lists, plans and operations know nothing of another's cluster", async () => {
    const bank = server.as('bank-operator');
    expect((await bank.get('/clusters')).json.clusters).toEqual([]);
    expect((await bank.get('/operations')).json.operations).toEqual([]);
    expect((await bank.post('/plans', { cluster: 'till' })).code).toBe('CLUSTER_NOT_FOUND');
    for (const kind of ['apply', 'delete', 'backup', 'restore'])
      expect((await bank.post('/operations', { kind, cluster: 'till' })).code).toBe('CLUSTER_NOT_FOUND');
    expect((await bank.get(`/clusters/${encodeURIComponent('../../shop/clusters/till')}/kubeconfig`)).code).toBe(
      'INVALID_NAME',
    );
    expect((await server.as('bank-viewer', '').get('/me')).json.tenants).toMatchObject([
      { name: 'bank', role: 'viewer' },
    ]);
  });

  test('a viewer cannot have pods started', async () => {
    expect(await refusalOf(server.as('shop-viewer'), 'GET /clusters/till/diagnosis?probe=true')).toBe(
      '403 ROLE_FORBIDDEN',
    );
  });

  test('the audit log has changes, downloads and refusals, for their own tenant, and no token', async () => {
    await server.as('shop-operator').get('/clusters/till/kubeconfig');
    await server.as('bank-operator', 'shop').get('/clusters/till');
    const { entries } = (await server.as('shop-operator').get('/audit')).json;
    for (const entry of [
      {
        user: 'shop-operator',
        action: 'start-operation',
        outcome: 202,
        cluster: 'till',
        operation: id,
        detail: 'stop',
      },
      { user: 'shop-operator', action: 'operation-ended', outcome: 'failed', operation: id },
      { user: 'shop-operator', action: 'get-kubeconfig', outcome: 200, cluster: 'till', address: '127.0.0.1' },
      { user: 'bank-operator', action: 'get-cluster', outcome: 403 },
    ])
      expect(entries).toContainEqual(expect.objectContaining(entry));
    expect(JSON.stringify((await server.as('bank-operator').get('/audit')).json)).not.toContain('"tenant":"shop"');
    expect(readFileSync(join(server.home, 'server/audit.jsonl'), 'utf8')).not.toContain(tokenOf(''));
  });

  test('bad requests are named, and markup in them stays JSON', async () => {
    const shop = server.as('shop-operator');
    for (const body of [
      undefined,
      '{',
      [],
      { kind: 'explode' },
      { kind: 'apply' },
      { kind: 'delete', cluster: 'till', force: true },
      { kind: 'restore', cluster: 'till', backup: '../x' },
    ])
      expect(await refusalOf(shop, 'POST /operations', body)).toBe('400 REQUEST_INVALID');
    expect(await refusalOf(shop, 'GET /clusters/%zz')).toBe('400 REQUEST_INVALID');
    expect(await refusalOf(shop, 'GET /nothing')).toBe('404 NOT_FOUND');
    const { headers, json } = await shop.get(`/clusters/${encodeURIComponent('<img src=x>')}`);
    expect(json.error.message).toContain('<img src=x>');
    expect(headers.get('x-content-type-options')).toBe('nosniff');
    expect(headers.get('content-security-policy')).toContain("default-src 'self'");
  });
});

async function serve(settings: Record<string, unknown>, files?: Record<string, string>) {
  const server = await serveHere(twoTenants(settings), files);
  onTestFinished(server.stop);
  return server;
}

test('size and rate are limited, and neither a stranger nor another user uses up the allowance', async () => {
  const server = await serve({ limits: { bodyBytes: 1000, requestsPerMinute: 3, anonymousRequestsPerMinute: 2 } });
  const statuses = async (client: Client, count: number) => {
    const seen = [];
    while (seen.length < count) seen.push((await client.get('/clusters')).status);
    return seen;
  };
  expect(await statuses(new Client(server.url, 'wrong', { tenant: 'shop' }), 3)).toEqual([401, 401, 429]);
  expect(await statuses(server.as('shop-viewer'), 4)).toEqual([200, 200, 200, 429]);
  expect(Number((await server.as('shop-viewer').get('/clusters')).headers.get('retry-after'))).toBeGreaterThan(0);
  expect(await server.as('shop-operator').post('/validations', { text: '#'.repeat(1000) })).toMatchObject({
    status: 413,
    code: 'REQUEST_TOO_LARGE',
  });
});

test("no answer names a folder of the server's, or quotes a bug", async () => {
  const server = await serve({});
  await server.seed('shop', 'till');
  const shop = server.as('shop-operator');
  const commands = { before: [`ls ${server.home}`] };
  const spec = { provider: { ssh: {} }, controlPlane: { hosts: ['127.0.0.1'], commands } };
  const valid = await shop.post('/validations', { text: JSON.stringify({ metadata: { name: 'till' }, spec }) });
  expect(valid.json.spec.cluster.spec.controlPlane.commands).toMatchObject(commands);
  const answers = [
    (await shop.get('/clusters/absent')).json,
    (await shop.get('/clusters/till/status')).json,
    await shop.events(await shop.start({ kind: 'apply', cluster: 'till', yes: true })),
  ].map((each) => JSON.stringify(each));
  expect(answers[0]).toContain('no cluster named \\"absent\\" in <state>.');
  expect(answers.filter((text) => text.includes(server.directory))).toEqual([]);

  const reported: unknown[] = [];
  const run = new Run({ kind: 'stop', cluster: 'till', user: 'ann' });
  const outcome = await run.perform(
    () => Promise.reject(new TypeError('in /opt')),
    true,
    (bug) => reported.push(bug),
  );
  expect([outcome.failure?.error.message, reported.map(String)]).toEqual([
    'The server has failed.',
    ['TypeError: in /opt'],
  ]);
});

test('with no audit log, no kubeconfig is given and no operation started', async () => {
  const server = await serve({ auditLog: 'audit.jsonl' });
  await server.seed('shop', 'till');
  rmSync(join(server.directory, 'audit.jsonl'));
  mkdirSync(join(server.directory, 'audit.jsonl'));
  const shop = server.as('shop-operator');
  expect((await shop.get('/clusters/till/kubeconfig')).code).toBe('AUDIT_UNWRITABLE');
  expect((await shop.post('/operations', { kind: 'stop', cluster: 'till' })).code).toBe('AUDIT_UNWRITABLE');
  expect((await shop.get('/operations')).json.operations).toEqual([]);
  expect(server.reported.splice(0)).toMatchObject([{ code: 'AUDIT_UNWRITABLE' }]);
});

test.each([
  [/tenants\[0\].*"provider"/, { shop: { provider: ['ssh'] } }],
  [
    /tokens\[0\].roles.shoq: There is no such tenant/,
    { tokens: [{ name: 'ci', sha256: 'a'.repeat(64), roles: { shoq: 'viewer' } }] },
  ],
  [/Nobody has a role/, { tokens: [] }],
  [/variables.PATH/, { shop: { variables: { PATH: 'bin' } } }],
  [/files of the tenant shop would include .*state/, { shop: { files: '.' } }],
  [
    /files of the tenant shop would include .*password/,
    { shop: { files: 'keys' }, bank: { variables: { A: { file: 'keys/password' } } } },
  ],
  [/would include a part of the state directory/, { shop: { files: 'state/tenants' } }],
  [/would include .*audit/, { shop: { files: 'keys' }, auditLog: 'keys/audit.jsonl' }],
  [
    /would include .*client/,
    {
      shop: { files: 'keys' },
      oidc: { issuer: 'https://login.invalid', clientId: 'a', clientSecret: { file: 'keys/client' } },
    },
  ],
  [/ABSENT is not set/, { shop: { variables: { A: { env: 'ABSENT' } } } }],
])('a configuration is refused with %s', async (message, settings) => {
  await expect(serve(settings)).rejects.toThrow(message);
});

test("a tenant's folder may not hold the configuration, which has the others' variables", async () => {
  const starting = serveHere(
    twoTenants({ shop: { files: '.' } }),
    {},
    { SLIPWAY_HOME: join(tmpdir(), 'slipway-test-unmade') },
  );
  await expect(starting).rejects.toThrow(/would include .*server\.yaml/);
});
