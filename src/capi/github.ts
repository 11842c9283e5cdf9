import { at, listAt } from '../addons/objects.ts';
import { parseJson } from '../kube/http.ts';
import { SlipwayError, usageError } from '../model/error.ts';
import { type Response, unexpectedAnswer } from '../release/upstream/http.ts';
import { Once } from '../util/once.ts';
import { findPage, type Page, type Surroundings } from './web.ts';

const MOST_PAGES = 50;

/** GitHub's releases and files. `repository` is `owner/name`. */
export class GitHub {
  readonly #surroundings: Surroundings;
  readonly #token: string | undefined;
  readonly #site: string;
  readonly #api: string;
  // Several providers share a repository, and a user without a token has 60 requests an hour.
  readonly #tags = new Once<string[]>();

  constructor(surroundings: Surroundings, token: string | undefined) {
    const mirror = surroundings.env['SLIPWAY_GITHUB_URL']?.replace(/\/+$/, '');
    if (mirror && !(/^https?:\/\//.test(mirror) && URL.canParse(mirror))) {
      throw usageError('SLIPWAY_GITHUB_URL is not a URL.', 'Write it like https://github.example.com, or unset it.');
    }
    this.#surroundings = surroundings;
    this.#token = token?.trim() || undefined;
    this.#site = mirror || 'https://github.com';
    this.#api = mirror ? `${mirror}/api/v3` : 'https://api.github.com';
  }

  tags(repository: string): Promise<string[]> {
    return this.#tags.get(repository, async () => {
      const tags: string[] = [];
      for (let number = 1; number <= MOST_PAGES; number++) {
        const page = await this.#call(`${repository}/releases?per_page=100&page=${number}`);
        if (!page) throw this.#absent(repository);
        const releases = parseJson(page.bytes.toString());
        if (!Array.isArray(releases)) throw unexpectedAnswer(new URL(this.#api), 'did not send a list of releases');
        for (const release of releases) if (!at(release, 'draft')) tags.push(String(at(release, 'tag_name')));
        if (!page.header('link')?.includes('rel="next"')) break;
      }
      return tags;
    });
  }

  /** A public asset is downloaded directly, which no rate limit counts. A private one is only to be had from the API. */
  async asset(repository: string, tag: string, name: string): Promise<Buffer | undefined> {
    const path = [tag, name].map(encodeURIComponent).join('/');
    const direct = await findPage(new URL(`${this.#site}/${repository}/releases/download/${path}`), this.#surroundings);
    if (direct || !this.#token) return direct?.bytes;
    const release = await this.#call(`${repository}/releases/tags/${encodeURIComponent(tag)}`);
    const asset = listAt(parseJson(String(release?.bytes)), 'assets').find((each) => at(each, 'name') === name);
    if (!asset) return undefined;
    return (await this.#call(`${repository}/releases/assets/${Number(at(asset, 'id'))}`, 'application/octet-stream'))
      ?.bytes;
  }

  /** `ref` and `path` are as they stand in a URL. */
  async content(repository: string, ref: string, path: string): Promise<Buffer | undefined> {
    return (await this.#call(`${repository}/contents/${path}?ref=${ref}`, 'application/vnd.github.raw+json'))?.bytes;
  }

  #call(path: string, accept: string = 'application/vnd.github+json'): Promise<Page | undefined> {
    const headers = { accept, ...(this.#token && { authorization: `Bearer ${this.#token}` }) };
    const inspect = (response: Response): void => this.#inspect(response);
    return findPage(new URL(`${this.#api}/repos/${path}`), this.#surroundings, { headers, inspect });
  }

  #inspect({ status, header }: Response): void {
    if (status === 401) {
      throw new SlipwayError('GitHub does not accept the token in GITHUB_TOKEN.', {
        code: 'GITHUB_TOKEN_REFUSED',
        fix: 'Renew the token, or unset it if the repository is public.',
      });
    }
    const wait = header('retry-after');
    if ((status !== 403 && status !== 429) || (header('x-ratelimit-remaining') !== '0' && !wait)) return;
    const seconds = wait ? Number(wait) : Number(header('x-ratelimit-reset')) - Date.now() / 1000;
    const when = Number.isFinite(seconds) ? `, for ${Math.max(1, Math.ceil(seconds / 60))} more min` : '';
    throw new SlipwayError(`GitHub's rate limit has been reached${when}.`, {
      code: 'GITHUB_RATE_LIMIT',
      fix: `${this.#token ? 'Wait' : 'Set GITHUB_TOKEN'}, or name each provider's version (NAME:VERSION): public releases then need no API call.`,
    });
  }

  #absent(repository: string): SlipwayError {
    return new SlipwayError(
      `GitHub has no repository ${repository}${this.#token ? ' that this token may read' : ''}.`,
      {
        code: 'PROVIDER_REPOSITORY',
        fix: "Check the provider's url in clusterctl.yaml. A private repository needs GITHUB_TOKEN.",
      },
    );
  }
}
