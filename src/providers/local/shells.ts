import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import type { Socket } from 'node:net';
import type { Readable } from 'node:stream';
import { quote, quoteAll } from '../../host/quote.ts';
import { forPrograms } from '../../util/confined.ts';
import { abortable, within } from '../../util/deadline.ts';
import type { Output } from '../../util/process.ts';
import type { Engine } from './engine.ts';

const IDLE_MS = 30_000;
/** A shell that is silent for this long is given up for a new one, whose engine then says what is wrong. */
const ANSWER_MS = 2000;
const KILLED = 137;

/** What a stream has said since it was last emptied. */
class Collector {
  #chunks: Buffer[] = [];
  #tail = '';
  #awaited: { readonly ending: string; resolve(): void } | undefined;

  constructor(stream: Readable) {
    stream.on('data', (chunk: Buffer) => {
      this.#chunks.push(chunk);
      this.#tail = (this.#tail + chunk.subarray(-64).toString('latin1')).slice(-64);
      if (this.#awaited && this.#tail.endsWith(this.#awaited.ending)) this.#awaited.resolve();
    });
  }

  endsWith(ending: string): Promise<void> {
    return new Promise((resolve) => (this.#awaited = { ending, resolve }));
  }

  empty(): string {
    const text = Buffer.concat(this.#chunks).toString();
    this.#chunks = [];
    return text;
  }
}

/**
 * The command gets pipes of its own, which are read up to a mark. So what it leaves running in the background can
 * neither hold up its result nor write into a later one. The input goes through printf, which is built into the shell.
 */
function lineFor(command: readonly string[], input: string, mark: string): string {
  const marked = `printf %s ${quote(input)} | env -- ${quoteAll(command)} 3>&-; printf '\\n${mark} %s\\n' $?; printf '\\n${mark}\\n' >&2`;
  const upToMark = `LC_ALL=C sed '/^${mark}/q'`;
  return `{ { ${marked}; } 2>&1 >&3 | ${upToMark} >&2 3>&-; } 3>&1 | ${upToMark}`;
}

/** One `sh` in a container, which runs one command at a time. */
class Shell {
  readonly #child: ChildProcessWithoutNullStreams;
  readonly #streams: readonly [stdout: Collector, stderr: Collector];
  readonly #ended: Promise<Pick<Output, 'exitCode' | 'killedBy'>>;
  isOpen = true;
  expiry: NodeJS.Timeout | undefined;

  constructor(child: ChildProcessWithoutNullStreams) {
    this.#child = child;
    this.#streams = [new Collector(child.stdout), new Collector(child.stderr)];
    this.#ended = new Promise((resolve, reject) => {
      child.on('error', reject);
      child.on('close', (code, killedBy) => resolve({ exitCode: code || KILLED, ...(killedBy && { killedBy }) }));
    });
    const closed = (): unknown => (this.isOpen = false);
    this.#ended.then(closed, closed);
    child.stdin.on('error', () => undefined);
  }

  /** Without a command it only asks for a sign of life. If the shell ends meanwhile, its ending is the result. */
  async run(command: readonly string[] | undefined, input: string, signal: AbortSignal): Promise<Output> {
    const mark = randomUUID();
    const done = Promise.all(this.#streams.map((stream) => stream.endsWith(`${mark}.\n`))).then(() => undefined);
    this.#child.stdin.write(`${command ? lineFor(command, input, mark) : ':'}; echo ${mark}.; echo ${mark}. >&2\n`);
    const ending = await abortable(Promise.race([done, this.#ended]), signal).catch((error: unknown) => {
      this.close();
      this.#child.kill();
      throw error;
    });
    const [out = '', err = ''] = this.#streams.map((stream) => stream.empty());
    const [stdout = '', stderr = ''] = [out, err].map((text) => text.split(new RegExp(`\\n?${mark}`), 1)[0]);
    const status = new RegExp(`${mark} (\\d+)`).exec(out.slice(-128))?.[1];
    return { exitCode: Number(status ?? KILLED), ...ending, stdout, stderr };
  }

  /** An idle shell must not keep this process alive. It ends by itself when its input does. */
  hold(held: boolean): void {
    const { stdin, stdout, stderr } = this.#child;
    for (const handle of [this.#child, ...([stdin, stdout, stderr] as Socket[])]) handle[held ? 'ref' : 'unref']();
  }

  close(): void {
    clearTimeout(this.expiry);
    this.isOpen = false;
    this.#child.stdin.end();
    this.hold(false);
  }
}

/** Shells that stay open in one container. An engine's `exec` costs more CPU time than most commands that it runs. */
export class Shells {
  readonly #open: () => ChildProcessWithoutNullStreams;
  readonly #idle: Shell[] = [];

  constructor(open: () => ChildProcessWithoutNullStreams) {
    this.#open = open;
  }

  async run(command: readonly string[], input: string, signal: AbortSignal): Promise<Output> {
    const shell = await this.#take(signal);
    const output = await shell.run(command, input, signal);
    shell.hold(false);
    shell.expiry = setTimeout(() => shell.close(), IDLE_MS).unref();
    this.#idle.push(shell);
    return output;
  }

  close(): void {
    for (const shell of this.#idle.splice(0)) shell.close();
  }

  /** The container may have been restarted or paused since a shell was last used, and no command may be lost in it. */
  async #take(signal: AbortSignal): Promise<Shell> {
    for (let shell = this.#idle.pop(); shell; shell = this.#idle.pop()) {
      clearTimeout(shell.expiry);
      if (!shell.isOpen) continue;
      shell.hold(true);
      await shell.run(undefined, '', within(signal, ANSWER_MS)).catch(() => this.close());
      if (shell.isOpen) return shell;
    }
    signal.throwIfAborted();
    return new Shell(this.#open());
  }
}

/** Each has a process group of its own, so that a Ctrl-C at the terminal does not reach it. */
export const shellsIn = ({ name, globalArgs, env }: Engine, container: string): Shells =>
  new Shells(() =>
    spawn(name, [...globalArgs, 'exec', '--interactive', container, 'sh'], { env: forPrograms(env), detached: true }),
  );
