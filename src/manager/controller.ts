import { setTimeout as sleep } from 'node:timers/promises';
import { KubeClient } from '../kube/client.ts';
import type { Connection } from '../kube/connection.ts';
import { messageOf } from '../model/error.ts';
import { HeldLease } from '../state/secrets-lease.ts';
import { type ClusterResource, MANAGER_NAMESPACE } from '../state/secrets-resource.ts';
import { Gate } from '../util/gate.ts';
import { MANAGER } from './manifests.ts';
import { createMetrics, serveMetrics } from './metrics.ts';
import { isBusy } from './pass.ts';
import type { Settings, Surroundings } from './settings.ts';
import { type Watcher, watchClusters } from './watch.ts';
import { Worker } from './worker.ts';

const LEADERSHIP_MS = 15_000;
const CANDIDACY_MS = 2000;

const keyOf = ({ metadata }: ClusterResource): string => `${metadata.namespace}/${metadata.name}`;

/** One worker for each resource. */
class Fleet implements Watcher {
  readonly #surroundings: Surroundings;
  readonly #gates = { edits: new Gate(8, 1000), creations: new Gate(3, 5000), routine: new Gate(8, 2000) };
  readonly #workers = new Map<string, Worker>();
  #problem: string | undefined;

  constructor(surroundings: Surroundings) {
    this.#surroundings = surroundings;
  }

  get resources(): ClusterResource[] {
    return [...this.#workers.values()].flatMap(({ resource }) => resource ?? []);
  }

  listed(resources: readonly ClusterResource[]): void {
    const present = new Set(resources.map(keyOf));
    this.#problem = undefined;
    for (const known of this.resources) if (!present.has(keyOf(known))) this.removed(known);
    for (const resource of resources) this.changed(resource);
  }

  changed(resource: ClusterResource): void {
    const worker = this.#workers.get(keyOf(resource)) ?? new Worker(this.#surroundings, this.#gates);
    this.#workers.set(keyOf(resource), worker);
    worker.see(resource);
  }

  removed(resource: ClusterResource): void {
    const worker = this.#workers.get(keyOf(resource));
    // A namesake that comes before the work has ended gets the same worker, and so waits for that.
    void worker?.stop().then(() => worker.resource ?? this.#workers.delete(keyOf(resource)));
  }

  failed(error: unknown): void {
    const message = `The clusters cannot be watched: ${messageOf(error)}`;
    if (message !== this.#problem) this.#surroundings.log({ level: 'warning', message });
    this.#problem = message;
  }

  async stop(): Promise<void> {
    await Promise.all([...this.#workers.values()].map((worker) => worker.stop()));
  }
}

/** Stands for leader, and manages the clusters while it is, until the signal aborts. */
export async function runController(
  connection: Connection,
  settings: Settings & { readonly metricsPort?: number | undefined },
  signal: AbortSignal,
): Promise<void> {
  const { log, metricsPort } = settings;
  const api = new KubeClient(connection);
  const place = { api, namespace: MANAGER_NAMESPACE, name: MANAGER, cluster: MANAGER };
  let fleet: Fleet | undefined;
  let problem: string | undefined = '';
  const { registry, count } = createMetrics(() => fleet?.resources);
  const isReady = (): boolean => problem === undefined;
  const server = metricsPort === undefined ? undefined : await serveMetrics(metricsPort, registry, isReady);
  while (!signal.aborted) {
    let trouble: string | undefined;
    const lease = await HeldLease.acquire(place, 'manager run', LEADERSHIP_MS, signal).catch((error: unknown) => {
      if (!isBusy(error) && !signal.aborted) trouble = `The leader's Lease cannot be had: ${messageOf(error)}`;
    });
    if (trouble && trouble !== problem) log({ level: 'warning', message: trouble });
    problem = trouble;
    if (lease) {
      log({ level: 'info', message: 'This replica leads.' });
      fleet = new Fleet({ ...settings, api, ownCa: connection.ca, count });
      await watchClusters(connection, fleet, AbortSignal.any([signal, lease.lost]));
      log({ level: 'info', message: 'This replica no longer leads.' });
      await fleet.stop();
      fleet = undefined;
      await lease.release({ forGood: false });
    }
    await sleep(CANDIDACY_MS, undefined, { signal }).catch(() => undefined);
  }
  server?.close().closeAllConnections();
  api.close();
}
