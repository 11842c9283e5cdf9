import type { KubeClient } from '../client.ts';
import type { Metadata, Named } from '../objects.ts';
import type { Run } from './run.ts';

export const NAMESPACE = 'kube-system';
/** Marks everything that a proof creates. Its value is the proof's id. */
export const PROOF_LABEL = 'slipway.dev/proof';
const EXPIRES = 'slipway.dev/expires';

export const CORE = `/api/v1/namespaces/${NAMESPACE}`;
export const JOBS = `/apis/batch/v1/namespaces/${NAMESPACE}/jobs`;
export const ADMISSION = '/apis/admissionregistration.k8s.io/v1';
export const MUTATING = `${ADMISSION}/mutatingwebhookconfigurations`;

export const temporary = (run: Run, name: string): Metadata => ({
  name,
  labels: { [PROOF_LABEL]: run.id },
  annotations: { [EXPIRES]: new Date(Date.now() + run.lifetimeSeconds * 1000).toISOString() },
});

/** Removes what killed proofs left behind, once it has expired, and returns its paths. Running proofs are spared. */
export async function sweepProbes(client: KubeClient, signal: AbortSignal): Promise<string[]> {
  const sweep = async (collection: string): Promise<string[]> => {
    const objects = await client.list<Named>(`${collection}?labelSelector=${PROOF_LABEL}`, signal);
    const paths = objects
      .filter(({ metadata }) => Date.parse(metadata.annotations?.[EXPIRES] ?? '') < Date.now())
      .map(({ metadata }) => `${collection}/${metadata.name}`);
    for (const path of paths) await client.delete(path, signal);
    return paths;
  };
  return (await Promise.all([JOBS, `${CORE}/pods`, `${CORE}/services`, MUTATING].map(sweep))).flat();
}
