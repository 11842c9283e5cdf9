import semver from 'semver';
import type { SourceFile } from '../addons/manifests.ts';
import { at, listAt } from '../addons/objects.ts';
import { SlipwayError } from '../model/error.ts';
import { fileError } from '../util/text.ts';
import { parseYaml } from '../util/yaml.ts';
import { sourceOf } from './config.ts';
import { CLUSTERCTL, labelOf, type ProviderChoice, type ProviderSource } from './providers.ts';
import type { Repositories, Repository } from './repository.ts';

export const NEWEST_CONTRACT = 'v1beta2';
const METADATA = 'metadata.yaml';
/** A tag can be published before its files are, so the next few are tried. */
const CANDIDATES = 5;

interface Series {
  readonly major: number;
  readonly minor: number;
  readonly contract: string;
}

export interface ProviderRelease extends ProviderSource {
  readonly version: string;
  readonly repository: Repository;
}

/** The contracts that providers may have beside a core provider of this one. */
export const contractsBeside = (core: string): string[] => (core === 'v1beta2' ? [core, 'v1beta1'] : [core]);

function seriesIn({ file, bytes }: SourceFile): Series[] {
  const [document] = parseYaml(bytes, file);
  const refuse = (field: string, fix: string): SlipwayError =>
    fileError('PROVIDER_METADATA', document?.locate([field]) ?? { file }, `${file} has no valid ${field}.`, fix);
  const value = document?.value;
  if (at(value, 'apiVersion') !== `${CLUSTERCTL}/v1alpha3`) throw refuse('apiVersion', `Write ${CLUSTERCTL}/v1alpha3.`);
  if ((at(value, 'kind') ?? 'Metadata') !== 'Metadata') throw refuse('kind', 'Write Metadata.');
  const series = listAt(value, 'releaseSeries').map((each) => ({
    major: Number(at(each, 'major') ?? 0),
    minor: Number(at(each, 'minor') ?? 0),
    contract: String(at(each, 'contract') ?? ''),
  }));
  if (series.length === 0) throw refuse('releaseSeries', 'List each series with its major, minor and contract.');
  return series;
}

const isIn = (version: string, { major, minor }: Series): boolean =>
  semver.parse(version)?.major === major && semver.minor(version) === minor;

/** Newest first, with any release before any pre-release. */
const byPreference = (versions: readonly string[]): string[] =>
  versions
    .filter((version) => semver.valid(version))
    .toSorted((a, b) => Number(!semver.prerelease(b)) - Number(!semver.prerelease(a)) || semver.rcompare(a, b));

async function latestOf(repositories: Repositories, repository: Repository, contract: string): Promise<string> {
  const versions = byPreference(await repository.versions());
  const newest = async (among: readonly string[]): Promise<[string, Series[]] | undefined> => {
    for (const version of among.slice(0, CANDIDATES)) {
      const metadata = await repositories.find(repository, version, METADATA);
      if (metadata) return [version, seriesIn(metadata)];
    }
    return undefined;
  };
  const [latest, series = []] = (await newest(versions)) ?? [];
  if (latest === undefined) {
    throw new SlipwayError(`${repository.label} has no release with a version such as v1.2.3 and a ${METADATA}.`, {
      code: 'PROVIDER_REPOSITORY',
      evidence: [{ source: 'looked for', text: repository.placeOf(versions[0] ?? 'VERSION', METADATA) }],
      fix: "Check the provider's url in clusterctl.yaml, or name a version: NAME:VERSION.",
    });
  }
  const fitting = series.filter((each) => each.contract === contract);
  return (await newest(versions.filter((version) => fitting.some((each) => isIn(version, each)))))?.[0] ?? latest;
}

/** The version that was asked for, else the one in the URL, else the newest that has the contract. */
export async function resolveRelease(
  repositories: Repositories,
  choice: ProviderChoice,
  contract: string = NEWEST_CONTRACT,
): Promise<ProviderRelease> {
  const source = sourceOf(repositories.config, choice);
  const repository = repositories.open(labelOf(source), source.url);
  const version = choice.version ?? repository.pinned ?? (await latestOf(repositories, repository, contract));
  return { ...source, repository, version };
}

export const releaseFile = (
  repositories: Repositories,
  { repository, version }: ProviderRelease,
  name: string,
): Promise<SourceFile> =>
  repositories.get(
    repository,
    version,
    name,
    "Check the version, with its leading v, and the provider's url in clusterctl.yaml.",
  );

export async function contractOf(repositories: Repositories, release: ProviderRelease): Promise<string> {
  const metadata = await releaseFile(repositories, release, METADATA);
  const series = seriesIn(metadata);
  const own = series.find((each) => isIn(release.version, each));
  if (own) return own.contract;
  const listed = series.map(({ major, minor }) => `${major}.${minor}`).join(', ');
  throw fileError(
    'PROVIDER_METADATA',
    { file: metadata.file },
    `${labelOf(release)} ${release.version} is in none of the release series of its ${METADATA}: ${listed}.`,
    `Choose another version, or put a corrected ${METADATA} in the overrides folder.`,
  );
}
