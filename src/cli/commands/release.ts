import { releaseBuild, releaseList } from '../../operations/releases.ts';
import type { Architecture, ReleaseSource } from '../../release/release.ts';
import { headedTable } from '../render.ts';
import type { Session } from '../session.ts';
import { readSpec } from './spec-file.ts';

export async function list(session: Session): Promise<void> {
  const items = await session.operate({ doing: 'listing releases' }, (context) => releaseList(context));
  const rows = items.map(({ version, source, architecture, cached, size }) => [
    version,
    source,
    architecture,
    cached ? 'yes' : 'no',
    size === undefined ? '-' : `${Math.round(size / 2 ** 20)} MiB`,
  ]);
  session.result({ items }, (style) => headedTable([['VERSION', 'SOURCE', 'ARCH', 'CACHED', 'SIZE'], ...rows], style));
}

interface BuildOptions {
  readonly file?: string;
  readonly releaseSource?: ReleaseSource;
  readonly arch?: Architecture;
  readonly timeout?: number;
}

export async function build(session: Session, version: string | undefined, options: BuildOptions): Promise<void> {
  const spec = options.file === undefined ? undefined : await readSpec(session, options.file);
  const request = { version, source: options.releaseSource, architecture: options.arch, spec };
  const conditions = { doing: 'building the release', timeout: options.timeout };
  const built = await session.operate(conditions, (context) => releaseBuild(context, request));
  session.result(built, () => `Kubernetes ${built.version} (${built.source}, ${built.architecture}) is in the cache.`);
}
