import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Result, Running } from '../bed/cli.ts';
import type { TestCluster } from '../bed/cluster.ts';
import type { Dice } from './dice.ts';
import { type Fault, isRunning, STRIKES } from './faults.ts';
import type { Tally } from './tally.ts';

/** Slipway's own deadline comes first. A command that outlives this one hangs. */
const HUNG_MS = 540_000;
const timeoutOf = ([command]: string[]) => (command === 'verify' ? '2m' : '8m');

export interface Attack {
  readonly fault: Fault | undefined;
  readonly dice: Dice;
  /** About how long the command takes, in creations of one node. The fault comes at a random part of that. */
  readonly length: number;
  /** The error of a repeated command whose first run had already done away with what it names. */
  readonly alreadyDone?: string;
}

function errorOf(result: Result): { code?: string; message?: string } {
  try {
    return result.json.error ?? { code: 'UNHEALTHY', message: result.stdout };
  } catch {
    return { message: result.stderr.slice(-2000) };
  }
}

const failed = (args: string[], result: Result, when: string) => {
  const { code = `exit code ${result.code}`, message } = errorOf(result);
  return `${args[0]} failed ${when}: ${code}: ${message}`;
};

/** Runs commands, and repeats one that a fault has broken: once, and as it was. Any other failure is thrown. */
export class User {
  readonly #cluster: TestCluster;
  readonly #tally: Tally;
  #running: Running | undefined;
  #stopped = false;
  /** How long one node takes to create here. It follows the computer's load. */
  creationSeconds = 20;
  /** What happened, in brief and in full, since these were last emptied. */
  story: string[] = [];
  transcript: string[] = [];
  /** The faults that have landed since then. */
  landed: Fault[] = [];

  constructor(cluster: TestCluster, tally: Tally) {
    this.#cluster = cluster;
    this.#tally = tally;
  }

  get stopped(): boolean {
    return this.#stopped;
  }

  stop(): void {
    this.#stopped = true;
    this.#running?.child.kill('SIGKILL');
  }

  /** With no fault, so it has to succeed. */
  async run(...args: string[]): Promise<Result> {
    const result = await this.#start(args).done;
    assert(result.code === 0, failed(args, result, 'with no fault'));
    return result;
  }

  /** Returns the result of the run that succeeded, or nothing if it was `alreadyDone`. */
  async runUnder({ fault, dice, length, alreadyDone }: Attack, ...args: string[]): Promise<Result | undefined> {
    if (!fault) return this.run(...args);
    const started = performance.now();
    const { child, done } = this.#start(args);
    await Promise.race([done, sleep(dice.fraction() * length * this.creationSeconds * 1000, null, { ref: false })]);
    const moment = `${((performance.now() - started) / 1000).toFixed(1)} s into ${args[0]}`;
    const hit = isRunning(child) && (await STRIKES[fault]({ child, cluster: this.#cluster.name, dice }));
    const first = await done;

    if (!hit || (first.code === 0 && (fault === 'kill' || fault === 'interrupt'))) {
      assert(first.code === 0, failed(args, first, 'with no fault'));
      this.#tally.add('faults that came too late', fault);
      this.story.push(`${fault} too late for ${args[0]}`);
      return first;
    }
    this.#tally.add('faults that landed', fault);
    this.landed.push(fault);
    const { code } = first.code === 0 ? { code: 'survived' } : errorOf(first);
    this.story.push(`${fault} (${hit}) ${moment}: ${code ?? 'ended'}`);
    if (first.code === 0) return first;
    // A signal ends a program by itself if it comes before the program has set up its handler.
    const signalled = first.code === null && child.signalCode === hit;
    assert(signalled || (code && code !== 'UNEXPECTED'), failed(args, first, 'without naming a cause'));
    assert(signalled || first.code === (fault === 'interrupt' ? 130 : 1), `${args[0]} exited with ${first.code}`);

    this.#tally.add('reruns', fault);
    const second = await this.#start(args).done;
    this.story.push(`rerun ${second.seconds.toFixed(0)} s`);
    if (second.code === 0) return second;
    assert(alreadyDone && errorOf(second).code === alreadyDone, failed(args, second, 'when it was repeated'));
    return undefined;
  }

  #start(args: string[]): Running {
    assert(!this.#stopped, 'The soak was stopped.');
    const running = (this.#running = this.#cluster.cli.start(...args, '-o', 'json', '--timeout', timeoutOf(args)));
    const hung = setTimeout(() => running.child.kill('SIGABRT'), HUNG_MS);
    const done = running.done.then((result) => {
      clearTimeout(hung);
      this.transcript.push(`$ slipway ${args.join(' ')}\n${result.stderr}${result.stdout}exit code ${result.code}\n`);
      return result;
    });
    return { ...running, done };
  }
}
