import { setMaxListeners } from 'node:events';
import { homedir, userInfo } from 'node:os';
import type { Duplex } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import type { HostEntry, SecretRef, SshSettings } from '../../spec/schema.ts';
import { Once } from '../../util/once.ts';
import type { Environment } from '../../util/process.ts';
import type { Host } from '../host.ts';
import { type Directive, loadConfig, lookUp } from './config.ts';
import { Connection } from './connection.ts';
import { asFailure, connectionLost, Failure } from './failure.ts';
import { readOptionalText } from './files.ts';
import { SshHost } from './host.ts';
import { Keyring, type Offers } from './keyring.ts';
import { type KnownHost, parseKnownHosts, type PublicKey } from './known-hosts.ts';
import { KEY_TYPES, keysRefused, logIn } from './login.ts';
import { dialDirectly, isProhibited, unreachable } from './reach.ts';
import { describeHop, type Hop, type Login, resolveRoute, type Surroundings } from './route.ts';
import { type HostKeyPolicy, type Pins, trustFor } from './trust.ts';

/** For a whole route, jump hosts included. */
const CONNECT_DEADLINE_MS = 10_000;
const LEAST_PER_HOP_MS = 1000;
const HANG_UPS = 4;
const MAX_KNOWN_HOSTS_BYTES = 64 * 2 ** 20;

export interface SshOptions extends Pins {
  readonly settings: SshSettings & {
    readonly configFile?: string;
    readonly knownHostsFile?: string;
    readonly hostKeyPolicy?: HostKeyPolicy;
  };
  readonly env: Environment;
  secret(reference: SecretRef): Promise<string>;
}

function localUser(env: Environment): string {
  try {
    return userInfo().username;
  } catch {
    return env['USER'] ?? 'root';
  }
}

/** The SSH connections of one operation: one for each host, and one for each jump host, which all behind it share. */
export class SshHosts {
  readonly #options: SshOptions;
  readonly #keyring: Keyring;
  readonly #surroundings = new Once<Surroundings>();
  readonly #knownHosts = new Once<readonly KnownHost[]>();
  readonly #connections = new Map<string, Promise<Connection>>();
  readonly #taken = new Map<string, PublicKey>();
  readonly #closed = new AbortController();

  constructor(options: SshOptions) {
    this.#options = options;
    this.#keyring = new Keyring(options.secret);
    setMaxListeners(0, this.#closed.signal);
  }

  /** Connects when it is first used. */
  host(name: string, entry: Login & Pick<HostEntry, 'sudoPassword'>): Host {
    const { settings, env, secret } = this.#options;
    const reference = entry.privateKey ? undefined : (entry.sudoPassword ?? settings.sudoPassword);
    const route = new Once<Hop>();
    return new SshHost(name, {
      address: entry.address,
      term: env['TERM'] || 'xterm',
      route: () => route.get('', async () => resolveRoute(entry, await this.#around())).catch(asFailure),
      connect: (hop) => this.#connect(hop),
      async sudoPassword() {
        const password = reference && (await secret(reference).catch(asFailure));
        if (!password || !/[\r\n]/.test(password)) return password;
        throw new Failure(
          'SUDO_PASSWORD_WRONG',
          'has a sudoPassword of several lines.',
          'Keep only the password in it.',
        );
      },
    });
  }

  /** A host's route, the keys that it is offered, and the one that it took at the last login. */
  async loginTo(entry: HostEntry): Promise<Offers & { hop: Hop; taken: PublicKey | undefined }> {
    const hop = resolveRoute(entry, await this.#around());
    return { hop, ...(await this.#keyring.offersFor(hop)), taken: this.#taken.get(JSON.stringify(hop)) };
  }

  /** Ends the connection to a host that is gone, and with it all that is tunnelled there and would otherwise hang. */
  async hangUp(entry: Login): Promise<void> {
    const pending = this.#connections.get(JSON.stringify(resolveRoute(entry, await this.#around())));
    void pending?.then(
      (connection) => connection.close(),
      () => undefined,
    );
  }

  /** Logs in to the jump hosts that the settings name for every host, if there are any. */
  async enterJumpHosts(): Promise<void> {
    if (!this.#options.settings.jump?.length) return;
    const { via } = resolveRoute({ address: 'any' }, await this.#around());
    if (via) await this.#jump(via);
  }

  /** The Match lines that might apply to these hosts but cannot be judged. Throws if the configuration is unreadable. */
  async skippedMatches(entries: readonly HostEntry[]): Promise<Directive[]> {
    const { config, defaults, localUser: local } = await this.#around();
    return [
      ...new Set(
        entries.flatMap(
          ({ address, user }) => lookUp(config, address, { local, remote: user ?? defaults.user }).skipped,
        ),
      ),
    ];
  }

  async close(): Promise<void> {
    this.#closed.abort(connectionLost('Slipway closed it'));
    // The last made go first, so that hosts can still say goodbye through their jump hosts.
    for (const pending of [...this.#connections.values()].toReversed())
      void pending.then(
        (connection) => connection.close(),
        () => undefined,
      );
  }

  #around(): Promise<Surroundings> {
    const { settings, env } = this.#options;
    const home = env['HOME'] || homedir();
    return this.#surroundings.get('', async () => ({
      config: await loadConfig(settings.configFile, home),
      defaults: settings,
      home,
      localUser: localUser(env),
      env,
    }));
  }

  #connect(hop: Hop): Promise<Connection> {
    const key = JSON.stringify(hop);
    const known = this.#connections.get(key);
    if (known) return known;
    const pending = this.#establish(hop);
    const forget = (): void => void this.#connections.delete(key);
    this.#connections.set(key, pending);
    pending.then(({ lost }) => (lost.aborted ? forget() : lost.addEventListener('abort', forget)), forget);
    return pending;
  }

  async #establish(hop: Hop): Promise<Connection> {
    this.#closed.signal.throwIfAborted();
    const due = Date.now() + CONNECT_DEADLINE_MS;
    const keys = await this.#keyring.offersFor(hop);
    if (keys.offers.length === 0) throw keysRefused(hop, keys, 0);
    const lists = hop.knownHostsFiles.map((file) =>
      this.#knownHosts.get(file, async () =>
        parseKnownHosts((await readOptionalText(file, MAX_KNOWN_HOSTS_BYTES)) ?? '', file),
      ),
    );
    const knownHosts = (await Promise.all(lists).catch(asFailure)).flat();
    const trust = trustFor(hop, this.#options.settings.hostKeyPolicy ?? 'accept-new', knownHosts, this.#options);
    const jump = hop.via && (await this.#jump(hop.via));

    const expiry = new AbortController();
    const timer = setTimeout(() => expiry.abort(new Error('timed out')), Math.max(due - Date.now(), LEAST_PER_HOP_MS));
    const deadline = AbortSignal.any([expiry.signal, this.#closed.signal]);
    let types = [...new Set([...trust.types, ...KEY_TYPES])];
    let mismatch: Failure | undefined;
    try {
      for (let hangUps = 0; ;) {
        const socket = await this.#reach(hop, jump, deadline);
        let shown: PublicKey | undefined;
        try {
          const onLogin = (key: PublicKey): void => void this.#taken.set(JSON.stringify(hop), key);
          const connection = new Connection(
            await logIn(socket, { hop, keys, trust, types, onHostKey: (key) => (shown = key), onLogin }, deadline),
            socket,
          );
          if (shown) await trust.pin(shown).catch((error: unknown) => (connection.close(), Promise.reject(error)));
          return connection;
        } catch (error) {
          const code = error instanceof Failure ? error.problem.code : undefined;
          if (code === 'SSH_HOST_KEY_CHANGED' && trust.anyType) {
            mismatch ??= error as Failure;
            types = types.filter((type) => type !== shown?.type);
            if (types.length === 0) throw mismatch;
          } else if (code === 'SSH_CONNECTION_CLOSED' && ++hangUps < HANG_UPS) {
            // Past MaxStartups, sshd drops new connections at random.
            await sleep(Math.random() * 300 * hangUps);
          } else throw (code === 'SSH_HANDSHAKE_FAILED' && mismatch) || error;
        }
      }
    } finally {
      clearTimeout(timer);
    }
  }

  #jump(via: Hop): Promise<Connection> {
    return this.#connect(via).catch((error: unknown) => {
      if (!(error instanceof Failure)) throw error;
      const { code, fix, ...rest } = error.problem;
      if (code === 'SSH_JUMP_FAILED') throw error;
      throw new Failure(
        'SSH_JUMP_FAILED',
        `is behind the jump host ${describeHop(via)}, which ${error.message}`,
        `For the jump host: ${fix}`,
        rest,
      );
    });
  }

  async #reach({ hostname, port, via }: Hop, jump: Connection | undefined, deadline: AbortSignal): Promise<Duplex> {
    const from = via ? `the jump host ${describeHop(via)}` : 'this computer';
    try {
      return await (jump ? jump.forward(hostname, port, deadline) : dialDirectly(hostname, port, deadline));
    } catch (error) {
      if (error instanceof Failure) throw error;
      if (!isProhibited(error)) throw unreachable(error, port, from);
      throw new Failure(
        'SSH_JUMP_FAILED',
        `is behind ${from}, which does not forward connections to it.`,
        'Allow that on the jump host: see AllowTcpForwarding and PermitOpen in its sshd_config.',
      );
    }
  }
}
