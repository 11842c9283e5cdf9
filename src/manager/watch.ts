import { StringDecoder } from 'node:string_decoder';
import { setTimeout as sleep } from 'node:timers/promises';
import { withQuery } from '../kube/client.ts';
import type { Connection } from '../kube/connection.ts';
import { Http } from '../kube/http.ts';
import { type ClusterResource, clustersPath } from '../state/secrets-resource.ts';

const WATCH_SECONDS = 240;
const RETRY_MS = 1000;

export interface Watcher {
  /** All that there are. It comes first, and again after each gap. */
  listed(resources: readonly ClusterResource[]): void;
  changed(resource: ClusterResource): void;
  removed(resource: ClusterResource): void;
  failed(error: unknown): void;
}

async function* linesOf(chunks: AsyncIterable<Buffer>): AsyncIterable<string> {
  const decoder = new StringDecoder();
  let rest = '';
  for await (const chunk of chunks) {
    const lines = (rest + decoder.write(chunk)).split('\n');
    rest = lines.pop() ?? '';
    yield* lines;
  }
}

async function listAndWatch(http: Http, watcher: Watcher, signal: AbortSignal): Promise<void> {
  type List = { items: ClusterResource[]; metadata: { resourceVersion: string } };
  const { items, metadata } = await http.json<List>({ method: 'GET', path: clustersPath() }, signal);
  watcher.listed(items);
  const query = { watch: '1', resourceVersion: metadata.resourceVersion, timeoutSeconds: String(WATCH_SECONDS) };
  const call = { method: 'GET', path: withQuery(clustersPath(), query), timeoutMs: (WATCH_SECONDS + 10) * 1000 };
  for await (const line of linesOf(http.stream(call, signal))) {
    const { type, object } = JSON.parse(line) as { type: string; object: ClusterResource };
    if (type === 'ERROR') return;
    if (type === 'DELETED') watcher.removed(object);
    else watcher.changed(object);
  }
}

/** Follows the Cluster resources of all namespaces until the signal aborts. */
export async function watchClusters(connection: Connection, watcher: Watcher, signal: AbortSignal): Promise<void> {
  const http = new Http(connection);
  while (!signal.aborted) {
    const started = Date.now();
    await listAndWatch(http, watcher, signal).catch((error: unknown) => signal.aborted || watcher.failed(error));
    await sleep(Math.max(started + RETRY_MS - Date.now(), 0), undefined, { signal }).catch(() => undefined);
  }
  http.close();
}
