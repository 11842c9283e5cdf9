import { once } from 'node:events';
import { createServer, type Server } from 'node:http';
import { collectDefaultMetrics, Counter, Gauge, Histogram, Registry } from 'prom-client';
import { messageOf, SlipwayError } from '../model/error.ts';
import type { ClusterResource, ClusterStatus } from '../state/secrets-resource.ts';
import type { Surroundings } from './settings.ts';

export interface Metrics {
  readonly registry: Registry;
  readonly count: Surroundings['count'];
}

/** `led` gives the resources while this replica leads. */
export function createMetrics(led: () => readonly ClusterResource[] | undefined): Metrics {
  const registry = new Registry();
  const gauge = (name: string, help: string, labelNames: string[], fill: (gauge: Gauge) => void): void => {
    const metric: Gauge = new Gauge({
      name,
      help,
      labelNames,
      registers: [],
      collect: () => (metric.reset(), fill(metric)),
    });
    registry.registerMetric(metric);
  };
  // The label `cluster` is commonly taken: it names the cluster that Prometheus runs in.
  const perCluster = (name: string, help: string, valueOf: (status: ClusterStatus) => number): void =>
    gauge(`slipway_cluster_${name}`, help, ['namespace', 'name'], (metric) => {
      for (const { metadata, status = {} } of led() ?? []) {
        const value = valueOf(status);
        if (!Number.isNaN(value)) metric.set({ namespace: metadata.namespace, name: metadata.name }, value);
      }
    });
  collectDefaultMetrics({ register: registry });
  gauge('slipway_manager_leader', 'Whether this replica leads.', [], (metric) => metric.set(led() ? 1 : 0));
  gauge('slipway_clusters', 'The clusters in each phase.', ['phase'], (metric) => {
    for (const { status } of led() ?? []) metric.inc({ phase: status?.phase ?? 'New' });
  });
  perCluster('ready', 'Whether the cluster works and is as its resource asks.', ({ phase }) =>
    Number(phase === 'Ready'),
  );
  perCluster('machines_ready', 'The machines that are well.', ({ machines }) => Number(machines?.split('/')[0]));
  perCluster('machines', 'All its machines.', ({ machines }) => Number(machines?.split('/')[1]));
  perCluster(
    'certificates_expiry_timestamp_seconds',
    'When its first certificate expires.',
    ({ certificatesExpire = '' }) => Date.parse(certificatesExpire) / 1000,
  );
  const common = { labelNames: ['operation', 'outcome'], registers: [registry] };
  const total = new Counter({ name: 'slipway_operations_total', help: 'Operations that have ended.', ...common });
  const buckets = [1, 10, 30, 60, 180, 600, 1800, 3600];
  const times = new Histogram({
    name: 'slipway_operation_duration_seconds',
    help: 'How long they took.',
    buckets,
    ...common,
  });
  return {
    registry,
    count(operation, outcome, seconds) {
      total.inc({ operation, outcome });
      times.observe({ operation, outcome }, seconds);
    },
  };
}

/** `/metrics`; `/healthz`, which answers while the process does; and `/readyz`, once it reaches the API server. */
export async function serveMetrics(port: number, registry: Registry, isReady: () => boolean): Promise<Server> {
  const server = createServer(({ url = '' }, response) => {
    const path = url.split('?')[0];
    const status = path === '/healthz' ? 200 : path === '/readyz' ? (isReady() ? 200 : 503) : 404;
    if (path !== '/metrics') return void response.writeHead(status).end();
    registry.metrics().then(
      (text) => response.writeHead(200, { 'content-type': registry.contentType }).end(text),
      () => response.writeHead(500).end(),
    );
  });
  await once(server.listen(port), 'listening').catch((cause: unknown) => {
    const problem = { code: 'PORT_IN_USE', fix: 'Give another with --metrics-port.', cause } as const;
    throw new SlipwayError(`The metrics cannot be served on port ${port}: ${messageOf(cause)}`, problem);
  });
  return server;
}
