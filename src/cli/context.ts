import type { Context } from '../operations/context.ts';
import { FORWARDING_FORMAT } from '../operations/move/forwarding.ts';
import { Routes } from '../operations/move/routes.ts';
import { RECORD_FORMAT } from '../state/record.ts';
import { directoriesOf } from './directories.ts';
import { storeOf } from './store.ts';

export type ContextOptions = Partial<Pick<Context, 'env' | 'signal' | 'emit' | 'confirm'>>;

/** With nothing given: this process's environment, no deadline, no output, and consent to nothing. */
export function createContext(options: ContextOptions = {}): Context {
  const { env = process.env, signal = new AbortController().signal } = options;
  const { cache, home } = directoriesOf(env);
  const shared = env['SLIPWAY_STATE']?.trim().replace(/\/+$/, '');
  const own = storeOf(env, RECORD_FORMAT, signal);
  const forwardings = shared
    ? storeOf({ ...env, SLIPWAY_STATE: `${shared}/moved` }, FORWARDING_FORMAT, signal)
    : undefined;
  const store = new Routes(own, { home, signal, forwardings });
  return {
    store,
    narrow: (...given) => store.narrow(...given),
    cacheDirectory: cache,
    env,
    signal,
    emit: options.emit ?? (() => undefined),
    confirm: options.confirm ?? (() => Promise.resolve(false)),
  };
}
