import { setMaxListeners } from 'node:events';
import { Duplex } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Client, ClientChannel, PseudoTtyOptions } from 'ssh2';
import { abortable } from '../../util/deadline.ts';
import { connectionLost, Failure } from './failure.ts';
import { reasonOf } from './reach.ts';

/** Below sshd's default MaxSessions of 10, since it frees a session a moment after the client does. */
const MAX_SESSIONS = 8;
const SILENT_SECONDS = 9;
const REFUSALS_WHILE_IDLE = 10;

type Opener = (callback: (error: Error | undefined, channel: ClientChannel) => void) => void;

/** One logged-in SSH connection. Once it is lost, it stays lost. */
export class Connection {
  readonly #client: Client;
  readonly #socket: Duplex;
  readonly #lost = new AbortController();
  readonly #queue = new Set<() => void>();
  #limit = MAX_SESSIONS;
  #taken = 0;

  constructor(client: Client, socket: Duplex) {
    this.#client = client;
    this.#socket = socket;
    setMaxListeners(0, this.lost);
    // Ticks are counted, not time, so that a busy or suspended process does not blame the host.
    let silent = 0;
    const watchdog = setInterval(() => {
      if (++silent > SILENT_SECONDS) this.close(connectionLost(`no answer for ${SILENT_SECONDS} s`));
    }, 1000).unref();
    this.lost.addEventListener('abort', () => clearInterval(watchdog));
    socket.on('data', () => (silent = 0));
    client.on('error', (error) =>
      this.close(connectionLost(error instanceof Failure ? 'the connection to its jump host broke' : reasonOf(error))),
    );
    for (const event of ['end', 'close'] as const)
      client.on(event as 'end', () => this.close(connectionLost('the other side closed it')));
  }

  /** Its reason is a `Failure`. */
  get lost(): AbortSignal {
    return this.#lost.signal;
  }

  close(reason: Failure = connectionLost('Slipway closed it')): void {
    if (this.lost.aborted) return;
    this.#lost.abort(reason);
    this.#client.end();
    this.#socket.destroy();
  }

  /** Runs a command line in its turn. `use` is handed a signal that also fires when the connection is lost. */
  async session<T>(
    line: string,
    pty: PseudoTtyOptions | undefined,
    outer: AbortSignal,
    use: (channel: ClientChannel, signal: AbortSignal) => Promise<T>,
  ): Promise<T> {
    return this.#during(outer, async (signal) => {
      for (let refusals = 0; ;) {
        await this.#takeTurn(signal);
        try {
          const channel = await this.#open((callback) => this.#client.exec(line, { pty }, callback), signal).catch(
            (error: unknown) => {
              signal.throwIfAborted();
              if (error instanceof Error && 'reason' in error) return undefined;
              throw connectionLost(`it did not start a command (${reasonOf(error)})`);
            },
          );
          if (channel) return await abortable(use(channel, signal), signal).finally(() => discard(channel));
          // The host allows fewer sessions, or still runs commands that were given up.
          this.#limit = Math.max(1, Math.min(this.#limit, this.#taken - 1));
          if (this.#taken === 1 && ++refusals === REFUSALS_WHILE_IDLE)
            this.close(connectionLost('it opens no more sessions (MaxSessions)'));
          else if (this.#taken === 1) await abortable(sleep(10 * refusals), signal);
        } finally {
          this.#taken--;
          for (const wake of this.#queue) wake();
        }
      }
    });
  }

  /** A TCP connection that the host opens. Such channels do not count as sessions. */
  forward(host: string, port: number, outer: AbortSignal): Promise<Duplex> {
    return this.#during(outer, async (signal) =>
      this.#asSocket(
        await this.#open((callback) => this.#client.forwardOut('127.0.0.1', 0, host, port, callback), signal),
      ),
    );
  }

  async #during<T>(outer: AbortSignal, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
    const either = new AbortController();
    const over = new AbortController();
    outer.throwIfAborted();
    this.lost.throwIfAborted();
    for (const source of [outer, this.lost])
      source.addEventListener('abort', () => either.abort(source.reason), { signal: over.signal });
    try {
      return await work(either.signal);
    } finally {
      over.abort();
    }
  }

  async #takeTurn(signal: AbortSignal): Promise<void> {
    while (this.#taken >= this.#limit) {
      let wake = (): void => undefined;
      await abortable(new Promise<void>((resolve) => this.#queue.add((wake = resolve))), signal).finally(() =>
        this.#queue.delete(wake),
      );
    }
    signal.throwIfAborted();
    this.#taken++;
  }

  #open(opener: Opener, signal: AbortSignal): Promise<ClientChannel> {
    const opening = new Promise<ClientChannel>((resolve, reject) => {
      opener((error, channel) => {
        if (error) return reject(error);
        channel.on('error', () => undefined);
        // The exit status can arrive in the same packet, before anyone else could listen.
        channel.once('exit', (code: number | null, name?: string) => exits.set(channel, { code, signal: name }));
        return signal.aborted ? discard(channel) : resolve(channel);
      });
    });
    return abortable(opening, signal);
  }

  /** ssh2's channels ignore `destroy` and end quietly when the connection breaks; TLS and HTTP need better. */
  #asSocket(channel: ClientChannel): Duplex {
    const lose = (): void => void socket.destroy(this.lost.reason as Error);
    const socket: Duplex = new Duplex({
      allowHalfOpen: false,
      read: () => void channel.resume(),
      write: (chunk: Buffer, _encoding, done) => void channel.write(chunk, () => done()),
      final(done) {
        channel.eof();
        done();
      },
      destroy: (error, done) => {
        this.lost.removeEventListener('abort', lose);
        discard(channel);
        done(error);
      },
    });
    socket.on('error', () => undefined);
    channel.on('data', (chunk: Buffer) => socket.destroyed || socket.push(chunk) || channel.pause());
    channel.on('end', () => socket.push(null));
    // A write that the closed channel never confirms would keep the socket open.
    channel.on('close', () => (socket.readableEnded ? socket.destroy() : socket.once('end', () => socket.destroy())));
    this.lost.addEventListener('abort', lose);
    return socket;
  }
}

const exits = new WeakMap<ClientChannel, { code: number | null; signal?: string }>();

/** How a channel's command ended, once it has. */
export const exitOf = (channel: ClientChannel): { code: number | null; signal?: string } | undefined =>
  exits.get(channel);

function discard(channel: ClientChannel): void {
  try {
    channel.close();
  } catch {
    // The connection is gone, and the channel with it.
  }
  channel.resume();
}
