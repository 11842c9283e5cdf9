import { versionsOf } from '../spec/versions.ts';
import { Cache } from './cache.ts';
import { defaultSource, hostArchitecture, resolveVersion } from './catalog.ts';
import { entriesOf } from './entries.ts';
import type { Architecture, ReleaseSource } from './release.ts';
import type { ReleaseContext } from './request.ts';

export interface Wish {
  readonly source?: ReleaseSource | undefined;
  readonly version?: string | undefined;
  /** The cluster runs on this computer, so the release must have its architecture and a node base. */
  readonly local: boolean;
}

/** Fills in what the user left open, with a cached release before one that would have to be fetched. */
export async function preferCached(
  context: ReleaseContext,
  wish: Wish,
): Promise<{ source: ReleaseSource; version: string }> {
  const cache = new Cache(context.cacheDirectory);
  const usual = wish.source ?? defaultSource(wish.local, context.env);
  const wanted = wish.version?.trim().replace(/^v/, '');
  const candidates = (await cache.names()).flatMap((name) => {
    const [, source, version, architecture] = /^(packages|upstream)-(\d+\.\d+\.\d+)-(amd64|arm64)$/.exec(name) ?? [];
    if (!version || !versionsOf(version)) return [];
    const key = { source: source as ReleaseSource, version, architecture: architecture as Architecture };
    const fits =
      source === (wish.source ?? source) &&
      (wanted === undefined || (wanted.includes('.') && `${version}.`.startsWith(`${wanted}.`))) &&
      (!wish.local || architecture === hostArchitecture());
    return fits ? [key] : [];
  });
  candidates.sort(
    (a, b) =>
      Number(b.source === usual) - Number(a.source === usual) ||
      b.version.localeCompare(a.version, 'en', { numeric: true }),
  );
  for (const key of candidates) {
    const { contents, tools, nodeBase } = entriesOf(key);
    const parts = await Promise.all([cache.load(contents), cache.load(tools), !wish.local || cache.load(nodeBase)]);
    if (parts.every(Boolean)) return { source: key.source, version: key.version };
  }
  return { source: usual, version: resolveVersion(usual, wish.version) };
}
