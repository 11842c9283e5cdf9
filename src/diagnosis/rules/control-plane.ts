import { hostPort } from '../../util/address.ts';
import { few } from '../../util/words.ts';
import type { ApiServerState } from '../snapshot.ts';
import { componentLogs, components, dependencies, healthyLines } from './components.ts';
import { hasLostQuorum } from './etcd.ts';
import { about, API, type Fault, onMachine, type Part, quote, stack } from './fault.ts';
import { holds, uplinksOf } from './links.ts';
import { tellingLine } from './log-lines.ts';
import { recentLines } from './logs.ts';
import { read } from './signatures.ts';
import type { View } from './view.ts';
import { inSeconds, saying } from './words.ts';

const REFUSED = /\b401\b|Unauthorized|provide credentials/;

const trouble = ({ failing, error }: ApiServerState): string | undefined =>
  failing?.length ? few(failing.map((line) => line.replace(/^\[-\]|: reason withheld$/g, ''))) : error;

function* apiServers(view: View): Iterable<Fault> {
  for (const server of view.snapshot.apiServers ?? []) {
    const { machine, ready, failing } = server;
    if (ready || !machine) continue;
    const line = tellingLine(
      recentLines(view, componentLogs(view, machine, 'kube-apiserver'), 60),
      healthyLines(view, machine, 'kube-apiserver'),
    );
    const etcd: Part[] = failing?.some((each) => each.includes('etcd')) ? ['etcd/*', 'component/*/etcd'] : [];
    yield onMachine(machine, 'API_SERVER_UNHEALTHY', {
      summary: (where) =>
        `The API server on ${where} ${failing?.length ? 'is not ready' : 'does not answer'}${saying(trouble(server))}`,
      group: String(failing?.[0]),
      confidence: 'medium',
      evidence: [quote(`${machine}: kube-apiserver log`, line), quote(server.url ?? machine, trouble(server))],
      fix: read(line ?? server.error)?.fix ?? 'Read its log under /var/log/pods on that machine.',
      breaks: [`apiserver/${machine}`],
      needs: [
        `component/${machine}/kube-apiserver`,
        ...dependencies(machine, 'kube-apiserver'),
        ...stack(machine, 'host'),
        ...etcd,
        `filter/${machine}`,
      ],
      effect: 'the API server is down',
      suspect:
        view.changing && (!view.hostOf(machine) || view.isBeingSetUp(view.machines.get(machine) ?? { name: machine })),
      compare: true,
    });
  }
}

function endpoint(view: View): Fault | undefined {
  const { endpoint: state, apiServers: servers = [], gaps = [] } = view.snapshot;
  const gap =
    view.api.nodes || view.api.pods
      ? undefined
      : gaps.find(({ what, kind }) => /^api\b/.test(what) && (kind === 'unreachable' || kind === 'timeout'));
  if (state ? state.ready : !gap) return undefined;
  const said = state ? trouble(state) : gap?.reason;
  const { endpoint: known, floatingAddress } = view.facts;
  const name = known ? hostPort(known.host, known.port) : (state?.url ?? 'API');
  const subject = { kind: 'Endpoint', name };
  const evidence = [quote(state?.url && !said?.includes(state.url) ? state.url : 'endpoint', said)];
  const well = servers.filter(({ ready }) => ready).flatMap(({ machine }) => machine ?? []);
  if (REFUSED.test(said ?? '')) {
    return about(subject, 'API_ACCESS_REFUSED', {
      summary: `The API at ${name} answers, but does not accept these credentials.`,
      evidence,
      fix: 'Get a new kubeconfig: its certificate or token has expired, or is of another cluster.',
      breaks: ['api'],
      needs: ['certificates/*'],
    });
  }
  if (well.length > 0) {
    const unheld =
      floatingAddress &&
      !view.inspected.some(({ host }) => uplinksOf(host).some((link) => holds(link, floatingAddress)));
    const what = unheld
      ? 'no control plane holds the floating address'
      : floatingAddress
        ? 'the floating address leads to none of them'
        : 'the load balancer in front of them is down or cannot reach them';
    const others = servers.filter(({ ready }) => !ready).map(({ machine }) => `apiserver/${machine}` as const);
    const blocked = well.map((machine) => `component/${machine}/kube-apiserver` as const);
    return about(subject, 'ENDPOINT_DOWN', {
      summary: `The endpoint ${name} does not answer although the API servers on ${few(well)} do: ${what}.`,
      group: '',
      evidence,
      fix: floatingAddress
        ? 'Check the kube-vip or keepalived static pod on each control plane.'
        : 'Start or repair the load balancer. `slipway apply` starts one that Slipway made.',
      breaks: ['endpoint'],
      // An answer that is a readiness report came through the endpoint, from a server that is not well.
      needs: [
        'endpoint',
        ...(state?.failing?.length || floatingAddress ? others : []),
        'component/*/kube-vip',
        'component/*/keepalived',
        ...blocked,
      ],
      effect: 'the endpoint does not answer',
    });
  }
  const etcd = state?.failing?.some((line) => line.includes('etcd'));
  return about(subject, 'API_UNREACHABLE', {
    summary: etcd
      ? `The API at ${name} cannot use etcd.`
      : `The API at ${name} ${state?.failing?.length ? 'is not ready' : 'does not answer'}${saying(said)}`,
    confidence: etcd ? 'medium' : 'low',
    evidence,
    fix: etcd
      ? "Check etcd's members, their quorum and their disks."
      : (read(said)?.fix ?? 'Check the control-plane machines, and the way to them from this computer.'),
    breaks: ['api'],
    needs: [
      'apiserver/*',
      'component/*/kube-apiserver',
      'etcd',
      'endpoint',
      ...[...view.machines.values()]
        .filter(({ role }) => role === 'control-plane')
        .map((each) => `machine/${each.name}` as const),
    ],
    effect: 'the API does not answer',
  });
}

function* leaders(view: View): Iterable<Fault> {
  for (const [component, effect] of [
    ['kube-scheduler', 'no pod is scheduled'],
    ['kube-controller-manager', 'no controller runs'],
  ] as const) {
    const age = view.leaseAge('kube-system', component);
    const lease = view.leases.get(`kube-system/${component}`)?.spec;
    const duration = lease?.leaseDurationSeconds ?? 15;
    if (age === undefined || age < duration * 0.4) continue;
    const holder = lease?.holderIdentity?.replace(/_.*/, '') ?? '';
    const line = tellingLine(recentLines(view, componentLogs(view, holder, component), 60));
    yield about({ kind: 'Lease', namespace: 'kube-system', name: component }, 'LEADER_MISSING', {
      summary: `No ${component} is at work: its lease was last renewed ${inSeconds(age)} ago${holder && `, by ${holder}`}.`,
      confidence: 'medium',
      evidence: [quote('log', line), quote(`Lease ${component}`, `last renewed ${inSeconds(age)} ago`)],
      fix: read(line)?.fix ?? `Read the log of ${component} on each control plane.`,
      breaks: [`lease/${component}`],
      needs: [
        `component/*/${component}`,
        ...API,
        `apiserver/${holder}`,
        `certificates/${holder}`,
        ...stack(holder, 'host'),
      ],
      effect,
      // Another candidate takes over only once the lease has run out.
      suspect: age < duration + 3,
    });
  }
}

export function* controlPlane(view: View): Iterable<Fault> {
  yield* components(view, hasLostQuorum(view));
  yield* apiServers(view);
  const fault = endpoint(view);
  if (fault) yield fault;
  yield* leaders(view);
}
