import { randomUUID } from 'node:crypto';
import { createPki } from '../kubeadm/pki.ts';
import { refuseOnErrors } from '../model/error.ts';
import { type Finding, machineSubject } from '../model/finding.ts';
import { RESET_SCRIPT } from '../node/reset.ts';
import { preferCached } from '../release/index.ts';
import type { ReleaseSource } from '../release/release.ts';
import { attachFiles } from '../spec/attachments.ts';
import { providerName } from '../spec/groups.ts';
import { defaultCluster, type LoadedSpec, versionFinding } from '../spec/load.ts';
import type { ClusterRecord } from '../state/record.ts';
import type { Context } from './context.ts';
import { refusedEdits } from './edits.ts';
import { chooseName, readCluster } from './lookup.ts';
import { extendRoster, isGivenUp } from './roster.ts';

const DEFAULT_NAME = 'dev';

export interface Request {
  /** Without one, the stored spec is used; with no cluster either, a one-node local cluster is made. */
  readonly spec?: LoadedSpec;
  readonly name?: string;
  readonly releaseSource?: ReleaseSource;
  /** Also prune the definitions, namespaces and volumes that no add-on has any more. */
  readonly pruneData?: boolean;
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

/** The record as it should be. Where the edit is refused, it is the stored one, and the findings say why. */
export async function desiredRecord(
  context: Context,
  request: Request,
  stored: ClusterRecord | undefined,
): Promise<{ record: ClusterRecord; findings: Finding[] }> {
  const { spec: file } = request;
  const { cluster, attachments } = file
    ? await attachFiles(file)
    : (stored ?? { cluster: defaultCluster(DEFAULT_NAME), attachments: {} });
  const { kubernetes, release } = cluster.spec;
  const unsupported =
    kubernetes.version && versionFinding(kubernetes.version, file?.locate(['spec', 'kubernetes', 'version']));
  if (unsupported) refuseOnErrors([unsupported], { badInput: true });
  const warnings = [...(file?.warnings ?? [])];
  const source = request.releaseSource ?? (file && release.source);

  if (stored) {
    const refused = refusedEdits(stored, { cluster, attachments, source }, file?.locate);
    if (refused.length > 0) return { record: stored, findings: [...refused, ...warnings] };
    for (const { name, host } of stored.machines.filter((machine) => isGivenUp(cluster, machine))) {
      warnings.push({
        code: 'HOST_GIVEN_UP',
        severity: 'warning',
        subject: machineSubject(name),
        message: `${name} (${host}) has left the spec before it was proven. It is forgotten, and left as it is.`,
        fix: `Run \`sh ${RESET_SCRIPT}\` on it as root, and \`kubectl delete node ${name}\` if it has joined.`,
      });
    }
    return {
      record: { ...stored, cluster, attachments, machines: extendRoster(cluster, stored.machines) },
      findings: warnings,
    };
  }
  const local = providerName(cluster.spec) === 'local';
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
    machines: extendRoster(cluster, []),
    etcd: { founders: [], formed: false },
    addons: { wanted: [], installed: [] },
  };
  return { record, findings: warnings };
}
