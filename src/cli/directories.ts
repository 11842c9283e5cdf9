import { homedir } from 'node:os';
import { isAbsolute, join, resolve } from 'node:path';
import type { Environment } from '../util/process.ts';

/** Where the state and the cache are kept. */
export function directoriesOf(env: Environment): { home: string; cache: string } {
  const choose = (own: string | undefined, xdg: string | undefined, usual: string): string => {
    if (own) return resolve(own);
    // The XDG specification has relative paths ignored.
    return join(xdg && isAbsolute(xdg) ? xdg : join(env['HOME'] || homedir(), usual), 'slipway');
  };
  return {
    home: choose(env['SLIPWAY_HOME'], env['XDG_STATE_HOME'], '.local/state'),
    cache: choose(env['SLIPWAY_CACHE'], env['XDG_CACHE_HOME'], '.cache'),
  };
}
