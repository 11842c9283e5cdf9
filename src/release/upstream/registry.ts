import * as z from 'zod';
import type { Evidence } from '../../model/finding.ts';
import { sha256Of } from '../cache.ts';
import { type Blob, blobOfBytes, type ImageParts, MEDIA_TYPES } from '../oci/image.ts';
import { childrenOf } from '../oci/documents.ts';
import type { Architecture } from '../release.ts';
import type { RegistryCredentials, ReleaseRequest } from '../request.ts';
import { bearerChallenge, type Challenge } from './challenge.ts';
import {
  basicAuthorization,
  type Call,
  downloadError,
  expectDigest,
  expectSuccess,
  type Http,
  type Response,
  smallBody,
  unexpectedAnswer,
} from './http.ts';

const Descriptor = z.object({ digest: z.string().regex(/^sha256:[0-9a-f]{64}$/), size: z.number() });
const Platform = z.object({ os: z.string(), architecture: z.string(), variant: z.string().optional() });
const Index = z.object({
  mediaType: z.string().optional(),
  manifests: z.array(Descriptor.extend({ platform: Platform.optional() })),
});
const Manifest = z.object({ mediaType: z.string().optional(), config: Descriptor, layers: z.array(Descriptor) });
const Refusal = z.object({ errors: z.array(z.object({ code: z.string(), message: z.string().default('') })) });
const Token = z.object({ token: z.string().optional(), access_token: z.string().optional() });

const { index, dockerIndex, manifest, dockerManifest } = MEDIA_TYPES;
const ACCEPT = { accept: [index, dockerIndex, manifest, dockerManifest].join(', ') };

/** Keeps a layer somewhere, after checking that it has this digest. */
export type Keep = (response: Response, sha256: string) => Promise<Blob>;

/** One repository in an OCI registry, or in the mirror that stands in for it. */
export class Repository {
  readonly host: string;
  /** Or the digest. */
  readonly tag: string;
  readonly #http: Http;
  readonly #base: URL;
  readonly #name: string;
  readonly #credentials: RegistryCredentials | undefined;
  readonly #scope: string;
  /** Tells a mirror of several registries which one is meant, as containerd does. */
  readonly #query: string;
  readonly #layers = new Map<string, Blob>();
  #authorization: string | undefined;

  /** `reference` is written in full: host/name:tag or host/name@digest. */
  constructor(
    http: Http,
    reference: string,
    access: Pick<ReleaseRequest, 'mirrors' | 'registryCredentials'>,
    actions: 'pull' | 'pull,push' = 'pull',
  ) {
    const [, host, name, tag] = /^([^/]+)\/([^:@]+)[:@]([\w.-]+|sha256:[0-9a-f]{64})$/.exec(reference) ?? [];
    if (!host || !name || !tag) throw new Error(`${reference} is not a full image reference.`);
    const mirror = access.mirrors?.registries?.[host] ?? access.mirrors?.registries?.['*'];
    const server = new URL(mirror ?? `https://${host === 'docker.io' ? 'registry-1.docker.io' : host}`);
    const prefix = server.pathname.replace(/^\/v2(?=\/|$)/, '').split('/');
    const inUrl = { username: decodeURIComponent(server.username), password: decodeURIComponent(server.password) };
    this.host = server.host;
    this.tag = tag;
    this.#http = http;
    this.#name = [...prefix.filter(Boolean), name].join('/');
    this.#base = new URL(`/v2/${this.#name}/`, server.origin);
    // A challenge may name less than is needed, and some registries refuse such a token's push with no new challenge.
    this.#scope = `repository:${this.#name}:${actions}`;
    this.#query = mirror && server.host !== host ? `?ns=${encodeURIComponent(host)}` : '';
    this.#credentials =
      access.registryCredentials?.[mirror ? server.host : host] ?? (inUrl.username ? inUrl : undefined);
  }

  /** The name under which the server knows it. */
  get location(): string {
    return `${this.host}/${this.#name}`;
  }

  /** Sends a request below the repository's path, and logs in when the registry asks for that. */
  async ask(path: string, call: Call = {}): Promise<Response> {
    const url = new URL(path, this.#base);
    const attempt = (): Promise<Response> => {
      const authorization = url.origin === this.#base.origin && this.#authorization;
      return this.#http.send(url, { ...call, headers: { ...call.headers, ...(authorization && { authorization }) } });
    };
    const challengeOf = (from: Response): Challenge | undefined =>
      bearerChallenge(from.header('www-authenticate') ?? '');
    let response = await attempt();
    if (response.status === 401 && response.url.origin === this.#base.origin) {
      await response.discard();
      const [challenge, login] = [challengeOf(response), this.#credentials && basicAuthorization(this.#credentials)];
      this.#authorization = challenge ? await this.#token(challenge, this.#base, login, this.#scope) : login;
      response = await attempt();
    }
    // A gateway may pass a pull on to another registry. That one gets a token of its own, and never the login.
    const foreign = response.status === 401 && response.url.origin !== this.#base.origin && challengeOf(response);
    if (!foreign || call.body) return response;
    await response.discard();
    const authorization = await this.#token(foreign, response.url);
    return this.#http.send(response.url, { ...call, headers: { ...call.headers, authorization } });
  }

  /** Throws unless the tag can be pulled. Docker Hub does not count this against its limit on pulls. */
  async probe(): Promise<void> {
    await (await this.#read(`manifests/${this.tag}`, { method: 'HEAD', headers: ACCEPT })).discard();
  }

  /** The tag's image for Linux on one architecture, with every digest checked. */
  async pull(architecture: Architecture, keep: Keep): Promise<ImageParts> {
    const wanted = (platform?: z.infer<typeof Platform>): boolean =>
      platform?.os === 'linux' && platform.architecture === architecture;
    const absent = (): Error =>
      downloadError(this.#base, `${this.host}/${this.#name}:${this.tag} has no image for linux/${architecture}.`, {
        code: 'IMAGE_PLATFORM_MISSING',
        fix: 'Copy the image to the mirror with all of its platforms.',
      });

    let body = await this.#document('manifests', this.tag);
    const platforms = parse(Index, body);
    const pinned = platforms &&
      this.tag.startsWith('sha256:') && { mediaType: platforms.mediaType ?? index, blob: blobOfBytes(body) };
    if (platforms) {
      const fitting = platforms.manifests.filter(({ platform }) => wanted(platform));
      // A variant such as amd64/v3 needs a newer processor than the machines may have.
      const chosen = fitting.find(({ platform }) => /^(v1|v8)?$/.test(platform?.variant ?? '')) ?? fitting[0];
      if (!chosen) throw absent();
      body = await this.#document('manifests', chosen.digest);
    }
    const image = parse(Manifest, body);
    if (!image) throw unexpectedAnswer(new URL(`manifests/${this.tag}`, this.#base), 'is not an image manifest');
    const config = await this.#document('blobs', image.config.digest);
    if (!wanted(parse(Platform, config))) throw absent();

    const layers: Blob[] = [];
    for (const { digest } of image.layers) layers.push(await this.#layer(digest, keep));
    return {
      mediaType: image.mediaType ?? manifest,
      manifest: blobOfBytes(body),
      config: blobOfBytes(config),
      layers,
      ...(pinned && { index: pinned }),
    };
  }

  /** Every manifest and blob of every platform. */
  async pullAll(keep: Keep, reference: string = this.tag): Promise<Blob[]> {
    const body = await this.#document('manifests', reference);
    const children = childrenOf(body);
    if (!children) throw unexpectedAnswer(new URL(`manifests/${reference}`, this.#base), 'is not an image manifest');
    const all = [blobOfBytes(body)];
    for (const { digest } of children.manifests) all.push(...(await this.pullAll(keep, digest)));
    for (const { digest } of children.blobs) all.push(await this.#layer(digest, keep));
    return all;
  }

  async #read(path: string, call: Call = {}): Promise<Response> {
    const response = await this.ask(`${path}${this.#query}`, call);
    return expectSuccess(response, response.status >= 400 ? await reasonIn(response) : undefined);
  }

  async #layer(digest: string, keep: Keep): Promise<Blob> {
    const blob =
      this.#layers.get(digest) ??
      (await this.#http.retrying(async () => keep(await this.#read(`blobs/${digest}`), hexOf(digest))));
    this.#layers.set(digest, blob);
    return blob;
  }

  #document(kind: 'manifests' | 'blobs', tagOrDigest: string): Promise<Buffer> {
    return this.#http.retrying(async () => {
      const response = await this.#read(`${kind}/${tagOrDigest}`, kind === 'manifests' ? { headers: ACCEPT } : {});
      const body = await smallBody(response);
      const digest = [tagOrDigest, response.header('docker-content-digest')].find((it) => it?.startsWith('sha256:'));
      if (digest) expectDigest(response.url, hexOf(digest), sha256Of(body));
      return body;
    });
  }

  /** `login` is sent along, and `scope` is asked for beside what the challenge names. */
  async #token(challenge: Challenge, from: URL, login?: string, scope?: string): Promise<string> {
    const { realm = '', service } = challenge;
    const url = URL.canParse(realm) ? new URL(realm) : undefined;
    if (!url || !['https:', from.protocol].includes(url.protocol)) {
      throw unexpectedAnswer(from, 'names an insecure or invalid address for logging in');
    }
    if (service) url.searchParams.set('service', service);
    for (const each of new Set([scope, ...(challenge['scope']?.split(' ') ?? [])]))
      if (each) url.searchParams.append('scope', each);
    const answer = parse(
      Token,
      await smallBody(await this.#http.get(url, login ? { headers: { authorization: login } } : {})),
    );
    const token = answer?.token || answer?.access_token;
    if (!token) throw unexpectedAnswer(url, 'gave no token');
    return `Bearer ${token}`;
  }
}

const hexOf = (digest: string): string => digest.slice('sha256:'.length);

/** The first of the reasons that a registry gives for a refusal. */
async function reasonIn(response: Response): Promise<Evidence[] | undefined> {
  const [first] = parse(Refusal, await smallBody(response).catch(() => Buffer.alloc(0)))?.errors ?? [];
  return first && [{ source: response.url.host, text: `${first.code}: ${first.message}`.slice(0, 400) }];
}

function parse<T>(schema: z.ZodType<T>, body: Buffer): T | undefined {
  try {
    return schema.parse(JSON.parse(body.toString()));
  } catch {
    return undefined;
  }
}
