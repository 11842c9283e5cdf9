import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import fc from 'fast-check';
import { afterAll, expect, test } from 'vitest';
import { SlipwayError } from '../../model/error.ts';
import type { HostEntry } from '../../spec/schema.ts';
import { findProgram } from '../../util/process.ts';
import { loadConfig, lookUp, parseConfig } from './config.ts';
import { type Hop, resolveRoute, type Surroundings } from './route.ts';

const home = mkdtempSync(join(tmpdir(), 'slipway-route-'));
afterAll(() => rmSync(home, { recursive: true }));

const route = (text: string, entry: Partial<HostEntry> = {}, defaults: Surroundings['defaults'] = {}): Hop =>
  resolveRoute(
    { address: 'node', ...entry },
    {
      config: parseConfig(text, 'config'),
      defaults,
      home: '/home/me',
      localUser: 'me',
      env: { SSH_AUTH_SOCK: '/agent' },
    },
  );
const chain = (hop?: Hop): string[] => (hop ? [...chain(hop.via), `${hop.user}@${hop.hostname}:${hop.port}`] : []);

test('SLIPWAY_SSH_KEY_FILE stands in only for a key that is not on this computer', () => {
  const env = { SLIPWAY_SSH_KEY_FILE: '~/runner.key' };
  const around = { config: parseConfig('', 'config'), defaults: {}, home: '/home/me', localUser: 'me', env };
  const keysFor = (keyFile?: string) =>
    resolveRoute({ address: 'node', keyFile }, around).keyFiles.map(({ path }) => path);
  expect([keysFor(join(home, 'absent')), keysFor(), keysFor(home)]).toEqual([
    ['/home/me/runner.key'],
    ['/home/me/runner.key'],
    [home],
  ]);
});

test('the entry comes first, then the provider, then the configuration', () => {
  const maybe = fc.option(fc.integer({ min: 1, max: 65_535 }), { nil: undefined });
  const login = (port?: number): object => (port ? { port, user: `u${port}`, keyFile: `/k${port}` } : {});
  const property = fc.property(maybe, maybe, maybe, (entry, provider, config) => {
    const hop = route(
      config ? `Port ${config}\nUser u${config}\nIdentityFile /k${config}` : '',
      login(entry),
      login(provider),
    );
    const winner = entry ?? provider ?? config;
    expect([hop.port, hop.user, hop.keyFiles[0]?.path]).toEqual(
      winner ? [winner, `u${winner}`, `/k${winner}`] : [22, 'me', '/home/me/.ssh/id_ed25519'],
    );
  });
  fc.assert(property, { seed: 3 });
});

test('tokens, quotes, aliases and any letter case', () => {
  const text = `host node\n hostname=%h.example # lab\n IDENTITYFILE "~/my keys/%r"\n IdentityFile %d/b\n IdentitiesOnly yes
    HostKeyAlias Stable\n UserKnownHostsFile ~/a ~/b\n GlobalKnownHostsFile none\n IdentityAgent none\n RemoteCommand it"s not read`;
  expect(route(text)).toMatchObject({
    hostname: 'node.example',
    keyFiles: [{ path: '/home/me/my keys/me' }, { path: '/home/me/b' }],
    identitiesOnly: true,
    agent: undefined,
    knownAs: 'stable',
    knownHostsFiles: ['/home/me/a', '/home/me/b'],
  });
});

test('jump hosts', () => {
  const text = 'Host node\nProxyJump gate,x@[2001:db8::1]:2200\nHost gate\nProxyJump ssh://outer:23\nUser keeper';
  expect(chain(route(text, {}, { user: 'ops' }))).toEqual([
    'ops@outer:23',
    'keeper@gate:22',
    'x@2001:db8::1:2200',
    'ops@node:22',
  ]);
  expect(chain(route(text, { jump: [] }))).toEqual(['me@node:22']);
  expect(chain(route('', {}, { user: 'ops', port: 2222, jump: [{ address: 'gate' }] }))).toEqual([
    'ops@gate:22',
    'ops@node:2222',
  ]);
  expect(chain(route('Host *\nProxyJump a,b'))).toEqual(['me@a:22', 'me@b:22', 'me@node:22']);
  expect(chain(route('ProxyCommand nc %h %p', { jump: [] }))).toEqual(['me@node:22']);
});

test.for([
  ['\nProxyCommand nc %h %p', /line 2: Slipway does not run a ProxyCommand/],
  ['Port many', /line 1: "many" is not a port/],
  ['User "open', /line 1: .* closing quote/],
  ['HostName', /lacks a value/],
  ['Host node\nProxyJump a\nHost a\nProxyJump node', /loop: node, a, node/],
] as const)('refuses %j', ([text, message]) => expect(() => route(text)).toThrow(message));

test('any text gives a route or an error with its line', () => {
  const keyword = fc.constantFrom(
    'Host',
    'Match',
    'Port',
    'ProxyJump',
    'HostName',
    'IdentityFile',
    'UserKnownHostsFile',
  );
  const property = fc.property(fc.array(fc.tuple(keyword, fc.string())), (lines) => {
    let outcome: unknown;
    try {
      outcome = route(lines.map((words) => words.join(' ')).join('\n')).port;
    } catch (error) {
      outcome = error instanceof SlipwayError ? error.finding.location?.line : error;
    }
    expect(outcome).toBeGreaterThan(0);
  });
  fc.assert(property, { seed: 3, numRuns: 500 });
});

test('a Match that needs a program is left out and reported', () => {
  const config = parseConfig(
    'Match host other exec true\nPort 1\nMatch exec true\nPort 2\nMatch all\nPort 3',
    'config',
  );
  expect(lookUp(config, 'node', { local: 'me' })).toMatchObject({
    directives: [{ values: ['3'] }],
    skipped: [{ location: { line: 3 } }],
  });
});

test('Include follows wildcards, its Host blocks end with its file, and loops are refused', async () => {
  mkdirSync(join(home, '.ssh/d'), { recursive: true });
  writeFileSync(
    join(home, '.ssh/config'),
    '\uFEFFInclude d/*.conf absent\r\nUser all\r\nHost other\r\nInclude late\r\n',
  );
  writeFileSync(join(home, '.ssh/d/a.conf'), 'Host node\nPort 1\nHost other\nPort 2');
  writeFileSync(join(home, '.ssh/late'), 'HostName late');
  const { directives } = lookUp(await loadConfig(undefined, home), 'node', { local: 'me' });
  expect(directives.flatMap(({ values }) => values)).toEqual(['1', 'all']);
  writeFileSync(join(home, '.ssh/late'), 'Include config');
  await expect(loadConfig(undefined, home)).rejects.toThrow('without end');
  await expect(loadConfig(join(home, 'absent'), home)).rejects.toMatchObject({ code: 'FILE_NOT_FOUND' });
});

test.skipIf(!findProgram('ssh', process.env))('agrees with what OpenSSH prints for `ssh -G`', () => {
  const pattern = fc.constantFrom('node', 'n*', '*', 'no?e', '!node', 'other', 'real', '!r*');
  const header = fc.oneof(
    fc.array(pattern, { minLength: 1, maxLength: 3 }).map((list) => `Host ${list.join(' ')}`),
    fc.tuple(fc.constantFrom('host', 'originalhost', '!host'), pattern).map((words) => `Match ${words.join(' ')}`),
    fc.constant('Match user ann'),
  );
  const setting = fc.constantFrom('Port 1', 'port=2', 'User ann', 'user "bob"', 'HostName real', 'hostname %h.example');
  const property = fc.property(fc.array(fc.oneof(header, setting, setting), { maxLength: 10 }), (lines) => {
    const text = `${lines.join('\n')}\nHost *\nUser last\n`;
    writeFileSync(join(home, 'generated'), text);
    const printed = execFileSync('ssh', ['-G', '-F', join(home, 'generated'), 'node'], { stdio: 'pipe' }).toString();
    const [user, hostname, port] = ['user', 'hostname', 'port'].map(
      (key) => new RegExp(`^${key} (.*)`, 'm').exec(printed)?.[1],
    );
    expect(chain(route(text))).toEqual([`${user}@${hostname}:${port}`]);
  });
  fc.assert(property, { seed: 3, numRuns: 80 });
});
