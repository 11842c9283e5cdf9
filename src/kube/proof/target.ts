import type { Task } from '../../engine/step.ts';
import type { Check } from '../../model/results.ts';
import type { KubeClient } from '../client.ts';
import type { EtcdClient } from '../etcd.ts';

export interface ApiServer {
  readonly machine: string;
  readonly client: KubeClient;
}

export interface EtcdServer {
  readonly machine: string;
  readonly peerUrl: string;
  readonly client: EtcdClient;
}

/** A cluster and what is expected of it. For one that Slipway did not build, the endpoint is enough. */
export interface ProofTarget {
  readonly endpoint: KubeClient;
  /** If left out, they are read from the endpoints of the `kubernetes` Service. */
  readonly apiServers?: readonly ApiServer[];
  /** If left out, the API servers are asked about their etcd. */
  readonly etcd?: readonly EtcdServer[];
  /** Versions have no leading `v`. If left out, the Nodes that exist. */
  readonly nodes?: readonly { readonly name: string; readonly version: string }[];
  /** Machines known to be stopped or missing, with the reason. Their checks fail at once. */
  readonly down?: Readonly<Record<string, string>>;
  /** Any image with `busybox` on its PATH. If left out, the built-in network's image, else the public busybox. */
  readonly probeImage?: string;
  /** If left out, it is read from a probe's resolv.conf. */
  readonly dnsDomain?: string;
  /** If left out, false for the built-in network and true for any other. */
  readonly networkEnforcesPolicy?: boolean;
  readonly extraChecks?: (task: Task) => Promise<Check[]>;
}
