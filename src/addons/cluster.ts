import type { KubeClient } from '../kube/client.ts';
import type { Connection } from '../kube/connection.ts';
import type { KubeObject } from '../kube/objects.ts';
import type { ProofTarget } from '../kube/proof/index.ts';
import { codeOf } from '../model/error.ts';
import { mapLimit } from '../util/concurrency.ts';
import { stubOf } from './objects.ts';
import type { Reference } from './stored.ts';
import type { Tools } from './tools.ts';

/** A cluster to put add-ons on. */
export interface AddonCluster {
  readonly target: ProofTarget;
  readonly connection: Connection;
  readonly tools: Tools;
  /** The user's own file, which helm is given as it is. Otherwise helm gets one made from `connection`. */
  readonly kubeconfig?: { readonly file: string; readonly context?: string | undefined };
  /** Where the nodes reach the API, for a pod network that replaces kube-proxy. */
  readonly endpoint?: { readonly host: string; readonly port: number };
}

/** Enough for plain objects, which need no helm. */
export type Reachable = Pick<AddonCluster, 'target' | 'connection'>;

export const REQUESTS_AT_ONCE = 8;

/** Nothing if the object is absent, or its kind is. */
export async function findLive(
  api: KubeClient,
  reference: Reference,
  signal: AbortSignal,
): Promise<KubeObject | undefined> {
  try {
    return await api.find<KubeObject>(await api.pathOf(stubOf(reference), signal), signal);
  } catch (error) {
    if (codeOf(error) === 'KIND_UNKNOWN') return undefined;
    throw error;
  }
}

export interface Sighting {
  readonly reference: Reference;
  readonly live: KubeObject | undefined;
}

export const lookAt = (api: KubeClient, references: readonly Reference[], signal: AbortSignal): Promise<Sighting[]> =>
  mapLimit(references, REQUESTS_AT_ONCE, async (reference) => ({
    reference,
    live: await findLive(api, reference, signal),
  }));
