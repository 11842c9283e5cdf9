import { setMaxListeners } from 'node:events';
import type { Task } from '../../engine/step.ts';
import { SlipwayError } from '../../model/error.ts';
import { mapLimit } from '../../util/concurrency.ts';
import type { Environment } from '../../util/process.ts';
import { quoted } from '../../util/text.ts';
import { childrenOf, type Descriptor } from '../oci/documents.ts';
import { type Blob, digestOf } from '../oci/image.ts';
import { bufferOf } from '../oci/members.ts';
import type { ReleaseRequest } from '../request.ts';
import { type Call, downloadError, Http, type Response, smallBody, unexpectedAnswer } from '../upstream/http.ts';
import { Repository } from '../upstream/registry.ts';
import { type Bundle, incomplete } from './bundles.ts';

/** An image goes to the mirror of its registry, under the name that containerd asks that mirror for. */
export type Destination = Pick<ReleaseRequest, 'mirrors' | 'registryCredentials' | 'ca' | 'unverifiedHosts'>;

export interface Pushed {
  readonly image: string;
  /** Absent when its registry has no mirror. */
  readonly to?: string;
  readonly digest: string;
}

const PUSHES_AT_ONCE = 3;
const LOGIN_FIX =
  "Give --username and --password-env, or the mirror's username and password, of an account that may push there.";
const FIXES: Readonly<Record<string, readonly [Uppercase<string>, string]>> = {
  DOWNLOAD_DENIED: ['REGISTRY_DENIED', LOGIN_FIX],
  DOWNLOAD_UNTRUSTED: [
    'REGISTRY_UNTRUSTED',
    "Name the CA of its x509 certificate with --ca-file, or the mirror's caFile. For a registry without TLS, write http://.",
  ],
  DOWNLOAD_UNREACHABLE: ['REGISTRY_UNREACHABLE', "Check the registry's address, and HTTPS_PROXY and NO_PROXY."],
};

export function pushImages(
  bundles: readonly Bundle[],
  to: Destination,
  env: Environment,
  task: Task,
): Promise<Pushed[]> {
  const failure = new AbortController();
  const signal = AbortSignal.any([task.signal, failure.signal]);
  setMaxListeners(0, signal);
  const registries = to.mirrors?.registries ?? {};
  return Http.use({ ...to, env, signal, stallMs: 60_000, attempts: 3 }, async (http) => {
    const jobs = bundles.map((bundle) => {
      const { host, canonical } = bundle.reference;
      // With no mirror, a Repository would be the public registry itself.
      const repository =
        (registries[host] ?? registries['*']) ? new Repository(http, canonical, to, 'pull,push') : undefined;
      const name = repository && `${repository.location}${bundle.reference.digest ? '@' : ':'}${repository.tag}`;
      return { bundle, repository, name };
    });
    refuseClashes(jobs);
    return mapLimit(jobs, PUSHES_AT_ONCE, async ({ bundle, repository, name }): Promise<Pushed> => {
      const { canonical, digest, tag } = bundle.reference;
      const result = { image: canonical, digest: bundle.top.digest };
      if (!repository) return result;
      task.progress(`pushing ${canonical}`);
      // Registries collect untagged manifests, so a tag that was written beside a digest is set too.
      const freeTag = digest && !jobs.some((job) => job.name === `${repository.location}:${tag}`) && tag;
      await new Upload(http, repository, bundle)
        .manifest(bundle.top, freeTag || repository.tag)
        .catch((error: unknown) => {
          failure.abort(explained(error));
          throw signal.reason;
        });
      return { ...result, to: name };
    });
  });
}

/** A mirror's names leave out the original host, so two registries' images can meet under one. */
function refuseClashes(jobs: readonly { bundle: Bundle; name: string | undefined }[]): void {
  for (const { bundle, name } of jobs) {
    const other = name && jobs.find((job) => job.name === name && job.bundle.top.digest !== bundle.top.digest);
    if (!other) continue;
    const both = `${bundle.reference.canonical} and ${other.bundle.reference.canonical}`;
    throw new SlipwayError(`${both} would both be pushed as ${name}.`, {
      code: 'REGISTRY_NAME_CLASH',
      fix: 'Give each registry a mirror URL with a path of its own in spec.registry.mirrors, and push with -f.',
    });
  }
}

function explained(error: unknown): unknown {
  const [code, fix] = (error instanceof SlipwayError && FIXES[error.code]) || [];
  if (!(error instanceof SlipwayError) || !code || !fix) return error;
  return new SlipwayError(error.message, { ...error.finding, code, fix, cause: error });
}

class Upload {
  readonly #http: Http;
  readonly #repository: Repository;
  readonly #bundle: Bundle;

  constructor(http: Http, repository: Repository, bundle: Bundle) {
    this.#http = http;
    this.#repository = repository;
    this.#bundle = bundle;
  }

  /** Sends what a manifest or an index refers to, and then the thing itself. */
  async manifest({ digest, mediaType }: Descriptor, name: string = digest): Promise<void> {
    const blob = this.#find(digest);
    const children = childrenOf(await bufferOf(blob.read()));
    if (!children) throw incomplete(this.#bundle.reference.canonical);
    for (const child of children.manifests) await this.manifest(child);
    for (const child of children.blobs) await this.#http.retrying(() => this.#blob(this.#find(child.digest)));
    const response = await this.#http.retrying(() => this.#expect(201, `manifests/${name}`, put(blob, mediaType)));
    const stored = response.header('docker-content-digest') ?? digest;
    // A registry may name it by another algorithm.
    if (stored.startsWith('sha256:') && stored !== digest)
      throw unexpectedAnswer(response.url, `was stored as ${quoted(stored)}, not as ${digest}`);
  }

  async #blob(blob: Blob): Promise<void> {
    const present = await this.#repository.ask(`blobs/${digestOf(blob)}`, { method: 'HEAD' });
    await present.discard();
    if (present.status === 200) return;
    const started = await this.#expect(202, 'blobs/uploads/', { method: 'POST' });
    const location = started.header('location');
    const url = location && URL.canParse(location, started.url.href) ? new URL(location, started.url) : undefined;
    if (!url || !['https:', started.url.protocol].includes(url.protocol)) {
      throw unexpectedAnswer(started.url, 'names an insecure or invalid address for the upload');
    }
    url.search += `${url.search && '&'}digest=${digestOf(blob)}`;
    await this.#expect(201, url.href, put(blob, 'application/octet-stream'));
  }

  #find(digest: string): Blob {
    const blob = this.#bundle.blobs.get(digest);
    if (!blob) throw incomplete(this.#bundle.reference.canonical);
    return blob;
  }

  async #expect(wanted: number, path: string, call: Call): Promise<Response> {
    const response = await this.#repository.ask(path, call);
    const { url, status } = response;
    const text = (await smallBody(response)).toString().trim();
    if (status === wanted) return response;
    const denied = status === 401 || status === 403;
    const reason = denied ? ': the login is missing, wrong or may not push' : '';
    throw downloadError(url, `The push to ${this.#repository.location} was refused (HTTP ${status})${reason}.`, {
      code: denied ? 'REGISTRY_DENIED' : 'REGISTRY_REFUSED',
      evidence: text ? [{ source: url.host, text: text.slice(0, 400) }] : [],
      fix: denied
        ? LOGIN_FIX
        : 'Check that the project exists and has room, and that the registry is not a pull-through cache.',
      transient: status >= 500 || status === 429 || status === 408,
    });
  }
}

const put = (blob: Blob, type: string): Call => ({
  method: 'PUT',
  headers: { 'content-type': type, 'content-length': String(blob.size) },
  body: () => blob.read(),
});
