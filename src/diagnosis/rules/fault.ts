import type { Confidence } from '../../model/cause.ts';
import { type Evidence, machineSubject, type Subject } from '../../model/finding.ts';
import type { Code } from './codes.ts';

/** What one node can lack. With `*` for the node's name, such a part stands for that of any node. */
type NodePart =
  | 'machine'
  | 'host'
  | 'certificates'
  | 'runtime'
  | 'kubelet'
  // Its way to the API, and the API servers' way to its kubelet.
  | 'reports'
  | 'silent'
  | 'uplink'
  | 'downlink'
  | 'serving'
  // It is Ready, and it takes new pods.
  | 'node'
  | 'room'
  | 'cordon'
  | 'registration'
  | 'version'
  // The pod network's agent, and any other daemon on the host's network.
  | 'agent'
  | 'daemon'
  // What a new pod needs: a CNI configuration, a ready network, the runtime's means to make a sandbox.
  | 'cni'
  | 'network'
  | 'sandbox'
  | 'start'
  // Packets to and from pods on other nodes, Service addresses, name lookups.
  | 'traffic'
  | 'proxy'
  | 'resolver'
  | 'lookups'
  // A firewall rule or a route that may be to blame.
  | 'filter'
  | 'route'
  | 'range'
  // Its part of the control plane.
  | 'member'
  | 'disk'
  | 'etcd'
  | 'apiserver';

/** A place in the dependency graph. */
export type Part =
  | `${NodePart}/${string}`
  // By node and control-plane component: the port that it needs, and the component itself.
  | `${'port' | 'component'}/${string}`
  // By namespace and name.
  | `${'pod' | 'workload' | 'service' | 'claim' | 'policy' | 'creation' | 'proxied' | 'target' | 'leaving'}/${string}`
  | `${'webhook' | 'aggregated' | 'lease'}/${string}`
  // A log that may say why such a part fails, and is asked last.
  | `hint/${string}`
  | 'etcd'
  | 'etcd-members'
  | 'quorum'
  | 'downlinks'
  | 'endpoint'
  | 'api'
  | 'dns';

/** One broken thing, as a rule sees it. Whether it is a cause or an effect is decided later, on the graph. */
export interface Fault {
  readonly code: Code;
  readonly subject: Subject;
  readonly node?: string | undefined;
  /** A function gets the nodes that share the fault: "a", "a, b" or "every node". */
  readonly summary: string | ((where: string) => string);
  /** Faults of one code and group become one cause. By default, those that have the same summary do. */
  readonly group?: string | undefined;
  readonly confidence: Confidence;
  readonly evidence: readonly (Evidence | undefined)[];
  readonly fix: string;
  readonly permanent?: boolean | undefined;
  readonly breaks?: readonly Part[] | undefined;
  /** Nearest first. If another fault breaks one of them, this one is its effect. */
  readonly needs?: readonly Part[] | undefined;
  /** How it reads as an effect. A node's fault gets " on NODE" added. Without it, it is folded away silently. */
  readonly effect?: string | undefined;
  /** What it does to users, for when it is the cause itself. */
  readonly consequence?: string | undefined;
  /** It may be harmless or about to pass, so it is reported only if it explains a fault that is not a suspect. */
  readonly suspect?: boolean | undefined;
  /** A suspect that is reported all the same when nothing else is. */
  readonly lastResort?: boolean | undefined;
  /** Its node's settings are compared with those of healthy peers. */
  readonly compare?: boolean | undefined;
}

export type Details = Omit<Fault, 'code' | 'subject' | 'node' | 'confidence'> & { readonly confidence?: Confidence };

export const onMachine = (node: string, code: Code, details: Details): Fault => ({
  code,
  subject: machineSubject(node),
  node,
  confidence: 'high',
  ...details,
});

export const onNode = (node: string, code: Code, details: Details): Fault => ({
  ...onMachine(node, code, details),
  subject: { kind: 'Node', name: node },
});

export const about = (subject: Subject, code: Code, details: Details & Pick<Fault, 'node'>): Fault => ({
  code,
  subject,
  confidence: 'high',
  ...details,
});

export const quote = (source: string, text: string | undefined): Evidence | undefined =>
  text ? { source, text } : undefined;

const STACK = ['kubelet', 'runtime', 'host', 'machine'] as const;

/** A layer of a node and all that is under it. */
export const stack = (node: string, top: (typeof STACK)[number] = 'kubelet'): Part[] =>
  STACK.slice(STACK.indexOf(top)).map((layer) => `${layer}/${node}` as const);

export const API: readonly Part[] = ['api', 'endpoint', 'etcd'];
export const CONTROLLERS: readonly Part[] = ['lease/kube-controller-manager', ...API];
