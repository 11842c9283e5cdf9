import { createHash, randomUUID } from 'node:crypto';
import { createReadStream, createWriteStream } from 'node:fs';
import { mkdir, readdir, readFile, rename, rm, stat, writeFile } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { codeOf } from '../model/error.ts';
import type { Artifact } from './release.ts';

const MANIFEST_FORMAT = 1;

export type Bytes = AsyncIterable<Uint8Array> | Iterable<Uint8Array>;

/** A manifest in the cache: a release, or a part that releases share. `T` is JSON in which artifacts stand for blobs. */
export interface Entry<T> {
  readonly name: string;
  /** Sums up how it is made. A manifest that was made another way counts as absent, unless the entry `accepts` it. */
  readonly recipe: string;
  /** What another Slipway made by its own recipe: any such manifest, or only one from an archive. */
  readonly accepts?: 'any' | 'imported' | undefined;
  /** Never set: it only carries the type. */
  readonly content?: T;
}

export const sha256Of = (data: string | Uint8Array): string => createHash('sha256').update(data).digest('hex');

export const entry = <T>(name: string, ingredients: unknown): Entry<T> => ({
  name,
  recipe: sha256Of(JSON.stringify(ingredients)).slice(0, 16),
});

export const readBytes = (path: string): AsyncIterable<Buffer> => createReadStream(path, { highWaterMark: 1 << 20 });

export async function measure(bytes: Bytes): Promise<{ sha256: string; size: number }> {
  const hash = createHash('sha256');
  let size = 0;
  for await (const chunk of bytes) {
    hash.update(chunk);
    size += chunk.length;
  }
  return { sha256: hash.digest('hex'), size };
}

const isBlob = (value: unknown): value is Artifact =>
  typeof value === 'object' && value !== null && 'sha256' in value && 'size' in value;

/** Every artifact inside a value, once each. */
export function artifactsIn(value: unknown): Artifact[] {
  const visit = (item: unknown): Artifact[] =>
    isBlob(item) ? [item] : typeof item === 'object' && item !== null ? Object.values(item).flatMap(visit) : [];
  return [...new Map(visit(value).map((artifact) => [artifact.sha256, artifact])).values()];
}

/** JSON without the artifacts' paths, which is the same wherever the cache is. */
export const relocatable = (value: unknown): string =>
  JSON.stringify(value, (_, item: unknown) => (isBlob(item) ? { ...item, path: undefined } : item), 1);

/** Blobs named by their digest, and manifests that list them. Both appear by rename, so nobody sees half of one. */
export class Cache {
  readonly directory: string;

  constructor(cacheDirectory: string) {
    this.directory = resolve(cacheDirectory, 'releases');
  }

  /** Stores bytes by way of a file in `scratch`. `accept` may throw to keep them out. */
  async add(bytes: Bytes, scratch: string, accept?: (blob: Omit<Artifact, 'path'>) => void): Promise<Artifact> {
    const partial = join(scratch, randomUUID());
    const hash = createHash('sha256');
    let size = 0;
    async function* hashed(): AsyncIterable<Uint8Array> {
      for await (const chunk of bytes) {
        hash.update(chunk);
        size += chunk.length;
        yield chunk;
      }
    }
    try {
      await pipeline(hashed, createWriteStream(partial, { mode: 0o755, highWaterMark: 1 << 20 }));
      const sha256 = hash.digest('hex');
      accept?.({ sha256, size });
      return await this.adopt({ path: partial, sha256, size });
    } finally {
      await rm(partial, { force: true });
    }
  }

  /** Moves in a file of this file system that has just been hashed, unless the cache has it already. */
  async adopt({ path, sha256, size }: Artifact): Promise<Artifact> {
    const artifact = { path: this.#blobPath(sha256), sha256, size };
    if (await this.verify(artifact)) return artifact;
    await mkdir(dirname(artifact.path), { recursive: true });
    await rename(path, artifact.path);
    await this.#stamp(sha256, await identityOf(artifact.path));
    return artifact;
  }

  /** Hashes a blob only if it has changed since it was last hashed. Any write moves a file's ctime. */
  async verify({ path, sha256, size }: Artifact): Promise<boolean> {
    try {
      const [identity, stamp] = await Promise.all([
        identityOf(path),
        readFile(this.#stampPath(sha256), 'utf8').catch(() => undefined),
      ]);
      if (!identity.startsWith(`${size} `)) return false;
      if (identity === stamp) return true;
      if ((await measure(readBytes(path))).sha256 !== sha256) return false;
      await this.#stamp(sha256, identity);
      return true;
    } catch (error) {
      if (codeOf(error) === 'ENOENT') return false;
      throw error;
    }
  }

  /** The entry's content, if it is there and every blob in it is whole. */
  async load<T>(wanted: Entry<T>): Promise<T | undefined> {
    return (await this.read(wanted))?.content;
  }

  /** The same, with the recipe that it was made by. */
  async read<T>({ name, recipe, accepts }: Entry<T>): Promise<{ recipe: string; content: T } | undefined> {
    let manifest: { format?: unknown; recipe: string; imported?: unknown; sha256?: unknown; content?: T } | null;
    try {
      manifest = JSON.parse(await readFile(this.#manifestPath(name), 'utf8'), (_, item: unknown) =>
        isBlob(item) ? { ...item, path: this.#blobPath(item.sha256) } : item,
      );
    } catch (error) {
      if (error instanceof SyntaxError || ['ENOENT', 'ENOTDIR'].includes(codeOf(error) ?? '')) return undefined;
      throw error;
    }
    if (manifest?.format !== MANIFEST_FORMAT || !manifest.content) return undefined;
    const isAccepted = accepts === 'any' || (accepts === 'imported' && manifest.imported === true);
    if (manifest.recipe !== recipe && !isAccepted) return undefined;
    if (manifest.sha256 !== sha256Of(relocatable(manifest.content))) return undefined;
    const whole = await Promise.all(artifactsIn(manifest.content).map((artifact) => this.verify(artifact)));
    return whole.every(Boolean) ? { recipe: manifest.recipe, content: manifest.content } : undefined;
  }

  async save<T>({ name, recipe }: Entry<T>, content: T, scratch: string, origin?: { imported: true }): Promise<T> {
    const partial = join(scratch, randomUUID());
    const sha256 = sha256Of(relocatable(content));
    await writeFile(partial, `${relocatable({ format: MANIFEST_FORMAT, recipe, ...origin, sha256, content })}\n`);
    await mkdir(dirname(this.#manifestPath(name)), { recursive: true });
    await rename(partial, this.#manifestPath(name));
    return content;
  }

  async names(): Promise<string[]> {
    const files = await readdir(join(this.directory, 'manifests')).catch(() => []);
    return files.filter((file) => file.endsWith('.json')).map((file) => file.slice(0, -'.json'.length));
  }

  #blobPath(sha256: string): string {
    return join(this.directory, 'blobs', sha256);
  }

  #stampPath(sha256: string): string {
    return join(this.directory, 'verified', sha256);
  }

  #manifestPath(name: string): string {
    return join(this.directory, 'manifests', `${name}.json`);
  }

  async #stamp(sha256: string, identity: string): Promise<void> {
    try {
      await mkdir(dirname(this.#stampPath(sha256)), { recursive: true });
      await writeFile(this.#stampPath(sha256), identity);
    } catch {
      // A read-only cache still works: it is hashed every time.
    }
  }
}

async function identityOf(path: string): Promise<string> {
  const { size, mtimeNs, ctimeNs, ino } = await stat(path, { bigint: true });
  return `${size} ${mtimeNs} ${ctimeNs} ${ino}`;
}
