import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { iniValue } from '../../guest/ini.ts';
import { loginOf, type Settings } from './login.ts';

const URL = 'https://keystone.example.com:5000';
const CLOUDS = `clouds:
  lab:
    auth:
      auth_url: ${URL}/v3/
      username: ops
      project_name: shop
      user_domain_name: staff
      project_domain_id: default
    regions: [{name: one}, two]
    interface: internalURL
    verify: false
    load-balancer_endpoint_override: https://octavia.example.com
  robot:
    profile: vendor
    auth_type: v3applicationcredential
    auth: {application_credential_id: abc, application_credential_secret: no}
  browser:
    auth_type: v3oidcpassword
    auth: {auth_url: "${URL}", username: ops}
`;
const FILES = {
  'clouds.yaml': CLOUDS,
  'secure.yaml': 'clouds: {lab: {auth: {password: 0123}}}',
  'clouds-public.yaml': `public-clouds: {vendor: {auth: {auth_url: "${URL}/{region_name}/identity"}}}`,
};
const USER = { OS_AUTH_URL: URL, OS_USERNAME: 'env', OS_PASSWORD: 'from-env', OS_PROJECT_ID: 'p1' };

function login(settings: Settings, env: NodeJS.ProcessEnv = {}, files: Record<string, string | Buffer> = FILES) {
  const folder = mkdtempSync(join(tmpdir(), 'slipway-clouds-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  for (const [name, content] of Object.entries(files)) writeFileSync(join(folder, name), content);
  const all = { OS_CLIENT_CONFIG_FILE: join(folder, 'clouds.yaml'), ...env };
  return loginOf({ settings, ca: undefined, env: all, secret: async () => 'from-spec' });
}

test.each([
  ['plain', Buffer.from(CLOUDS)],
  ['as Windows saves it', Buffer.from(`\uFEFF${CLOUDS.replaceAll('\n', '\r\n')}`, 'utf16le')],
])('an entry of clouds.yaml, %s, is joined with secure.yaml and beats the variables', async (_, clouds) => {
  expect(await login({}, { ...USER, OS_CLOUD: 'lab' }, { ...FILES, 'clouds.yaml': clouds })).toMatchObject({
    authUrl: `${URL}/v3`,
    region: 'one',
    interface: 'internal',
    overrides: { load_balancer: 'https://octavia.example.com' },
    tls: { insecureSkipVerify: true },
    credential: {
      user: { name: 'ops', domain: { name: 'staff' } },
      secret: '0123',
      project: { name: 'shop', domain: { id: 'default' } },
    },
  });
});

test('the spec beats the entry', async () => {
  const settings = { cloud: 'lab', project: 'other', password: { env: 'X' }, insecureSkipVerify: false };
  expect(await login(settings)).toMatchObject({
    tls: { insecureSkipVerify: false },
    credential: { secret: 'from-spec', project: { name: 'other' } },
  });
});

test("an entry's application credential is used though the variables have a user", async () => {
  const { authUrl, credential } = await login({ cloud: 'robot', region: 'north' }, USER);
  expect(authUrl).toBe(`${URL}/north/identity/v3`);
  expect(credential).toEqual({ method: 'application_credential', credential: { id: 'abc' }, secret: 'no' });
});

test.each<[string, Settings, NodeJS.ProcessEnv, RegExp]>([
  ['CLOUD_UNKNOWN', { cloud: 'robto' }, {}, /Did you mean "robot"/],
  ['CLOUDS_FILE_MISSING', { cloud: 'lab', cloudsFile: '/nowhere/clouds.yaml' }, {}, /cloudsFile/],
  ['AUTH_TYPE_UNSUPPORTED', { cloud: 'browser' }, {}, /application credential/],
  ['CREDENTIAL_MISSING', {}, {}, /OS_AUTH_URL/],
  ['CREDENTIAL_MISSING', {}, { ...USER, OS_PASSWORD: '' }, /OS_PASSWORD/],
  ['PROVIDER_ADDRESS_INVALID', {}, { ...USER, OS_IMAGE_ENDPOINT_OVERRIDE: 'glance' }, /OS_IMAGE_ENDPOINT_OVERRIDE/],
  ['AUTH_URL_INVALID', { authUrl: '<KEYSTONE-URL>' }, USER, /authUrl/],
])('%s for %j', async (code, settings, env, fix) => {
  await expect(login(settings, env)).rejects.toMatchObject({ finding: { code, fix: expect.stringMatching(fix) } });
});

test('any text is one quoted value of cloud.conf, with only the escapes that its reader knows', () => {
  const text = fc.string({ unit: fc.constantFrom(...'a"\\\n\t;# nt') });
  const read = (inner: string) =>
    inner.replace(/\\(.)/g, (_, escaped: string) => ({ n: '\n', t: '\t' })[escaped] ?? escaped);
  fc.assert(
    fc.property(text, (value) => read(/^"((?:[^"\\\n]|\\["\\nt])*)"$/.exec(iniValue(value))![1]!) === value),
    { seed: 1 },
  );
});
