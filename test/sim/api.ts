// A Kubernetes API server: a few routes of its own, and behind them the verbs that all kinds share.
import { GREETING } from '../../src/kube/proof/scripts.ts';
import { bootstrap, daemonPods, hasPlace, hearKubelets, type InCluster, kubeletOf, REFRESH } from './kubernetes.ts';
import { runsOn, SERVING_CERTIFICATE, storeBehind, SYSTEM } from './kubernetes.ts';
import { all, find, jsonPatched, keyOf, merged, put, Refusal, remove, RESOURCES, selector } from './objects.ts';
import { Fault, type SimMachine, type World } from './world.ts';

export interface HttpCall {
  readonly method: string;
  /** With its query. */
  readonly path: string;
  readonly body?: any;
  readonly contentType?: string | undefined;
}

export interface ApiRequest extends InCluster, HttpCall {
  readonly machine: SimMachine;
  readonly query: URLSearchParams;
}

/** A string is sent as it is. The further arguments are the pattern's groups. */
export type Route = (request: ApiRequest, ...groups: string[]) => object | string;

function read(cluster: InCluster, resource: string, object: any): any {
  REFRESH[resource]?.(cluster, object);
  return object;
}

export function existing(cluster: InCluster, resource: string, name: string, namespace?: string): any {
  const object = find(cluster.store, resource, name, namespace);
  if (!object) throw new Refusal(404, `${resource} "${name}" not found`);
  return read(cluster, resource, object);
}

/** The API server verifies a kubelet, so that must have been given its certificate. */
function reachPod(request: ApiRequest, namespace: string, name: string): { pod: any; machine: SimMachine } {
  const pod = existing(request, 'pods', name, namespace);
  const machine = kubeletOf(request, pod.spec.nodeName);
  if (!machine) throw new Refusal(500, 'error dialing backend: connection refused');
  if (!machine.files[SERVING_CERTIFICATE])
    throw new Refusal(500, 'error dialing backend: remote error: tls: internal error');
  if (pod.status.phase !== 'Running') throw new Refusal(400, 'container is waiting to start');
  return { pod, machine };
}

/** The proof's tests, as the probe's busybox would answer them. */
const runProbe: Route = (request, namespace, name) => {
  const { machine } = reachPod(request, namespace, name);
  const { store, query } = request;
  const [program, , , , , ...words] = query.getAll('command');
  if (program !== 'busybox') throw new Fault(`The simulated pod has no ${program}.`);
  const serves = (pod: any) => pod.status?.phase === 'Running' && kubeletOf(request, pod.spec.nodeName);
  const proxied = runsOn(machine, find(store, 'daemonsets', 'kube-proxy', SYSTEM));
  const answering = (aim: string): string | undefined => {
    const [address] = aim.split(':');
    const service = proxied && all(store, 'services').find(({ spec }) => spec.clusterIP === address);
    const isBehind = ({ metadata, status }: any) =>
      service
        ? Object.entries(service.spec.selector).every(([key, value]) => metadata.labels?.[key] === value)
        : status?.podIP === address;
    return all(store, 'pods').find((pod) => isBehind(pod) && serves(pod))?.metadata.name;
  };
  const lookup = (domain: string): string | undefined => {
    if (!proxied || !hasPlace(request, find(store, 'deployments', 'coredns', SYSTEM))) return undefined;
    const [api, asked] = [
      find(store, 'services', 'kubernetes', 'default').spec.clusterIP,
      `kubernetes.default.svc.${domain}`,
    ];
    return `${asked} ${api} ${find(store, 'services', 'kube-dns', SYSTEM).spec.clusterIP} Name: ${asked} Address: ${api}`;
  };
  const lines = ['exec 0'];
  for (let at = 0; at < words.length; at += 3) {
    const [test, how, aim] = words.slice(at) as [string, string, string];
    const output = how === 'lookup' ? lookup(aim) : how === 'big' ? answering(aim) && `${2 ** 17}` : answering(aim);
    lines.push(output ? `${test} 0 ${output}` : `${test} 143 Terminated`);
  }
  return { exitCode: 0, stdout: `${lines.join('\n')}\n`, stderr: '' };
};

const approve: Route = (request, name) => {
  const resource = 'certificatesigningrequests';
  const csr = write(request, resource, merged(existing(request, resource, name), request.body));
  // A request is about as long as its certificate, and nothing here reads either.
  csr.status.certificate = csr.spec.request;
  const machine = kubeletOf(request, csr.spec.username.replace('system:node:', ''));
  if (machine) machine.files[SERVING_CERTIFICATE] = atob(csr.status.certificate);
  return csr;
};

function write(request: ApiRequest, resource: string, object: any): any {
  const { name, namespace, resourceVersion } = object.metadata;
  if (namespace && !find(request.store, 'namespaces', namespace))
    throw new Refusal(404, `namespaces "${namespace}" not found`);
  if (resourceVersion && resourceVersion !== find(request.store, resource, name, namespace)?.metadata.resourceVersion)
    throw new Refusal(409, `Operation cannot be fulfilled on ${resource} "${name}": the object has been modified`);
  return request.query.has('dryRun') ? object : read(request, resource, put(request.store, resource, object));
}

/** Fields that a manager gives up are not removed. Each manager's entry is kept, since it adds to the object's size. */
function applied({ body, query }: ApiRequest, before: any): any {
  const manager = query.get('fieldManager');
  const fieldsV1 = { 'f:data': Object.fromEntries(Object.keys(body.data ?? {}).map((key) => [`f:${key}`, {}])) };
  const entry = {
    manager,
    operation: 'Apply',
    apiVersion: body.apiVersion,
    time: new Date().toISOString(),
    fieldsType: 'FieldsV1',
    fieldsV1,
  };
  const others = before?.metadata.managedFields?.filter((each: any) => each.manager !== manager) ?? [];
  return merged(merged(before, body), { metadata: { managedFields: [...others, entry] } });
}

function listed(request: ApiRequest, resource: string, namespace: string | undefined): object {
  const { store, query, method } = request;
  const isChosen = selector(query);
  const after = query.get('continue') ?? '';
  const unstored = resource === 'pods' && !query.get('labelSelector')?.includes('=') ? daemonPods(request) : [];
  const chosen = [...all(store, resource), ...unstored]
    .filter(({ metadata }) => (namespace ?? metadata.namespace) === metadata.namespace && keyOf(metadata) > after)
    .map((object) => read(request, resource, object))
    .filter(isChosen)
    .sort((a, b) => (keyOf(a.metadata) < keyOf(b.metadata) ? -1 : 1));
  if (method === 'DELETE') for (const object of chosen) remove(store, resource, object);
  const items = chosen.slice(0, Number(query.get('limit') ?? Infinity));
  const more = items.length < chosen.length && { continue: keyOf(items.at(-1).metadata) };
  return { items, metadata: { resourceVersion: `${store.revision}`, ...more } };
}

const onResource: Route = (request, apiVersion, namespace, resource, name) => {
  const { method, body, contentType = '', store } = request;
  const served = RESOURCES.filter((each) => each.apiVersion === apiVersion);
  if (!resource && served.length > 0) return { resources: served };
  if (!served.some((each) => each.name === resource))
    throw new Refusal(404, 'the server could not find the requested resource');
  const placed = (object: any) => ({ ...object, metadata: { ...object.metadata, ...(namespace && { namespace }) } });

  if (method === 'POST') {
    if (find(store, resource, body.metadata.name, namespace))
      throw new Refusal(409, `${resource} "${body.metadata.name}" already exists`);
    return write(request, resource, placed(body));
  }
  if (!name) return listed(request, resource, namespace);
  if (contentType.includes('apply-patch'))
    return write(request, resource, placed(applied(request, find(store, resource, name, namespace))));
  const object = existing(request, resource, name, namespace);
  if (method === 'DELETE') remove(store, resource, object);
  if (method === 'PUT') return write(request, resource, placed(body));
  if (method !== 'PATCH') return object;
  const strategic = contentType.includes('strategic');
  return write(request, resource, Array.isArray(body) ? jsonPatched(object, body) : merged(object, body, strategic));
};

/** The first pattern that matches `METHOD /path` answers, so a further route goes in front. */
export const ROUTES: [RegExp, Route][] = [
  [/^GET \/(?:readyz|livez|healthz)(?:\/etcd)?$/, () => 'ok'],
  [
    /^GET \/version$/,
    ({ machine }) => ({ gitVersion: JSON.parse(machine.pods['kube-apiserver']!).image.split(':')[1] }),
  ],
  [
    /^GET \/api\/v1\/namespaces\/([^/]+)\/pods\/([^/]+)\/log$/,
    (request, ...pod) => (reachPod(request, pod[0]!, pod[1]!), `${GREETING}\n`),
  ],
  [/^GET \/api\/v1\/namespaces\/([^/]+)\/pods\/([^/]+)\/exec$/, runProbe],
  [/^PATCH \/apis\/certificates.k8s.io\/v1\/certificatesigningrequests\/([^/]+)\/approval$/, approve],
  [
    /^\w+ \/(?:api|apis(?=\/[^/]+\/v))\/(v1|[^/]+\/[^/]+)(?:\/namespaces\/([^/]+)(?=\/))?(?:\/([^/]+))?(?:\/([^/]+))?$/,
    onResource,
  ],
];

/** The cluster behind a machine's API server, brought up to date. */
export function clusterBehind(world: World, machine: SimMachine | undefined): InCluster | undefined {
  const store = storeBehind(world, machine);
  if (!store) return undefined;
  bootstrap(store, JSON.parse(machine!.pods['kube-apiserver']!).ranges);
  hearKubelets({ world, store });
  return { world, store };
}

export function answerApi(world: World, machine: SimMachine, call: HttpCall): object | string {
  const cluster = clusterBehind(world, machine);
  if (!cluster)
    throw new Refusal(
      500,
      call.path.startsWith('/readyz') ? '[-]etcd failed: reason withheld' : 'etcdserver: request timed out',
    );
  const [path = '', search] = call.path.split('?');
  const line = `${call.method} ${decodeURIComponent(path)}`;
  for (const [pattern, route] of ROUTES) {
    const match = pattern.exec(line);
    if (match) return route({ ...cluster, ...call, machine, query: new URLSearchParams(search) }, ...match.slice(1));
  }
  throw new Fault(`The simulated API does not know ${line}.`);
}
