import type { Labels } from '../../kube/objects.ts';
import { type Selector, selects } from '../../kube/selector.ts';
import { suggest } from '../../util/suggest.ts';
import { few } from '../../util/words.ts';
import type { ApiContainer, ApiPod, ApiService } from '../snapshot.ts';
import { about, CONTROLLERS, type Fault, type Part, quote } from './fault.ts';
import { isReady, type View } from './view.ts';
import { append, groupBy, keyOf, pairs, subjectOf, unique } from './words.ts';

const SETTLING_SECONDS = 5;
const SIDE_PORT = /metric|prom|health|probe|admin|debug|^(9090|9100|8081)\b/;

export const declaredPorts = ({ spec }: ApiPod): NonNullable<ApiContainer['ports']> =>
  spec.containers.flatMap(({ ports = [] }) => ports);

interface Template {
  readonly name: string;
  readonly labels: Labels;
  readonly replicas: number | undefined;
}

/** Workloads by `namespace/key=value` of their pods' labels. */
function templates(view: View): Map<string, Template[]> {
  const index = new Map<string, Template[]>();
  for (const [id, { metadata, spec }] of view.workloads) {
    const labels = spec?.template?.metadata?.labels ?? spec?.selector?.matchLabels ?? {};
    if (id.startsWith('ReplicaSet/')) continue;
    for (const [key, value] of Object.entries(labels)) {
      append(index, `${metadata.namespace}/${key}=${value}`, { name: metadata.name, labels, replicas: spec?.replicas });
    }
  }
  return index;
}

function wrongPort(view: View, service: ApiService, pod: ApiPod): Fault | undefined {
  const { metadata, spec } = service;
  const declared = declaredPorts(pod);
  const targets = (spec.ports ?? []).map(({ port, targetPort = port }) => targetPort);
  const wrong = unique(
    targets.filter(
      (target) => !declared.some(({ name, containerPort }) => target === name || target === containerPort),
    ),
  );
  const named = wrong.some((target) => typeof target === 'string');
  if (wrong.length === 0 || (declared.length === 0 && !named) || (spec.clusterIP === 'None' && !named))
    return undefined;
  const has = declared.map(({ name, containerPort }) => `${containerPort}${name ? ` (${name})` : ''}`);
  return about(subjectOf('Service', metadata), 'SERVICE_WRONG_PORT', {
    summary: `The Service ${keyOf(metadata)} sends to port ${few(wrong.map(String))}, but its pods declare ${few(unique(has)) || 'no port'}.`,
    confidence: named ? 'high' : 'low',
    evidence: [
      quote(`Service ${metadata.name}`, `targetPort ${targets.join(', ')}`),
      quote(`Pod ${pod.metadata.name}`, `ports ${has.join(', ')}`),
    ],
    fix: "Set the Service's targetPort to the port on which the pods listen.",
    breaks: [`target/${keyOf(metadata)}`],
    // A pod may listen on ports that it does not declare, as many do for metrics.
    suspect:
      wrong.length < unique(targets).length ||
      (!named &&
        (SIDE_PORT.test(`${metadata.name} ${spec.ports?.[0]?.name}`) || has.every((port) => SIDE_PORT.test(port)))) ||
      view.age(metadata.creationTimestamp) < SETTLING_SECONDS,
  });
}

/** A Service with no ready pod is mostly an effect, and links what calls it to the pods' own faults. */
export function* services(view: View): Iterable<Fault> {
  const index = templates(view);
  const slices = groupBy(
    view.api.endpointSlices,
    ({ metadata }) => `${metadata.namespace}/${metadata.labels?.['kubernetes.io/service-name']}`,
  );
  for (const [key, service] of view.services) {
    const { metadata, spec } = service;
    const pods = view.backendsOf(service);
    if (!pods || spec.type === 'ExternalName') continue;
    const subject = subjectOf('Service', metadata);
    const ready = pods.find(isReady);
    const common = {
      breaks: [`service/${key}`],
      fix: "Correct the Service's selector or the pods' labels.",
      suspect: true,
    } as const;
    if (ready) {
      const fault = wrongPort(view, service, ready);
      if (fault) yield fault;
      if (!view.hasAll('endpointSlices') || slices.get(key)?.some(({ endpoints }) => endpoints?.length)) continue;
      yield about(subject, 'SERVICE_WITHOUT_PODS', {
        ...common,
        summary: `The Service ${key} has no endpoints although its pods are Ready.`,
        confidence: 'low',
        evidence: [quote(`Service ${metadata.name}`, 'its EndpointSlices are empty')],
        fix: 'Read the log of kube-controller-manager, which keeps the endpoints.',
        needs: [`target/${key}`, ...CONTROLLERS],
      });
    } else if (pods.length > 0) {
      yield about(subject, 'SERVICE_WITHOUT_PODS', {
        ...common,
        summary: `No pod of the Service ${key} is Ready.`,
        confidence: 'medium',
        evidence: [
          quote(`Service ${metadata.name}`, `not Ready: ${few(pods.slice(0, 4).map((pod) => pod.metadata.name))}`),
        ],
        fix: 'Wait for its pods, or read their events and logs.',
        needs: pods.slice(0, 5).map((pod) => `pod/${keyOf(pod.metadata)}` as const),
      });
    } else {
      const [label] = Object.entries(spec.selector ?? {});
      const meant = index
        .get(`${metadata.namespace}/${label?.join('=')}`)
        ?.find(({ labels }) => selects({ matchLabels: spec.selector }, labels));
      const near = meant ? undefined : nearMiss(view, service);
      const idle = meant?.replicas === 0 ? `: ${meant.name} is scaled to 0` : '';
      yield about(subject, 'SERVICE_WITHOUT_PODS', {
        ...common,
        summary: meant
          ? `The Service ${key} has no pods${idle}.`
          : `The selector ${pairs(spec.selector)} of the Service ${key} matches no pod.`,
        evidence: [
          quote(`Service ${metadata.name}`, `selector ${pairs(spec.selector)}`),
          near && quote(`Pod ${near.metadata.name}`, `labels ${pairs(near.metadata.labels)}`),
        ],
        ...(meant && {
          fix: `Give ${meant.name} at least one replica.`,
          needs: [`workload/${metadata.namespace}/${meant.name}`, `service/${key}`] as Part[],
        }),
        confidence: meant ? 'high' : 'medium',
        // Services outlive their pods in many healthy clusters.
        suspect: !near || view.age(metadata.creationTimestamp) < SETTLING_SECONDS,
      });
    }
  }
}

/** A Ready pod that no Service selects, and that has this one's name or its labels but for a slip. */
function nearMiss(view: View, { metadata, spec }: ApiService): ApiPod | undefined {
  return view.unserved(metadata.namespace).find((pod) => {
    const labels = pod.metadata.labels ?? {};
    const [[key = '', value = ''] = [], ...more] = Object.entries(spec.selector ?? {}).filter(
      (each) => labels[each[0]] !== each[1],
    );
    const isSlip = more.length === 0 && !/\d$/.test(value) && value.length > 2 && !!suggest(value, [labels[key] ?? '']);
    return !pod.spec.hostNetwork && (view.ownerOf(pod).name === metadata.name.replace(/-(svc|service)$/, '') || isSlip);
  });
}

interface PolicySpec {
  readonly podSelector?: Selector;
  readonly policyTypes?: readonly string[];
  readonly ingress?: readonly object[];
  readonly egress?: readonly object[];
}

/** A policy is a suspect for whatever times out in its namespace. */
export function* policies(view: View): Iterable<Fault> {
  if (view.facts.networkPlugin === 'builtin' || view.facts.networkPlugin === 'flannel') return;
  for (const { metadata, spec = {} } of view.api.networkPolicies ?? []) {
    const { podSelector, policyTypes = ['Ingress'], ingress = [], egress = [] } = spec as PolicySpec;
    const closed = policyTypes.filter((type) => (type === 'Ingress' ? ingress : egress).length === 0);
    const which = pairs(podSelector?.matchLabels) ? `pods labelled ${pairs(podSelector?.matchLabels)}` : 'its pods';
    yield about(subjectOf('NetworkPolicy', metadata), 'NETWORK_POLICY_BLOCKS', {
      summary: `The NetworkPolicy ${keyOf(metadata)} ${closed.length > 0 ? 'denies all' : 'limits the'} ${(closed.length > 0 ? closed : policyTypes).join(' and ').toLowerCase()} of ${which}.`,
      confidence: closed.length > 0 ? 'medium' : 'low',
      evidence: [quote(`NetworkPolicy ${metadata.name}`, JSON.stringify(spec))],
      fix: 'Add a rule that allows the failing traffic. DNS and calls from the API servers need rules too.',
      breaks: [`policy/${metadata.namespace}`],
      suspect: true,
    });
  }
}
