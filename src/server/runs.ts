import { mkdir, readdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import type { SlipwayError } from '../model/error.ts';
import { readIfPresent, writeAtomically } from '../util/files.ts';
import type { Operation } from './api-types.ts';
import { bodyOf, refusal } from './errors.ts';
import { type Numbered, Run, type Work } from './run.ts';

const MOST_KEPT = 200;
const HEARTBEAT_MS = 15_000;

export const stopping = (): SlipwayError =>
  refusal('SERVER_STOPPING', 'The server was stopped.', 'Repeat the request when it runs again, to carry on.');

export interface RunsOptions {
  readonly directory: string;
  /** How many may run at once. */
  readonly limit: number;
  ended(operation: Operation): Promise<void>;
  /** For what fails when there is no request to answer. */
  report(error: unknown): void;
}

async function jsonIn<T>(file: string): Promise<T | undefined> {
  try {
    return JSON.parse((await readIfPresent(file))?.toString() ?? '') as T;
  } catch {
    // History is not state: a damaged file of it must not keep the server from starting.
    return undefined;
  }
}

/** A tenant's operations: those that run, and the last ones that have ended, which outlast the server. */
export class Runs {
  readonly #options: RunsOptions;
  readonly #running = new Map<Run, Promise<void>>();
  /** The oldest first. */
  #history: Operation[] = [];
  #stopped = false;

  constructor(options: RunsOptions) {
    this.#options = options;
  }

  async load(): Promise<void> {
    const { directory } = this.#options;
    await mkdir(directory, { recursive: true, mode: 0o700 });
    const files = (await readdir(directory)).filter((file) => /^[-0-9a-f]+\.json$/.test(file));
    const found = await Promise.all(files.map((file) => jsonIn<Operation>(join(directory, file))));
    const cutShort = { state: 'interrupted', question: null, failure: bodyOf(stopping()) } as const;
    this.#history = found
      .flatMap((each) => (each?.startedAt ? each : []))
      .map((each) => (each.endedAt ? each : { ...each, ...cutShort, endedAt: new Date().toISOString() }))
      .toSorted((a, b) => a.startedAt.localeCompare(b.startedAt));
  }

  list(): Operation[] {
    const running = [...this.#running.keys()].map(({ operation }) => operation);
    return [...this.#history, ...running].toSorted((a, b) => b.startedAt.localeCompare(a.startedAt));
  }

  get(id: string): Operation {
    const found = this.#run(id)?.operation ?? this.#history.find((each) => each.id === id);
    if (found) return found;
    throw refusal('NOT_FOUND', 'There is no such operation.', `List the operations. The last ${MOST_KEPT} are kept.`);
  }

  /** Throws unless it is still running. */
  running(id: string): Run {
    const [run, { state }] = [this.#run(id), this.get(id)];
    if (run) return run;
    throw refusal('OPERATION_ENDED', `The operation has ended: it is ${state}.`, 'Start another one.');
  }

  activeOn(cluster: string): string | null {
    return [...this.#running.keys()].find(({ operation }) => operation.cluster === cluster)?.operation.id ?? null;
  }

  start(about: Pick<Operation, 'kind' | 'cluster' | 'user'>, work: Work, yes: boolean): Operation {
    const { limit } = this.#options;
    const other = this.activeOn(about.cluster);
    if (this.#stopped) throw stopping();
    if (other)
      throw refusal(
        'CLUSTER_LOCKED',
        `The operation ${other} is running on ${about.cluster}.`,
        'Wait for it, or cancel it.',
      );
    if (this.#running.size >= limit)
      throw refusal(
        'TENANT_BUSY',
        `The tenant has ${limit} operations running, which is its limit.`,
        'Wait for one to end.',
      );
    const run = new Run(about);
    this.#running.set(run, this.#see(run, work, yes));
    return run.operation;
  }

  /** What comes after `after`, in batches, until the operation ends. An empty batch means a quiet while. */
  async *follow(id: string, after: number, signal: AbortSignal): AsyncGenerator<Numbered[]> {
    const run = this.#run(id);
    if (!run) {
      const saved = (await jsonIn<Numbered[]>(this.#fileOf(id, 'events.json'))) ?? [];
      const operation = this.get(id);
      const last: Numbered = [
        Math.max(saved.at(-1)?.[0] ?? 0, after - 1) + 1,
        { type: 'operation', time: Date.parse(operation.endedAt ?? ''), operation },
      ];
      yield [...saved.filter(([each]) => each > after), last];
      return;
    }
    for (let seen = after; !signal.aborted; await run.changed(seen, HEARTBEAT_MS, signal)) {
      const [batch, hasEnded] = [run.since(seen), run.operation.endedAt !== null];
      seen = batch.at(-1)?.[0] ?? seen;
      yield batch;
      if (hasEnded) return;
    }
  }

  /** Interrupts the operations, and waits until they have let go of their locks. */
  async stop(): Promise<void> {
    this.#stopped = true;
    for (const run of this.#running.keys()) run.abort(stopping());
    await Promise.all(this.#running.values());
  }

  async #see(run: Run, work: Work, yes: boolean): Promise<void> {
    const { ended, report } = this.#options;
    const { id } = run.operation;
    const save = (ending: string, value: unknown): Promise<void> =>
      writeAtomically(this.#fileOf(id, ending), JSON.stringify(value)).catch(report);
    await save('json', run.operation);
    const outcome = await run.perform(work, yes, report);
    const last = { ...run.operation, ...outcome, question: null, endedAt: new Date().toISOString() };
    await Promise.all([save('events.json', run.since(0)), save('json', last), ended(last).catch(report)]);
    this.#running.delete(run);
    this.#history.push(last);
    run.update(last);
    const dropped = this.#history.splice(0, Math.max(this.#history.length - MOST_KEPT, 0));
    for (const file of dropped.flatMap((each) => [this.#fileOf(each.id, 'json'), this.#fileOf(each.id, 'events.json')]))
      await rm(file, { force: true }).catch(report);
  }

  #run(id: string): Run | undefined {
    return [...this.#running.keys()].find(({ operation }) => operation.id === id);
  }

  #fileOf(id: string, ending: string): string {
    return join(this.#options.directory, `${id}.${ending}`);
  }
}
