import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { connect } from 'node:net';
import { Duplex } from 'node:stream';
import type { ExecOptions, Host, Terminal } from '../../host/host.ts';
import { SlipwayError } from '../../model/error.ts';
import { machineSubject } from '../../model/finding.ts';
import { hostPort } from '../../util/address.ts';
import { forPrograms } from '../../util/confined.ts';
import type { Output } from '../../util/process.ts';
import type { Container, Engine } from './engine.ts';
import type { Shells } from './shells.ts';

/** How the engines say that they, and not the command, failed. */
const ENGINE_ERROR =
  /^(Error: (can only create exec|no container with|container \w+ |.*container state improper)|Error response from daemon|Error: No such container|Cannot connect to)/m;

/** A container as a machine. Nothing here needs a route to it. */
export class ContainerHost implements Host {
  readonly name: string;
  readonly #engine: Engine;
  readonly #container: Pick<Container, 'id' | 'ports'>;
  readonly #address: string | undefined;
  readonly #shells: Shells | undefined;

  constructor(engine: Engine, container: Pick<Container, 'id' | 'name' | 'ports'>, address?: string, shells?: Shells) {
    this.name = container.name;
    this.#engine = engine;
    this.#container = container;
    this.#address = address;
    this.#shells = shells;
  }

  async exec(command: readonly string[], options: ExecOptions): Promise<Output> {
    const args = ['exec', ...(options.input === undefined ? [] : ['--interactive']), this.#container.id, ...command];
    const { input, signal } = options;
    const output = await (this.#shells && typeof input === 'string' && !input.includes('\0')
      ? this.#shells.run(command, input, signal)
      : this.#engine.try(args, options));
    if (output.killedBy) {
      throw new SlipwayError(`The connection to ${this.name} was lost: ${this.#engine.name} got ${output.killedBy}.`, {
        code: 'CONTAINER_ENGINE_FAILED',
        subject: machineSubject(this.name),
        fix: 'Check that this computer has memory to spare, then repeat the command.',
        transient: true,
      });
    }
    if (output.exitCode !== 0 && ENGINE_ERROR.test(output.stderr)) throw this.#engine.failure(args, output);
    return output;
  }

  async dial(address: string, port: number, signal: AbortSignal): Promise<Duplex> {
    const published = address === this.#address ? this.#container.ports.get(port) : undefined;
    if (published === undefined) {
      const child = this.#spawn(['--interactive'], ['socat', '-', `TCP:${hostPort(address, port)}`], 'pipe');
      return Duplex.from({ readable: child.stdout, writable: child.stdin }).on('close', () => child.kill());
    }
    const socket = connect({ host: '127.0.0.1', port: published, noDelay: true });
    await once(socket, 'connect', { signal }).catch((error: unknown) => {
      socket.destroy();
      throw error;
    });
    return socket;
  }

  async attach(command: readonly string[], terminal: Terminal, signal: AbortSignal): Promise<number> {
    const flags = ['--interactive', ...(terminal.tty ? ['--tty'] : [])];
    const stdio = terminal.stdin === process.stdin ? 'inherit' : 'pipe';
    const child = this.#spawn(flags, command.length > 0 ? command : ['bash', '--login'], stdio, signal);
    if (child.stdin) terminal.stdin.pipe(child.stdin);
    child.stdout?.pipe(terminal.stdout, { end: false });
    child.stderr?.pipe(terminal.stderr, { end: false });
    const [exitCode] = (await once(child, 'close')) as [number | null];
    return exitCode ?? 130;
  }

  #spawn(
    flags: readonly string[],
    command: readonly string[],
    stdio: 'pipe' | 'inherit',
    signal?: AbortSignal,
  ): ReturnType<typeof spawn> {
    const { name, globalArgs, env } = this.#engine;
    return spawn(name, [...globalArgs, 'exec', ...flags, this.#container.id, ...command], {
      env: forPrograms(env),
      stdio,
      signal,
    });
  }
}
