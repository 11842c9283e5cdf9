import { usageError } from '../../model/error.ts';
import { releaseBuild, releaseList } from '../../operations/releases.ts';
import type { Architecture, ReleaseSource } from '../../release/release.ts';
import { headedTable } from '../render.ts';
import type { Session } from '../session.ts';
import { printable } from '../text.ts';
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

interface ExportOptions extends Omit<BuildOptions, 'arch'> {
  readonly to: string;
  readonly arch?: readonly Architecture[];
  readonly architecture?: readonly Architecture[];
  readonly image?: readonly string[];
}

export async function exportArchive(
  session: Session,
  version: string | undefined,
  options: ExportOptions,
): Promise<void> {
  const { to, releaseSource: source, image: images } = options;
  if (to === '' || to === '-') throw usageError('--to needs the name of a file.', 'Give a path, such as release.tar.');
  const spec = options.file === undefined ? undefined : await readSpec(session, options.file);
  const architectures = [...(options.architecture ?? []), ...(options.arch ?? [])];
  const { releaseExport } = await import('../../operations/release-export.ts');
  const done = await session.operate({ doing: 'exporting the release', timeout: options.timeout }, (context) =>
    releaseExport(context, { to, version, source, architectures, images, spec }),
  );
  session.warn(done.warnings);
  session.result(done, () =>
    [
      `Wrote ${printable(to)} (${Math.round(done.size / 2 ** 20)} MiB) with ${described(done)}${done.images.length > 0 ? ' and:' : '.'}`,
      ...done.images.map((image) => `  ${image}`),
    ].join('\n'),
  );
}

interface ImportOptions {
  readonly file?: string;
  readonly push?: string;
  readonly caFile?: string;
  readonly username?: string;
  readonly passwordEnv?: string;
  readonly timeout?: number;
}

export async function importArchive(session: Session, file: string, options: ImportOptions): Promise<void> {
  const { push: registry, caFile, username, passwordEnv } = options;
  if (file === '' || file === '-') throw usageError('The archive must be a file.', 'Give its path.');
  if (registry === undefined && (caFile ?? username ?? passwordEnv) !== undefined) {
    throw usageError(
      '--ca-file, --username and --password-env are for --push.',
      'Add --push REGISTRY, or leave them out.',
    );
  }
  if (!username !== !passwordEnv)
    throw usageError('--username and --password-env go together.', 'Give both or neither.');
  const login = username && passwordEnv ? { username, passwordEnv } : undefined;
  const push = registry === undefined ? undefined : { registry, caFile, login };
  const spec = options.file === undefined ? undefined : await readSpec(session, options.file);
  const { releaseImport } = await import('../../operations/release-import.ts');
  const done = await session.operate({ doing: 'importing the release', timeout: options.timeout }, (context) =>
    releaseImport(context, { file, push, spec }),
  );
  const rows = (done.images ?? []).map(({ image, to }) => [image, to ?? '- (its registry has no mirror)']);
  session.result(done, (style) => {
    const table = rows.length > 0 ? headedTable([['IMAGE', 'PUSHED TO'], ...rows], style) : '';
    return `${described(done)} is in the cache.\n${table}`;
  });
}

const described = (release: { version: string; source: string; architectures: readonly string[] }): string =>
  `Kubernetes ${release.version} (${[release.source, ...release.architectures].join(', ')})`;
