import { SlipwayError } from '../model/error.ts';
import type { Output } from '../util/process.ts';
import type { Connection } from './connection.ts';
import { execInPod } from './exec.ts';
import { Http, HttpError, type HttpRequest, statusOf } from './http.ts';
import type { KubeObject } from './objects.ts';

export { HttpError, statusOf };

export interface ApplyOptions {
  readonly dryRun?: boolean;
  readonly fieldManager?: string;
  /** For a namespaced object that names none. `default` unless given. */
  readonly namespace?: string;
}

interface Resource {
  readonly name: string;
  readonly kind: string;
  readonly namespaced: boolean;
}

interface Page<T> {
  readonly items?: T[] | null;
  readonly metadata?: { readonly continue?: string };
}

const PATCH_TYPES = {
  merge: 'application/merge-patch+json',
  strategic: 'application/strategic-merge-patch+json',
  json: 'application/json-patch+json',
} as const;

export const withQuery = (path: string, query: Record<string, string>): string =>
  `${path}${path.includes('?') ? '&' : '?'}${new URLSearchParams(query)}`;

/** A load balancer's or proxy's 404 says nothing about the object; only the API server's own does. */
function isAbsent(error: unknown): boolean {
  if (!(error instanceof HttpError) || error.status !== 404) return false;
  return (error.body as { kind?: unknown } | undefined)?.kind === 'Status' || error.message === '404 page not found';
}

/** One API server, spoken to in raw JSON so that no field is ever dropped. */
export class KubeClient {
  readonly url: string;
  readonly #connection: Connection;
  readonly #http: Http;
  readonly #resources = new Map<string, readonly Resource[]>();

  constructor(connection: Connection) {
    this.url = connection.url;
    this.#connection = connection;
    this.#http = new Http(connection);
  }

  /** The same credentials and CA at another address, dialled directly and always verified. The caller closes it. */
  at(url: string, serverName?: string): KubeClient {
    return new KubeClient({ ...this.#connection, url, serverName, dial: undefined, skipTlsVerify: false });
  }

  get<T>(path: string, signal: AbortSignal): Promise<T> {
    return this.#http.json({ method: 'GET', path }, signal);
  }

  async find<T>(path: string, signal: AbortSignal): Promise<T | undefined> {
    try {
      return await this.get<T>(path, signal);
    } catch (error) {
      if (isAbsent(error)) return undefined;
      throw error;
    }
  }

  async list<T>(path: string, signal: AbortSignal): Promise<T[]> {
    const items: T[] = [];
    let next: string | undefined;
    try {
      do {
        const page = await this.get<Page<T>>(
          withQuery(path, { limit: '500', ...(next && { continue: next }) }),
          signal,
        );
        for (const item of page.items ?? []) items.push(item);
        next = page.metadata?.continue;
      } while (next);
      return items;
    } catch (error) {
      if (!next || statusOf(error) !== 410) throw error;
      // etcd has compacted the revision that the pages were of. A list in one piece cannot expire.
      return (await this.get<Page<T>>(path, signal)).items ?? [];
    }
  }

  text(path: string, signal: AbortSignal): Promise<string> {
    return this.#http.text({ method: 'GET', path }, signal);
  }

  create<T>(path: string, body: unknown, signal: AbortSignal, options?: Pick<HttpRequest, 'once'>): Promise<T> {
    return this.#http.json({ method: 'POST', path, body, ...options }, signal);
  }

  replace<T>(path: string, body: unknown, signal: AbortSignal): Promise<T> {
    return this.#http.json({ method: 'PUT', path, body }, signal);
  }

  patch<T>(path: string, body: unknown, type: keyof typeof PATCH_TYPES, signal: AbortSignal): Promise<T> {
    return this.#http.json({ method: 'PATCH', path, body, contentType: PATCH_TYPES[type] }, signal);
  }

  /** Succeeds when the object is gone already. Its dependents go in the background. */
  async delete(path: string, signal: AbortSignal): Promise<void> {
    try {
      await this.#http.text({ method: 'DELETE', path: withQuery(path, { propagationPolicy: 'Background' }) }, signal);
    } catch (error) {
      if (!isAbsent(error)) throw error;
    }
  }

  /** Server-side apply, taking over fields that others manage. */
  async apply<T = KubeObject>(object: KubeObject, signal: AbortSignal, options: ApplyOptions = {}): Promise<T> {
    const { dryRun, fieldManager = 'slipway', namespace } = options;
    const query = { fieldManager, force: 'true', ...(dryRun && { dryRun: 'All' }) };
    const path = withQuery(await this.pathOf(object, signal, namespace), query);
    return this.#http.json(
      { method: 'PATCH', path, body: object, contentType: 'application/apply-patch+yaml' },
      signal,
    );
  }

  async pathOf(object: KubeObject, signal: AbortSignal, defaultNamespace: string = 'default'): Promise<string> {
    const { apiVersion, kind, metadata } = object;
    const root = `/${apiVersion.includes('/') ? 'apis' : 'api'}/${apiVersion.split('/').map(encodeURIComponent).join('/')}`;
    const known = (): Resource | undefined =>
      this.#resources.get(root)?.find((resource) => resource.kind === kind && !resource.name.includes('/'));
    if (!known()) {
      const discovery = await this.find<{ resources?: Resource[] }>(root, signal);
      this.#resources.set(root, discovery?.resources ?? []);
    }
    const resource = known();
    if (!resource) {
      throw new SlipwayError(`The cluster does not serve ${kind} in ${apiVersion}.`, {
        code: 'KIND_UNKNOWN',
        subject: { kind, name: metadata.name },
        fix: 'Correct the apiVersion and kind, or install the CustomResourceDefinition first.',
      });
    }
    const scope = resource.namespaced
      ? `/namespaces/${encodeURIComponent(metadata.namespace || defaultNamespace)}`
      : '';
    return `${root}${scope}/${resource.name}/${encodeURIComponent(metadata.name)}`;
  }

  /** Only the signal limits how long the command runs. */
  exec(namespace: string, pod: string, command: readonly string[], signal: AbortSignal): Promise<Output> {
    const path = `/api/v1/namespaces/${encodeURIComponent(namespace)}/pods/${encodeURIComponent(pod)}`;
    return execInPod(this.#http, path, command, signal);
  }

  close(): void {
    this.#http.close();
  }
}
