import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { get } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { parse } from 'yaml';
import { waitUntil } from '../../src/engine/wait.ts';
import { KubeClient, statusOf } from '../../src/kube/client.ts';
import { PROBE_IMAGE, type TestCluster } from './cluster.ts';

const INTERVAL_MS = 100;
const NODE_PORT = 30080;
const patience = () => AbortSignal.timeout(5000);

export interface Tally {
  readonly succeeded: number;
  readonly failed: number;
  /** Between two successes, or between one and the start or the end. */
  readonly longestGapSeconds: number;
  /** When that gap ended, and the last failure before it. */
  readonly story: string;
}

/** Starts a request ten times a second, whether or not the earlier ones have ended, until the result is called. */
function steadily(request: () => Promise<unknown>): () => Promise<Tally> {
  const tally = { succeeded: 0, failed: 0, longestGapSeconds: 0, story: '' };
  const pending = new Set<Promise<unknown>>();
  let [last, failure] = [performance.now(), 'none'];
  const closeGap = () => {
    const gap = (performance.now() - last) / 1000;
    last = performance.now();
    if (gap <= tally.longestGapSeconds) return;
    Object.assign(tally, {
      longestGapSeconds: gap,
      story: `until ${new Date().toISOString()}; last failure: ${failure}`,
    });
  };
  const timer = setInterval(() => {
    const sent: Promise<unknown> = request()
      .then(
        () => (tally.succeeded++, closeGap()),
        (error) => (tally.failed++, (failure = String(error))),
      )
      .finally(() => pending.delete(sent));
    pending.add(sent);
  }, INTERVAL_MS).unref();
  return async () => {
    clearInterval(timer);
    closeGap();
    await Promise.all(pending);
    return tally;
  };
}

export const deployment = (name: string, replicas: number, labels: object, spec: object) => ({
  apiVersion: 'apps/v1',
  kind: 'Deployment',
  metadata: { name },
  spec: {
    replicas,
    selector: { matchLabels: { ...labels, name } },
    template: { metadata: { labels: { ...labels, name } }, spec },
  },
});

export const budget = (app: string, minAvailable: number) => ({
  apiVersion: 'policy/v1',
  kind: 'PodDisruptionBudget',
  metadata: { name: app },
  spec: { minAvailable, selector: { matchLabels: { app } } },
});

/** Two web servers behind a Service, with a budget, a readiness probe, and time to finish their requests. */
export async function deployShop(cluster: TestCluster): Promise<void> {
  const labels = { app: 'shop' };
  const serve =
    "mkdir /tmp/www; echo open >/tmp/www/index.html; trap 'exit 0' TERM; httpd -f -p 8080 -h /tmp/www & wait";
  const container = {
    name: 'web',
    image: await PROBE_IMAGE(),
    command: ['sh', '-c', serve],
    readinessProbe: { httpGet: { port: 8080 }, periodSeconds: 1, timeoutSeconds: 3 },
    lifecycle: { preStop: { exec: { command: ['sleep', '4'] } } },
  };
  const spread = {
    maxSkew: 1,
    topologyKey: 'kubernetes.io/hostname',
    whenUnsatisfiable: 'ScheduleAnyway',
    labelSelector: { matchLabels: labels },
  };
  const service = {
    apiVersion: 'v1',
    kind: 'Service',
    metadata: { name: 'shop' },
    spec: { type: 'NodePort', selector: labels, ports: [{ port: 80, targetPort: 8080, nodePort: NODE_PORT }] },
  };
  const pods = deployment('shop', 2, labels, { containers: [container], topologySpreadConstraints: [spread] });
  await cluster.kubectl(['apply', '-f', '-'], [pods, service, budget('shop', 1)]);
  await cluster.kubectl(['rollout', 'status', 'deployment/shop', '--timeout=90s']);
}

/** Calls the shop from this process, which no drain touches, at a machine's node port and on a new connection each time. */
export async function callShop(cluster: TestCluster, machine: string): Promise<() => Promise<Tally>> {
  const [host] = cluster.state.state.machines.find(({ name }: any) => name === cluster.machine(machine)).addresses;
  const call = async () => {
    const sent = get({ host, port: NODE_PORT, agent: false, signal: patience() }).on('error', () => undefined);
    const page = await text((await once(sent, 'response'))[0]);
    if (page !== 'open\n') throw new Error(`The page is ${JSON.stringify(page)}.`);
  };
  const task = { signal: AbortSignal.timeout(30_000), progress: () => undefined };
  await waitUntil(task, () => call().then(() => undefined, String));
  return steadily(call);
}

/** Writes and reads through the endpoint. `lost` are the acknowledged writes that a read, then or at the end, missed. */
export async function writeAndRead(cluster: TestCluster) {
  const { clusters, users } = parse(readFileSync(join(cluster.stateDirectory, 'kubeconfig'), 'utf8'));
  const api = new KubeClient({
    url: clusters[0].cluster.server,
    ca: atob(clusters[0].cluster['certificate-authority-data']),
    cert: atob(users[0].user['client-certificate-data']),
    key: atob(users[0].user['client-key-data']),
  });
  const path = '/api/v1/namespaces/default/configmaps';
  const [acknowledged, lost] = [[] as string[], new Set<string>()];
  let serial = 0;
  const round = Date.now();
  const write = async () => {
    const name = `write-${round}-${serial++}`;
    await api.create(path, { metadata: { name }, data: { name } }, patience());
    acknowledged.push(name);
  };
  const read = async () => {
    const name = acknowledged.at(-1)!;
    await api.get(`${path}/${name}`, patience()).catch((error) => {
      if (statusOf(error) === 404) lost.add(name);
      throw error;
    });
  };
  await write();
  const [stopWrites, stopReads] = [steadily(write), steadily(read)];
  return async () => {
    try {
      const [writes, reads] = await Promise.all([stopWrites(), stopReads()]);
      const stored = new Set((await api.list<any>(path, AbortSignal.timeout(60_000))).map(({ data }) => data?.name));
      return { writes, reads, lost: [...lost, ...acknowledged.filter((name) => !stored.has(name))] };
    } finally {
      api.close();
    }
  };
}
