import type { Duplex, Readable, Writable } from 'node:stream';
import type { Output } from '../util/process.ts';

export interface ExecOptions {
  readonly signal: AbortSignal;
  readonly input?: string | Readable;
  /** What a script is for, since its command says only `sh -s`. */
  readonly purpose?: string;
}

export interface Terminal {
  readonly stdin: Readable;
  readonly stdout: Writable;
  readonly stderr: Writable;
  readonly tty: boolean;
}

/** Root access to one machine. A broken transport throws, as a transient error where a retry can help. */
export interface Host {
  readonly name: string;
  /** Arguments show in process lists, so secrets go in `input`. A non-zero exit is a result, not an error. */
  exec(command: readonly string[], options: ExecOptions): Promise<Output>;
  /** Opens a TCP connection as the machine itself would. */
  dial(address: string, port: number, signal: AbortSignal): Promise<Duplex>;
  /** Runs a command, or a shell if there is none, on the user's terminal. Returns its exit code. */
  attach(command: readonly string[], terminal: Terminal, signal: AbortSignal): Promise<number>;
}
