import { isAbsolute, relative, resolve, sep } from 'node:path';
import { SlipwayError } from '../model/error.ts';

type Variables = Readonly<Record<string, string | undefined>>;

/** What an environment says of itself when it was made for somebody who is not trusted with this computer. */
export interface Bounds {
  /** The only folders whose files may be named. */
  readonly folders: readonly string[];
  /** The variables that are that person's own. The others are this computer's. */
  readonly own: readonly string[];
}

export const BOUNDS_VARIABLE = 'SLIPWAY_CONFINED';

export function boundsOf(env: Variables): Bounds | undefined {
  const text = env[BOUNDS_VARIABLE];
  return text === undefined ? undefined : (JSON.parse(text) as Bounds);
}

/** Judged by the path alone, so the folders must hold no link that leads out. */
export const isInside = (folders: readonly string[], path: string): boolean =>
  folders.some((folder) => {
    const way = relative(folder, resolve(path));
    return way.split(sep)[0] !== '..' && !isAbsolute(way);
  });

/** For a path that a user's file has named. */
export function allowedPath(env: Variables, path: string): string {
  const bounds = boundsOf(env);
  if (!bounds || isInside(bounds.folders, path)) return path;
  throw new SlipwayError(`${path} is not one of the files that came with the spec.`, {
    code: 'SPEC_CONFINED',
    fix: 'Send the file with the spec, and name it there.',
    badInput: true,
  });
}

/** A variable that a user's template asks for. */
export const ownVariable = (env: Variables, name: string): string | undefined =>
  boundsOf(env)?.own.includes(name) === false ? undefined : env[name];

/** A variable such as LD_PRELOAD is a command, so no program gets those of a confined user. */
export function forPrograms(env: Variables): Variables {
  const own = boundsOf(env)?.own;
  return own ? Object.fromEntries(Object.entries(env).filter(([name]) => !own.includes(name))) : env;
}
