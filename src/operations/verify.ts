import { KubeClient } from '../kube/client.ts';
import { connectionFromKubeconfig } from '../kube/foreign.ts';
import { prove } from '../kube/proof/index.ts';
import { clusterSubject } from '../model/finding.ts';
import type { Proof } from '../model/results.ts';
import type { Context } from './context.ts';
import { serverOf } from './kubeconfig.ts';
import { inspecting } from './lookup.ts';
import { asStep } from './plan.ts';
import { proofTarget } from './proof.ts';

/** Long enough for a new leader to be elected after a control plane has failed. */
const DEFAULT_PATIENCE_MS = 60_000;

export interface VerifyRequest {
  readonly name?: string;
  /** Proves any cluster, through this file. */
  readonly kubeconfig?: string;
  readonly kubeContext?: string;
  readonly probeImage?: string;
  /** How long a check may keep trying before it counts as failed. */
  readonly patienceMs?: number;
}

/** Runs the whole proof. A cluster that fails it is a result, not an error. */
export async function verify(context: Context, request: VerifyRequest = {}): Promise<Proof> {
  const { patienceMs = DEFAULT_PATIENCE_MS, probeImage } = request;
  const run = (name: string, target: Parameters<typeof prove>[0]): Promise<Proof> => {
    const step = {
      id: 'proof',
      title: 'running the proof',
      subject: clusterSubject(name),
      timeoutMs: patienceMs + 120_000,
    };
    return asStep(context, step, (task) =>
      prove({ ...target, ...(probeImage && { probeImage }) }, { patienceMs }, task),
    );
  };
  if (request.kubeconfig === undefined) {
    return inspecting(context, request.name, async (session) => {
      serverOf(session.record);
      return run(session.name, await proofTarget(session, patienceMs));
    });
  }
  const endpoint = new KubeClient(await connectionFromKubeconfig(request.kubeconfig, request.kubeContext));
  try {
    return await run(new URL(endpoint.url).host, { endpoint });
  } finally {
    endpoint.close();
  }
}
