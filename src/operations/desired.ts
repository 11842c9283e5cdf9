import { randomUUID } from 'node:crypto';
import { inherit } from '../adopt/inherit.ts';
import { createPki } from '../kubeadm/pki.ts';
import { refuseOnErrors } from '../model/error.ts';
import { clusterSubject, type Finding, machineSubject } from '../model/finding.ts';
import type { Change } from '../model/results.ts';
import { RESET_SCRIPT } from '../node/reset.ts';
import { preferCached } from '../release/index.ts';
import type { ReleaseSource } from '../release/release.ts';
import { attachFiles } from '../spec/attachments.ts';
import { groupsOf, providerName, rolloutOf } from '../spec/groups.ts';
import { defaultCluster, type LoadedSpec, versionFinding } from '../spec/load.ts';
import type { Cluster } from '../spec/schema.ts';
import { unavailableFindings } from '../spec/unavailable.ts';
import type { ClusterRecord, MachineRecord } from '../state/record.ts';
import { fingerprint } from '../util/fingerprint.ts';
import type { Context } from './context.ts';
import { refusedEdits } from './edits.ts';
import { settleImageTags } from './image-tags.ts';
import { chooseName, readCluster } from './lookup.ts';
import { isGivenUp, reviseRoster } from './revise.ts';
import { findGroup } from './roster.ts';
import type { SavedPlan } from './saved-plan.ts';
import { goalOf, withoutHop } from './versions.ts';

const DEFAULT_NAME = 'dev';

export interface Request {
  /** Without one, the stored spec is used; with no cluster either, a one-node local cluster is made. */
  readonly spec?: LoadedSpec;
  readonly name?: string;
  readonly releaseSource?: ReleaseSource;
  /** Also prune the definitions, namespaces and volumes that no add-on has any more. */
  readonly pruneData?: boolean;
  /** Remove the machines of a worker group that has left the spec. */
  readonly dropGroups?: boolean;
  /** Take a leaving host that does not answer out of the cluster, and leave it as it is. */
  readonly abandonUnreachable?: boolean;
  /** Upgrade although clients have asked for an API that the new version lacks. */
  readonly allowRemovedApis?: boolean;
  /** Replacements that an earlier `machine replace` left unfinished stay on record. */
  readonly keepsReplacements?: boolean;
  /** Do exactly this, or nothing. */
  readonly savedPlan?: SavedPlan;
}

export async function nameFor(context: Context, { spec, name }: Request): Promise<string> {
  const own = spec?.cluster.metadata.name;
  if (own !== undefined && (name ?? own) !== own) {
    const message = `The file describes the cluster "${own}", not "${name}".`;
    const finding = { code: 'NAME_MISMATCH', severity: 'error', message, fix: 'Leave the name out.' } as const;
    refuseOnErrors(
      [{ ...finding, subject: { kind: 'Cluster', name: own }, location: spec?.locate(['metadata', 'name']) }],
      { badInput: true },
    );
  }
  if (own !== undefined) return own;
  if ((name ?? DEFAULT_NAME) === DEFAULT_NAME && (await context.store.list()).length === 0) return DEFAULT_NAME;
  // A mistyped name must not make a second cluster.
  const chosen = await chooseName(context, name);
  if (chosen !== DEFAULT_NAME) await readCluster(context, chosen);
  return chosen;
}

export interface Desired {
  readonly record: ClusterRecord;
  readonly findings: readonly Finding[];
  /** Edits that take effect by being stored. */
  readonly changes: readonly Change[];
}

function policyChanges(before: Cluster, after: Cluster): Change[] {
  const edited = (old: unknown, edit: unknown): boolean => fingerprint(old) !== fingerprint(edit);
  const fields = [
    ...(edited(Boolean(before.spec.deletionProtection), Boolean(after.spec.deletionProtection))
      ? ['deletionProtection']
      : []),
    ...groupsOf(after.spec)
      .filter(({ name, group }) => edited(rolloutOf(findGroup(before, name) ?? group), rolloutOf(group)))
      .map(({ name }) => `the rollout of ${name}`),
  ];
  const subject = clusterSubject(after.metadata.name);
  return fields.length > 0
    ? [{ action: 'configure', subject, disruption: 'none', reason: `store ${fields.join(', ')}` }]
    : [];
}

/** The record as it should be. Where the edit is refused, it is the stored one, and the findings say why. */
export async function desiredRecord(
  context: Context,
  request: Request,
  stored: ClusterRecord | undefined,
): Promise<Desired> {
  const { spec: file } = request;
  const { cluster: written, attachments } = file
    ? await attachFiles(file)
    : (stored ?? { cluster: defaultCluster(DEFAULT_NAME), attachments: {} });
  const { cluster, inherited } = inherit(written, (file && stored?.adopted?.inherited) || []);
  const { kubernetes, release } = cluster.spec;
  const unsupported =
    kubernetes.version && versionFinding(kubernetes.version, file?.locate(['spec', 'kubernetes', 'version']));
  if (unsupported) refuseOnErrors([unsupported], { badInput: true });
  const warnings = file ? [...file.warnings, ...unavailableFindings(cluster, file.locate)] : [];
  const source = request.releaseSource ?? (file && release.source);
  const local = providerName(cluster.spec) === 'local';

  if (stored) {
    // A hop that no control plane has completed is planned anew, so the file may also go back to the earlier version.
    const current = { ...stored, ...withoutHop(stored) };
    const wish = { source: stored.releaseSource, version: kubernetes.version, local };
    const version = goalOf(current, kubernetes.version) ?? (await preferCached(context, wish)).version;
    const edit = { cluster, attachments, source, version, dropGroups: request.dropGroups };
    const refused = refusedEdits(current, edit, file?.locate);
    if (refused.length > 0) return { record: current, findings: [...refused, ...warnings], changes: [] };
    const forgotten = stored.machines.filter((machine) => machine.identity && isGivenUp(stored, cluster, machine));
    for (const { name, host } of forgotten) {
      warnings.push({
        code: 'HOST_GIVEN_UP',
        severity: 'warning',
        subject: machineSubject(name),
        message: `${name} (${host}) has left the spec before it was proven. It is forgotten, and left as it is.`,
        fix: `Run \`sh ${RESET_SCRIPT}\` on it as root, and \`kubectl delete node ${name}\` if it has joined.`,
      });
    }
    const record = {
      ...current,
      cluster,
      attachments,
      targetVersion: version === current.version ? undefined : version,
      ...(file && stored.adopted && { adopted: { ...stored.adopted, inherited } }),
    };
    const isSpared = ({ condemned, leaving }: MachineRecord): boolean =>
      condemned !== undefined && !leaving?.final && !request.keepsReplacements;
    record.machines = stored.machines.map((machine) =>
      isSpared(machine) ? { ...machine, condemned: undefined } : machine,
    );
    record.machines = reviseRoster(record, stored.cluster);
    record.imageTags = await settleImageTags(context, record);
    return { record, findings: warnings, changes: policyChanges(stored.cluster, cluster) };
  }
  const { source: releaseSource, version } = await preferCached(context, {
    source,
    version: kubernetes.version,
    local,
  });
  const record: ClusterRecord = {
    id: randomUUID(),
    createdAt: new Date().toISOString(),
    generation: 0,
    phase: 'creating',
    cluster,
    attachments,
    version,
    releaseSource,
    providerMemory: {},
    pki: await createPki(),
    machines: [],
    etcd: { founders: [], formed: false },
    addons: { wanted: [], installed: [] },
  };
  record.imageTags = await settleImageTags(context, record);
  return { record: { ...record, machines: reviseRoster(record) }, findings: warnings, changes: [] };
}
