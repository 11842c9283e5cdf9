import { type KubeClient, statusOf } from '../kube/client.ts';
import type { Named } from '../kube/objects.ts';
import { SlipwayError } from '../model/error.ts';
import { clusterSubject } from '../model/finding.ts';
import { conflictError } from './errors.ts';

const MAX_BYTES = 2 ** 20;

/** On each Secret of the store. Its value is the cluster's name. */
export const CLUSTER_LABEL = 'slipway.dev/cluster';

export type SecretKind = 'state' | 'kubeconfig' | 'backup-keys';

export interface Secret extends Named {
  readonly type?: string;
  readonly data?: Readonly<Record<string, string>>;
}

export const secretsPath = (namespace: string): string => `/api/v1/namespaces/${namespace}/secrets`;
export const secretName = (kind: SecretKind, cluster: string): string => `slipway-${kind}-${cluster}`;
export const secretType = (kind: SecretKind): string => `slipway.dev/${kind}`;

/** One of a cluster's Secrets. None has an owner, so that deleting a Cluster or its CRD does not take the keys along. */
export class ClusterSecret {
  readonly cluster: string;
  readonly title: string;
  readonly #api: KubeClient;
  readonly #kind: SecretKind;
  readonly #folder: string;
  readonly #path: string;

  constructor(api: KubeClient, namespace: string, kind: SecretKind, cluster: string) {
    this.cluster = cluster;
    this.title = `Secret ${namespace}/${secretName(kind, cluster)}`;
    this.#api = api;
    this.#kind = kind;
    this.#folder = secretsPath(namespace);
    this.#path = `${this.#folder}/${secretName(kind, cluster)}`;
  }

  read(signal: AbortSignal): Promise<Secret | undefined> {
    return this.#api.find(this.#path, signal);
  }

  /** Sets one key, unless the Secret has changed since it was read as `current`. */
  async swap(key: string, content: Buffer, current: Secret | undefined, signal: AbortSignal): Promise<Secret> {
    if (content.length > MAX_BYTES) {
      throw new SlipwayError(`The state of cluster ${this.cluster} does not fit in the 1 MiB of a Secret.`, {
        code: 'STATE_TOO_LARGE',
        subject: clusterSubject(this.cluster),
        evidence: [{ source: this.title, text: `${content.length} bytes, compressed` }],
        fix: 'Take the largest add-ons or files out of the spec, and install them another way.',
      });
    }
    const labels = { ...current?.metadata.labels, [CLUSTER_LABEL]: this.cluster };
    const secret = {
      metadata: { ...current?.metadata, name: secretName(this.#kind, this.cluster), labels },
      type: secretType(this.#kind),
      data: { ...current?.data, [key]: content.toString('base64') },
    };
    try {
      return await (current
        ? this.#api.replace<Secret>(this.#path, secret, signal)
        : this.#api.create<Secret>(this.#folder, secret, signal));
    } catch (error) {
      throw statusOf(error) === 409 ? conflictError(this.cluster, this.title) : error;
    }
  }

  delete(signal: AbortSignal): Promise<void> {
    return this.#api.delete(this.#path, signal);
  }
}
