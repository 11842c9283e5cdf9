import { mkdir } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { sha256Of } from '../release/cache.ts';
import { ignoring, readIfPresent, writeAtomically } from '../util/files.ts';
import type { Environment } from '../util/process.ts';
import { tooLarge } from '../util/text.ts';
import { MANIFEST_LIMITS } from '../util/yaml.ts';

export interface Downloads {
  readonly env: Environment;
  readonly cacheDirectory: string;
  readonly signal: AbortSignal;
  /** PEM certificates to trust beside the usual ones. */
  readonly ca?: string | undefined;
  /** Stands in for github.com. */
  readonly githubMirror?: string | undefined;
}

export async function download(url: URL, { env, signal, ca }: Downloads, sha256?: string): Promise<Buffer> {
  const { expectDigest, Http, shown } = await import('../release/upstream/http.ts');
  return Http.use({ env, signal, ca, attempts: 2 }, (http) =>
    http.retrying(async () => {
      const chunks: Uint8Array[] = [];
      let size = 0;
      for await (const chunk of (await http.get(url)).bytes()) {
        if ((size += chunk.length) > MANIFEST_LIMITS.maxBytes) throw tooLarge(shown(url), MANIFEST_LIMITS.maxBytes);
        chunks.push(chunk);
      }
      const bytes = Buffer.concat(chunks);
      if (sha256) expectDigest(url, sha256, sha256Of(bytes));
      return bytes;
    }),
  );
}

export interface Published {
  readonly bytes: Buffer;
  /** Caches it. Called once it has proved usable, so that a proxy's login page is never kept. */
  keep(): Promise<void>;
}

export const cachedPath = (cacheDirectory: string, path: string): string =>
  join(cacheDirectory, 'addons', path.replace(/[^\w.]+/g, '-'));

/** A file of one version of a project on GitHub, from the cache if it is there. */
export async function published(path: string, sha256: string | undefined, downloads: Downloads): Promise<Published> {
  const file = cachedPath(downloads.cacheDirectory, path);
  const cached = await readIfPresent(file);
  if (cached && (!sha256 || sha256Of(cached) === sha256)) return { bytes: cached, keep: async () => undefined };
  const site = (downloads.githubMirror ?? 'https://github.com').replace(/\/+$/, '');
  const bytes = await download(new URL(`${site}/${path}`), downloads, sha256);
  const keep = (): Promise<void> =>
    mkdir(dirname(file), { recursive: true })
      .then(() => writeAtomically(file, bytes, { mode: 0o644 }))
      .catch(ignoring('EACCES', 'EROFS'));
  return { bytes, keep };
}
