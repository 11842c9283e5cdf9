import { type ChildProcess, spawn } from 'node:child_process';
import { mkdtempSync } from 'node:fs';
import { homedir, tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const BIN = fileURLToPath(new URL('../../bin/slipway.js', import.meta.url));
export const CACHE =
  process.env.SLIPWAY_CACHE ?? join(process.env.XDG_CACHE_HOME ?? join(homedir(), '.cache'), 'slipway');

export interface Result {
  readonly code: number | null;
  readonly stdout: string;
  readonly stderr: string;
  readonly seconds: number;
  /** Standard output, parsed. */
  readonly json: any;
}

export interface Running {
  readonly child: ChildProcess;
  readonly done: Promise<Result>;
  /** Resolves when standard error has shown the pattern, and rejects if the program ends first. */
  saw(pattern: RegExp): Promise<void>;
}

export function launch(program: string, args: readonly string[], env: NodeJS.ProcessEnv, input?: string): Running {
  const started = performance.now();
  const child = spawn(program, args, { env });
  let [stdout, stderr] = ['', ''];
  child.stdout.setEncoding('utf8').on('data', (text) => (stdout += text));
  child.stderr.setEncoding('utf8').on('data', (text) => {
    stderr += text;
    if (process.env.SLIPWAY_TEST_VERBOSE) process.stderr.write(text);
  });
  child.stdin.on('error', () => undefined).end(input);
  const done = new Promise<Result>((resolve, reject) => {
    child.on('error', reject).on('close', (code) =>
      resolve(
        Object.defineProperty({ code, stdout, stderr, seconds: (performance.now() - started) / 1000 }, 'json', {
          get: () => JSON.parse(stdout),
        }) as Result,
      ),
    );
  });
  const saw = (pattern: RegExp) =>
    new Promise<void>((resolve, reject) => {
      const look = () => pattern.test(stderr) && resolve();
      child.stderr.on('data', look);
      look();
      done.then(() => reject(new Error(`It ended without printing ${pattern}:\n${stderr}`)), reject);
    });
  return { child, done, saw };
}

export async function succeeding(running: Promise<Result>): Promise<Result> {
  const result = await running;
  if (result.code !== 0)
    throw new Error(`Exit code ${result.code}:\n${result.stderr.slice(-6000)}\n${result.stdout.slice(-6000)}`);
  return result;
}

/** The built command line, for a user with a fresh home folder. */
export class Cli {
  readonly directory = mkdtempSync(join(tmpdir(), 'slipway-test-'));
  readonly home = join(this.directory, 'state');
  readonly env: NodeJS.ProcessEnv;

  constructor(env: NodeJS.ProcessEnv = {}) {
    const { KUBECONFIG: _kubeconfig, SSH_AUTH_SOCK: _agent, ...inherited } = process.env;
    this.env = { ...inherited, HOME: this.directory, SLIPWAY_HOME: this.home, SLIPWAY_CACHE: CACHE, ...env };
  }

  start(...args: string[]): Running {
    return launch(process.execPath, [BIN, ...args], this.env);
  }

  run(...args: string[]): Promise<Result> {
    return this.start(...args).done;
  }

  /** Throws, with the output, unless the command succeeds. */
  ok(...args: string[]): Promise<Result> {
    return succeeding(this.run(...args));
  }
}
