import { REQUESTS_AT_ONCE } from '../addons/cluster.ts';
import { builtInTypes } from '../addons/kinds.ts';
import { referenceTo } from '../addons/objects.ts';
import type { Reference } from '../addons/stored.ts';
import { type KubeClient, withQuery } from '../kube/client.ts';
import type { Labels, Named } from '../kube/objects.ts';
import { codeOf } from '../model/error.ts';
import { mapLimit } from '../util/concurrency.ts';

/** What has to work for a controller's API to answer. Each is `group/version/Kind`. */
export const SERVING_TYPES: readonly string[] = [
  'apps/v1/Deployment',
  'v1/Service',
  'apiextensions.k8s.io/v1/CustomResourceDefinition',
  'admissionregistration.k8s.io/v1/MutatingWebhookConfiguration',
  'admissionregistration.k8s.io/v1/ValidatingWebhookConfiguration',
];

/** Without those that Kubernetes makes for a Service, which carry its labels and go with it. */
export const BUILT_IN_TYPES: readonly string[] = builtInTypes(Infinity).filter((type) => !/\/Endpoint\w+$/.test(type));

/** The objects of these types that carry the labels, in the namespace or in none. */
export async function findLabelled(
  api: KubeClient,
  { types, labels, namespace }: { types: readonly string[]; labels: Labels; namespace: string },
  signal: AbortSignal,
): Promise<Reference[]> {
  const labelSelector = Object.entries(labels)
    .map(([key, value]) => `${key}=${value}`)
    .join();
  const lists = await mapLimit(types, REQUESTS_AT_ONCE, async (type) => {
    const cut = type.lastIndexOf('/');
    const typed = { apiVersion: type.slice(0, cut), kind: type.slice(cut + 1) };
    try {
      const collection = (await api.pathOf({ ...typed, metadata: { name: '', namespace } }, signal)).slice(0, -1);
      const items = await api.list<Named>(withQuery(collection, { labelSelector }), signal);
      return items.map(({ metadata }) => referenceTo({ ...typed, metadata }, namespace));
    } catch (error) {
      if (codeOf(error) === 'KIND_UNKNOWN') return [];
      throw error;
    }
  });
  return lists.flat();
}
