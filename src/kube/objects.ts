/** The parts of Kubernetes objects that Slipway reads. Objects keep all their other fields. */

export type Labels = Readonly<Record<string, string>>;

export interface OwnerReference {
  readonly apiVersion: string;
  readonly kind: string;
  readonly name: string;
  readonly uid: string;
  readonly controller?: boolean;
}

export interface Metadata {
  readonly name: string;
  readonly namespace?: string;
  readonly uid?: string;
  readonly resourceVersion?: string;
  readonly generation?: number;
  readonly creationTimestamp?: string;
  readonly deletionTimestamp?: string;
  readonly labels?: Labels;
  readonly annotations?: Labels;
  readonly ownerReferences?: readonly OwnerReference[];
}

/** Items of a list come without `apiVersion` and `kind`. */
export interface Named {
  readonly metadata: Metadata;
}

export interface KubeObject extends Named {
  readonly apiVersion: string;
  readonly kind: string;
  readonly [field: string]: unknown;
}

export interface Condition {
  readonly type: string;
  readonly status: string;
  readonly reason?: string;
  readonly message?: string;
}

export interface Taint {
  readonly key: string;
  readonly value?: string;
  readonly effect: string;
}

export interface Toleration extends Partial<Taint> {
  readonly operator?: string;
}

export interface Node extends Named {
  readonly spec?: {
    readonly podCIDR?: string;
    readonly podCIDRs?: readonly string[];
    readonly providerID?: string;
    readonly unschedulable?: boolean;
    readonly taints?: readonly Taint[];
  };
  readonly status?: {
    readonly conditions?: readonly Condition[];
    readonly addresses?: readonly { readonly type: string; readonly address: string }[];
    readonly nodeInfo?: {
      readonly kubeletVersion: string;
      readonly operatingSystem?: string;
      readonly machineID?: string;
      readonly bootID?: string;
      readonly systemUUID?: string;
    };
  };
}

export interface ContainerState {
  readonly running?: { readonly startedAt?: string };
  readonly waiting?: { readonly reason?: string; readonly message?: string };
  readonly terminated?: { readonly exitCode: number; readonly reason?: string; readonly message?: string };
}

export interface ContainerStatus {
  readonly name: string;
  readonly ready: boolean;
  readonly restartCount: number;
  readonly state?: ContainerState;
  readonly lastState?: ContainerState;
}

export interface PodSpec {
  readonly nodeName?: string;
  readonly nodeSelector?: Labels;
  readonly tolerations?: readonly Toleration[];
  readonly volumes?: readonly { readonly name: string; readonly emptyDir?: { readonly medium?: string } }[];
  readonly containers: readonly { readonly name: string; readonly image?: string }[];
}

export interface Pod extends Named {
  readonly spec: PodSpec;
  readonly status?: {
    readonly phase?: string;
    readonly reason?: string;
    readonly message?: string;
    readonly podIP?: string;
    readonly podIPs?: readonly { readonly ip: string }[];
    readonly conditions?: readonly Condition[];
    readonly containerStatuses?: readonly ContainerStatus[];
    readonly initContainerStatuses?: readonly ContainerStatus[];
  };
}

export interface DaemonSet extends Named {
  readonly spec: { readonly template: { readonly spec: PodSpec } };
  readonly status?: { readonly desiredNumberScheduled?: number; readonly numberReady?: number };
}

export interface Service extends Named {
  readonly spec: {
    readonly clusterIP?: string;
    readonly selector?: Labels;
    readonly ports?: readonly { readonly port: number; readonly targetPort?: number | string }[];
  };
}

export interface EndpointSlice extends Named {
  readonly ports?: readonly { readonly port?: number }[] | null;
  readonly endpoints?: readonly { readonly addresses: readonly string[] }[] | null;
}

export interface KubeEvent extends Named {
  readonly type?: string;
  readonly reason?: string;
  readonly message?: string;
  readonly lastTimestamp?: string | null;
}

export const conditionOf = (
  object: { readonly status?: { readonly conditions?: readonly Condition[] } },
  type: string,
): Condition | undefined => object.status?.conditions?.find((condition) => condition.type === type);

export const isNodeReady = (node: Node): boolean => conditionOf(node, 'Ready')?.status === 'True';
export const isPodReady = (pod: Pod): boolean => conditionOf(pod, 'Ready')?.status === 'True';

export const controllerOf = ({ metadata }: Pod): OwnerReference | undefined =>
  metadata.ownerReferences?.find(({ controller }) => controller);

export const tolerates = (
  { key, operator, value, effect }: Toleration,
  taint: { readonly key: string; readonly value?: string | undefined; readonly effect: string },
): boolean =>
  (!effect || effect === taint.effect) &&
  (operator === 'Exists' ? !key || key === taint.key : key === taint.key && (value ?? '') === (taint.value ?? ''));

/** Without the leading `v`. */
export const kubeletVersionOf = (node: Node): string | undefined =>
  node.status?.nodeInfo?.kubeletVersion.replace(/^v/, '');

export const nodeAddressOf = (node: Node): string | undefined =>
  node.status?.addresses?.find(({ type }) => type === 'InternalIP')?.address;

/** Why a pod does not run, as far as its status says. */
export function podProblem({ status }: Pod): string | undefined {
  const say = (why: { reason?: string; message?: string }): string =>
    [why.reason, why.message].filter(Boolean).join(': ');
  if (status?.reason) return say(status);
  const scheduled = conditionOf({ status }, 'PodScheduled');
  if (scheduled?.status === 'False') return say(scheduled);
  for (const { state, lastState } of [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])]) {
    const ended = state?.terminated ?? (state?.waiting && lastState?.terminated);
    if (ended?.exitCode) return `exited with code ${ended.exitCode} (${say(ended).trim()})`;
    if (state?.waiting) return say(state.waiting);
  }
  return undefined;
}

/** A kubelet that expects a cloud controller registers with this taint, and the controller takes it off. */
export const UNINITIALIZED = 'node.cloudprovider.kubernetes.io/uninitialized';

export const isUninitialized = ({ spec }: Node): boolean =>
  spec?.taints?.some(({ key }) => key === UNINITIALIZED) ?? false;

export const CONTROL_PLANE_TAINT = { key: 'node-role.kubernetes.io/control-plane', effect: 'NoSchedule' } as const;
