import { few, plural } from '../../util/words.ts';
import type { ApiNode } from '../snapshot.ts';
import { about, CONTROLLERS, type Fault, onMachine, onNode, quote, stack } from './fault.ts';
import { isPodDevice } from './links.ts';
import { NETWORK_TROUBLE, NEW_NODE_SECONDS } from './nodes.ts';
import { isNetworkAgent } from './roles.ts';
import { CGROUP_FIX, SANDBOX_IMAGE_FIX } from './runtime.ts';
import { read } from './signatures.ts';
import { conditionIn, type Inspected, isActive, isReady, type View } from './view.ts';
import { groupBy, pairs, saying, subjectOf } from './words.ts';

const NO_NETWORK = 'no pod network';

const rangesOf = ({ spec }: ApiNode): readonly string[] => spec?.podCIDRs ?? (spec?.podCIDR ? [spec.podCIDR] : []);

function configuration(view: View, { name, host }: Inspected): Fault | undefined {
  const [first, second] = host.cniConfigs ?? [];
  if (!first) return undefined;
  const common = { breaks: [`cni/${name}`], effect: NO_NETWORK } as const;
  const listing = quote(
    `${name}: /etc/cni/net.d`,
    host.cniConfigs?.map(({ file, types }) => `${file} (${types?.join(', ') ?? 'not JSON'})`).join('; '),
  );
  if (!first.types) {
    return onMachine(name, 'CNI_CONFIG_INVALID', {
      ...common,
      summary: (where) => `The CNI configuration ${first.file} on ${where} is not valid JSON.`,
      evidence: [listing, quote(first.file, first.text)],
      fix: "Remove the file, and restart the pod network's agent on that node so that it writes its own.",
    });
  }
  const missing = first.types.filter((type) => host.cniPlugins && !host.cniPlugins.includes(type));
  const secondIsWhole = second?.types?.every((type) => !host.cniPlugins || host.cniPlugins.includes(type));
  const shadows = second?.file.includes('slipway') && !first.types.some((type) => type.includes('multus'));
  if (second && ((missing.length > 0 && secondIsWhole) || shadows)) {
    return onMachine(name, 'LEFTOVER_CNI_CONFIG', {
      ...common,
      summary: (where) =>
        `${first.file} on ${where} is left from another pod network (${first.types?.[0]}), and the runtime takes it before ${second.file}.`,
      evidence: [listing],
      fix: `Remove ${first.file} from /etc/cni/net.d, and create the node's pods again.`,
      breaks: [`cni/${name}`, `traffic/${name}`],
      permanent: missing.length > 0 && view.facts.networkPlugin === 'builtin',
      suspect: missing.length === 0 && view.facts.networkPlugin !== 'builtin',
    });
  }
  if (missing.length === 0) return undefined;
  return onMachine(name, 'CNI_PLUGIN_MISSING', {
    ...common,
    summary: (where) => `The CNI plugin ${few(missing)}, which ${first.file} needs, is not installed on ${where}.`,
    evidence: [listing, quote(`${name}: /opt/cni/bin`, host.cniPlugins?.join(' ') || 'empty')],
    fix: 'Put the program back into /opt/cni/bin, or remove the configuration if its network is no longer used.',
    needs: [`agent/${name}`],
    suspect: view.changing,
  });
}

function notReady(view: View, node: ApiNode, hasAgent: boolean): Fault | undefined {
  const { name, creationTimestamp } = node.metadata;
  const ready = conditionIn(node, 'Ready');
  const unavailable = conditionIn(node, 'NetworkUnavailable');
  const unconfigured = view.hostOf(name)?.cniConfigs?.length === 0;
  const said =
    ready?.status === 'False' && NETWORK_TROUBLE.test(ready.message ?? '')
      ? ready.message
      : unavailable?.status === 'True'
        ? (unavailable.message ?? unavailable.reason ?? 'NetworkUnavailable')
        : view.hostOf(name)?.runtime?.conditions?.find(({ type, status }) => type === 'NetworkReady' && !status)
            ?.message;
  if (!said && !unconfigured) return undefined;
  const absent = !hasAgent && view.hasAll('daemonSets');
  const why = absent ? ': none is installed' : unconfigured ? ': /etc/cni/net.d holds no configuration' : '';
  return onNode(name, 'NETWORK_NOT_READY', {
    summary: (where) => `There is no pod network on ${where}${why}.`,
    confidence: why ? 'high' : 'medium',
    evidence: [quote(`Node ${name}`, said), quote(`${name}: /etc/cni/net.d`, unconfigured ? 'empty' : undefined)],
    fix: absent
      ? 'Install a pod network.'
      : "Restart the pod network's agent on that node, which writes the configuration, and read its log.",
    breaks: [`network/${name}`, `node/${name}`, `room/${name}`],
    needs: [`cni/${name}`, `agent/${name}`, `daemon/${name}`, ...stack(name)],
    effect: NO_NETWORK,
    suspect: view.age(creationTimestamp) < NEW_NODE_SECONDS && !(unconfigured && isReady(node)),
    compare: true,
  });
}

function* ranges(view: View): Iterable<Fault> {
  const owners = groupBy(view.nodes.values(), (node) => rangesOf(node)[0] ?? '');
  for (const [range, group] of owners) {
    // Pod networks with their own address management give no node a range.
    if (range ? group.length < 2 : owners.size === 1 && view.facts.networkPlugin !== 'builtin') continue;
    for (const { metadata } of group) {
      const event = view.warnings('Node', metadata).find(({ reason = '' }) => reason.includes('CIDR'));
      yield onNode(metadata.name, 'POD_RANGE_WRONG', {
        summary: (where) =>
          range ? `The pod range ${range} is given to each of ${where}.` : `No pod range was given to ${where}.`,
        evidence: [quote(`Node ${metadata.name}`, `podCIDR ${range || 'is not set'}`), quote('event', event?.message)],
        fix: "Make the controller manager's --cluster-cidr large enough for all nodes, then delete the Node and let it register again.",
        breaks: [`range/${metadata.name}`, `cni/${metadata.name}`, `traffic/${metadata.name}`],
        needs: CONTROLLERS,
        effect: 'no pod range is given',
        suspect: !range,
      });
    }
  }
}

/** Networks that route by node have a route to each other node's range. */
function* routes(view: View): Iterable<Fault> {
  const peers = [...view.nodes.values()].filter(isReady);
  for (const { name, host } of view.inspected) {
    const down = host.links?.find(({ name: device, up, kind }) => !up && kind === 'vxlan' && isPodDevice(device));
    const common = {
      breaks: [`traffic/${name}`],
      needs: [`agent/${name}`, `network/${name}`, ...stack(name, 'machine')],
      suspect: true,
    } as const;
    if (down) {
      yield onMachine(name, 'LINK_DOWN', {
        ...common,
        summary: (where) => `The pod network's tunnel ${down.name} is down on ${where}.`,
        evidence: [quote(`${name}: interfaces`, `${down.name} is down`)],
        fix: `Run \`ip link set ${down.name} up\` there, and restart the pod network's agent.`,
      });
    }
    if (
      down ||
      !host.routes ||
      !view.nodes.has(name) ||
      !/^(builtin|flannel|canal)$/.test(view.facts.networkPlugin ?? '')
    )
      continue;
    const known = new Set(host.routes.map((route) => route.slice(0, route.indexOf(' '))));
    const lost = peers.find((peer) => peer.metadata.name !== name && rangesOf(peer).some((range) => !known.has(range)));
    if (!lost) continue;
    yield onMachine(name, 'ROUTE_WRONG', {
      ...common,
      summary: (where) =>
        `There is no route on ${where} to the pods of ${lost.metadata.name} (${rangesOf(lost).join(', ')}).`,
      group: 'missing',
      evidence: [quote(`${name}: routes`, host.routes.slice(0, 8).join('; '))],
      fix: "Restart the pod network's agent there, and keep network managers from removing its routes.",
      effect: 'routes to other pods are missing',
      suspect:
        view.changing ||
        view.age(lost.metadata.creationTimestamp) < NEW_NODE_SECONDS ||
        view.age(view.nodes.get(name)?.metadata.creationTimestamp) < NEW_NODE_SECONDS,
    });
  }
}

/** kube-proxy and the pod network's agent belong on every node. */
function* daemons(view: View): Iterable<Fault> {
  const { daemonSets } = view.api;
  if (!daemonSets || !view.hasAll('daemonSets') || !view.hasAll('pods')) return;

  const names = [...view.nodes.keys()];
  const expected = [
    ['kube-proxy', 'proxy'],
    ...(view.facts.networkPlugin === 'builtin' ? [['slipway-network', 'agent'] as const] : []),
  ] as const;
  for (const [name, part] of expected) {
    if (
      daemonSets.some(
        ({ metadata, spec }) =>
          metadata.name === name || (part === 'agent' && isNetworkAgent(metadata.name, spec?.template?.spec)),
      )
    )
      continue;
    yield about({ kind: 'DaemonSet', namespace: 'kube-system', name }, 'SYSTEM_POD_MISSING', {
      summary: `The DaemonSet kube-system/${name} does not exist.`,
      evidence: [quote('API', `kube-system has no DaemonSet ${name}`)],
      fix: 'Install it again: `slipway apply` does so.',
      breaks: names.map((node) => `${part}/${node}` as const),
      // Some pod networks do kube-proxy's work, and some clusters never had one.
      suspect: view.changing || view.facts.networkPlugin !== 'builtin' || (part === 'proxy' && !view.configMap(name)),
    });
  }
  for (const { metadata, spec, status } of daemonSets) {
    const template = spec?.template?.spec;
    const part =
      metadata.name === 'kube-proxy' ? 'proxy' : isNetworkAgent(metadata.name, template) ? 'agent' : undefined;
    if (!part || template?.nodeSelector?.['kubernetes.io/os'] === 'windows') continue;
    const owner = subjectOf('DaemonSet', metadata);
    const covered = new Set(
      view
        .podsOf(owner)
        .filter(isActive)
        .map((pod) => pod.spec.nodeName),
    );
    const unwanted = (status?.desiredNumberScheduled ?? Infinity) < view.nodes.size;
    for (const node of names.filter((each) => !covered.has(each))) {
      yield about(owner, 'SYSTEM_POD_MISSING', {
        node,
        summary: (where) => `${metadata.name} has no pod on ${where}.`,
        confidence: unwanted ? 'high' : 'medium',
        evidence: [
          quote(
            `DaemonSet ${metadata.name}`,
            `wants ${plural(status?.desiredNumberScheduled ?? 0, 'pod')} on ${plural(view.nodes.size, 'node')}; nodeSelector ${pairs(template?.nodeSelector) || 'none'}`,
          ),
        ],
        fix: `Make the selector, affinity and tolerations of ${metadata.name} admit every node.`,
        breaks: [`${part}/${node}`],
        needs: [`creation/${metadata.namespace}/${metadata.name}`, ...CONTROLLERS],
        effect: `${metadata.name} has no pod`,
        suspect:
          view.changing ||
          !unwanted ||
          view.facts.networkPlugin !== 'builtin' ||
          view.age(view.nodes.get(node)?.metadata.creationTimestamp) < 10,
      });
    }
  }
}

export function* podNetwork(view: View): Iterable<Fault> {
  const hasAgent = !!view.api.daemonSets?.some(({ metadata, spec }) =>
    isNetworkAgent(metadata.name, spec?.template?.spec),
  );
  const faults = [
    ...view.inspected.map((machine) => (view.isBeingSetUp(machine) ? undefined : configuration(view, machine))),
    ...[...view.nodes.values()].map((node) => notReady(view, node, hasAgent)),
  ];
  yield* faults.filter((fault) => fault !== undefined);
  yield* ranges(view);
  yield* routes(view);
  yield* daemons(view);
}

/** Why a node cannot make a pod's sandbox, from the kubelet's words. */
export function sandboxFault(node: string, message: string, suspect: boolean): Fault {
  const reason = message.replace(/^.*(sandbox "[0-9a-f]+": |desc = |create pod sandbox: )/s, '');
  const common = {
    evidence: [quote('event', message)],
    breaks: [`start/${node}`],
    needs: [`sandbox/${node}`, `cni/${node}`, `network/${node}`, `agent/${node}`, ...stack(node)],
    suspect,
  } as const;
  const image = /failed to get sandbox image \\?"([^"\\]+)/.exec(message)?.[1];
  if (image) {
    const summary = (where: string): string =>
      `The runtime on ${where} cannot get its sandbox image ${image}, so no new pod can start.`;
    return onNode(node, 'SANDBOX_IMAGE_MISSING', {
      ...common,
      summary,
      fix: SANDBOX_IMAGE_FIX,
      needs: [`sandbox/${node}`],
    });
  }
  if (/expected cgroupsPath to be of format/.test(message)) {
    const summary = (where: string): string => `The kubelet and the runtime use different cgroup drivers on ${where}.`;
    return onNode(node, 'CGROUP_DRIVER_MISMATCH', { ...common, summary, fix: CGROUP_FIX, needs: [`sandbox/${node}`] });
  }
  if (/no IP addresses available|failed to (allocate|assign)|range is full/i.test(message)) {
    return onNode(node, 'POD_ADDRESSES_EXHAUSTED', {
      ...common,
      summary: (where) => `No pod address is left on ${where}.`,
      fix: "Remove the reservations of pods that no longer exist from the IPAM's data folder, or give nodes larger ranges.",
    });
  }
  return onNode(node, 'SANDBOX_FAILED', {
    ...common,
    summary: (where) => `New pods cannot start on ${where}${saying(reason)}`,
    group: reason.replace(/[0-9a-f]{8,}|\d+|"[^"]*"/g, '').slice(0, 60),
    confidence: 'medium',
    fix: read(reason)?.fix ?? "Read `journalctl -u containerd` there, and the log of the pod network's agent.",
    compare: true,
  });
}
