import { join } from 'node:path';
import { type ContextOptions, createContext } from '../cli/context.ts';
import { directoriesOf } from '../cli/directories.ts';
import { confine, type Confinement, loadConfined } from '../operations/confine.ts';
import type { Context } from '../operations/context.ts';
import { type LoadOptions, loadSpec } from '../operations/load-spec.ts';
import { readCredential } from '../operations/secrets.ts';
import type { LoadedSpec } from '../spec/load.ts';
import { PROVIDER_KEYS } from '../spec/provider-words.ts';
import type { Environment } from '../util/process.ts';
import { DEFAULT_TENANT, type TenantConfig } from './config.ts';

/** The default tenant has the command line's state. Each other one has a folder or a prefix within it. */
function stateOf(name: string, env: Environment): Environment {
  if (name === DEFAULT_TENANT) return env;
  const shared = env['SLIPWAY_STATE']?.trim().replace(/\/+$/, '');
  return {
    ...env,
    SLIPWAY_HOME: join(directoriesOf(env).home, 'tenants', name),
    SLIPWAY_STATE: shared && `${shared}/tenants/${name}`,
  };
}

/** A tenant's clusters, credentials and files. */
export class Tenant {
  readonly name: string;
  readonly config: TenantConfig;
  /** For the files that came with its specs. */
  readonly uploads: string;
  readonly operations: string;
  /** For the clusters whose specs name no place. */
  readonly backups: string;
  /** Where the server keeps things, and the words that stand for those places in answers. */
  readonly places: ReadonlyMap<string, string>;
  readonly #env: Environment;

  constructor(config: TenantConfig, env: Environment) {
    this.name = config.name;
    this.config = config;
    this.#env = stateOf(config.name, env);
    const { home, cache } = directoriesOf(env);
    const shared = this.#env['SLIPWAY_STATE']?.trim().replace(/\/+$/, '');
    const state = [directoriesOf(this.#env).home, home, ...(shared ? [shared] : [])];
    const places: [string, string][] = [
      [cache, '<cache>'],
      ...state.map((place): [string, string] => [place, '<state>']),
    ];
    // One may lie within another.
    this.places = new Map(config.trusted ? [] : places.toSorted(([a], [b]) => b.length - a.length));
    const directory = join(home, 'server', config.name);
    this.uploads = join(directory, 'uploads');
    this.operations = join(directory, 'operations');
    this.backups = join(directory, 'backups/');
  }

  async context(options: Omit<ContextOptions, 'env'> = {}): Promise<Context> {
    const context = createContext({ ...options, env: this.#env });
    const confinement = await this.#confinement(this.uploads);
    return this.config.trusted
      ? { ...context, env: { ...context.env, ...confinement.variables } }
      : confine(context, confinement);
  }

  /** `folder` holds the files that came with it. */
  async load(given: { file: string; bytes: string }, folder: string, options: LoadOptions): Promise<LoadedSpec> {
    const confinement = await this.#confinement(folder);
    if (!this.config.trusted) return loadConfined(given, confinement, options);
    return loadSpec(given, { ...options, env: { ...this.#env, ...confinement.variables } });
  }

  /** Credentials are read each time, so a file with a new password needs no restart. */
  async #confinement(folder: string): Promise<Confinement> {
    const { files, providers, mirrors, variables } = this.config;
    const values = Object.entries(variables).map(async ([name, value]) => [
      name,
      typeof value === 'string' ? value : await readCredential(value, this.#env),
    ]);
    return {
      folders: [...(files ? [files] : []), folder],
      providers: providers.map((word) => PROVIDER_KEYS[word]),
      mirrors,
      variables: Object.fromEntries(await Promise.all(values)),
    };
  }
}
