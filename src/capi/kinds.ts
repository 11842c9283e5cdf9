import { groupOf } from '../addons/kinds.ts';
import { at, listAt } from '../addons/objects.ts';
import { type KubeClient, statusOf } from '../kube/client.ts';
import type { KubeObject, Labels, Named } from '../kube/objects.ts';

export const CAPI = 'cluster.x-k8s.io';
export const DEFINITIONS = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions';

/** A kind that a cluster serves. `apiVersion` is the one it stores, which can be read without a conversion webhook. */
export interface Kind {
  readonly apiVersion: string;
  readonly kind: string;
  readonly plural: string;
  readonly namespaced: boolean;
  readonly served: readonly string[];
  readonly hasStatus: boolean;
  /** Those of its CustomResourceDefinition. */
  readonly labels: Labels;
}

type Typed = Pick<KubeObject, 'apiVersion' | 'kind'>;

export const groupKind = ({ apiVersion, kind }: Typed): string => `${groupOf(apiVersion)}/${kind}`;
export const isCapi = (object: Typed, kind: string): boolean => groupKind(object) === `${CAPI}/${kind}`;
export const definitionName = ({ plural, apiVersion }: Kind): string => `${plural}.${groupOf(apiVersion)}`;
export const kindOf = (kinds: readonly Kind[], object: Typed): Kind | undefined =>
  kinds.find((kind) => groupKind(kind) === groupKind(object));

export const coreKind = (kind: string): Kind => ({
  apiVersion: 'v1',
  kind,
  plural: `${kind.toLowerCase()}s`,
  namespaced: true,
  served: ['v1'],
  hasStatus: false,
  labels: {},
});

function kindIn(definition: Named): Kind {
  const spec = at(definition, 'spec');
  const served = listAt(spec, 'versions').filter((version) => at(version, 'served'));
  const stored = served.find((version) => at(version, 'storage')) ?? served.at(-1);
  const apiVersionOf = (version: unknown): string => `${at(spec, 'group')}/${at(version, 'name')}`;
  return {
    apiVersion: apiVersionOf(stored),
    kind: String(at(spec, 'names', 'kind')),
    plural: String(at(spec, 'names', 'plural')),
    namespaced: at(spec, 'scope') === 'Namespaced',
    served: served.map(apiVersionOf),
    hasStatus: at(stored, 'subresources', 'status') !== undefined,
    labels: definition.metadata.labels ?? {},
  };
}

export const customKinds = async (api: KubeClient, signal: AbortSignal): Promise<Kind[]> =>
  (await api.list<Named>(DEFINITIONS, signal)).map(kindIn).filter(({ served }) => served.length > 0);

export async function findKind(api: KubeClient, definition: string, signal: AbortSignal): Promise<Kind | undefined> {
  const found = await api.find<Named>(`${DEFINITIONS}/${definition}`, signal);
  return found && kindIn(found);
}

/** In every namespace, unless one is given. */
export function collectionOf(kind: Pick<Kind, 'apiVersion' | 'plural' | 'namespaced'>, namespace?: string): string {
  const scope = kind.namespaced && namespace ? `/namespaces/${encodeURIComponent(namespace)}` : '';
  return `/${kind.apiVersion.includes('/') ? 'apis' : 'api'}/${kind.apiVersion}${scope}/${kind.plural}`;
}

export async function listObjects(
  api: KubeClient,
  kind: Kind,
  signal: AbortSignal,
  namespace?: string,
): Promise<KubeObject[]> {
  const items = await api.list<Named>(collectionOf(kind, namespace), signal);
  return items.map((item) => ({ ...item, apiVersion: kind.apiVersion, kind: kind.kind }));
}

/** For `.catch` on a list: a kind that is not served has no objects. */
export function noneIfUnserved(error: unknown): never[] {
  if (statusOf(error) === 404) return [];
  throw error;
}

/** The ClusterClass that a Cluster of any version is made from. */
export function classOf(cluster: KubeObject): { name: string; namespace: string } | undefined {
  const topology = isCapi(cluster, 'Cluster') ? at(cluster, 'spec', 'topology') : undefined;
  const name = at(topology, 'classRef', 'name') ?? at(topology, 'class');
  const namespace =
    at(topology, 'classRef', 'namespace') || at(topology, 'classNamespace') || cluster.metadata.namespace;
  return typeof name === 'string' ? { name, namespace: String(namespace) } : undefined;
}
