import { createHash, generateKeyPairSync, type KeyObject } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { SignJWT, UnsecuredJWT } from 'jose';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { serverCertificate } from '../../test/bed/backed/certificate.ts';
import { Client, serveHere, twoTenants } from '../../test/bed/serve.ts';

const [keys, strangers] = [0, 1].map(() => generateKeyPairSync('ec', { namedCurve: 'P-256' }));
const tls = serverCertificate();
const CONSOLE = 'https://slipway.example.com';
let issuer: string;
/** The parameters of the authorization that the code `good` stands for. */
let authorized: Record<string, string> = {};

const claimsOf = (more: object) => ({
  iss: issuer,
  aud: 'slipway',
  exp: Date.now() / 1000 + 300,
  email: 'ann@example.com',
  ...more,
});
const sign = (more: object = {}, key: KeyObject | Uint8Array = keys!.privateKey, alg = 'ES256') =>
  new SignJWT(claimsOf(more)).setProtectedHeader({ alg }).sign(key);

const provider = createServer(tls, async (request, response) => {
  const send = (value: object, status = 200) => response.writeHead(status).end(JSON.stringify(value));
  if (request.url === '/keys') return send({ keys: [keys!.publicKey.export({ format: 'jwk' })] });
  if (request.url === '/.well-known/openid-configuration')
    return send({
      issuer,
      jwks_uri: `${issuer}/keys`,
      authorization_endpoint: `${issuer}/authorize`,
      token_endpoint: `${issuer}/token`,
    });
  const form = new URLSearchParams(await text(request));
  const isGood =
    request.headers.authorization === `Basic ${btoa('slipway:open%20sesame')}` &&
    form.get('code') === 'good' &&
    form.get('redirect_uri') === authorized.redirect_uri &&
    createHash('sha256')
      .update(form.get('code_verifier') ?? '')
      .digest('base64url') === authorized.code_challenge;
  return isGood ? send({ id_token: await sign({ nonce: authorized.nonce }) }) : send({ error: 'invalid_grant' }, 400);
});

function serve(more: object = {}) {
  const oidc = {
    issuer,
    clientId: 'slipway',
    clientSecret: { file: 'secret' },
    caFile: 'ca.pem',
    usernameClaim: 'email',
    users: { 'ann@example.com': { shop: 'viewer' } },
    groups: { platform: { shop: 'operator', bank: 'viewer' } },
    ...more,
  };
  return serveHere(twoTenants({ url: CONSOLE, oidc }), { 'ca.pem': tls.ca, secret: 'open sesame\n' });
}

let server: Awaited<ReturnType<typeof serve>>;
beforeAll(async () => {
  await once(provider.listen(0, '127.0.0.1'), 'listening');
  issuer = `https://127.0.0.1:${(provider.address() as AddressInfo).port}`;
  server = await serve();
});
afterAll(async () => {
  await server.stop();
  provider.close().closeAllConnections();
});

const me = (token: string) => new Client(server.url, token).get('/me');

test('roles come from the user and the groups, and the higher counts', async () => {
  const rolesOf = async (claims: object) =>
    (await me(await sign(claims))).json.tenants.map(({ name, role }: any) => `${name} ${role}`);
  expect(await rolesOf({})).toEqual(['shop viewer']);
  expect(await rolesOf({ groups: ['other', 'platform'] })).toEqual(['shop operator', 'bank viewer']);
  expect(await rolesOf({ email: 'shop-operator', groups: ['constructor'] })).toEqual([]);
  expect((await new Client(server.url, await sign(), { tenant: 'shop' }).get('/audit')).code).toBe('ROLE_FORBIDDEN');
});

test('tokens that the issuer has not made for this client, or that have expired, are refused', async () => {
  const tokens = await Promise.all([
    sign({ exp: Date.now() / 1000 - 300 }),
    sign({ exp: undefined }),
    sign({ nbf: Date.now() / 1000 + 200 }),
    sign({ aud: 'other' }),
    sign({ aud: ['slipway', 'other'], azp: 'other' }),
    sign({ iss: `${issuer}/other` }),
    sign({ email_verified: false }),
    sign({ email: undefined }),
    sign({}, strangers!.privateKey),
    sign({}, Buffer.from(keys!.publicKey.export({ type: 'spki', format: 'pem' })), 'HS256'),
    new UnsecuredJWT(claimsOf({})).encode(),
    'a.b.c',
  ]);
  expect(await Promise.all(tokens.map(async (token) => (await me(token)).status))).toEqual(tokens.map(() => 401));
});

test('a browser signs in with a code, but only the one that began', async () => {
  const browser = new Client(server.url);
  expect((await browser.get('/sign-in')).json.oidc).toBe(`${CONSOLE}/api/v1/sign-in/start`);
  const begin = async () => {
    const { headers } = await browser.get('/sign-in/start');
    expect(headers.get('set-cookie')).toMatch(/HttpOnly; SameSite=Lax; Secure/);
    authorized = Object.fromEntries(new URL(headers.get('location')!).searchParams);
    return headers.get('set-cookie')!.split(';')[0]!;
  };
  const finish = async (cookie: string, code = 'good') =>
    (
      await browser.send('GET', `/sign-in/callback?code=${code}&state=${authorized.state}`, undefined, { cookie })
    ).headers.get('location')!;
  const [others, own] = [await begin(), await begin()];
  expect(authorized.redirect_uri).toBe(`${CONSOLE}/api/v1/sign-in/callback`);
  for (const location of [await finish(''), await finish(others), await finish(own, 'bad')])
    expect(location).toMatch(/^\/#error=/);
  expect((await me((await finish(own)).replace('/#token=', ''))).json.name).toBe('oidc:ann@example.com');
  authorized.nonce = 'of another sign-in';
  expect(await finish(own)).toMatch(/^\/#error=.*another/);
});

test('an issuer whose certificate is not trusted is not used, and other tokens still work', async () => {
  const other = await serve({ caFile: undefined });
  onTestFinished(other.stop);
  expect(await new Client(other.url, await sign()).get('/me')).toMatchObject({ status: 503, code: 'OIDC_UNAVAILABLE' });
  expect((await other.as('shop-viewer').get('/clusters')).status).toBe(200);
});
