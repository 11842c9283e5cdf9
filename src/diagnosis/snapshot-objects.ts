import type {
  Condition,
  ContainerState,
  ContainerStatus,
  Labels,
  Metadata,
  Node,
  Toleration,
} from '../kube/objects.ts';
import type { Selector } from '../kube/selector.ts';

// The rules read more of each object than the rest of Slipway does.

export interface ApiMetadata extends Metadata {
  readonly finalizers?: readonly string[];
}

export interface ApiCondition extends Condition {
  readonly lastTransitionTime?: string | null;
  readonly lastUpdateTime?: string | null;
  readonly lastHeartbeatTime?: string | null;
}

export interface WithConditions {
  readonly conditions?: readonly ApiCondition[];
}

type Fields = Readonly<Record<string, unknown>>;

export interface ApiObject {
  readonly metadata: ApiMetadata;
  readonly spec?: Fields;
  readonly status?: WithConditions & Fields & { readonly phase?: string };
}

type NodeStatus = NonNullable<Node['status']>;

export interface ApiNode extends Node {
  readonly metadata: ApiMetadata;
  readonly status?: WithConditions &
    Pick<NodeStatus, 'addresses'> & {
      readonly capacity?: Labels;
      readonly allocatable?: Labels;
      readonly nodeInfo?: NodeStatus['nodeInfo'] & {
        readonly containerRuntimeVersion?: string;
        readonly kernelVersion?: string;
        readonly osImage?: string;
        readonly architecture?: string;
      };
    };
}

export interface ApiContainer {
  readonly name: string;
  readonly image?: string;
  /** Command, arguments and environment are kept only for unhealthy, host-network and kube-system pods. */
  readonly command?: readonly string[];
  readonly args?: readonly string[];
  readonly env?: readonly { readonly name: string; readonly value?: string; readonly valueFrom?: Fields }[];
  readonly ports?: readonly { readonly name?: string; readonly containerPort: number; readonly hostPort?: number }[];
  readonly resources?: { readonly requests?: Labels; readonly limits?: Labels };
  readonly readinessProbe?: Fields;
  readonly livenessProbe?: Fields;
  readonly startupProbe?: Fields;
  readonly restartPolicy?: string;
}

export interface ApiPodSpec {
  readonly nodeName?: string;
  readonly hostNetwork?: boolean;
  readonly restartPolicy?: string;
  readonly schedulerName?: string;
  readonly serviceAccountName?: string;
  readonly priorityClassName?: string;
  readonly nodeSelector?: Labels;
  readonly tolerations?: readonly Toleration[];
  readonly containers: readonly ApiContainer[];
  readonly initContainers?: readonly ApiContainer[];
  readonly volumes?: readonly {
    readonly name: string;
    readonly hostPath?: { readonly path: string };
    readonly persistentVolumeClaim?: { readonly claimName: string };
    readonly configMap?: { readonly name?: string };
    readonly secret?: { readonly secretName?: string };
  }[];
}

export interface ApiContainerState extends ContainerState {
  readonly terminated?: ContainerState['terminated'] & {
    readonly startedAt?: string | null;
    readonly finishedAt?: string | null;
  };
}

export interface ApiContainerStatus extends ContainerStatus {
  readonly state?: ApiContainerState;
  readonly lastState?: ApiContainerState;
}

export interface ApiPod {
  readonly metadata: ApiMetadata;
  readonly spec: ApiPodSpec;
  readonly status?: WithConditions & {
    readonly phase?: string;
    readonly reason?: string;
    readonly message?: string;
    readonly startTime?: string;
    readonly hostIP?: string;
    readonly podIP?: string;
    readonly containerStatuses?: readonly ApiContainerStatus[];
    readonly initContainerStatuses?: readonly ApiContainerStatus[];
  };
}

export interface ApiEvent {
  readonly metadata: ApiMetadata;
  readonly involvedObject?: {
    readonly kind?: string;
    readonly name?: string;
    readonly namespace?: string;
    readonly uid?: string;
    readonly fieldPath?: string;
  };
  readonly type?: string;
  readonly reason?: string;
  readonly message?: string;
  readonly count?: number;
  readonly firstTimestamp?: string | null;
  readonly lastTimestamp?: string | null;
  readonly eventTime?: string | null;
  readonly series?: { readonly count?: number; readonly lastObservedTime?: string };
  readonly source?: { readonly component?: string; readonly host?: string };
}

export interface ApiService {
  readonly metadata: ApiMetadata;
  readonly spec: {
    readonly type?: string;
    readonly clusterIP?: string;
    readonly selector?: Labels;
    readonly ports?: readonly {
      readonly name?: string;
      readonly port: number;
      readonly protocol?: string;
      readonly targetPort?: number | string;
    }[];
  };
}

/** Its Service is named by the label `kubernetes.io/service-name`. */
export interface ApiEndpointSlice {
  readonly metadata: ApiMetadata;
  readonly ports?: readonly { readonly name?: string; readonly port?: number }[] | null;
  readonly endpoints?:
    | readonly {
        readonly addresses: readonly string[];
        readonly nodeName?: string;
        readonly conditions?: { readonly ready?: boolean; readonly terminating?: boolean };
        readonly targetRef?: { readonly kind?: string; readonly name?: string; readonly namespace?: string };
      }[]
    | null;
}

export interface ApiWorkload {
  readonly metadata: ApiMetadata;
  readonly spec?: {
    readonly replicas?: number;
    readonly paused?: boolean;
    readonly selector?: Selector;
    readonly template?: { readonly metadata?: { readonly labels?: Labels }; readonly spec: ApiPodSpec };
  };
  readonly status?: WithConditions & {
    readonly observedGeneration?: number;
    readonly replicas?: number;
    readonly readyReplicas?: number;
    readonly availableReplicas?: number;
    readonly updatedReplicas?: number;
    readonly desiredNumberScheduled?: number;
    readonly currentNumberScheduled?: number;
    readonly updatedNumberScheduled?: number;
    readonly numberReady?: number;
    readonly active?: number;
    readonly succeeded?: number;
    readonly failed?: number;
  };
}

export interface ApiDisruptionBudget {
  readonly metadata: ApiMetadata;
  readonly spec?: {
    readonly minAvailable?: number | string;
    readonly maxUnavailable?: number | string;
    readonly selector?: Selector;
  };
  readonly status?: WithConditions & {
    readonly disruptionsAllowed?: number;
    readonly currentHealthy?: number;
    readonly desiredHealthy?: number;
    readonly expectedPods?: number;
  };
}

export interface ApiLease {
  readonly metadata: ApiMetadata;
  readonly spec?: {
    readonly holderIdentity?: string;
    readonly leaseDurationSeconds?: number;
    readonly renewTime?: string;
    readonly leaseTransitions?: number;
  };
}
