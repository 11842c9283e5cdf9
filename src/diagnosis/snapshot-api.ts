import type { Labels } from '../kube/objects.ts';
import type { Selector } from '../kube/selector.ts';
import type { ApiDisruptionBudget, ApiEndpointSlice, ApiEvent, ApiLease, ApiMetadata } from './snapshot-objects.ts';
import type { ApiNode, ApiObject, ApiPod, ApiService, ApiWorkload } from './snapshot-objects.ts';
import type { WithConditions } from './snapshot-objects.ts';

export type * from './snapshot-objects.ts';

/** Objects keep the API's own shape, less the fields that no rule reads. A kind that could not be listed is absent. */
export interface ApiObjects {
  /** The API server's, with the leading `v`. */
  readonly version?: string;
  readonly namespaces?: readonly ApiObject[];
  readonly nodes?: readonly ApiNode[];
  readonly pods?: readonly ApiPod[];
  readonly events?: readonly ApiEvent[];
  readonly services?: readonly ApiService[];
  readonly endpointSlices?: readonly ApiEndpointSlice[];
  readonly deployments?: readonly ApiWorkload[];
  readonly replicaSets?: readonly ApiWorkload[];
  readonly daemonSets?: readonly ApiWorkload[];
  readonly statefulSets?: readonly ApiWorkload[];
  readonly jobs?: readonly ApiWorkload[];
  readonly podDisruptionBudgets?: readonly ApiDisruptionBudget[];
  readonly persistentVolumeClaims?: readonly ApiObject[];
  readonly storageClasses?: readonly ApiObject[];
  readonly networkPolicies?: readonly ApiObject[];
  readonly resourceQuotas?: readonly ApiObject[];
  readonly validatingWebhooks?: readonly ApiWebhookConfiguration[];
  readonly mutatingWebhooks?: readonly ApiWebhookConfiguration[];
  readonly customResourceDefinitions?: readonly ApiCustomResourceDefinition[];
  readonly apiServices?: readonly ApiAggregatedService[];
  /** Without the request and the certificate. */
  readonly certificateSigningRequests?: readonly ApiObject[];
  readonly leases?: readonly ApiLease[];
  /** Only kube-system's `coredns`, `kube-proxy`, `kubelet-config` and `kubeadm-config`. */
  readonly configMaps?: readonly (ApiObject & { readonly data?: Labels })[];
}

export interface ServiceReference {
  readonly namespace: string;
  readonly name: string;
  readonly port?: number;
  readonly path?: string;
}

export interface WebhookClientConfig {
  readonly url?: string;
  readonly service?: ServiceReference;
  /** Base64 of public certificates. */
  readonly caBundle?: string;
}

export interface ApiWebhook {
  readonly name: string;
  readonly clientConfig: WebhookClientConfig;
  readonly failurePolicy?: string;
  readonly timeoutSeconds?: number;
  readonly namespaceSelector?: Selector;
  readonly objectSelector?: Selector;
  readonly rules?: readonly {
    readonly apiGroups?: readonly string[];
    readonly apiVersions?: readonly string[];
    readonly operations?: readonly string[];
    readonly resources?: readonly string[];
  }[];
}

export interface ApiWebhookConfiguration {
  readonly metadata: ApiMetadata;
  readonly webhooks?: readonly ApiWebhook[];
}

export interface ApiCustomResourceDefinition {
  readonly metadata: ApiMetadata;
  readonly spec?: {
    readonly group?: string;
    readonly names?: { readonly kind: string; readonly plural: string };
    readonly conversion?: {
      readonly strategy?: string;
      readonly webhook?: { readonly clientConfig?: WebhookClientConfig };
    };
  };
  readonly status?: WithConditions;
}

export interface ApiAggregatedService {
  readonly metadata: ApiMetadata;
  readonly spec?: { readonly service?: ServiceReference | null };
  readonly status?: WithConditions;
}
