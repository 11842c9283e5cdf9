import { clusterSubject, type Finding } from '../model/finding.ts';
import type { ReleaseSource } from '../release/release.ts';
import { groupsOf, type NamedGroup, providerName } from '../spec/groups.ts';
import type { LoadedSpec } from '../spec/load.ts';
import { type ClusterSpec, endpointType } from '../spec/schema.ts';
import type { ClusterRecord } from '../state/record.ts';
import { fingerprint } from '../util/fingerprint.ts';
import { isGivenUp } from './roster.ts';

type Path = (string | number)[];
type Edited = Pick<ClusterRecord, 'cluster' | 'attachments'> & { readonly source: ReleaseSource | undefined };

/** The fingerprint of a part of a spec, together with the content of the files that it names. */
export const contentFingerprint = (value: unknown, attachments: Readonly<Record<string, string>>): string =>
  fingerprint(
    JSON.parse(
      JSON.stringify([value], (_key, item: unknown) =>
        typeof item === 'string' && Object.hasOwn(attachments, item) ? `${item}\n${attachments[item]}` : item,
      ),
    ),
  );

const groupPath = (spec: ClusterSpec, { role, name }: NamedGroup): Path =>
  role === 'worker'
    ? ['workers', spec.workers.findIndex((group) => group.name === name)]
    : [role === 'etcd' ? 'etcd' : 'controlPlane'];

/**
 * The edits that `apply` cannot carry out, each with the reason. Until a cluster has been proven once, its settings
 * may still be corrected, since that is how a failed creation is mended.
 */
export function refusedEdits(stored: ClusterRecord, edited: Edited, locate?: LoadedSpec['locate']): Finding[] {
  const [before, after] = [stored.cluster.spec, edited.cluster.spec];
  const name = stored.cluster.metadata.name;
  const findings: Finding[] = [];
  const refuse = (code: Uppercase<string>, path: Path, reason: string): void =>
    void findings.push({
      code,
      severity: 'error',
      subject: clusterSubject(name),
      message: `spec.${path.join('.')} ${reason}.`,
      fix: `Undo the edit, or run \`slipway delete ${name}\` and create the cluster anew.`,
      ...(locate && { location: locate(['spec', ...path]) }),
    });
  const differs = (old: unknown, edit: unknown): boolean =>
    contentFingerprint(old, stored.attachments) !== contentFingerprint(edit, edited.attachments);
  const fixed = (path: Path, old: unknown, edit: unknown, reason: string): void => {
    if (differs(old, edit)) refuse('FIELD_IMMUTABLE', path, `cannot change: ${reason}`);
  };
  const settled = (path: Path, old: unknown, edit: unknown): void => {
    const proven = stored.machines.some((machine) => machine.proven);
    if (proven && differs(old, edit))
      refuse('CHANGE_UNSUPPORTED', path, 'differs from the running cluster, and Slipway cannot change it there yet');
  };

  if (providerName(before) !== providerName(after)) {
    refuse(
      'PROVIDER_CHANGED',
      ['provider'],
      `is ${providerName(after)}, but the cluster "${name}" runs on ${providerName(before)}`,
    );
    return findings;
  }
  fixed(['provider', 'local'], before.provider.local, after.provider.local, 'the containers were made with it');
  const address = ({ endpoint }: ClusterSpec): unknown =>
    endpoint && [endpoint.host, endpoint.port, endpointType(endpoint)];
  fixed(['endpoint'], address(before), address(after), 'every node and kubeconfig points at it');
  settled(['endpoint', 'interface'], before.endpoint?.interface, after.endpoint?.interface);
  for (const field of ['pods', 'services', 'dnsDomain'] as const) {
    fixed(['network', field], before.network[field], after.network[field], 'addresses and certificates follow from it');
  }
  fixed(['network', 'plugin'], before.network.plugin, after.network.plugin, 'running pods depend on it');
  fixed(
    ['kubernetes', 'kubeProxy'],
    before.kubernetes.kubeProxy,
    after.kubernetes.kubeProxy,
    "the nodes hold the other mode's rules",
  );
  fixed(
    ['kubernetes', 'encryptSecrets'],
    before.kubernetes.encryptSecrets,
    after.kubernetes.encryptSecrets,
    'stored Secrets would become unreadable',
  );
  fixed(
    ['release', 'source'],
    stored.releaseSource,
    edited.source ?? stored.releaseSource,
    `the cluster was built from ${stored.releaseSource}`,
  );
  const { version, kubeProxy: _mode, encryptSecrets: _encrypt, ...settings } = after.kubernetes;
  if (version && !`${stored.version}.`.startsWith(`${version}.`)) {
    refuse(
      'CHANGE_UNSUPPORTED',
      ['kubernetes', 'version'],
      `is ${version}, but the cluster runs ${stored.version}, and Slipway cannot upgrade it yet`,
    );
  }
  for (const [field, value] of Object.entries({ oidc: undefined, ...settings })) {
    settled(['kubernetes', field], before.kubernetes[field as keyof typeof settings], value);
  }
  if (stored.initialized && !stored.machines.some(({ proven }) => proven)) {
    fixed(
      ['kubernetes', 'featureGates'],
      before.kubernetes.featureGates,
      settings.featureGates,
      'nodes have joined with them',
    );
  }
  for (const field of ['mode', 'mtu'] as const)
    settled(['network', field], before.network[field], after.network[field]);
  for (const field of ['proxy', 'registry'] as const) settled([field], before[field], after[field]);

  fixed(['etcd'], Boolean(before.etcd), Boolean(after.etcd), "etcd's data would have to move");
  for (const old of groupsOf(before)) {
    const edit = groupsOf(after).find((group) => group.name === old.name);
    const members = stored.machines.filter(
      (machine) => machine.group === old.name && !isGivenUp(edited.cluster, machine),
    );
    if (!edit) {
      if (old.role === 'worker' && members.length > 0)
        refuse(
          'CHANGE_UNSUPPORTED',
          ['workers'],
          `lacks the group "${old.name}", and Slipway cannot remove machines yet`,
        );
      continue;
    }
    const path = groupPath(after, edit);
    const dropped = members.some(
      ({ host }) => host !== undefined && !edit.group.hosts?.some(({ address }) => address === host),
    );
    if (dropped || edit.size < members.length)
      refuse('CHANGE_UNSUPPORTED', path, 'has lost machines, and Slipway cannot remove them yet');
    else if (edit.size > old.size && old.role !== 'worker')
      refuse('CHANGE_UNSUPPORTED', path, 'has grown, and Slipway can only add workers so far');
    if (members.length === 0) continue;
    edit.group.hosts?.forEach((host, index) => {
      const known = old.group.hosts?.find((each) => each.address === host.address) ?? host;
      for (const field of ['name', 'nodeAddresses'] as const) {
        fixed([...path, 'hosts', index, field], known[field], host[field], 'the machine is on record with it');
      }
    });
    fixed([...path, 'machine'], old.group.machine, edit.group.machine, 'the machines were made with it');
    for (const field of ['os', 'labels', 'taints', 'kubelet', 'files', 'commands'] as const)
      settled([...path, field], old.group[field], edit.group[field]);
  }
  return findings;
}
