import { mkdir, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { statusOf } from '../kube/client.ts';
import { SlipwayError } from '../model/error.ts';
import { confineRecord, refuseUnconfinedRecord, variablesAmong } from '../operations/confine-record.ts';
import { confine, loadConfined } from '../operations/confine.ts';
import type { Context } from '../operations/context.ts';
import type { Request } from '../operations/desired.ts';
import { API_VERSION } from '../spec/schema.ts';
import { type ClusterRecord, RECORD_FORMAT } from '../state/record.ts';
import { type Secret, secretsPath } from '../state/secrets-object.ts';
import { ANNOTATIONS, type ClusterResource, credentialSecretsOf } from '../state/secrets-resource.ts';
import { SecretStore } from '../state/secrets.ts';
import type { Store } from '../state/store.ts';
import { fingerprint } from '../util/fingerprint.ts';
import type { Surroundings } from './settings.ts';

const LOCK_EXPIRY_MS = 30_000;
const FLAGS = {
  'drop-groups': 'dropGroups',
  'prune-data': 'pruneData',
  'abandon-unreachable': 'abandonUnreachable',
  'allow-removed-apis': 'allowRemovedApis',
} as const;

type Flags = Pick<Request, (typeof FLAGS)[keyof typeof FLAGS]>;

/** A resource's own namespace, and nothing else, as operations see it. */
export interface Tenancy {
  /** For reading the state, and for applying the resource's spec. */
  readonly context: Context;
  /** For operations that go by the stored spec. Whoever can write Secrets can write that too, so it is checked. */
  readonly byStored: Context;
  /** Changes with the spec, the flags and the Secrets. */
  readonly fingerprint: string;
  flags(): Flags;
  spec(): Promise<NonNullable<Request['spec']>>;
}

async function readSecrets({ api }: Surroundings, resource: ClusterResource, signal: AbortSignal): Promise<Secret[]> {
  const { namespace, annotations } = resource.metadata;
  const secrets: Secret[] = [];
  for (const name of credentialSecretsOf(resource)) {
    const subject = { kind: 'Secret', name, namespace };
    const path = `${secretsPath(namespace)}/${encodeURIComponent(name)}`;
    const secret = /^[a-z0-9]/.test(name)
      ? await api.find<Secret>(path, signal).catch((cause: unknown) => {
          if (statusOf(cause) !== 403) throw cause;
          const fix = `Run \`slipway manager install --namespace ${namespace}\`.`;
          const problem = { code: 'NAMESPACE_NOT_MANAGED', subject, fix, cause } as const;
          throw new SlipwayError(`The manager may not read the Secrets of the namespace ${namespace}.`, problem);
        })
      : undefined;
    if (!secret && annotations?.[ANNOTATIONS.secrets] !== undefined) {
      const fix = `Create it there, or correct the annotation ${ANNOTATIONS.secrets}.`;
      const problem = { code: 'CREDENTIAL_MISSING', subject, fix } as const;
      throw new SlipwayError(`The namespace ${namespace} has no Secret ${JSON.stringify(name)}.`, problem);
    }
    if (secret) secrets.push(secret);
  }
  return secrets;
}

function flagsOf(text: string): Flags {
  const entries = (text.match(/[^\s,]+/g) ?? []).map((word) => {
    if (Object.hasOwn(FLAGS, word)) return [FLAGS[word as keyof typeof FLAGS], true];
    throw new SlipwayError(`The annotation ${ANNOTATIONS.allow} has the unknown word ${JSON.stringify(word)}.`, {
      code: 'ANNOTATION_INVALID',
      fix: `Use any of: ${Object.keys(FLAGS).join(', ')}.`,
      badInput: true,
    });
  });
  return Object.fromEntries(entries);
}

/** The context in which `check` sees each reading of one cluster's state, the one under its lock included. */
export function checking(context: Context, cluster: string, check: (record?: ClusterRecord) => void): Context {
  const { store } = context;
  const checked: Store<ClusterRecord> = {
    location: store.location,
    list: () => store.list(),
    lock: (name, operation) => store.lock(name, operation),
    breakLock: (name, approve) => store.breakLock(name, approve),
    async read(name) {
      const stored = await store.read(name);
      if (name === cluster) check(stored?.value);
      return stored;
    },
  };
  return { ...context, store: checked };
}

/** The keys of the resource's Secrets are variables, and files for as long as `use` runs. */
export async function inTenancy<T>(
  surroundings: Surroundings,
  resource: ClusterResource,
  { signal, emit }: Pick<Context, 'signal' | 'emit'>,
  use: (tenancy: Tenancy) => Promise<T>,
): Promise<T> {
  const { api, home, cacheDirectory, env, providers, mirrors } = surroundings;
  const { name, namespace, annotations } = resource.metadata;
  const secrets = await readSecrets(surroundings, resource, signal);
  const keys = secrets.flatMap(({ data }) => Object.entries(data ?? {}));
  const contents = keys.map(([key, value]) => [key, Buffer.from(value, 'base64')] as const);
  const folder = join(home, 'files', namespace, name);
  const confinement = { folders: [folder], variables: variablesAmong(contents), providers, mirrors };
  const format = { ...RECORD_FORMAT, parse: (value: unknown) => confineRecord(RECORD_FORMAT.parse(value), folder) };
  const store = new SecretStore(api, namespace, format, { home, signal, lockExpiryMs: LOCK_EXPIRY_MS });
  // To edit the resource is to consent. What `--yes` does not cover needs its flag here too.
  const confirm = (): Promise<boolean> => Promise.resolve(true);
  const context = confine({ store, cacheDirectory, env, signal, emit, confirm, runsNoGit: true }, confinement);
  const allowed = annotations?.[ANNOTATIONS.allow] ?? '';
  const document = { apiVersion: API_VERSION, kind: 'Cluster', metadata: { name }, spec: resource.spec };
  const remove = (): Promise<void> => rm(folder, { recursive: true, force: true });
  await remove();
  try {
    await mkdir(folder, { recursive: true, mode: 0o700 });
    for (const [key, value] of contents) await writeFile(join(folder, key), value, { mode: 0o600 });
    return await use({
      context,
      byStored: checking(context, name, (record) => record && refuseUnconfinedRecord(record, confinement)),
      // The Secrets' own ids keep those who may read only the resource from testing guesses against it.
      fingerprint: fingerprint([resource.spec, allowed, secrets.map(({ metadata, data }) => [metadata.uid, data])]),
      flags: () => flagsOf(allowed),
      spec: () => loadConfined({ file: join(folder, 'cluster.yaml'), bytes: JSON.stringify(document) }, confinement),
    });
  } finally {
    await remove();
  }
}
