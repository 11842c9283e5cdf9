import { type KubeClient, statusOf } from '../../kube/client.ts';
import type { EtcdServer } from '../../kube/proof/index.ts';
import { Gate } from '../../util/gate.ts';
import type { ApiServerState, EtcdState } from '../snapshot.ts';
import { attempt } from './gaps.ts';
import { etcdMetrics, webhookCalls } from './metrics.ts';

/** An API server gives its etcd two seconds before it reports on it. */
const ANSWER_MS = 4000;

export interface AskedServer {
  readonly client: KubeClient;
  readonly state: ApiServerState;
  /** It may serve lists, though not ready, as when one of its start-up hooks fails. */
  readonly usable: boolean;
}

export async function askApiServer(client: KubeClient, signal: AbortSignal, machine?: string): Promise<AskedServer> {
  const started = performance.now();
  const { error } = await attempt(ANSWER_MS, signal, (inTime) => client.text('/readyz', inTime));
  const failing = error?.message.match(/\[-\][^\n\\]+/g);
  // A cluster may keep its readiness report from a user whom it otherwise serves.
  const ready = !error || statusOf(error) === 403;
  const state = {
    machine,
    url: client.url,
    ready,
    latencyMs: Math.round(performance.now() - started),
    ...(failing ? { failing } : !ready && { error: error.message }),
  };
  return { client, state, usable: ready || (failing?.every((line) => !line.startsWith('[-]etcd')) ?? false) };
}

export async function withWebhookCalls({ client, state }: AskedServer, signal: AbortSignal): Promise<ApiServerState> {
  if (!state.ready) return state;
  const { value } = await attempt(ANSWER_MS, signal, (inTime) => client.text('/metrics', inTime));
  return value === undefined ? state : { ...state, webhookCalls: webhookCalls(value) };
}

export async function askEtcd({ machine, peerUrl, client }: EtcdServer, signal: AbortSignal): Promise<EtcdState> {
  // One connection serves all five questions, unless the member is slow to answer.
  const gate = new Gate(1, 100);
  const ask = <T>(work: (signal: AbortSignal) => Promise<T>): ReturnType<typeof attempt<T>> =>
    gate.through(signal, () => attempt(ANSWER_MS, signal, work));
  const [status, read, members, alarms, metrics] = await Promise.all([
    ask((inTime) => client.status(inTime)),
    ask((inTime) => client.read(inTime)),
    ask((inTime) => client.members(inTime)),
    ask((inTime) => client.alarms(inTime)),
    ask((inTime) => client.metrics(inTime)),
  ]);
  return {
    machine,
    peerUrl,
    error: status.error?.message,
    status: status.value,
    healthy: !read.error,
    members: members.value,
    alarms: alarms.value,
    metrics: metrics.value === undefined ? undefined : etcdMetrics(metrics.value),
  };
}
