import type { Evidence } from '../../model/finding.ts';
import { few } from '../../util/words.ts';
import type { Probe } from '../snapshot.ts';
import { about, type Fault, onMachine, type Part, quote, stack } from './fault.ts';
import { namesAddress, namesPort, ruleOn } from './firewall.ts';
import type { View } from './view.ts';
import { append, groupBy, unique } from './words.ts';

const PURPOSES = new Map([
  [6443, 'the API server'],
  [10250, 'the kubelet'],
  [2379, "etcd's clients"],
  [2380, "etcd's peers"],
]);

const passed = ({ outcome }: Probe): boolean => outcome === 'ok';
/** A port that is tried only to learn whether the address is in reach, which a refusal shows too. */
const isControl = ({ port, outcome }: Probe): boolean => port === 22 && outcome === 'refused';
const hasNoRoute = ({ detail = '' }: Probe): boolean => /Network is unreachable|Invalid argument/.test(detail);
const isRemote = ({ from, to }: Probe): boolean => to !== undefined && to !== from && to !== 'endpoint';

export const describeProbe = ({ from, to, address, port, outcome, detail }: Probe): string =>
  `${from} -> ${[to, address].filter(Boolean).join(' ')}${port ? ` port ${port}` : ''}: ${outcome}${detail ? ` (${detail})` : ''}`;

/** Each failed hop is put down to the end that fails most, or that has a firewall rule for it. */
export function blame<T extends Pick<Probe, 'from' | 'to'>>(
  failed: readonly T[],
  hasRule: (node: string, hop: T) => boolean = () => false,
): Map<string, T[]> {
  const counts = new Map<string | undefined, number>();
  for (const node of failed.flatMap(({ from, to }) => [from, to])) counts.set(node, (counts.get(node) ?? 0) + 1);
  return groupBy(failed, (hop) => {
    const { from, to = from } = hop;
    const [source, target] = [hasRule(from, hop), hasRule(to, hop)];
    if (source !== target) return source ? from : to;
    return (counts.get(from) ?? 0) > (counts.get(to) ?? 0) ? from : to;
  });
}

const otherEnds = (node: string, hops: readonly Probe[]): string =>
  few(unique(hops.map(({ from, to = '' }) => (from === node ? to : from))));

/** A hop also fails when either end is gone, or looks for the other in the wrong place. */
const endsOf = (
  node: string,
  hops: readonly Probe[],
  ...kinds: ('machine' | 'route' | 'traffic' | 'filter')[]
): Part[] =>
  kinds.flatMap((kind) =>
    unique([node, ...hops.slice(0, 3).flatMap(({ from, to = from }) => [from, to])]).map(
      (end) => `${kind}/${end}` as const,
    ),
  );

/** A fault that quotes a firewall rule stands for that rule, which is otherwise a suspect of its own. */
const explained = (node: string, rule: Evidence | undefined): Part[] => (rule ? [`filter/${node}`] : []);

function partsBehind(node: string, port: number, inbound: boolean): Part[] {
  if (port === 10250) return [inbound ? `downlink/${node}` : 'downlinks'];
  if (port === 6443) return inbound ? [`component/${node}/kube-apiserver`] : [`uplink/${node}`];
  return port === 2379 || port === 2380 ? [`component/${node}/etcd`] : [];
}

function* ports(view: View): Iterable<Fault> {
  const all = view.probes.get('tcp') ?? [];
  const local = new Map(all.filter(({ from, to }) => from === to).map((probe) => [`${probe.to}/${probe.port}`, probe]));
  const listens = ({ to, port }: Probe): boolean => {
    const control = local.get(`${to}/${port}`);
    if (control) return passed(control);
    return !!view.hostOf(to)?.listeners?.some((each) => each.port === port && !/^(127\.|::1$)/.test(each.address));
  };
  const remote = all.filter(isRemote);
  const failed = remote.filter((probe) => !passed(probe) && !isControl(probe) && !hasNoRoute(probe) && listens(probe));
  const reached = new Set(
    remote.filter((probe) => passed(probe) || isControl(probe)).flatMap(({ from, to }) => [from, to]),
  );
  const ruleFor = (node: string, { from, to, port = 0, address }: Probe): Evidence | undefined =>
    ruleOn(view, node, (rule) => namesPort(rule, port)) ??
    ruleOn(
      view,
      node,
      (rule) => !/dport/.test(rule) && namesAddress(rule, node === to ? view.machines.get(from)?.address : address),
    );

  for (const [node, hops] of blame(failed, (each, hop) => !!ruleFor(each, hop))) {
    const byPort = groupBy(hops, ({ port }) => port);
    const first = hops[0] as Probe;
    if (!reached.has(node) && byPort.size > 1) {
      yield onMachine(node, 'NODE_ISOLATED', {
        summary: `${node} runs, but no connection passes between it and ${otherEnds(node, hops)}.`,
        evidence: [
          ruleFor(node, first) ?? ruleOn(view, node, () => true),
          ...hops.slice(0, 3).map((hop) => quote('probe', describeProbe(hop))),
        ],
        fix: 'Check the firewall, the routes and the switch port of that machine.',
        breaks: [
          `uplink/${node}`,
          `downlink/${node}`,
          `traffic/${node}`,
          `component/${node}/etcd`,
          `component/${node}/kube-apiserver`,
        ],
        needs: endsOf(node, hops, 'machine', 'route'),
        effect: 'no other machine is reached',
        compare: true,
      });
      continue;
    }
    for (const [port, blocked] of byPort) {
      const hop = blocked[0] as Probe;
      const inbound = hop.to === node;
      const purpose = PURPOSES.has(port) ? ` (${PURPOSES.get(port)})` : '';
      const rule = ruleFor(node, hop);
      yield onMachine(node, 'PORT_BLOCKED', {
        summary: (where) =>
          inbound
            ? `TCP port ${port}${purpose} is blocked on the way in to ${where}: it answers there, but not to ${otherEnds(node, blocked)}.`
            : `TCP port ${port}${purpose} is blocked on the way out of ${where}, which cannot reach it on ${otherEnds(node, blocked)}.`,
        group: `${port} ${inbound}`,
        confidence: rule || reached.has(node) ? 'high' : 'medium',
        evidence: [rule, ...blocked.slice(0, 2).map((each) => quote('probe', describeProbe(each)))],
        fix: `Allow TCP port ${port} between these machines, in the hosts' firewalls and any between them.`,
        breaks: [...partsBehind(node, port, inbound), ...explained(node, rule)],
        needs: rule ? [] : endsOf(node, blocked, 'machine', 'route'),
        effect: `port ${port} is not reached`,
        permanent: !!rule,
      });
    }
  }
}

/** The endpoint as each node reaches it. */
function* endpoint(view: View): Iterable<Fault> {
  const tried = (view.probes.get('tcp') ?? []).filter(({ to }) => to === 'endpoint');
  const failed = tried.filter((probe) => !passed(probe));
  const [first] = failed;
  if (first && failed.length === tried.length && tried.length > 1) {
    yield about({ kind: 'Endpoint', name: `${first.address}:${first.port}` }, 'ENDPOINT_DOWN', {
      summary: `No node can connect to the cluster's endpoint ${first.address}:${first.port}.`,
      group: '',
      confidence: 'medium',
      evidence: failed.slice(0, 3).map((probe) => quote('probe', describeProbe(probe))),
      fix: 'Check the load balancer or the floating address, and any firewall in front of it.',
      breaks: ['endpoint'],
      needs: ['endpoint', 'api', 'filter/*'],
    });
    return;
  }
  for (const probe of failed) {
    const { from, port = 0, address } = probe;
    yield onMachine(from, 'PORT_BLOCKED', {
      summary: (where) => `TCP port ${port} of the cluster's endpoint ${address} cannot be reached from ${where}.`,
      evidence: [
        ruleOn(view, from, (rule) => namesPort(rule, port) || namesAddress(rule, address)),
        quote('probe', describeProbe(probe)),
      ],
      fix: `Allow TCP port ${port} from that machine to the endpoint, and check its route there.`,
      breaks: [`uplink/${from}`],
      needs: [`uplink/${from}`, `route/${from}`, `machine/${from}`, 'endpoint', 'api'],
      effect: 'the endpoint is not reached',
      compare: true,
    });
  }
}

function* tunnels(view: View): Iterable<Fault> {
  const failed = (view.probes.get('udp') ?? []).filter((probe) => isRemote(probe) && !passed(probe));
  const ruleFor = (node: string, { port = 0 }: Probe): Evidence | undefined =>
    ruleOn(view, node, (rule) => namesPort(rule, port));
  for (const [node, hops] of blame(failed, (each, hop) => !!ruleFor(each, hop))) {
    const hop = hops[0] as Probe;
    yield onMachine(node, 'OVERLAY_PORT_BLOCKED', {
      summary: (where) =>
        `UDP port ${hop.port}, which carries the pod network's tunnel, is blocked on the way ${hop.to === node ? 'in to' : 'out of'} ${where}.`,
      evidence: [ruleFor(node, hop), ...hops.slice(0, 2).map((each) => quote('probe', describeProbe(each)))],
      fix: `Allow UDP port ${hop.port} between all nodes, in both directions.`,
      breaks: [`traffic/${node}`, ...explained(node, ruleFor(node, hop))],
      confidence: ruleFor(node, hop) ? 'high' : 'medium',
      needs: ruleFor(node, hop) ? [] : endsOf(node, hops, 'machine', 'traffic', 'route', 'filter'),
      compare: true,
    });
  }
}

function* packetSizes(view: View): Iterable<Fault> {
  const failed = (view.probes.get('packet-size') ?? []).filter(
    ({ outcome, largestBytes }) => outcome === 'failed' && largestBytes,
  );
  const ruleFor = (node: string): Evidence | undefined => ruleOn(view, node, (rule) => /length/.test(rule));
  for (const [node, hops] of blame(failed, (each) => !!ruleFor(each))) {
    const { largestBytes, mtu } = hops[0] as Probe;
    const parts: Part[] = [`traffic/${node}`, `uplink/${node}`, `downlink/${node}`, `component/${node}/etcd`];
    yield onMachine(node, 'MTU_MISMATCH', {
      summary: (where) =>
        `The path to ${where} carries packets of at most ${largestBytes} bytes, but the interfaces send up to ${mtu}.`,
      evidence: [
        ...hops
          .slice(0, 2)
          .map((hop) => quote('probe', `${hop.from} -> ${hop.to}: ${hop.largestBytes} bytes pass, ${hop.mtu} do not`)),
        ruleFor(node),
      ],
      fix: `Repair the path, or set the interfaces' MTU to ${largestBytes} and the pods' to that less the tunnel's overhead (50 for VXLAN).`,
      breaks: [...parts, ...explained(node, ruleFor(node))],
      needs: stack(node, 'machine'),
      compare: true,
    });
  }
}

function* unrouted(view: View): Iterable<Fault> {
  for (const [node, hops] of groupBy(view.probes.get('tcp'), (probe) => (hasNoRoute(probe) ? probe.from : undefined))) {
    yield onMachine(node, 'ROUTE_WRONG', {
      summary: (where) => `There is no route from ${where} to ${few(unique(hops.map(({ address = '' }) => address)))}.`,
      evidence: [
        quote('probe', describeProbe(hops[0] as Probe)),
        quote(`${node}: routes`, view.hostOf(node)?.routes?.slice(0, 8).join('; ')),
      ],
      fix: "Restore that machine's routes and routing rules.",
      breaks: [`route/${node}`, `uplink/${node}`, `downlink/${node}`, `traffic/${node}`],
      needs: [`machine/${node}`, `route/${node}`],
      compare: true,
    });
  }
}

export function* paths(view: View): Iterable<Fault> {
  yield* unrouted(view);
  yield* ports(view);
  yield* endpoint(view);
  yield* tunnels(view);
  yield* packetSizes(view);
}

/** Routes that discard packets, which most machines lack. */
export function* deadRoutes(view: View): Iterable<Fault> {
  const holders = new Map<string, string[]>();
  for (const { name, host } of view.inspected) {
    // Calico and kube-router blackhole the node's own pod range on purpose.
    const dead = host.routes?.filter(
      (route) => /^(blackhole|unreachable|prohibit) /.test(route) && !/proto (bird|80)|dev lo /.test(route),
    );
    for (const route of dead ?? []) append(holders, route.trim(), name);
  }
  for (const [route, names] of holders) {
    for (const name of names) {
      yield onMachine(name, 'ROUTE_WRONG', {
        summary: (where) => `A route on ${where} discards packets: ${route}.`,
        confidence: 'medium',
        evidence: [quote(`${name}: routes`, route)],
        fix: 'Remove it with `ip route delete`, and from whatever added it.',
        breaks: [`route/${name}`, `filter/${name}`],
        suspect: true,
      });
    }
  }
}
