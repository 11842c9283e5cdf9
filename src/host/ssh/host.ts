import { setMaxListeners } from 'node:events';
import { constants } from 'node:os';
import type { Duplex } from 'node:stream';
import type { ClientChannel, PseudoTtyOptions } from 'ssh2';
import { hostPort } from '../../util/address.ts';
import { abortable, within } from '../../util/deadline.ts';
import type { Output } from '../../util/process.ts';
import type { ExecOptions, Host, Terminal } from '../host.ts';
import { type Connection, exitOf } from './connection.ts';
import { about, connectionLost, Failure } from './failure.ts';
import { dialDirectly, isProhibited, reasonOf } from './reach.ts';
import { follow, rootCommand, type Sinks } from './root-command.ts';
import { describeHop, type Hop } from './route.ts';

const LOGIN_SHELL = ['sh', '-c', 'cd; command -v bash >/dev/null && exec bash -l; exec sh -l'];
const DIRECT_DEADLINE_MS = 5000;

export interface Access {
  readonly address: string;
  /** The user's TERM. */
  readonly term: string;
  route(): Promise<Hop>;
  /** The host's connection, made anew if it was lost. */
  connect(hop: Hop): Promise<Connection>;
  sudoPassword(): Promise<string | undefined>;
}

interface Run {
  readonly sinks: Sinks;
  readonly pty?: PseudoTtyOptions;
  /** Connects the input. `fail` gives the command up. */
  started(channel: ClientChannel, fail: (error: unknown) => void): void;
}

/** What a terminal's streams have besides. */
interface Console {
  readonly columns?: number;
  readonly rows?: number;
  setRawMode?(raw: boolean): void;
}

/** Root access to a machine over SSH. */
export class SshHost implements Host {
  readonly name: string;
  readonly #access: Access;
  /** Not tried twice, since failures can lock the account. */
  #wrongPassword: Failure | undefined;

  constructor(name: string, access: Access) {
    this.name = name;
    this.#access = access;
  }

  async exec(command: readonly string[], { signal, input }: ExecOptions): Promise<Output> {
    const stdout: Buffer[] = [];
    const stderr: Buffer[] = [];
    const stream = typeof input === 'object' ? input : undefined;
    const unreadable = new Promise<unknown>((resolve) => stream?.on('error', resolve));
    try {
      const exitCode = await this.#run(command, signal, {
        sinks: { stdout: (chunk) => stdout.push(chunk), stderr: (chunk) => stderr.push(chunk) },
        started(channel, fail) {
          void unreadable.then(fail);
          if (stream) stream.pipe(channel);
          else channel.end(input);
        },
      });
      return { exitCode, stdout: Buffer.concat(stdout).toString(), stderr: Buffer.concat(stderr).toString() };
    } finally {
      stream?.destroy();
    }
  }

  dial(address: string, port: number, signal: AbortSignal): Promise<Duplex> {
    const target = hostPort(address, port);
    return this.#connected(signal, async (connection) => {
      try {
        return await connection.forward(address, port, signal);
      } catch (error) {
        if (signal.aborted || error instanceof Failure) throw error;
        if (!isProhibited(error)) {
          throw new Failure(
            'DIAL_FAILED',
            `cannot connect to ${target}: ${reasonOf(error)}.`,
            `Check that something listens on ${target}, and that no firewall is in between.`,
            { transient: true },
          );
        }
      }
      const prohibited = (reason: string, transient: boolean): Failure =>
        new Failure(
          'SSH_FORWARDING_PROHIBITED',
          `does not forward TCP connections, and this computer cannot reach ${target} itself: ${reason}.`,
          'Set "AllowTcpForwarding local" in its sshd_config.',
          { transient },
        );
      // Here, a loopback address would be another machine's.
      if (/^(127\.|::1$|localhost$)/.test(address)) throw prohibited('it is a loopback address', false);
      return dialDirectly(address, port, within(signal, DIRECT_DEADLINE_MS)).catch((error: unknown) => {
        signal.throwIfAborted();
        throw prohibited(reasonOf(error), true);
      });
    });
  }

  async attach(command: readonly string[], terminal: Terminal, signal: AbortSignal): Promise<number> {
    const { stdin, stdout, tty } = terminal;
    const size = (): { cols: number; rows: number } => ({
      cols: (stdout as Console).columns || 80,
      rows: (stdout as Console).rows || 24,
    });
    let opened: ClientChannel | undefined;
    const resize = (): void => opened?.setWindow(size().rows, size().cols, 0, 0);
    const sink =
      (name: keyof Sinks) =>
      (chunk: Buffer): void => {
        const source = name === 'stdout' ? opened : opened?.stderr;
        if (terminal[name].write(chunk) || !source) return;
        source.pause();
        terminal[name].once('drain', () => source.resume());
      };
    try {
      return await this.#run(command.length > 0 ? command : LOGIN_SHELL, signal, {
        sinks: { stdout: sink('stdout'), stderr: sink('stderr') },
        ...(tty && { pty: { term: this.#access.term, ...size() } }),
        started(channel) {
          opened = channel;
          if (tty) (stdin as Console).setRawMode?.(true);
          if (tty) stdout.on('resize', resize);
          stdin.pipe(channel);
        },
      });
    } finally {
      stdout.off('resize', resize);
      if (opened) stdin.unpipe(opened).pause();
      if (opened && tty) (stdin as Console).setRawMode?.(false);
    }
  }

  #run(command: readonly string[], outer: AbortSignal, { sinks, pty, started }: Run): Promise<number> {
    return this.#connected(outer, async (connection, { user }) => {
      if (this.#wrongPassword) throw this.#wrongPassword;
      const password = await this.#access.sudoPassword();
      const root = rootCommand(command, { password: password !== undefined, pty: pty !== undefined });
      return connection.session(root.line, pty, outer, async (channel) => {
        await new Promise<void>((resolve, reject) => {
          follow(channel, root, { user, password }, sinks, () => started(channel, reject)).then(resolve, reject);
        }).catch((error: unknown) => {
          if (error instanceof Failure && error.problem.code === 'SUDO_PASSWORD_WRONG') this.#wrongPassword = error;
          throw error;
        });
        const exit = exitOf(channel);
        if (!exit) throw connectionLost('a command ended without an exit status');
        return exit.code ?? 128 + (constants.signals[exit.signal as NodeJS.Signals] ?? 0);
      });
    });
  }

  async #connected<T>(signal: AbortSignal, use: (connection: Connection, hop: Hop) => Promise<T>): Promise<T> {
    let place = this.#access.address;
    // One signal may cover any number of commands, which Node would report as a leak.
    setMaxListeners(0, signal);
    try {
      signal.throwIfAborted();
      const hop = await this.#access.route();
      place = describeHop(hop);
      return await use(await abortable(this.#access.connect(hop), signal), hop);
    } catch (error) {
      throw about(this.name, place, error);
    }
  }
}
