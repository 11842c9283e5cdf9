// One command of Slipway's on a site: with the real operations, in virtual time, and in an order that a seed decides.
import type { Context } from '../../src/operations/context.ts';
import type { ProviderContext } from '../../src/providers/provider.ts';
import { SshProvider } from '../../src/providers/ssh/provider.ts';
import '../sim/changes.ts';
import { bypassTls } from '../sim/direct.ts';
import '../sim/keys.ts';
import '../sim/recovery.ts';
import { type Call, Simulator } from '../sim/simulator.ts';
import { inVirtualTime, sleep } from './clock.ts';
import { CACHE, DISK, layDisk, readDisk, type Site, storeAt } from './site.ts';
import { loginsTo } from './ssh.ts';
import { wiring } from './stand-ins.ts';
import { currentStep, stepHooks } from './steps.ts';

/** `at` gives the context of another place for states. */
export type Action = (context: Context, more: { site: Site; at(place: string): Context }) => Promise<unknown>;

/** A call, or a step's start or end. Its `id` is the same in every run with the same seed. */
export interface Moment {
  readonly id: string;
  readonly step: string;
  readonly call?: Call;
}

export interface Watcher {
  readonly seed: number;
  readonly proves: boolean;
  readonly signal?: AbortSignal | undefined;
  /** Either may throw, and Slipway gets the error. */
  before?(moment: Moment): void;
  after?(moment: Moment): void;
}

/** From 0 to 1. */
export function chance(seed: number, text: string): number {
  let hash = seed;
  for (let at = 0; at < text.length; at++) hash = Math.imul(hash ^ text.charCodeAt(at), 0x9e3779b1) ^ (hash >>> 15);
  return (Math.imul(hash ^ (hash >>> 16), 0x85ebca6b) >>> 0) / 2 ** 32;
}

/** Changes the site. `faults` is the work that the simulator refused as out of order, whatever Slipway made of that. */
export async function carryOut(
  site: Site,
  action: Action,
  watcher: Watcher,
): Promise<{ error?: any; faults: string[] }> {
  const simulator = new Simulator({ world: site.world });
  const counts = new Map<string, number>();
  const momentOf = (step: string, what: string, call?: Call): Moment => {
    const name = `${step}: ${what}`;
    counts.set(name, (counts.get(name) ?? 0) + 1);
    return { id: `${name} #${counts.get(name)}`, step, ...(call && { call }) };
  };
  simulator.intercept = async (call, perform) => {
    // The names of probes and tokens are random.
    const label = call.label.replace(/(slipway-probe|bootstrap-token)-\w+/, '$1');
    const moment = momentOf(
      currentStep(),
      `${call.kind === 'api' ? 'API' : (call.machine ?? call.kind)}, ${label}`,
      call,
    );
    const rank = chance(watcher.seed, moment.id);
    await sleep(10 * Math.ceil(3 * rank), undefined, { rank });
    watcher.before?.(moment);
    const result = perform();
    watcher.after?.(moment);
    return result;
  };
  stepHooks.edge = (step, when) => watcher[when]?.(momentOf(step, when === 'before' ? 'its start' : 'its end'));
  wiring.proves = watcher.proves;
  wiring.login = (options: any) => loginsTo(simulator, options);

  const at = (place: string): Context => ({
    store: storeAt(place, site, simulator),
    cacheDirectory: CACHE,
    env: { HOME: DISK },
    signal: watcher.signal ?? new AbortController().signal,
    emit: () => undefined,
    confirm: async () => true,
    openProvider: async (context: ProviderContext) =>
      context.cluster.spec.provider.ssh ? new SshProvider(context) : simulator.openProvider(context),
  });

  const [random, restoreTls] = [Math.random, bypassTls(simulator)];
  let draws = 0;
  Math.random = () => chance(watcher.seed, `draw ${draws++}`);
  layDisk(site.disk);
  try {
    const work = () => action(at('home'), { site, at }).finally(() => (site.now = Date.now()));
    await inVirtualTime(site.now + 1000, work);
    return { faults: simulator.faults };
  } catch (error) {
    return { error, faults: simulator.faults };
  } finally {
    site.disk = readDisk();
    Math.random = random;
    restoreTls();
  }
}
