import { mkdir } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { KubeClient, statusOf, withQuery } from '../../kube/client.ts';
import { connectionFromKubeconfig } from '../../kube/foreign.ts';
import type { Named } from '../../kube/objects.ts';
import { SlipwayError } from '../../model/error.ts';
import { clusterSubject } from '../../model/finding.ts';
import { visitFiles } from '../../spec/attachments.ts';
import { API_VERSION, type ClusterSpec } from '../../spec/schema.ts';
import { type ClusterRecord, RECORD_FORMAT } from '../../state/record.ts';
import { CLUSTER_LABEL, type Secret, secretsPath } from '../../state/secrets-object.ts';
import {
  ANNOTATIONS,
  type ClusterResource,
  clustersPath,
  credentialSecretsOf,
  FINALIZER,
  MANAGER_NAMESPACE,
} from '../../state/secrets-resource.ts';
import { SecretStore } from '../../state/secrets.ts';
import { writeAtomically } from '../../util/files.ts';
import { confineRecord } from '../confine-record.ts';
import type { Credentials } from './parcel.ts';
import type { Address } from './pointers.ts';
import { relocated } from './portable.ts';

interface Surroundings {
  readonly home: string;
  readonly signal: AbortSignal;
}

/** One cluster's place in a management cluster: its state, its resource and its credentials. The caller closes it. */
export class Hub {
  readonly api: KubeClient;
  readonly address: Address;
  readonly store: SecretStore<ClusterRecord>;
  /** Where this computer keeps the files of this cluster. */
  readonly localFolder: string;
  readonly #ca: string | undefined;
  readonly #name: string;
  readonly #signal: AbortSignal;
  readonly #path: string;

  private constructor(api: KubeClient, ca: string | undefined, address: Address, name: string, around: Surroundings) {
    this.api = api;
    this.#ca = ca;
    this.address = address;
    this.store = new SecretStore(api, address.namespace, RECORD_FORMAT, around);
    this.#name = name;
    this.localFolder = join(around.home, 'credentials', name);
    this.#signal = around.signal;
    this.#path = clustersPath(address.namespace, name);
  }

  static async open(address: Address, name: string, around: Surroundings): Promise<Hub> {
    const connection = await connectionFromKubeconfig(address.kubeconfig, address.context);
    return new Hub(new KubeClient(connection), connection.ca, address, name, around);
  }

  /** The same by whichever address it is reached. */
  async identity(): Promise<string> {
    const { namespace } = this.address;
    const found = await this.api.find<Named>(`/api/v1/namespaces/${encodeURIComponent(namespace)}`, this.#signal);
    if (found?.metadata.uid) return found.metadata.uid;
    throw new SlipwayError(`${this.api.url} has no namespace ${namespace}.`, {
      code: 'NAMESPACE_NOT_MANAGED',
      fix: `Create it, and run \`slipway manager install --namespace ${namespace}\`.`,
    });
  }

  /** Whether the management cluster is the record's own. A kubeconfig may have a proxy's authority, or none. */
  async isClusterOf({ pki }: ClusterRecord): Promise<boolean> {
    const hasAuthority = (bundle: string = ''): boolean => bundle.includes(pki.ca.certificate.trim());
    if (hasAuthority(this.#ca)) return true;
    const path = `/api/v1/namespaces/${encodeURIComponent(this.address.namespace)}/configmaps/kube-root-ca.crt`;
    const published = await this.api
      .find<{ data?: Record<string, string> }>(path, this.#signal)
      .catch((error: unknown) => (statusOf(error) === 403 ? undefined : Promise.reject(error)));
    return hasAuthority(published?.data?.['ca.crt']);
  }

  resource(): Promise<ClusterResource | undefined> {
    return this.api.find(this.#path, this.#signal);
  }

  /** Refuses unless the definition is there, and the name is free or this cluster's. */
  async admit(id: string): Promise<void> {
    const subject = clusterSubject(this.#name);
    if (!(await this.api.find(`${clustersPath(this.address.namespace)}?limit=1`, this.#signal))) {
      const fix = 'Run `slipway manager install` on it first.';
      throw new SlipwayError(`${this.api.url} has no manager.`, { code: 'MANAGER_MISSING', subject, fix });
    }
    const resource = await this.resource();
    const { annotations, deletionTimestamp } = resource?.metadata ?? {};
    if (!resource || (annotations?.[ANNOTATIONS.id] === id && !deletionTimestamp)) return;
    throw new SlipwayError(`Another Cluster named "${this.#name}" is in ${this.store.location}.`, {
      code: 'STATE_EXISTS',
      subject,
      fix: 'Choose another namespace.',
    });
  }

  async #secrets(): Promise<Secret[]> {
    const { namespace } = this.address;
    const names = credentialSecretsOf((await this.resource()) ?? { metadata: { name: this.#name, namespace } });
    const found = await Promise.all(names.map((name) => this.api.find<Secret>(this.#secretPath(name), this.#signal)));
    return found.flatMap((secret) => secret ?? []);
  }

  #secretPath(name: string): string {
    return `${secretsPath(encodeURIComponent(this.address.namespace))}/${encodeURIComponent(name)}`;
  }

  async credentials(): Promise<Credentials> {
    const entries = (await this.#secrets()).flatMap(({ data }) => Object.entries(data ?? {}));
    return Object.fromEntries(entries.map(([key, value]) => [key, Buffer.from(value, 'base64')]));
  }

  /** Adds what is new or different to the cluster's own Secret, which comes last among those that it uses. */
  async putCredentials(credentials: Credentials): Promise<void> {
    const present = await this.credentials();
    const changed = Object.entries(credentials).filter(([key, value]) => !present[key]?.equals(value));
    if (changed.length === 0) return;
    const data = Object.fromEntries(changed.map(([key, value]) => [key, value.toString('base64')]));
    const name = `${this.#name}-credentials`;
    const path = this.#secretPath(name);
    if (await this.api.find(path, this.#signal)) await this.api.patch(path, { data }, 'merge', this.#signal);
    else {
      const metadata = { name, labels: { [CLUSTER_LABEL]: this.#name } };
      await this.api.create(dirname(path), { metadata, data }, this.#signal);
    }
    const resource = await this.resource();
    const listed = resource && credentialSecretsOf(resource);
    if (!listed || listed.at(-1) === name) return;
    const annotations = { [ANNOTATIONS.secrets]: [...listed.filter((each) => each !== name), name].join(',') };
    await this.api.patch(this.#path, { metadata: { annotations } }, 'merge', this.#signal);
  }

  /** The record with its credential files on this computer. */
  async localized(record: ClusterRecord, known?: Credentials): Promise<ClusterRecord> {
    const [credentials, folder] = [known ?? (await this.credentials()), this.localFolder];
    // Commands go by the name in the record, and under another they would take it for one of this computer's own.
    if (record.cluster.metadata.name !== this.#name) {
      throw new SlipwayError(`The state of "${this.#name}" in ${this.store.location} is that of another cluster.`, {
        code: 'STATE_DAMAGED',
        subject: clusterSubject(this.#name),
        fix: 'Put its own Secret back.',
      });
    }
    const local = relocated(record, folder, Object.keys(credentials));
    if (!this.address.trusted) confineRecord(local, folder);
    const used = new Set<string>();
    for (const owner of [local.cluster.spec, local.machines, local.rotations])
      visitFiles(owner, (path) => (used.add(path), path));
    for (const [key, content] of Object.entries(credentials)) {
      if (!used.has(join(folder, key))) continue;
      await mkdir(folder, { recursive: true, mode: 0o700 });
      await writeAtomically(join(folder, key), content);
    }
    return local;
  }

  /** Writes every key as a file, since the Secret is about to go. Returns those that look like variables. */
  async saveCredentials(): Promise<{ folder: string; variables: [name: string, value: string][] }> {
    const [credentials, folder] = [await this.credentials(), this.localFolder];
    for (const [key, content] of Object.entries(credentials)) {
      await mkdir(folder, { recursive: true, mode: 0o700 });
      await writeAtomically(join(folder, basename(key)), content);
    }
    const variables = Object.entries(credentials).filter(([key]) => /^[A-Z_][A-Z\d_]*$/.test(key));
    return { folder, variables: variables.map(([key, value]) => [key, value.toString()]) };
  }

  /** An account that may not look is given the benefit of the doubt. */
  hasController(): Promise<boolean> {
    const path = `/apis/apps/v1/namespaces/${MANAGER_NAMESPACE}/deployments?limit=1`;
    return this.api.get<{ items: unknown[] }>(path, this.#signal).then(
      ({ items }) => items.length > 0,
      () => true,
    );
  }

  /** An annotation that is null is removed. */
  async putResource(spec: ClusterSpec, annotations: Record<string, string | null>, dryRun = false): Promise<void> {
    const at = (path: string): string => withQuery(path, { fieldManager: 'slipway', ...(dryRun && { dryRun: 'All' }) });
    const existing = await this.resource();
    const merged = Object.entries({ ...existing?.metadata.annotations, ...annotations });
    const metadata = { name: this.#name, annotations: Object.fromEntries(merged.filter(([, text]) => text !== null)) };
    if (!existing) {
      const resource = { apiVersion: API_VERSION, kind: 'Cluster', metadata, spec };
      return void (await this.api.create(at(clustersPath(this.address.namespace)), resource, this.#signal));
    }
    const patch = [
      { op: 'add', path: '/spec', value: spec },
      { op: 'add', path: '/metadata/annotations', value: metadata.annotations },
    ];
    await this.api.patch(at(this.#path), patch, 'json', this.#signal);
  }

  /** Removes the resource, so that no controller takes that for an order, and the Secret if Slipway made it. */
  async withdraw(id: string): Promise<void> {
    const resource = await this.resource();
    if (resource && (resource.metadata.annotations?.[ANNOTATIONS.id] ?? id) !== id) return;
    if (resource) {
      const finalizers = resource.metadata.finalizers?.filter((each) => each !== FINALIZER) ?? [];
      const annotations = { [ANNOTATIONS.paused]: 'it is no longer managed here' };
      await this.api.patch(this.#path, { metadata: { annotations, finalizers } }, 'merge', this.#signal);
      await this.api.delete(this.#path, this.#signal);
    }
    const path = this.#secretPath(`${this.#name}-credentials`);
    const secret = await this.api.find<Secret>(path, this.#signal);
    if (secret?.metadata.labels?.[CLUSTER_LABEL] === this.#name) await this.api.delete(path, this.#signal);
  }

  /** Where the controller's pods keep the files of this cluster. */
  get folder(): string {
    return join('/var/lib/slipway/files', this.address.namespace, this.#name);
  }

  close(): void {
    this.api.close();
  }
}
