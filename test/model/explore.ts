// Disturbs one operation at one moment after another, repeats it, and compares the end with that of a quiet run.
import { createHash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { SlipwayError } from '../../src/model/error.ts';
import { type Action, carryOut, chance, type Moment, type Watcher } from './command.ts';
import { DEEP, type Failure, failuresAmong, killsAmong, type Sighting } from './disturbances.ts';
import { Invariants, type Licence } from './invariants.ts';
import { outcomeOf } from './outcome.ts';
import { looseEnds } from './rest.ts';
import { readDisk, type Site } from './site.ts';
import { BETWEEN_STEPS } from './steps.ts';

export interface Scenario extends Licence {
  start(): Promise<Site>;
  readonly run: Action;
  /** What the user runs next, in place of the same command. */
  readonly afterwards?: Action;
  /** It is left out of the quick run. */
  readonly deep?: boolean;
  /** The code with which it must refuse, each time. */
  readonly refuses?: string;
  /** What the quiet run must have brought about. */
  verify(site: Site): unknown;
}

const ONLY_LOOKS =
  /^(GET |describe itself|observe|report on|list its|POST \/v3\/(kv|maintenance\/status|cluster\/member\/list))/;

class Exploration {
  readonly counts = { steps: 0, effects: 0, kills: 0, failures: 0, commands: 0 };
  readonly trace = createHash('sha256');
  readonly #scenario: Scenario;
  readonly #start: Site;
  readonly #seed: number;
  readonly #invariants: Invariants;
  readonly #repeated = new Set<string>();
  #wanted: any = {};

  constructor(scenario: Scenario, start: Site, seed: number) {
    [this.#scenario, this.#start, this.#seed] = [scenario, start, seed];
    this.#invariants = new Invariants(start, scenario);
  }

  async all(): Promise<void> {
    const site = structuredClone(this.#start);
    const { sightings, error } = await this.#watch(site, 'undisturbed');
    const { afterwards, refuses, verify } = this.#scenario;
    this.#requireEnd(
      error ?? (afterwards && (await this.#command(site, 'undisturbed', {}, afterwards))),
      'undisturbed',
    );
    const ends = refuses ? [] : await looseEnds(site, this.#start);
    if (ends.length > 0) throw new Error(`undisturbed: ${ends.join('; ')}`);
    await verify(site);
    this.#wanted = outcomeOf(site);

    const steps = new Map<string, Sighting[]>();
    for (const each of sightings) steps.set(each.step, [...(steps.get(each.step) ?? []), each]);
    this.counts.steps = steps.size - Number(steps.has(BETWEEN_STEPS));
    this.counts.effects = sightings.filter(({ left }) => left).length;
    for (const [step, moments] of steps) {
      for (const { id, left } of killsAmong(moments)) await this.#afterKill(left!, `killed after ${id}`);
      for (const [{ id }, failure] of failuresAmong(step, moments)) await this.#fail(id, failure);
    }
  }

  /** One command, with the invariants checked around each of its calls. Returns its error. */
  async #command(
    site: Site,
    story: string,
    { before, after, signal }: Partial<Watcher> = {},
    action = this.#scenario.run,
  ): Promise<any> {
    const breaches: string[] = [];
    const note = ({ id }: Moment, found: Iterable<string>) =>
      breaches.push(...[...found].map((each) => `${each}, at ${id}`));
    this.counts.commands++;
    const { error, faults } = await carryOut(site, action, {
      signal,
      seed: this.#seed,
      proves: DEEP || /^undisturbed| proof:/.test(story),
      before: (moment) => {
        this.trace.update(moment.id);
        before?.(moment);
        if (moment.call) note(moment, this.#invariants.objectionsTo(moment.call, site));
      },
      after: (moment) => {
        if (!ONLY_LOOKS.test(moment.call?.label ?? 'GET ')) note(moment, this.#invariants.breaches(site));
        after?.(moment);
      },
    });
    const [first] = [...breaches, ...faults, ...this.#invariants.trespasses(site)];
    if (first) throw new Error(`${story}: ${first}`, { cause: error });
    return error;
  }

  /** What is stored after each effect is exactly what a kill there leaves, so one run yields every kill. */
  async #watch(site: Site, story: string): Promise<{ sightings: Sighting[]; error: any }> {
    const sightings: Sighting[] = [];
    let last = JSON.stringify([site.world, site.states, site.disk]);
    const error = await this.#command(site, story, {
      before: (moment) => void (moment.call ?? sightings.push(moment)),
      after(moment) {
        if (ONLY_LOOKS.test(moment.call?.label ?? '')) return void sightings.push(moment);
        const [{ world, states }, disk, earlier] = [site, readDisk(), last];
        last = JSON.stringify([world, states, disk]);
        sightings.push({ ...moment, ...(last !== earlier && { left: `[${Date.now()},${last}]` }) });
      },
    });
    return { sightings, error };
  }

  async #afterKill(left: string, story: string, again = DEEP): Promise<void> {
    const [now, [world, states, disk]] = JSON.parse(left);
    const site: Site = { world, states, disk, now };
    this.counts.kills++;
    // Now and then the repeat is killed too.
    if (!again || this.#scenario.afterwards || chance(this.#seed, story) > 0.2) return this.#repeat(site, story);
    const { sightings, error } = await this.#watch(site, story);
    this.#compare(site, error, story);
    const effects = sightings.filter((each) => each.left);
    const second = effects[Math.floor(chance(this.#seed, `${story} again`) ** 2 * effects.length)];
    if (second) await this.#afterKill(second.left!, `${story}, and then after ${second.id}`, false);
  }

  async #fail(id: string, failure: Failure): Promise<void> {
    const [site, story] = [structuredClone(this.#start), `${failure} at ${id}`];
    const interrupt = new AbortController();
    let struck = false;
    const strike = (moment: Moment): void => {
      if (moment.id !== id) return;
      struck = true;
      const error = new SlipwayError('The test has made this fail.', {
        code: 'INJECTED',
        fix: 'Repeat the command.',
        transient: failure === 'dropped',
      });
      if (failure !== 'interrupted') throw error;
      interrupt.abort(error);
    };
    const error = await this.#command(site, story, {
      signal: interrupt.signal,
      [failure === 'refused' ? 'before' : 'after']: strike,
    });
    if (!struck) throw new Error(`${story}: the run did not repeat itself, and never came there.`, { cause: error });
    if (error && !(error instanceof SlipwayError && error.code !== 'UNEXPECTED'))
      throw new Error(`${story}: it crashed.`, { cause: error });
    this.counts.failures++;
    // A command that says it has succeeded is not repeated by anybody.
    await (error || this.#scenario.afterwards ? this.#repeat(site, story) : this.#compare(site, undefined, story));
  }

  async #repeat(site: Site, story: string): Promise<void> {
    // Many disturbances leave the same, but for the lease, the generation and what expires.
    const left =
      (DEEP && story.startsWith('killed')) || story.includes(' proof:') ? story : JSON.stringify(outcomeOf(site));
    if (this.#repeated.has(left)) return;
    this.#repeated.add(left);
    this.#compare(site, await this.#command(site, `${story}, then repeated`, {}, this.#scenario.afterwards), story);
  }

  #requireEnd(error: any, story: string): void {
    if (error ? error.code === (this.#scenario.refuses ?? null) : !this.#scenario.refuses) return;
    throw new Error(`${story}: it ends with ${error ? `${error.code}: ${error.message}` : 'no refusal'}`, {
      cause: error,
    });
  }

  #compare(site: Site, error: unknown, story: string): void {
    this.#requireEnd(error, story);
    const outcome: any = outcomeOf(site);
    // A control plane that misses a request for the lock is not waited for.
    if (/^\w+ at .*the cluster's lock/.test(story)) outcome.keepers = this.#wanted.keepers;
    if (!isDeepStrictEqual(outcome, this.#wanted))
      throw new Error(`${story}: the end differs.\n${differences(outcome, this.#wanted).join('\n')}`);
  }
}

function differences(got: any, wanted: any, path = ''): string[] {
  if (isDeepStrictEqual(got, wanted)) return [];
  const shown = (value: unknown) => JSON.stringify(value)?.slice(0, 200);
  if (!(got instanceof Object && wanted instanceof Object)) return [`${path} is ${shown(got)}, not ${shown(wanted)}`];
  return Object.keys({ ...got, ...wanted })
    .flatMap((key) => differences(got[key], wanted[key], `${path}[${key}]`))
    .slice(0, 12);
}

export async function explore(scenario: Scenario, seed: number): Promise<object> {
  const exploration = new Exploration(scenario, await scenario.start(), seed);
  await exploration.all();
  return { ...exploration.counts, trace: exploration.trace.digest('hex').slice(0, 16) };
}
