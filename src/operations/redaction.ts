import { dirname, resolve } from 'node:path';
import { parse } from 'yaml';
import { clusterSecrets, type KnownSecrets } from '../diagnosis/redact/cluster.ts';
import { Redactor } from '../diagnosis/redact/index.ts';
import { containerValues, credentialsIn, partsOf } from '../diagnosis/redact/values.ts';
import { diagnose } from '../diagnosis/rules/index.ts';
import type { Snapshot } from '../diagnosis/snapshot.ts';
import { KubeClient } from '../kube/client.ts';
import { connectionFromKubeconfig } from '../kube/foreign.ts';
import { everyKeyOf } from '../kubeadm/encryption.ts';
import type { Diagnosis } from '../model/cause.ts';
import { messageOf } from '../model/error.ts';
import type { Finding, Subject } from '../model/finding.ts';
import { visitFiles } from '../spec/attachments.ts';
import type { ClusterSpec, SecretRef } from '../spec/schema.ts';
import { boundsOf, isInside } from '../util/confined.ts';
import { within } from '../util/deadline.ts';
import type { Environment } from '../util/process.ts';
import type { Source } from './examine.ts';
import { readSecret } from './secrets.ts';
import type { Session } from './session.ts';

const DEADLINE_MS = 30_000;
/** Providers read these where the spec names no other. */
const PROVIDER_VARIABLE = /^(VSPHERE|EKSA|GOVC|VCD|OS|AZURE|BMC)_\w*(PASSWORD|SECRET|TOKEN)$/;

function referencesIn(node: unknown): SecretRef[] {
  if (typeof node !== 'object' || node === null) return [];
  const [only, ...others] = Object.entries(node).filter(([name]) => name !== 'key');
  const isReference = others.length === 0 && /^(?:env|file)$/.test(only?.[0] ?? '') && typeof only?.[1] === 'string';
  return isReference ? [node as SecretRef] : Object.values(node).flatMap(referencesIn);
}

/** A label or a chart's value can look like a reference, and no rule has held it to a confined spec's folders. */
export function referencesOf(spec: ClusterSpec, env: Environment): SecretRef[] {
  const bounds = boundsOf(env);
  if (!bounds) return referencesIn(spec);
  const fields = new Set<string>();
  visitFiles(structuredClone(spec), (file, { isStored }) => {
    if (!isStored) fields.add(file);
    return file;
  });
  return referencesIn(spec).filter(
    (reference) => 'env' in reference || fields.has(reference.file) || isInside(bounds.folders, reference.file),
  );
}

/** The cluster's keys, and the credentials that its spec names. */
async function recordSecrets({ record, context }: Session): Promise<string[]> {
  const { encryptionKey: _key, encryption: _state, ...pairs } = record.pki;
  const named = await Promise.all(
    referencesOf(record.cluster.spec, context.env).map((reference) =>
      readSecret(reference, context.env).catch(() => ''),
    ),
  );
  const whole = [
    ...everyKeyOf(record.pki).map(({ secret }) => secret),
    ...Object.values(pairs).map(({ key }) => key),
    ...named,
    ...Object.entries(context.env).flatMap(([name, value]) => (PROVIDER_VARIABLE.test(name) && value) || []),
    ...Object.entries(record.providerMemory).flatMap(
      ([key, value]) => (key.startsWith('secret/') && value.match(/(?<=\\n)[\w+/]{40,}/g)) || [],
    ),
  ];
  return [...whole.flatMap((secret) => [...partsOf(secret)]), ...credentialsIn(JSON.stringify(record.cluster.spec))];
}

/** Those of every user in the file, and not only of the one in use. */
async function kubeconfigSecrets(file: string): Promise<string[]> {
  const config: unknown = parse(await readSecret({ file }, {}), { logLevel: 'silent' });
  const text = JSON.stringify(config);
  const files = [...text.matchAll(/"(?:tokenFile|token-file|client-key)":"([^"]+)"/g)].map(([, path = '']) =>
    readSecret({ file: resolve(dirname(file), path) }, {}).catch(() => ''),
  );
  const inFiles = (await Promise.all(files)).flatMap((secret) => [...partsOf(secret)]);
  return [...credentialsIn(text), ...containerValues(config), ...inFiles];
}

/** The endpoint may be down, or lead to a server that is. */
function readyServer({ record, clients }: Session, snapshot: Snapshot | undefined): Promise<KubeClient> {
  const name = snapshot?.apiServers?.find(({ ready }) => ready)?.machine;
  const machine = record.machines.find((each) => each.name === name);
  return machine ? clients.apiServer(machine) : clients.endpoint();
}

export const unreadWarning = (subject: Subject, unread: readonly string[]): Finding => ({
  code: 'SECRETS_UNREAD',
  severity: 'warning',
  subject,
  message: "Some of the cluster's secrets could not be read, so the logs may still quote them.",
  evidence: unread.map((text) => ({ source: 'API', text })),
  fix: 'Look through the lines from logs before you share them.',
});

/** Never throws: what cannot be read is listed. Given the snapshot, it does not wait for an API that is known to be down. */
export async function secretsOf(source: Source, outer: AbortSignal, snapshot?: Snapshot): Promise<KnownSecrets> {
  const signal = within(outer, DEADLINE_MS);
  const own: string[][] = [];
  let opened: KubeClient | undefined;
  try {
    own.push(await ('session' in source ? recordSecrets(source.session) : kubeconfigSecrets(source.kubeconfig)));
    if (snapshot && !Object.values(snapshot.api ?? {}).some(Boolean)) throw new Error('the API does not answer');
    let api: KubeClient;
    if ('session' in source) api = await readyServer(source.session, snapshot);
    else {
      const connection = await connectionFromKubeconfig(source.kubeconfig, source.kubeContext);
      const headers = Object.values((await connection.authorize?.()) ?? {});
      own.push(headers.flatMap((header) => [...partsOf(header.replace(/^\w+ /, ''))]));
      api = opened = new KubeClient(connection);
    }
    const namespaces = new Set(snapshot?.api?.pods?.map(({ metadata }) => metadata.namespace ?? 'default'));
    const { values, unread } = await clusterSecrets(api, [...namespaces], signal);
    return { values: [...own.flat(), ...values], unread };
  } catch (error) {
    return { values: own.flat(), unread: [`Secrets could not be read: ${messageOf(error)}`] };
  } finally {
    opened?.close();
  }
}

const codesOf = ({ healthy, causes }: Diagnosis): string => [healthy, ...causes.map(({ code }) => code)].join();

/**
 * A snapshot and its diagnosis, with secrets hidden. The rules read the redacted snapshot, since a line that they
 * shorten could keep half a secret. But if redaction took something that they need, the original verdict stands.
 */
export function redact(
  raw: Snapshot,
  known: KnownSecrets,
  original: Diagnosis = diagnose(raw),
): { snapshot: Snapshot; diagnosis: Diagnosis; unread: readonly string[] } {
  const redactor = new Redactor(raw, known.values);
  const snapshot = redactor.json(raw);
  const diagnosis = diagnose(snapshot);
  return {
    snapshot,
    diagnosis: codesOf(diagnosis) === codesOf(original) ? diagnosis : redactor.json(original),
    unread: redactor.json(known.unread),
  };
}

/** A diagnosis that is fit to be shown. Secrets are read only if it has something to say. */
export async function redactedDiagnosis(
  snapshot: Snapshot,
  source: Source,
  signal: AbortSignal,
): Promise<{ diagnosis: Diagnosis; unread: readonly string[] }> {
  const original = diagnose(snapshot);
  if (original.healthy) return { diagnosis: original, unread: [] };
  return redact(snapshot, await secretsOf(source, signal, snapshot), original);
}
