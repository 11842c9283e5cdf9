import { spawn } from 'node:child_process';
import { accessSync, constants } from 'node:fs';
import { delimiter, join } from 'node:path';
import type { Readable } from 'node:stream';
import { codeOf, SlipwayError } from '../model/error.ts';
import { forPrograms } from './confined.ts';

export type Environment = Readonly<Record<string, string | undefined>>;

export interface Output {
  readonly exitCode: number;
  readonly stdout: string;
  readonly stderr: string;
  /** The signal that ended the program, if one did. */
  readonly killedBy?: NodeJS.Signals;
}

export interface RunOptions {
  readonly env: Environment;
  /** Ends the program and all that it started. Leave it out for a program that must not be cut short. */
  readonly signal?: AbortSignal;
  readonly input?: string | Uint8Array | Readable;
  readonly cwd?: string;
}

/** Runs a program on this computer, with no shell. A non-zero exit is a result, not an error. */
export function run(program: string, args: readonly string[], options: RunOptions): Promise<Output> {
  const { env, signal, input, cwd } = options;
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    // Its own process group keeps a Ctrl-C at the terminal from reaching the program behind our back.
    const child = spawn(program, args, { env: forPrograms(env), cwd, detached: true });
    const stdout: Buffer[] = [];
    const stderr: Buffer[] = [];
    const stop = (): void => {
      try {
        if (child.pid !== undefined) process.kill(-child.pid, 'SIGTERM');
      } catch {
        // It has ended by itself.
      }
    };
    const abort = (): void => {
      stop();
      reject(signal?.reason);
    };
    signal?.addEventListener('abort', abort, { once: true });
    child.stdout.on('data', (chunk: Buffer) => stdout.push(chunk));
    child.stderr.on('data', (chunk: Buffer) => stderr.push(chunk));
    child.on('error', (cause) => reject(codeOf(cause) === 'ENOENT' ? programMissing(program, cause) : cause));
    child.on('close', (exitCode, killedBy) => {
      signal?.removeEventListener('abort', abort);
      if (typeof input === 'object' && 'destroy' in input) input.destroy();
      resolve({
        exitCode: exitCode ?? 128,
        stdout: Buffer.concat(stdout).toString(),
        stderr: Buffer.concat(stderr).toString(),
        ...(killedBy && { killedBy }),
      });
    });
    // A program may exit without reading its input; its exit code tells the story.
    child.stdin.on('error', () => undefined);
    if (typeof input === 'object' && 'pipe' in input) {
      input.on('error', (error) => {
        stop();
        reject(error);
      });
      input.pipe(child.stdin);
    } else child.stdin.end(input);
  });
}

const programMissing = (program: string, cause: unknown): SlipwayError =>
  new SlipwayError(`${program} is not installed, or not on the PATH.`, {
    code: 'PROGRAM_MISSING',
    subject: { kind: 'Program', name: program },
    fix: `Install ${program}, then repeat the command.`,
    cause,
  });

/** The full path of a program on the environment's PATH. */
export function findProgram(name: string, env: Environment): string | undefined {
  const directories = (env['PATH'] ?? '').split(delimiter).filter(Boolean);
  return directories.map((directory) => join(directory, name)).find(isExecutable);
}

function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}

/** The end of a program's output, where the error usually stands. */
export const lastLines = (text: string, count: number = 8): string =>
  text.trimEnd().split('\n').slice(-count).join('\n');
