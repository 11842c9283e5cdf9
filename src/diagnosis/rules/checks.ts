import type { Check } from '../../model/results.ts';
import { about, API, CONTROLLERS, type Fault, onNode, type Part, quote, stack } from './fault.ts';
import { calledWebhook } from './hooks.ts';
import { blame } from './paths.ts';
import { sandboxFault } from './pod-network.ts';
import { read } from './signatures.ts';
import type { View } from './view.ts';
import { groupBy, saying } from './words.ts';

const nodeOf = ({ name }: Check): string => name.slice(name.lastIndexOf('/') + 1);
const ofNode = (node: string): Part[] => [`node/${node}`, `reports/${node}`, ...stack(node)];
const ofPods = (node: string): Part[] => [`start/${node}`, `network/${node}`, `cni/${node}`, ...ofNode(node)];
/** The API refused an ordinary Service, and not for the user's lack of rights. */
const isRefusal = ({ detail }: Check): boolean =>
  detail.includes('Service cannot be created') && !/forbidden: User|no answer/.test(detail);
const isProbeTrouble = ({ detail }: Check): boolean => /^(there is no peer to reach: )?the probe/.test(detail);

/** The ring tries each node against the next, so one broken node fails two checks. */
function* podTraffic(checks: readonly Check[], full: boolean): Iterable<Fault> {
  const hops = checks.map((check) => ({
    check,
    from: nodeOf(check),
    to: /-> pod \S+ on ([^\s:]+)/.exec(check.detail)?.[1],
  }));
  for (const [node, failed] of blame(hops)) {
    const ends = [node, ...failed.slice(0, 2).flatMap(({ from, to = from }) => [from, to])];
    const each = (kind: 'traffic' | 'agent' | 'filter' | 'route' | 'machine' | 'hint/agent'): Part[] =>
      ends.map((end) => `${kind}/${end}` as const);
    yield onNode(node, 'POD_NETWORK_BROKEN', {
      summary: (where) =>
        full
          ? `Small packets pass between pods on ${where} and other nodes, but full-size ones are lost.`
          : `Pods on ${where} and pods on other nodes cannot reach each other.`,
      confidence: 'medium',
      evidence: failed.slice(0, 2).map(({ check }) => quote(check.name, check.detail)),
      fix: full
        ? "Lower the pods' MTU to what the path carries, less the tunnel's overhead."
        : "Check that node's routes, firewall and tunnel, and the log of the pod network's agent.",
      breaks: [`traffic/${node}`],
      needs: [
        ...each('traffic'),
        ...each('agent'),
        ...each('machine'),
        ...ofPods(node),
        ...each('route'),
        ...each('filter'),
        'policy/kube-system',
        ...each('hint/agent'),
      ],
      effect: full ? 'large packets between pods are lost' : 'pod traffic is cut',
      compare: true,
    });
  }
}

function onItsNode(kind: string, check: Check): Fault | undefined {
  const node = nodeOf(check);
  const evidence = [quote(check.name, check.detail)];
  const common = { evidence, confidence: 'medium', compare: true } as const;
  const error = check.detail.replace(/^.*? -> .*?: /, '');
  switch (kind) {
    case 'logs':
    case 'exec':
      return onNode(node, 'KUBELET_UNREACHABLE', {
        ...common,
        summary: (where) => `The API server gets no logs or exec from the kubelet on ${where}${saying(error)}`,
        group: '',
        fix:
          read(error)?.fix ??
          "Check port 10250, the node's address, and the kubelet's serving certificate and authorization settings.",
        needs: [
          `downlink/${node}`,
          'downlinks',
          ...ofNode(node),
          `certificates/${node}`,
          `uplink/${node}`,
          ...API,
          `serving/${node}`,
          `filter/${node}`,
        ],
        effect: 'logs and exec fail',
      });
    case 'service':
      return onNode(node, 'SERVICE_UNREACHABLE', {
        ...common,
        summary: (where) => `Pods on ${where} cannot reach a new Service's address.`,
        fix: 'Read the log of kube-proxy there, and check the firewall.',
        breaks: [`proxy/${node}`],
        needs: [
          `proxy/${node}`,
          `traffic/${node}`,
          ...ofPods(node),
          `uplink/${node}`,
          ...CONTROLLERS,
          'traffic/*',
          `filter/${node}`,
          'policy/kube-system',
          `hint/proxy/${node}`,
        ],
        effect: 'Services are not reached',
      });
    case 'dns':
      return onNode(node, 'DNS_FAILING', {
        ...common,
        summary: (where) => `Cluster DNS does not work for pods on ${where}${saying(error)}`,
        group: '',
        fix: "Check CoreDNS's pods, log and Corefile, the Service kube-dns, and port 53 between pods.",
        breaks: [`lookups/${node}`],
        needs: [
          'dns',
          'service/kube-system/kube-dns',
          `resolver/${node}`,
          `traffic/${node}`,
          `proxy/${node}`,
          ...ofPods(node),
          'traffic/*',
          'target/kube-system/kube-dns',
          `filter/${node}`,
          'filter/*',
          'policy/kube-system',
          'hint/dns',
        ],
        effect: 'cluster DNS fails',
      });
    default:
      return undefined;
  }
}

function needsOf(kind: string, check: Check): Part[] {
  const [, name] = check.name.split('/');
  const node = nodeOf(check);
  const server: Part[] = [`apiserver/${node}`, `machine/${node}`];
  const needs: Record<string, Part[]> = {
    'api-endpoint': ['apiserver/*'],
    'api-server': [...server, `component/${node}/kube-apiserver`],
    etcd: [`etcd/${node}`, `component/${node}/etcd`, ...server],
    'etcd-members': ['etcd-members', 'etcd/*'],
    node: [...ofNode(node), `version/${node}`],
    webhook: [`webhook/${name}`, ...server],
    'conversion-webhook': [`webhook/${name}`, ...server],
    'aggregated-api': [`aggregated/${name}`, ...server],
  };
  const webhook = calledWebhook(check.detail);
  return [...(needs[kind] ?? ofPods(node)), ...(webhook ? [`webhook/${webhook}` as const] : []), ...API];
}

/** A probe pod is the one new pod on each node, so what keeps it from running would keep any. */
function* probeTrouble(check: Check): Iterable<Fault> {
  const [, node, why = ''] =
    /^the probe pod (?:on|for) (\S+) (?:does not run|cannot be created): (.*)/s.exec(check.detail) ?? [];
  if (!node || /forbidden: User|is forbidden.*cannot /.test(why)) return;
  if (/sandbox/i.test(why)) return yield sandboxFault(node, why, false);
  const webhook = calledWebhook(why);
  const refused = check.detail.includes('cannot be created');
  yield onNode(node, refused ? 'POD_CREATION_REFUSED' : 'POD_STUCK', {
    summary: (where) =>
      refused
        ? `New pods in kube-system are refused${saying(why)}`
        : `A new pod does not start on ${where}${saying(why)}`,
    group: 'probe',
    confidence: 'low',
    evidence: [quote(check.name, check.detail)],
    fix:
      read(why)?.fix ??
      (refused ? 'Correct or remove what refuses them.' : 'Read `journalctl -u kubelet` on that node.'),
    needs: [
      ...(webhook ? [`webhook/${webhook}` as const] : []),
      ...ofPods(node),
      `room/${node}`,
      `uplink/${node}`,
      ...API,
      `sandbox/${node}`,
    ],
    effect: 'new pods do not start',
    // When the proof was cut short, it may only have been slow.
    suspect: /^(ContainerCreating|the kubelet has not picked it up)$/.test(why),
    lastResort: true,
    compare: !refused,
  });
}

/** Each failed check is a fault. One that nothing deeper explains becomes a cause itself. */
export function* checks(view: View): Iterable<Fault> {
  const all = [...view.checks.values()];
  for (const check of all) if (check.name.startsWith('logs/') && check.status !== 'passed') yield* probeTrouble(check);
  const failed = groupBy(all, (check) =>
    check.status === 'failed' || isRefusal(check) ? check.name.split('/')[0] : undefined,
  );
  const isHop = (check: Check): boolean => check.detail.includes(' -> ') && !isProbeTrouble(check);
  const small = failed.get('pod-network')?.filter(isHop) ?? [];
  yield* podTraffic(small, false);
  yield* podTraffic(
    failed
      .get('pod-network-mtu')
      ?.filter((check) => isHop(check) && view.checks.get(`pod-network/${nodeOf(check)}`)?.status !== 'failed') ?? [],
    true,
  );
  for (const [kind, group] of failed) {
    for (const check of group) {
      if (kind.startsWith('pod-network') && isHop(check)) continue;
      const subject =
        view.nodes.has(nodeOf(check)) || view.machines.has(nodeOf(check))
          ? { kind: 'Node', name: nodeOf(check) }
          : view.cluster;
      yield (
        (isHop(check) ? onItsNode(kind, check) : undefined) ??
        about(subject, 'CHECK_FAILED', {
          summary: `The check ${check.name} failed${saying(check.detail)}`,
          group: kind,
          confidence: 'low',
          evidence: [quote(check.name, check.detail)],
          fix:
            read(check.detail)?.fix ??
            'Start from what the check names. `slipway support-bundle` saves all the evidence.',
          needs: needsOf(kind, check),
        })
      );
    }
  }
}

/** The API server could not fetch a log, which shows the same without a probe. */
export function* unreadLogs(view: View): Iterable<Fault> {
  const failed = groupBy(view.snapshot.logs, ({ node, error = '' }) =>
    /:10250|tls: |dialing backend/.test(error) ? node : undefined,
  );
  for (const [node, [log]] of failed) {
    const check = { name: `logs/${node}`, status: 'failed', detail: log?.error ?? '' } as const;
    const fault = view.checks.get(check.name)?.status === 'passed' ? undefined : onItsNode('logs', check);
    if (fault) yield { ...fault, suspect: view.age(view.nodes.get(node)?.metadata.creationTimestamp) < 30 };
  }
}
