import type { Readable, Writable } from 'node:stream';
import type { Environment } from '../util/process.ts';

export type Screen = Writable & { readonly isTTY?: boolean; readonly columns?: number; readonly rows?: number };

/** All that the command line takes from its process. */
export interface Terminal {
  readonly stdin: Readable & { readonly isTTY?: boolean };
  readonly stdout: Screen;
  readonly stderr: Screen;
  readonly env: Environment;
}

export const canRedraw = (screen: Screen, env: Environment): boolean => screen.isTTY === true && env['TERM'] !== 'dumb';

/** What the user types to run this program, for hints. */
export const programName = (env: Environment): string => env['SLIPWAY_COMMAND'] || 'slipway';
