import type { Context } from '../operations/context.ts';
import { Routes } from '../operations/move/routes.ts';
import { RECORD_FORMAT } from '../state/record.ts';
import { directoriesOf } from './directories.ts';
import { storeOf } from './store.ts';

export type ContextOptions = Partial<Pick<Context, 'env' | 'signal' | 'emit' | 'confirm'>>;

/** With nothing given: this process's environment, no deadline, no output, and consent to nothing. */
export function createContext(options: ContextOptions = {}): Context {
  const { env = process.env, signal = new AbortController().signal } = options;
  const { cache, home } = directoriesOf(env);
  return {
    store: new Routes(storeOf(env, RECORD_FORMAT, signal), { home, env, signal }),
    cacheDirectory: cache,
    env,
    signal,
    emit: options.emit ?? (() => undefined),
    confirm: options.confirm ?? (() => Promise.resolve(false)),
  };
}
