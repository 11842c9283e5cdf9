import { once } from 'node:events';
import { createServer, type IncomingMessage, type Server } from 'node:http';
import type { AddressInfo } from 'node:net';

export interface FakeRepository {
  readonly private?: boolean;
  /** Assets by name, by tag, in the order in which they are listed. */
  readonly releases: Record<string, Record<string, string>>;
  /** The files of the branch `main`. */
  readonly files?: Record<string, string>;
}

type Reply = [status: number, body?: unknown, headers?: Record<string, string>];

const ABSENT: Reply = [404, { message: 'Not Found' }];
const urlOf = (server: Server) => `http://127.0.0.1:${(server.address() as AddressInfo).port}`;

/** GitHub's site and API as far as releases go, with the assets on a second origin that refuses credentials. */
export class FakeGitHub {
  static readonly TOKEN = 'the-token';
  /** API requests left for callers without a token. */
  allowance = 60;
  readonly #repositories: Record<string, FakeRepository>;
  readonly #assets: string[] = [];
  readonly #site = this.#serve((request, url) => this.#answer(request, url));
  readonly #storage = this.#serve(({ headers }, { pathname }) =>
    headers.authorization
      ? [400, 'Only one way to authenticate is allowed.']
      : [200, this.#assets[Number(pathname.slice(1))]],
  );

  constructor(repositories: Record<string, FakeRepository>) {
    this.#repositories = repositories;
  }

  get url(): string {
    return urlOf(this.#site);
  }

  async start(): Promise<this> {
    await Promise.all([this.#site, this.#storage].map((server) => once(server.listen(0, '127.0.0.1'), 'listening')));
    return this;
  }

  stop(): void {
    for (const server of [this.#site, this.#storage]) server.close().closeAllConnections();
  }

  #serve(answer: (request: IncomingMessage, url: URL) => Reply): Server {
    return createServer((request, response) => {
      const [status, body = '', headers] = answer(request, new URL(request.url!, 'http://127.0.0.1'));
      response.writeHead(status, headers).end(typeof body === 'string' ? body : JSON.stringify(body));
    });
  }

  #redirect(id: number): Reply {
    return [302, '', { location: `${urlOf(this.#storage)}/${id}?signature=secret` }];
  }

  #answer({ headers }: IncomingMessage, { pathname, searchParams }: URL): Reply {
    const [, api, name = '', rest = ''] =
      /^(\/api\/v3\/repos)?\/([^/]+\/[^/]+)\/(.*)$/.exec(decodeURIComponent(pathname)) ?? [];
    const [area, kind, key = '', file = ''] = rest.split('/');
    const repository = this.#repositories[name];
    if (!api) {
      const asset = kind === 'download' && !repository?.private ? repository?.releases[key]?.[file] : undefined;
      return asset === undefined ? ABSENT : this.#redirect(this.#assets.push(asset) - 1);
    }
    if (!headers['user-agent']) return [403, 'A User-Agent is required.'];
    const known = headers.authorization === `Bearer ${FakeGitHub.TOKEN}`;
    if (headers.authorization && !known) return [401, { message: 'Bad credentials' }];
    if (!known && this.allowance-- <= 0) {
      const reset = String(Math.floor(Date.now() / 1000) + 1800);
      return [
        403,
        { message: 'API rate limit exceeded' },
        { 'x-ratelimit-remaining': '0', 'x-ratelimit-reset': reset },
      ];
    }
    if (!repository || (repository.private && !known)) return ABSENT;
    if (area === 'contents') {
      const text = searchParams.get('ref') === 'main' ? repository.files?.[rest.slice('contents/'.length)] : undefined;
      if (text === undefined) return ABSENT;
      return [200, headers.accept?.includes('.raw') ? text : { encoding: 'base64', content: btoa(text) }];
    }
    if (kind === 'assets')
      return headers.accept === 'application/octet-stream' ? this.#redirect(Number(key)) : [200, { id: key }];
    if (kind === 'tags') {
      const assets = Object.entries(repository.releases[key] ?? {}).map(([asset, text]) => ({
        name: asset,
        id: this.#assets.push(text) - 1,
      }));
      return repository.releases[key] ? [200, { tag_name: key, assets }] : ABSENT;
    }
    const [size, page] = [
      Math.min(Number(searchParams.get('per_page') ?? 30), 100),
      Number(searchParams.get('page') ?? 1),
    ];
    const tags = Object.keys(repository.releases);
    const link = { link: `<${this.url}${pathname}?per_page=${size}&page=${page + 1}>; rel="next"` };
    const listed = tags.slice((page - 1) * size, page * size).map((tag) => ({ tag_name: tag, draft: false }));
    return [200, listed, tags.length > page * size ? link : {}];
  }
}
