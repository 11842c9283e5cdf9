// All that outlasts a command: the simulated world, the stored states, and the files on the user's computer.
import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { conflictError } from '../../src/state/errors.ts';
import { isKeptKey } from '../../src/state/folder.ts';
import { decode, encode, revisionOf } from '../../src/state/format.ts';
import { type ClusterRecord, RECORD_FORMAT } from '../../src/state/record.ts';
import type { Lock, Store } from '../../src/state/store.ts';
import { isTemporary } from '../../src/util/files.ts';
import type { Simulator } from '../sim/simulator.ts';
import { emptyWorld, type World } from '../sim/world.ts';

export interface Site {
  world: World;
  /** By PLACE/CLUSTER, as a store writes them. */
  states: Record<string, string>;
  /** In base64, by their paths under `DISK`. Up to date only while no command runs. */
  disk: Record<string, string>;
  now: number;
}

/** In memory where that is possible, since Slipway syncs what it writes. */
export const SCRATCH = mkdtempSync(join(existsSync('/dev/shm') ? '/dev/shm' : tmpdir(), 'slipway-model-'));
export const CACHE = join(SCRATCH, 'cache');
export const DISK = join(SCRATCH, 'disk');

export const emptySite = (): Site => ({ world: emptyWorld(), states: {}, disk: {}, now: Date.UTC(2026, 5, 1, 12) });

export function readDisk(): Site['disk'] {
  const files = readdirSync(DISK, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  const paths = files.map(({ parentPath, name }) => join(parentPath, name));
  return Object.fromEntries(paths.map((path) => [path.slice(DISK.length + 1), readFileSync(path, 'base64')]));
}

function write(path: string, content: string | Buffer): string {
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  writeFileSync(path, content, { mode: 0o600 });
  return path;
}

export function layDisk(disk: Site['disk']): void {
  rmSync(DISK, { recursive: true, force: true });
  mkdirSync(DISK);
  for (const [path, content] of Object.entries(disk)) write(join(DISK, path), Buffer.from(content, 'base64'));
}

export function recordIn({ states }: Site, key: string): ClusterRecord | undefined {
  return states[key] === undefined ? undefined : JSON.parse(states[key]).state;
}

/** A store whose every change is a call of the simulator. Its lock ends with the command, as a dead process's does. */
export function storeAt(place: string, { states }: Site, simulator: Simulator): Store<ClusterRecord> {
  const lock = async (cluster: string): Promise<Lock<ClusterRecord>> => {
    const [key, folder] = [`${place}/${cluster}`, join(DISK, place, cluster)];
    const change = <T>(label: string, perform: () => T) =>
      simulator.through({ kind: 'store', cluster, machine: place, label }, perform);
    const sweep = (unwanted: (name: string) => boolean): void => {
      for (const name of readdirSync(folder).filter(unwanted)) rmSync(join(folder, name));
    };
    mkdirSync(folder, { recursive: true });
    return {
      lost: new AbortController().signal,
      copy: place,
      journal: () => undefined,
      release: async () => sweep(isTemporary),
      keepBundle: () => Promise.reject(new Error('Nothing here makes a bundle.')),
      pathOf: (name) => join(folder, name),
      publish: (name, content) =>
        change(`publish ${name.replace(/-\w*\d\w*/, '')}`, () => write(join(folder, name), content)),
      write(value, revision) {
        const text = encode(RECORD_FORMAT, value);
        return change('write the state', () => {
          if ((states[key] && revisionOf(states[key])) !== revision) throw conflictError(cluster, key);
          return revisionOf((states[key] = text));
        });
      },
      remove: () =>
        change('remove the state', () => {
          delete states[key];
          sweep((name) => !isKeptKey(name));
        }),
    };
  };
  return {
    location: join(DISK, place),
    lock,
    breakLock: async () => undefined,
    list: async () => Object.keys(states).flatMap((key) => (dirname(key) === place ? key.slice(place.length + 1) : [])),
    async read(cluster) {
      const text = states[`${place}/${cluster}`];
      return text ? { value: decode(RECORD_FORMAT, text, cluster, place), revision: revisionOf(text) } : undefined;
    },
  };
}
