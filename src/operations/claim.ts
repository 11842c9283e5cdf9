import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Host } from '../host/host.ts';
import { codeOf, findingOf, SlipwayError } from '../model/error.ts';
import { clusterSubject, type Evidence, type Finding } from '../model/finding.ts';
import { type LeaseAnswer, type LeaseRequest, type Owner, requestLease } from '../node/lease.ts';
import { thisUser } from '../state/holder.ts';
import type { ClusterRecord } from '../state/record.ts';
import { within } from '../util/deadline.ts';
import { enterGeneration, heldError, missedChange, overtakenError } from './ownership.ts';

/*
 * A command needs the lease of every control plane that answers. Having won them, it advances the generation, which
 * shuts out every other copy of the state for good. The leases are there to settle who gets to do that, and to keep out
 * a copy that is made while the command runs. A majority is not asked for, since a cluster must be mended without one.
 */

export interface ClaimOptions {
  /** `idle` accepts machines that another copy of the state has changed. `held` ignores a running command as well. */
  readonly takeOver?: 'idle' | 'held' | undefined;
  /** Stores the record for the first time. It is called only if the command may go on. */
  store?(): Promise<void>;
}

export interface Claimant {
  readonly record: ClusterRecord;
  readonly operation: string;
  readonly store: string;
  readonly copy: string;
  /** The control planes that can be asked just now, and how many others may be running unseen. */
  keepers(): { readonly hosts: readonly Host[]; readonly unseen: number };
  update(change: () => void): Promise<void>;
  warn(finding: Finding): void;
  lose(reason: SlipwayError): void;
}

export const TIMING = {
  validMs: 60_000,
  renewMs: 15_000,
  answerMs: 10_000,
  /** How long the racer that is ahead waits for the other to give way. */
  contestMs: 8000,
  /** A renewal this recent stands for a check, so that a wave of steps shares one. */
  freshMs: 2000,
};

/** Puts a cluster that is taken over beyond every old copy of its state, and every old machine that comes back. */
const TAKE_OVER_LEAP = 1000;

/** One command's lock on the control planes. */
export class Claim {
  readonly #claimant: Claimant;
  readonly #timing: typeof TIMING;
  readonly #holder: Omit<Owner, 'generation'>;
  readonly #ending = new AbortController();
  /** Those that hold a lease of ours, or may. */
  readonly #asked = new Set<string>();
  /** Those that gave no answer last time, and are not waited for as long while another does. */
  #silent = new Set<string>();
  #queue: Promise<unknown> = Promise.resolve();
  #renewal: NodeJS.Timeout | undefined;
  #won = false;
  #confirmedAt = 0;

  constructor(claimant: Claimant, timing: typeof TIMING = TIMING) {
    const { operation, store } = claimant;
    this.#claimant = claimant;
    this.#timing = timing;
    this.#holder = { run: randomUUID(), ...thisUser(), operation, store, since: new Date().toISOString() };
  }

  /** Takes the lock or makes sure of it. With no control plane to ask yet, it is taken as soon as there is one. */
  hold(signal: AbortSignal, options: ClaimOptions = {}): Promise<void> {
    return this.#inTurn(async () => {
      if (!this.#won) await this.#win(signal, options);
      else if (Math.abs(Date.now() - this.#confirmedAt) > this.#timing.freshMs) await this.#renew(signal);
      this.#renewal ??= this.#renewLater();
    });
  }

  /** Shuts out the copies of the state that were made since the lock was taken. */
  advance(signal: AbortSignal): Promise<void> {
    return this.#inTurn(() =>
      this.#won ? this.#enter(this.#claimant.record.generation + 1, signal) : this.#win(signal),
    );
  }

  /** Never fails: a lease that stays behind expires. */
  async release(): Promise<void> {
    this.#ending.abort();
    clearTimeout(this.#renewal);
    await this.#queue;
    const hosts = this.#claimant.keepers().hosts.filter(({ name }) => this.#asked.delete(name));
    const signal = AbortSignal.timeout(this.#timing.answerMs / 2);
    await Promise.allSettled(hosts.map((host) => requestLease(host, this.#request('release'), signal)));
  }

  get #name(): string {
    return this.#claimant.record.cluster.metadata.name;
  }

  #renewLater(): NodeJS.Timeout {
    const { signal } = this.#ending;
    const renew = async (): Promise<void> => {
      // Silence loses nothing by itself: nobody else can take a lease there either, and each disruptive step asks again.
      await this.hold(signal).catch((error: unknown) => {
        const refused = error instanceof SlipwayError && /^(CLUSTER_LOCKED|STATE_STALE)$/.test(error.code);
        if (refused && !signal.aborted) this.#lose(error);
      });
      if (!signal.aborted) this.#renewal = this.#renewLater();
    };
    return setTimeout(() => void renew(), this.#timing.renewMs).unref();
  }

  async #win(signal: AbortSignal, { takeOver, store }: ClaimOptions = {}): Promise<void> {
    const { record } = this.#claimant;
    const answers = await this.#contest(signal, takeOver);
    await store?.();
    if (answers.length === 0 && !takeOver) return;
    const newest = Math.max(record.generation, ...answers.map(({ generation }) => generation));
    this.#won = true;
    await this.#enter(newest + (takeOver ? TAKE_OVER_LEAP : 1), signal);
    const { unseen } = this.#claimant.keepers();
    if (unseen >= answers.length && unseen > 0) this.#claimant.warn(fewKeepers(this.#name, answers.length, unseen));
  }

  /** Of two racers, the one with the first control plane's lease keeps asking, and the other gives its leases back. */
  async #contest(signal: AbortSignal, takeOver: ClaimOptions['takeOver']): Promise<LeaseAnswer[]> {
    // Racers that cannot reach the same machines may both think themselves ahead. Then chance parts them.
    const deadline = Date.now() + this.#timing.contestMs * (0.5 + Math.random());
    const request = this.#request(takeOver === 'held' ? 'seize' : 'take', takeOver && Number.MAX_SAFE_INTEGER);
    for (;;) {
      const answers = await this.#askAll(request, signal, takeOver !== undefined);
      const stale = takeOver ? undefined : this.#staleness(answers);
      if (!stale && answers.every(({ granted }) => granted)) return answers;
      if (stale || !answers[0]?.granted || Date.now() > deadline) throw this.#refusal(answers, stale);
      await sleep(200, undefined, { signal });
    }
  }

  /** The record is stored first, so the machines are never ahead of the copy that does the work. */
  async #enter(generation: number, signal: AbortSignal): Promise<void> {
    const { record } = this.#claimant;
    await this.#claimant.update(() => enterGeneration(record, generation, this.#holder.run));
    await this.#renew(signal);
  }

  /** A racer may briefly hold one machine's lease. It has won only once it has advanced the generation. */
  async #renew(signal: AbortSignal): Promise<void> {
    const started = Date.now();
    const answers = await this.#askAll(this.#request('own'), signal);
    const stale = this.#staleness(answers);
    if (stale || (answers.length > 0 && !answers.some(({ granted }) => granted))) {
      const error = overtakenError(this.#name, this.#refusal(answers, stale));
      this.#lose(error);
      throw error;
    }
    if (answers.length > 0) this.#confirmedAt = started;
  }

  /** The answers of the cluster's machines, by name. One is enough, so that one which hangs can still be replaced. */
  async #askAll(request: LeaseRequest, outer: AbortSignal, mayBeSilent = false): Promise<LeaseAnswer[]> {
    const stopping = AbortSignal.any([outer, this.#ending.signal]);
    stopping.throwIfAborted();
    const hosts = this.#claimant.keepers().hosts.toSorted((a, b) => (a.name < b.name ? -1 : 1));
    for (const { name } of hosts) this.#asked.add(name);
    const someAnswer = hosts.some(({ name }) => !this.#silent.has(name));
    const patienceOf = ({ name }: Host): number =>
      this.#timing.answerMs / (someAnswer && this.#silent.has(name) ? 5 : 1);
    const results = await Promise.allSettled(
      hosts.map((host) => requestLease(host, request, within(stopping, patienceOf(host)))),
    );
    stopping.throwIfAborted();
    this.#silent = new Set(hosts.filter((_, index) => results[index]?.status === 'rejected').map(({ name }) => name));
    const answers = results.flatMap((result) => (result.status === 'fulfilled' ? [result.value] : []));
    const [first] = results;
    if (answers.length === 0 && first?.status === 'rejected' && !mayBeSilent) throw silence(this.#name, first.reason);
    return answers.filter(({ cluster }) => cluster === request.clusterId);
  }

  #request(action: LeaseRequest['action'], generation: number = this.#claimant.record.generation): LeaseRequest {
    const { record, copy } = this.#claimant;
    return {
      action,
      clusterId: record.id,
      copy,
      holder: { ...this.#holder, generation },
      validMs: this.#timing.validMs,
    };
  }

  #staleness(answers: readonly LeaseAnswer[]): SlipwayError | undefined {
    const finding = missedChange(this.#claimant.record, answers);
    return finding && new SlipwayError(finding.message, finding);
  }

  /** A command that is still running is the better explanation. */
  #refusal(answers: readonly LeaseAnswer[], stale: SlipwayError | undefined): SlipwayError {
    const lease = answers.find((each) => !each.granted && each.lease && each.lease.run !== this.#holder.run)?.lease;
    return lease ? heldError(this.#name, lease) : (stale ?? silence(this.#name));
  }

  #lose(reason: SlipwayError): void {
    this.#ending.abort(reason);
    this.#claimant.lose(reason);
  }

  #inTurn(work: () => Promise<void>): Promise<void> {
    const result = this.#queue.then(() => this.#ending.signal.throwIfAborted()).then(work);
    this.#queue = result.catch(() => undefined);
    return result;
  }
}

export const isSilence = (error: unknown): boolean => codeOf(error) === 'LOCK_UNCONFIRMED';

function evidenceOf(cause: unknown): Evidence[] {
  const { subject, message, evidence = [] } = findingOf(cause, { kind: 'Machine', name: 'control plane' });
  return [{ source: subject.name, text: message }, ...evidence];
}

const silence = (cluster: string, cause?: unknown): SlipwayError =>
  new SlipwayError(`No control plane of ${cluster} confirms that this command holds the cluster's lock.`, {
    code: 'LOCK_UNCONFIRMED',
    subject: clusterSubject(cluster),
    fix: `Look at the control planes with \`slipway status ${cluster}\`, then repeat the command.`,
    evidence: cause === undefined ? [] : evidenceOf(cause),
    transient: !(cause instanceof SlipwayError) || cause.transient,
  });

const fewKeepers = (cluster: string, answering: number, unseen: number): Finding => ({
  code: 'LOCK_PARTIAL',
  severity: 'warning',
  subject: clusterSubject(cluster),
  message: `Only ${answering} of ${answering + unseen} control planes keep this command's lock, since the others cannot be reached.`,
  fix: 'Make sure that nobody who can reach only those is changing the cluster from another copy of its state.',
});
