import { randomUUID } from 'node:crypto';
import { appendFile, mkdir, readdir, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { detectFormat } from '../importers/detect.ts';
import { codeOf } from '../model/error.ts';
import type { Given } from '../operations/load-spec.ts';
import type { LoadedSpec } from '../spec/load.ts';
import { ignoring, readIfPresent } from '../util/files.ts';
import { fingerprint } from '../util/fingerprint.ts';
import { decodeText, quoted } from '../util/text.ts';
import type { Source } from './api-types.ts';
import { refusal } from './errors.ts';
import type { Tenant } from './tenant.ts';

/** Lists the sets of files that have been applied to a cluster, the last one last. */
const APPLIED = 'applied';

type Files = ReadonlyMap<string, string>;

export interface Upload {
  readonly spec: LoadedSpec;
  /** Keeps the files for as long as the cluster exists, and for its next edit. */
  keep(): Promise<void>;
  release(): Promise<void>;
}

async function write(folder: string, files: Files): Promise<void> {
  await mkdir(folder, { recursive: true, mode: 0o700 });
  for (const [name, text] of files) {
    try {
      await mkdir(dirname(join(folder, name)), { recursive: true });
      await writeFile(join(folder, name), text, { mode: 0o600 });
    } catch (error) {
      if (!['EEXIST', 'EISDIR', 'ENOTDIR', 'ENAMETOOLONG'].includes(codeOf(error) ?? '')) throw error;
      throw refusal('REQUEST_INVALID', `${quoted(name)} is too long, or clashes with a file or folder.`, 'Rename it.');
    }
  }
}

async function read(folder: string, under: string = ''): Promise<[string, string][]> {
  const files: [string, string][] = [];
  for (const entry of await readdir(join(folder, under), { withFileTypes: true })) {
    const name = under + entry.name;
    if (entry.isDirectory()) files.push(...(await read(folder, `${name}/`)));
    else files.push([name, await readFile(join(folder, name), 'utf8')]);
  }
  return files;
}

const mainOf = ({ fileName = 'cluster.yaml' }: Source): string => fileName;

/** Another tool's file may hold secrets, which the spec then refers to. So it is one of the files. */
function filesOf(source: Source): Files {
  const files = new Map(Object.entries(source.files ?? {}));
  if (detectFormat(decodeText(source.text, mainOf(source)))) files.set(mainOf(source), source.text);
  return files;
}

/**
 * A tenant's specs name their keys and manifests by path, so these are kept in `CLUSTER/DIGEST/`. A plan thus never
 * touches the files that a cluster runs on, and the apply that follows it finds the same paths.
 */
export class Uploads {
  readonly #tenant: Tenant;
  /** The folders in use, once for each user. */
  readonly #held: string[] = [];
  #queue: Promise<unknown> = Promise.resolve();

  constructor(tenant: Tenant) {
    this.#tenant = tenant;
  }

  async open(source: Source): Promise<Upload> {
    const sent = filesOf(source);
    const draft = join(this.#tenant.uploads, `.${randomUUID()}`);
    try {
      await write(draft, sent);
      const { name } = (await this.#load(source, draft, sent)).cluster.metadata;
      const { folder, digest, files } = await this.#inTurn(() => this.#place(name, draft, sent));
      const release = (): Promise<void> => {
        this.#held.splice(this.#held.indexOf(folder), 1);
        return this.sweep(name);
      };
      const spec = await this.#load(source, folder, files).catch(async (error: unknown) => {
        await release();
        throw error;
      });
      const keep = (): Promise<void> => this.#inTurn(() => appendFile(join(dirname(folder), APPLIED), `${digest}\n`));
      return { spec, keep, release };
    } finally {
      await rm(draft, { recursive: true, force: true });
    }
  }

  /** Removes the files that neither the cluster, nor its backups, nor a request can need. What fails is left for the next time. */
  sweep(name: string): Promise<void> {
    const home = join(this.#tenant.uploads, name);
    return this.#inTurn(async () => {
      const stored = await (await this.#tenant.context()).store.read(name);
      if (!stored && !this.#held.some((folder) => dirname(folder) === home))
        return rm(home, { recursive: true, force: true });
      const needed = [APPLIED, ...(await this.#applied(name)), JSON.stringify(stored?.value.cluster ?? '')].join();
      for (const entry of await readdir(home)) {
        const folder = join(home, entry);
        if (!needed.includes(entry) && !this.#held.includes(folder)) await rm(folder, { recursive: true, force: true });
      }
    }).catch(() => undefined);
  }

  /** JSON in which the files have the names that they were sent with. */
  withSentNames(json: string): string {
    const root = JSON.stringify(`${this.#tenant.uploads}/`).slice(1, -1);
    const [first, ...rest] = json.split(root);
    return first + rest.map((part) => part.replace(/^(\.[-0-9a-f]+|[-a-z0-9]+\/[0-9a-f]+)\/?/, '')).join('');
  }

  async #place(name: string, draft: string, sent: Files): Promise<{ folder: string; digest: string; files: Files }> {
    const home = join(this.#tenant.uploads, name);
    const last = (await this.#applied(name)).at(-1);
    const earlier = last === undefined ? [] : await read(join(home, last));
    // A folder that is sent replaces the earlier one, or a manifest could never be taken out of it.
    const tops = new Set([...sent.keys()].map((file) => file.split('/')[0]));
    const carried = new Map(earlier.filter(([file]) => !tops.has(file.split('/')[0])));
    const files = new Map([...carried, ...sent]);
    const digest = fingerprint([...files].toSorted(([a], [b]) => (a < b ? -1 : 1)));
    const folder = join(home, digest);
    await write(draft, carried);
    await mkdir(home, { recursive: true, mode: 0o700 });
    await rename(draft, folder).catch(ignoring('ENOTEMPTY', 'EEXIST'));
    this.#held.push(folder);
    return { folder, digest, files };
  }

  async #applied(name: string): Promise<string[]> {
    return ((await readIfPresent(join(this.#tenant.uploads, name, APPLIED)))?.toString() ?? '')
      .split('\n')
      .filter(Boolean);
  }

  #load(source: Source, folder: string, files: Files): Promise<LoadedSpec> {
    const { hardwareCsv, terraform, credentials, include, ...lifts } = source.options ?? {};
    const given = (name: string): Given => {
      const bytes = files.get(name);
      if (bytes !== undefined) return { file: join(folder, name), bytes };
      throw refusal(
        'REQUEST_INVALID',
        `The options name ${quoted(name)}, which is not among the files.`,
        'Send it in `files`.',
      );
    };
    return this.#tenant.load({ file: join(folder, mainOf(source)), bytes: source.text }, folder, {
      ...lifts,
      hardwareCsv: hardwareCsv === undefined ? undefined : given(hardwareCsv),
      terraform: terraform === undefined ? undefined : given(terraform),
      credentials: credentials === undefined ? undefined : given(credentials),
      extras: include?.map(given),
    });
  }

  #inTurn<T>(work: () => Promise<T>): Promise<T> {
    const result = this.#queue.then(work);
    this.#queue = result.catch(() => undefined);
    return result;
  }
}
