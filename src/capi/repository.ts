import { readdir } from 'node:fs/promises';
import { basename, dirname, isAbsolute, join } from 'node:path';
import { unescape } from 'node:querystring';
import { fileURLToPath } from 'node:url';
import semver from 'semver';
import type { SourceFile } from '../addons/manifests.ts';
import { codeOf, SlipwayError } from '../model/error.ts';
import { shown } from '../release/upstream/http.ts';
import { ignoring } from '../util/files.ts';
import { quoted, readBounded } from '../util/text.ts';
import { MANIFEST_LIMITS } from '../util/yaml.ts';
import type { Config } from './config.ts';
import { GitHub } from './github.ts';
import { findPage, getBytes, notOnServer, type Surroundings } from './web.ts';

/** Where the releases of one provider, or of cert-manager, are. */
export interface Repository {
  readonly label: string;
  /** The version in its URL, unless that says `latest`. */
  readonly pinned: string | undefined;
  readonly componentsFile: string;
  versions(): Promise<string[]>;
  /** Names a file in messages. */
  placeOf(version: string, name: string): string;
  read(version: string, name: string): Promise<Uint8Array | undefined>;
}

const pin = (version: string): string | undefined => (version === 'latest' ? undefined : version);

const readIfThere = (file: string): Promise<Uint8Array | undefined> =>
  readBounded(file, MANIFEST_LIMITS.maxBytes).catch((error: unknown) => {
    if (codeOf(error) === 'FILE_NOT_FOUND') return undefined;
    throw error;
  });

const badUrl = (label: string, problem: string, form: string): SlipwayError =>
  new SlipwayError(`The url of ${label} ${problem}.`, {
    code: 'PROVIDER_REPOSITORY',
    subject: { kind: 'Provider', name: label },
    fix: `In clusterctl.yaml, write it as ${form}.`,
    badInput: true,
  });

function pathIn(url: string): string {
  try {
    return fileURLToPath(url);
  } catch {
    return url;
  }
}

function localRepository(label: string, path: string): Repository {
  const form = `/BASE/${label}/VERSION/FILE.yaml, with a version such as v1.2.3 or latest`;
  const [version, folder] = [basename(dirname(path)), dirname(dirname(path))];
  if (!isAbsolute(path)) throw badUrl(label, 'is neither an absolute path nor a URL of GitHub or GitLab', form);
  if (version !== 'latest' && !semver.valid(version))
    throw badUrl(label, `has ${quoted(version)} for its version`, form);
  if (basename(folder) !== label)
    throw badUrl(label, `has ${quoted(basename(folder))} for the provider's folder`, form);
  const placeOf = (release: string, name: string): string => join(folder, release, name);
  return {
    label,
    pinned: pin(version),
    componentsFile: basename(path),
    versions: async () => (await readdir(folder).catch(ignoring('ENOENT', 'ENOTDIR'))) ?? [],
    placeOf,
    read: (release, name) => readIfThere(placeOf(release, name)),
  };
}

/** All the repositories of one command, which share GitHub's rate limit and the overrides folder. */
export class Repositories {
  readonly config: Config;
  readonly #surroundings: Surroundings;
  readonly #github: GitHub;

  constructor(config: Config, surroundings: Surroundings) {
    this.config = config;
    this.#surroundings = surroundings;
    this.#github = new GitHub(surroundings, config.variable('github-token'));
  }

  open(label: string, url: string): Repository {
    if (!/^https?:\/\//.test(url) || !URL.canParse(url)) return localRepository(label, pathIn(url));
    const parsed = new URL(url);
    return parsed.origin === 'https://github.com' ? this.#onGitHub(label, parsed) : this.#onGitLab(label, parsed);
  }

  /** A release's file, or the user's override of it. */
  async find(repository: Repository, version: string, name: string): Promise<SourceFile | undefined> {
    const file = join(this.config.overridesFolder, repository.label, version, name);
    const override = await readIfThere(file);
    if (override) return { file, bytes: override };
    const bytes = await repository.read(version, name);
    return bytes && { file: repository.placeOf(version, name), bytes };
  }

  async get(repository: Repository, version: string, name: string, fix: string): Promise<SourceFile> {
    const found = await this.find(repository, version, name);
    if (found) return found;
    throw new SlipwayError(`${repository.label} ${version} has no ${name}.`, {
      code: 'PROVIDER_FILE_NOT_FOUND',
      subject: { kind: 'Provider', name: repository.label },
      evidence: [{ source: 'looked for', text: repository.placeOf(version, name) }],
      fix,
      badInput: true,
    });
  }

  /** What --from names: a path, a file or release asset on GitHub, or any https URL. */
  async read(place: string): Promise<SourceFile> {
    if (!place.startsWith('https://') || !URL.canParse(place)) {
      return { file: pathIn(place), bytes: await readBounded(pathIn(place), MANIFEST_LIMITS.maxBytes) };
    }
    const url = new URL(place);
    const file = shown(url);
    const [, repository, kind, ref = '', path = ''] =
      /^https:\/\/github\.com\/([^/]+\/[^/]+)\/(blob|releases\/download)\/([^/]+)\/(.+)$/.exec(file) ?? [];
    if (!repository) return { file, bytes: await getBytes(url, this.#surroundings) };
    const bytes = await (kind === 'blob'
      ? this.#github.content(repository, ref, path)
      : this.#github.asset(repository, unescape(ref), unescape(path)));
    if (!bytes) throw notOnServer(url);
    return { file, bytes };
  }

  #onGitHub(label: string, { pathname }: URL): Repository {
    const [, repository, version = '', file = ''] =
      /^\/([^/]+\/[^/]+)\/releases\/(?:download\/|tag\/)?([^/]+)\/(?:.+\/)?([^/]+)$/.exec(pathname) ?? [];
    if (!repository)
      throw badUrl(label, 'is not that of a release', 'https://github.com/OWNER/NAME/releases/latest/FILE.yaml');
    return {
      label,
      pinned: pin(unescape(version)),
      componentsFile: unescape(file),
      versions: () => this.#github.tags(repository),
      placeOf: (tag, name) => `https://github.com/${repository}/releases/download/${tag}/${name}`,
      read: (tag, name) => this.#github.asset(repository, tag, name),
    };
  }

  #onGitLab(label: string, url: URL): Repository {
    const [, root, version = '', file = ''] =
      /^(https:\/\/[^/]+\/api\/v4\/projects\/[^/]+\/packages\/generic\/[^/]+)\/([^/]+)\/([^/]+)$/.exec(shown(url)) ??
      [];
    if (!root) {
      const forms =
        'an absolute path, https://github.com/OWNER/NAME/releases/latest/FILE.yaml or https://HOST/api/v4/projects/PROJECT/packages/generic/NAME/VERSION/FILE.yaml';
      throw badUrl(label, 'is not that of a GitHub release or a GitLab package', forms);
    }
    // As in clusterctl, the token is only for hosts that are named as GitLab's.
    const token = url.hostname.startsWith('gitlab.') && this.config.variable('gitlab-access-token');
    const headers = { ...(token && { authorization: `Bearer ${token}` }) };
    const placeOf = (release: string, name: string): string =>
      [root, ...[release, name].map(encodeURIComponent)].join('/');
    return {
      label,
      pinned: unescape(version),
      componentsFile: unescape(file),
      versions: async () => [unescape(version)],
      placeOf,
      read: async (release, name) =>
        (await findPage(new URL(placeOf(release, name)), this.#surroundings, { headers }))?.bytes,
    };
  }
}
