import { resolve } from 'node:path';
import { findingOf, refuseOnErrors } from '../../model/error.ts';
import { clusterSubject, type Finding } from '../../model/finding.ts';
import { isS3Url } from '../../s3/url.ts';
import { groupsOf, providerName, sshOf } from '../../spec/groups.ts';
import type { Cluster, ClusterSpec } from '../../spec/schema.ts';
import type { ClusterRecord } from '../../state/record.ts';
import type { Environment } from '../../util/process.ts';
import { readBounded } from '../../util/text.ts';
import { confinementFindings, REMOTE_PROVIDERS } from '../confine-rules.ts';
import { isStaying } from '../roster.ts';
import { readSecret } from '../secrets.ts';
import { configuredStamp, preparedStamp } from '../stamps.ts';
import { type Portable, portable } from './portable.ts';

const MAX_BYTES = 2 ** 20;
const OF_PROVIDER: Readonly<Record<string, RegExp>> = {
  vsphere: /^VSPHERE_/,
  cloudDirector: /^VCD_/,
  openstack: /^OS_/,
  azure: /^AZURE_/,
  metal: /^BMC_/,
};
const OF_S3 = /^AWS_(ACCESS_KEY_ID|SECRET_ACCESS_KEY|SESSION_TOKEN|(DEFAULT_)?REGION|ENDPOINT_URL(_S3)?|CA_BUNDLE)$/;
export const NAMES_A_FILE = /(_FILE|_PATH|^OS_(CACERT|CERT|KEY)|_CA_BUNDLE)$/;

export type Credentials = Readonly<Record<string, Buffer>>;

/** All that a controller needs besides the state. */
export interface Parcel extends Portable {
  readonly credentials: Credentials;
  readonly warnings: readonly Finding[];
}

export function variablesIn(value: unknown): string[] {
  if (typeof value !== 'object' || value === null) return [];
  if ('env' in value && typeof value.env === 'string' && Object.keys(value).length === 1) return [value.env];
  return Object.entries(value).flatMap(([key, child]) =>
    /^(labels|values|selector|metadata|extraArgs|params|config|requiredClaims)$/.test(key) ? [] : variablesIn(child),
  );
}

/** The variables that are read although the spec does not name them. */
export function isImplied(spec: ClusterSpec, name: string): boolean {
  const { backups, gitops } = spec;
  if (name === 'GITHUB_TOKEN') return Boolean(gitops?.repository.startsWith('https:') && !gitops.token);
  if (OF_S3.test(name)) return isS3Url(backups?.to ?? '') && !backups?.s3?.accessKeyId;
  return OF_PROVIDER[providerName(spec)]?.test(name) ?? false;
}

export function mirrorsOf({ release, registry, proxy }: ClusterSpec): string[] {
  const { registries, ...others } = release.mirrors;
  const named = [...Object.values(others), ...Object.values(registries), ...registry.mirrors.map(({ url }) => url)];
  return [...named, proxy?.http, proxy?.https].filter(
    (url) => typeof url === 'string' && URL.canParse(url),
  ) as string[];
}

/** What in a portable spec no controller would follow, and what only one would that has been told to. */
export function obstaclesToManaging(cluster: Cluster, env: Environment): Finding[] {
  const { spec } = cluster;
  const subject = clusterSubject(cluster.metadata.name);
  const [provider, mirrors] = [providerName(spec), mirrorsOf(spec)];
  const loaded = { cluster, warnings: [], directory: '/files', locate: () => ({ file: 'the stored spec' }) };
  const findings = confinementFindings(loaded, { folders: ['/files'], providers: [provider], mirrors });
  const add = (severity: Finding['severity'], message: string, fix: string): void =>
    void findings.push({ code: 'MANAGER_CANNOT_REACH', severity, subject, message, fix });
  const keyless = groupsOf(spec).flatMap(({ group }) => group.hosts?.filter(({ keyFile }) => !keyFile) ?? []);
  if (keyless[0] && !sshOf(spec)?.keyFile) {
    const message = `No keyFile is given for ${keyless[0].address}, and a controller has no SSH agent or ~/.ssh.`;
    add('error', message, 'Name the key in the spec, and apply it.');
  }
  const { openstack } = spec.provider;
  if (openstack && (openstack.cloud ?? env['OS_CLOUD']) && !openstack.cloudsFile && !env['OS_CLIENT_CONFIG_FILE'])
    add(
      'error',
      'A controller does not find your clouds.yaml.',
      'Name it in provider.openstack.cloudsFile, and apply.',
    );
  if (!REMOTE_PROVIDERS.includes(provider)) {
    const message = `The provider ${provider} uses the computer that runs Slipway, so a controller in a pod refuses it.`;
    add('warning', message, `Run \`slipway manager run --allow-provider ${provider}\` on this computer.`);
  }
  if (mirrors.length > 0)
    add(
      'warning',
      'A controller uses only the mirrors and proxies that it allows.',
      'Install it with --allow-mirror URL.',
    );
  return findings;
}

/** The names of files are among the settings whose change restarts a machine, and a move must restart none. */
function renamings(record: ClusterRecord, { recordIn }: Portable): Finding[] {
  const stampsOf = (each: ClusterRecord): string =>
    [configuredStamp(each), ...each.machines.filter(isStaying).map((machine) => preparedStamp(each, machine))].join();
  if (stampsOf(record) === stampsOf(recordIn('/files'))) return [];
  return [
    {
      code: 'MANAGER_CANNOT_REACH',
      severity: 'error',
      subject: clusterSubject(record.cluster.metadata.name),
      message: "The machines' settings name a file by a path that a Cluster resource cannot have.",
      fix: 'Put the files of `source`, `caFile` and `policyFile` beside the spec, give the logins of registries and proxies as {env: NAME}, and apply that.',
    },
  ];
}

/** `kept` is what a management cluster holds already. A variable that is set here does not replace it. */
export async function pack(record: ClusterRecord, env: Environment, kept: Credentials): Promise<Parcel> {
  const result = portable(record);
  const findings = [
    ...obstaclesToManaging({ ...record.cluster, spec: result.spec }, env),
    ...renamings(record, result),
  ];
  const credentials: Record<string, Buffer> = { ...kept };
  const read = async (path: string): Promise<Buffer> => Buffer.from(await readBounded(path, MAX_BYTES));
  const implied = Object.keys(env).filter((name) => env[name] && isImplied(result.spec, name));
  const reading = [
    ...[...result.files].map(async ([key, source]) => {
      credentials[key] = typeof source === 'string' ? await read(source) : source;
    }),
    ...[...new Set([...variablesIn(result.spec), ...implied])]
      .filter((name) => !Object.hasOwn(kept, name))
      .map(async (name) => {
        const value = await readSecret({ env: name }, env);
        const key = implied.includes(name) && NAMES_A_FILE.test(name) ? `${name}.file` : undefined;
        if (key) credentials[key] = await read(resolve(value));
        credentials[name] = Buffer.from(key ?? value);
      }),
  ];
  for (const outcome of await Promise.allSettled(reading))
    if (outcome.status === 'rejected') findings.push(findingOf(outcome.reason));
  refuseOnErrors(findings);
  return { ...result, credentials, warnings: findings };
}
