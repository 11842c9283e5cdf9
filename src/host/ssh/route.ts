import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { HostEntry, SecretRef, SshSettings } from '../../spec/schema.ts';
import { hostPort } from '../../util/address.ts';
import { boundsOf } from '../../util/confined.ts';
import type { Environment } from '../../util/process.ts';
import { fileError, quoted } from '../../util/text.ts';
import { configError, type Directive, lookUp, type SshConfig } from './config.ts';
import { expandHome } from './files.ts';

const DEFAULT_KEYS = ['id_ed25519', 'id_ecdsa', 'id_rsa'];

export interface KeyFile {
  readonly path: string;
  /** A file from the spec must be usable; the others are candidates. */
  readonly origin: 'spec' | 'config' | 'default';
}

/** One SSH login, with everything decided. */
export interface Hop {
  /** As the user wrote it. */
  readonly alias: string;
  readonly hostname: string;
  readonly port: number;
  readonly user: string;
  readonly keyFiles: readonly KeyFile[];
  readonly passphrase?: SecretRef;
  /** Slipway's own key for a machine that it made. No other is offered then. */
  readonly privateKey?: string;
  /** The agent's other keys are not offered. */
  readonly identitiesOnly: boolean;
  readonly agent?: string;
  readonly hostKey?: string;
  /** Its name in the known-hosts files. */
  readonly knownAs: string;
  readonly knownHostsFiles: readonly string[];
  /** The jump host through which it is reached. */
  readonly via?: Hop;
}

export interface Surroundings {
  readonly config: SshConfig;
  readonly defaults: SshSettings & { readonly knownHostsFile?: string };
  readonly home: string;
  readonly localUser: string;
  readonly env: Environment;
}

export interface Login extends Pick<HostEntry, 'address' | 'user' | 'port' | 'keyFile' | 'passphrase' | 'hostKey'> {
  readonly privateKey?: string | undefined;
  readonly jump?: readonly Login[] | undefined;
}

/** A login, and what fills the gaps that both it and the SSH configuration leave. */
interface Wish {
  readonly login: Login;
  readonly fallback?: Pick<Login, 'user' | 'keyFile'>;
}

export const knownName = (host: string, port: number): string =>
  (port === 22 ? host : `[${host}]:${port}`).toLowerCase();

export function describeHop({ alias, hostname, port }: Hop): string {
  const place = port === 22 ? hostname : hostPort(hostname, port);
  return alias === hostname ? place : `${alias} at ${place}`;
}

function portOf(text: string, { location }: Directive): number {
  if (/^\d{1,5}$/.test(text) && Number(text) >= 1 && Number(text) <= 65_535) return Number(text);
  throw configError(location, `${quoted(text)} is not a port.`, 'Write a number from 1 to 65535.');
}

function jumpsOf(
  directive: Directive | undefined,
  expand: (text: string) => string,
  { defaults }: Surroundings,
): Wish[] {
  const text = directive?.values[0] ?? 'none';
  if (!directive || text.toLowerCase() === 'none') return [];
  if (directive.keyword === 'proxycommand') {
    throw fileError(
      'SSH_CONFIG_UNSUPPORTED',
      directive.location,
      `${directive.location.file}, line ${directive.location.line}: Slipway does not run a ProxyCommand.`,
      'Use ProxyJump there, or set jump in the spec: a list of jump hosts, or [] for a direct connection.',
    );
  }
  return expand(text)
    .split(',')
    .map((part) => {
      const [, user, bracketed, plain, port] =
        /^(?:ssh:\/\/)?(?:(.+)@)?(?:\[([^\]]+)\]|([^\s:@]+))(?::(\w+))?$/.exec(part.trim()) ?? [];
      const address = bracketed ?? plain;
      if (!address)
        throw configError(directive.location, `${quoted(part)} is not a jump host.`, 'Write [user@]host[:port].');
      return {
        login: { address, user, port: port ? portOf(port, directive) : undefined, passphrase: defaults.passphrase },
        fallback: defaults,
      };
    });
}

const inherit = (login: Login, defaults: SshSettings): Login => ({
  ...login,
  user: login.user ?? defaults.user,
  keyFile: login.keyFile ?? defaults.keyFile,
  passphrase: login.passphrase ?? defaults.passphrase,
});

function resolveHop({ login, fallback }: Wish, around: Surroundings, trail: readonly string[], through?: Hop): Hop {
  const { config, defaults, home, localUser, env } = around;
  const alias = login.address;
  const { directives } = lookUp(config, alias, { local: localUser, remote: login.user });
  const find = (...names: string[]): Directive | undefined => directives.find(({ keyword }) => names.includes(keyword));
  const value = (name: string): string | undefined => find(name)?.values[0];

  const hostname = value('hostname')?.replace(/%([h%])/g, (_, token) => (token === 'h' ? alias : '%')) ?? alias;
  const configuredPort = find('port');
  const port = login.port ?? (configuredPort ? portOf(configuredPort.values[0] ?? '', configuredPort) : 22);
  const user = login.user ?? value('user') ?? fallback?.user ?? localUser;
  const keyAlias = value('hostkeyalias');
  const tokens: Record<string, string> = {
    '%': '%',
    d: home,
    h: hostname,
    k: keyAlias ?? alias,
    n: alias,
    p: String(port),
    r: user,
    u: localUser,
  };
  const expand = (text: string): string =>
    text.replace(
      /%(.)|\$\{(\w+)\}/g,
      (whole, token?: string, name?: string) => (token ? tokens[token] : env[name ?? '']) ?? whole,
    );
  const paths = (values: readonly string[]): string[] =>
    values.filter((path) => path !== 'none').map((path) => expandHome(expand(path), home));

  const configuredKeys = directives.filter(({ keyword }) => keyword === 'identityfile').flatMap(({ values }) => values);
  const keyFile = login.keyFile ?? (configuredKeys.length === 0 ? fallback?.keyFile : undefined);
  const keyFiles = ((): KeyFile[] => {
    // A shared state names the key by its path on the computer that last applied the spec.
    const standIn = env['SLIPWAY_SSH_KEY_FILE'];
    if (standIn && !existsSync(login.keyFile ?? '')) return [{ path: expandHome(standIn, home), origin: 'spec' }];
    if (login.keyFile) return [{ path: login.keyFile, origin: 'spec' }];
    if (configuredKeys.length > 0) return paths(configuredKeys).map((path) => ({ path, origin: 'config' }));
    // A confined spec has no home of its own.
    const usual = (boundsOf(env) ? [] : DEFAULT_KEYS).map((name): KeyFile => ({
      path: join(home, '.ssh', name),
      origin: 'default',
    }));
    return keyFile ? [{ path: keyFile, origin: 'config' }, ...usual] : usual;
  })();
  const socket = value('identityagent') ?? 'SSH_AUTH_SOCK';
  const agent = /^(\$\w+|SSH_AUTH_SOCK)$/.test(socket) ? env[socket.replace('$', '')] : paths([socket])[0];
  const knownHostsFiles = defaults.knownHostsFile
    ? [defaults.knownHostsFile]
    : paths([
        ...(find('userknownhostsfile')?.values ?? ['~/.ssh/known_hosts', '~/.ssh/known_hosts2']),
        ...(find('globalknownhostsfile')?.values ?? ['/etc/ssh/ssh_known_hosts']),
      ]);

  // As in OpenSSH, only the first host of a chain may have jump hosts of its own.
  const proxy = find('proxyjump', 'proxycommand');
  let via = through;
  if (!via) {
    const jumps =
      login.jump?.map((jump): Wish => ({ login: inherit(jump, defaults) })) ?? jumpsOf(proxy, expand, around);
    // "Host *" with a ProxyJump also covers the jump hosts that it names.
    const own = login.jump ? -1 : jumps.findIndex((jump) => jump.login.address === alias);
    if (proxy && !login.jump && own < 0 && trail.includes(alias)) {
      throw configError(
        proxy.location,
        `the jump hosts form a loop: ${[...trail, alias].join(', ')}.`,
        'Set ProxyJump none for one of them.',
      );
    }
    for (const jump of own < 0 ? jumps : jumps.slice(0, own))
      via = resolveHop(jump, around, login.jump ? trail : [...trail, alias], via);
  }
  return {
    alias,
    hostname,
    port,
    user,
    keyFiles,
    passphrase: login.passphrase,
    privateKey: login.privateKey,
    identitiesOnly: login.keyFile !== undefined || value('identitiesonly')?.toLowerCase() === 'yes',
    agent: agent || undefined,
    hostKey: login.hostKey,
    knownAs: keyAlias?.toLowerCase() ?? knownName(hostname, port),
    knownHostsFiles,
    via,
  };
}

/** The host's entry comes first, then the provider's settings, then the SSH configuration. */
export function resolveRoute(entry: Login, around: Surroundings): Hop {
  const { defaults } = around;
  const login = { ...inherit(entry, defaults), port: entry.port ?? defaults.port, jump: entry.jump ?? defaults.jump };
  return resolveHop({ login }, around, []);
}
