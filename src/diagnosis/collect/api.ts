import { type KubeClient, withQuery } from '../../kube/client.ts';
import { ADMISSION, CORE, PROOF_LABEL } from '../../kube/proof/leftovers.ts';
import { withTimeout } from '../../util/deadline.ts';
import { Gate } from '../../util/gate.ts';
import type { ApiObject, ApiObjects, Gap } from '../snapshot.ts';
import { attempt, gapOf } from './gaps.ts';
import { type Kind, trim } from './trim.ts';

const PAGE_MS = 8000;
const LIST_MS = 25_000;
const SHARING_MS = 200;
const MOST_OBJECTS = 150_000;
const MOST_EVENTS = 10_000;

const PATHS: Readonly<Record<Exclude<Kind, 'configMaps'>, string>> = {
  namespaces: '/api/v1/namespaces',
  nodes: '/api/v1/nodes',
  pods: '/api/v1/pods',
  events: '/api/v1/events?fieldSelector=type%3DWarning',
  services: '/api/v1/services',
  endpointSlices: '/apis/discovery.k8s.io/v1/endpointslices',
  deployments: '/apis/apps/v1/deployments',
  replicaSets: '/apis/apps/v1/replicasets',
  daemonSets: '/apis/apps/v1/daemonsets',
  statefulSets: '/apis/apps/v1/statefulsets',
  jobs: '/apis/batch/v1/jobs',
  podDisruptionBudgets: '/apis/policy/v1/poddisruptionbudgets',
  persistentVolumeClaims: '/api/v1/persistentvolumeclaims',
  storageClasses: '/apis/storage.k8s.io/v1/storageclasses',
  networkPolicies: '/apis/networking.k8s.io/v1/networkpolicies',
  resourceQuotas: '/api/v1/resourcequotas',
  validatingWebhooks: `${ADMISSION}/validatingwebhookconfigurations`,
  mutatingWebhooks: `${ADMISSION}/mutatingwebhookconfigurations`,
  customResourceDefinitions: '/apis/apiextensions.k8s.io/v1/customresourcedefinitions',
  apiServices: '/apis/apiregistration.k8s.io/v1/apiservices',
  certificateSigningRequests: '/apis/certificates.k8s.io/v1/certificatesigningrequests',
  leases: '/apis/coordination.k8s.io/v1/leases',
};
const CONFIG_MAPS = ['coredns', 'kube-proxy', 'kubelet-config', 'kubeadm-config'];
/** These only add to what other kinds show. */
const MINOR: ReadonlySet<string> = new Set(['configMaps', 'storageClasses', 'networkPolicies', 'resourceQuotas']);
const CLUSTER_WIDE = /^(namespaces|nodes|storageClasses|\w+Webhooks|custom\w+|apiServices|certificate\w+)$/;

interface Page {
  readonly items?: object[] | null;
  readonly metadata?: { readonly continue?: string };
}

/** Each page is trimmed as it arrives, so a large cluster is never in memory whole. */
async function fill(items: unknown[], api: KubeClient, kind: Kind, path: string, signal: AbortSignal): Promise<void> {
  const most = kind === 'events' ? MOST_EVENTS : MOST_OBJECTS;
  const limit = kind === 'customResourceDefinitions' ? '50' : '500';
  let next: string | undefined;
  do {
    if (items.length >= most) throw new Error(`there are more than ${most}`);
    const query = withQuery(path, { limit, labelSelector: `!${PROOF_LABEL}`, ...(next && { continue: next }) });
    const page = await withTimeout(PAGE_MS, (inTime) => api.get<Page>(query, inTime), signal);
    for (const item of page.items ?? []) items.push(trim(kind, item));
    next = page.metadata?.continue;
  } while (next);
}

const inNamespace = (path: string, namespace: string): string =>
  path.replace(/\/(?=[^/]+$)/, `/namespaces/${encodeURIComponent(namespace)}/`);

/** One whose credentials hold only in `namespace` gets that one's objects, and a gap for the rest. */
export async function collectApi(
  api: KubeClient,
  namespace: string | undefined,
  signal: AbortSignal,
): Promise<{ api: ApiObjects; gaps: Gap[] }> {
  const gaps: Gap[] = [];
  const list = async (kind: Kind, path: string): Promise<unknown[] | undefined> => {
    const items: unknown[] = [];
    const { error } = await attempt(LIST_MS, signal, (inTime) => fill(items, api, kind, path, inTime));
    if (!error) return items;
    // A part of a list would make the rest look deleted. Events stand alone.
    const partial = kind === 'events' && items.length > 0;
    const gap = gapOf(`api/${kind}`, error, partial || MINOR.has(kind));
    gaps.push(gap);
    if (partial) return items;
    if (gap.kind !== 'forbidden' || namespace === undefined || CLUSTER_WIDE.test(kind)) return undefined;
    const own = await attempt(LIST_MS, signal, (inTime) =>
      fill(items, api, kind, inNamespace(path, namespace), inTime),
    );
    return own.error ? undefined : items;
  };
  const configMaps = async (): Promise<unknown[] | undefined> => {
    const { value, error } = await attempt(PAGE_MS, signal, (inTime) =>
      Promise.all(CONFIG_MAPS.map((name) => api.find<ApiObject>(`${CORE}/configmaps/${name}`, inTime))),
    );
    if (error) gaps.push(gapOf('api/configMaps', error, true));
    return value?.flatMap((found) => (found ? [trim('configMaps', found)] : []));
  };
  const version = async (): Promise<string | undefined> =>
    (await attempt(PAGE_MS, signal, (inTime) => api.get<{ gitVersion: string }>('/version', inTime))).value?.gitVersion;
  const parts: (readonly [string, () => Promise<unknown>])[] = [
    ['version', version],
    ['configMaps', configMaps],
    ...Object.entries(PATHS).map(([kind, path]) => [kind, () => list(kind as Kind, path)] as const),
  ];
  // A connection costs more than most lists do, so they share a few unless the answers are slow.
  const gate = new Gate(4, SHARING_MS);
  const entries = await Promise.all(
    parts.map(async ([kind, read]) => [kind, await gate.through(signal, read)] as const),
  );
  return {
    api: Object.fromEntries(entries.filter(([, value]) => value !== undefined)),
    gaps: gaps.sort((a, b) => a.what.localeCompare(b.what)),
  };
}
