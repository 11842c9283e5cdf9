import { constants } from 'node:fs';
import { access } from 'node:fs/promises';
import { resolve } from 'node:path';
import { parse } from 'yaml';
import { applyRequest, type Options as ChangeOptions, remove } from '../../cli/commands/change.ts';
import { readSpec } from '../../cli/commands/spec-file.ts';
import { headedTable, paragraphs, renderFindings } from '../../cli/render.ts';
import type { Session } from '../../cli/session.ts';
import { messageOf, SlipwayError, usageError } from '../../model/error.ts';
import { clusterSubject, isError } from '../../model/finding.ts';
import type { Request } from '../../operations/desired.ts';
import { groupsOf, providerName } from '../../spec/groups.ts';
import type { LoadedSpec } from '../../spec/load.ts';
import type { Cluster } from '../../spec/schema.ts';
import type { ClusterRecord } from '../../state/record.ts';
import { writeAtomically } from '../../util/files.ts';
import { fileError } from '../../util/text.ts';
import { ignoredBy } from '../idle-flags.ts';
import { refusal } from '../refusal.ts';

export interface Options extends ChangeOptions {
  readonly manifest: string;
  readonly autoApprove?: boolean;
  readonly rotateEncryptionKey?: boolean;
  readonly createMachineDeployments?: boolean;
  /** False for --no-init, which commander takes for a negation. */
  readonly init?: boolean;
  readonly destroyWorkers?: boolean;
  readonly removeVolumes?: boolean;
  readonly removeLbServices?: boolean;
  readonly cn?: string;
  readonly on?: readonly string[];
  readonly ttl?: number;
  readonly superAdmin?: boolean;
}

const ignored = ignoredBy('kubeone');

/** KubeOne takes an empty -t or -c for none, which scripts rely on. */
const load = (session: Session, options: Options): Promise<LoadedSpec> =>
  readSpec(
    session,
    options.manifest,
    { ...options, tfjson: options.tfjson || undefined, credentials: options.credentials || undefined },
    { format: 'kubeone' },
  );

const consenting = (options: Options): Options => ({ ...options, yes: Boolean(options.autoApprove || options.yes) });

const addressesOf = ({ spec }: Cluster): string[] =>
  groupsOf(spec).flatMap(({ group }) => group.hosts?.map(({ address }) => address) ?? []);

const recordOf = async (session: Session, name: string): Promise<ClusterRecord | undefined> =>
  (await session.operate({ doing: 'reading the state', silent: true }, ({ store }) => store.read(name)))?.value;

/** The cluster's hosts that the files do not list. KubeOne would leave those alone, and Slipway would wipe them. */
const unlisted = (record: ClusterRecord | undefined, files: Cluster): string[] =>
  record?.machines.flatMap(({ host }) => (host === undefined || addressesOf(files).includes(host) ? [] : host)) ?? [];

/** The stored cluster that the files describe. KubeOne goes by the hosts, so the same name alone is not enough. */
async function storedCluster(session: Session, options: Options, needsAll = false): Promise<Cluster> {
  const { cluster, locate } = await load(session, options);
  const { name } = cluster.metadata;
  if (locate(['metadata', 'name']).line === undefined && (options.clusterName ?? options.provider) === undefined) {
    throw usageError('The manifest does not name the cluster.', "Give Terraform's output with -t, as for apply.");
  }
  const found = await recordOf(session, name);
  if (!found) {
    const adopt = session.hint('adopt', '-f', options.manifest, ...(options.tfjson ? ['-t', options.tfjson] : []));
    const fix = `If KubeOne made it, take it over with \`${adopt}\`. \`${session.hint('list')}\` shows the clusters that Slipway has.`;
    throw refusal('CLUSTER_NOT_FOUND', name, `Slipway has no cluster named "${name}".`, fix);
  }
  const stored = found.cluster;
  const [listed, held] = [addressesOf(cluster), addressesOf(stored)];
  const isSame =
    listed.length > 0
      ? listed.some((address) => held.includes(address))
      : providerName(cluster.spec) === providerName(stored.spec);
  const others = needsAll ? unlisted(found, cluster) : [];
  if (isSame && others.length > 0) {
    const fix = `List them too, or remove the whole cluster with \`${session.hint('delete', name)}\`.`;
    throw refusal(
      'CLUSTER_MISMATCH',
      name,
      `The cluster also has hosts that these files do not list: ${others.join(', ')}.`,
      fix,
    );
  }
  if (isSame) return stored;
  const message = `Slipway's cluster "${name}" is on other machines than those of these files.`;
  throw refusal(
    'CLUSTER_MISMATCH',
    name,
    message,
    `Check -m and -t. \`${session.hint('status', name)}\` shows its machines.`,
  );
}

/** Going on would make or destroy machines against the user's word. */
function refuseIfDynamic({ spec }: Cluster, flag: string): void {
  const names = spec.workers.filter(({ hosts, count }) => !hosts && count !== 0).map(({ name }) => name);
  if (names.length === 0) return;
  throw usageError(
    `${flag}=false cannot be honoured: the dynamic workers (${names.join(', ')}) come and go with the cluster.`,
    'Leave the flag out, or take those workers out of the files.',
  );
}

/** KubeOne asks before any change, and people run it to read the plan. Slipway by itself asks only before disruption. */
async function askFirst(session: Session, request: Request, options: Options): Promise<void> {
  const { planWithBasis } = await import('../../operations/plan.ts');
  await session.operate({ doing: 'planning', ...options }, async (context) => {
    const { findings, changes, record } = await planWithBasis(context, request);
    const [first] = findings.filter(isError);
    if (first) throw new SlipwayError(first.message, { ...first, findings });
    if (changes.length === 0 || changes.some(({ disruption }) => disruption !== 'none')) return;
    const name = record?.cluster.metadata.name ?? '';
    if (await context.confirm(`Apply these changes to "${name}"?`, changes)) return;
    throw new SlipwayError('Nothing was changed.', {
      code: 'DECLINED',
      subject: clusterSubject(name),
      fix: 'Repeat the command and answer yes.',
    });
  });
}

async function kubeconfigOf(session: Session, name: string): Promise<string> {
  const operation = await import('../../operations/kubeconfig.ts');
  const conditions = { doing: 'reading the kubeconfig', silent: true };
  return (await session.operate(conditions, (context) => operation.kubeconfig(context, name))).content;
}

export async function apply(session: Session, given: Options): Promise<void> {
  const options = consenting(given);
  if (options.init === false) {
    throw usageError(
      '--no-init cannot be honoured: Slipway would build the whole cluster.',
      'Use `slipway plan` to check the hosts.',
    );
  }
  if (options.rotateEncryptionKey) {
    const { metadata } = await storedCluster(session, options);
    return (await import('../../cli/commands/certs.ts')).encryptionKey(session, metadata.name, options);
  }
  const spec = await load(session, options);
  if (options.createMachineDeployments === false) refuseIfDynamic(spec.cluster, '--create-machine-deployments');
  const { name, annotations } = spec.cluster.metadata;
  const file = resolve(`${annotations?.['slipway.dev/source-name'] ?? name}-kubeconfig`);
  const unwritable = (error: unknown): never => {
    throw fileError(
      'FILE_UNWRITABLE',
      { file },
      `The kubeconfig cannot be written: ${messageOf(error)}`,
      'Run the command in a folder of your own.',
    );
  };
  await access(resolve(), constants.W_OK).catch(unwritable);

  const { releaseSource, pruneData, dropGroups, abandonUnreachable, allowRemovedApis } = options;
  const request = { spec, releaseSource, pruneData, dropGroups, abandonUnreachable, allowRemovedApis };
  const leaving = options.yes && !given.yes ? unlisted(await recordOf(session, name), spec.cluster) : [];
  if (leaving.length > 0) {
    const why = `it does not cover resetting the hosts that have left the files (${leaving.join(', ')})`;
    session.warn([ignored('--auto-approve', why, 'List them again, or agree with --yes.')]);
  }
  const yes = options.yes && leaving.length === 0;
  if (!yes) await askFirst(session, request, { ...options, yes });
  await applyRequest(session, request, { ...options, yes, file: options.manifest }, async () => {
    await writeAtomically(file, await kubeconfigOf(session, name)).catch(unwritable);
    return file;
  });
}

export async function reset(session: Session, options: Options): Promise<void> {
  const asked = Object.entries({
    '--remove-volumes': options.removeVolumes,
    '--remove-lb-services': options.removeLbServices,
  });
  const why = 'what the cluster has made in a cloud is not removed object by object';
  session.warn(
    asked
      .filter(([, value]) => value !== undefined)
      .map(([flag]) => ignored(flag, why, 'Delete those objects first, or keep them.')),
  );
  const cluster = await storedCluster(session, options, true);
  if (options.destroyWorkers === false) refuseIfDynamic(cluster, '--destroy-workers');
  await remove(session, cluster.metadata.name, consenting(options));
}

const health = (serves: boolean | undefined): string => (serves ? 'healthy' : 'unhealthy');

export async function status(session: Session, options: Options): Promise<void> {
  const { name } = (await storedCluster(session, options)).metadata;
  const operation = await import('../../operations/status.ts');
  const result = await session.operate({ doing: 'looking at the cluster', ...options }, (context) =>
    operation.status(context, name),
  );
  const rows = result.machines
    .filter(({ role }) => role === 'control-plane')
    .map((machine) => [
      machine.name,
      machine.version ? `v${machine.version}` : '-',
      health(machine.serves?.apiServer),
      health(machine.serves?.etcd),
    ]);
  // The table can be healthy while the cluster is not, so the findings and the exit code say so.
  session.result(result, (style) =>
    paragraphs(
      headedTable([['NODE', 'VERSION', 'APISERVER', 'ETCD'], ...rows], style),
      renderFindings(result.findings, style),
    ),
  );
  if (!result.healthy) session.exitCode = 1;
}

export async function kubeconfig(session: Session, options: Options): Promise<void> {
  const content = await kubeconfigOf(session, (await storedCluster(session, options)).metadata.name);
  session.result(parse(content), () => content);
}

export async function generate(session: Session, options: Options): Promise<void> {
  const { cn: user = session.terminal.env['USER'], on = [], ttl: lifetimeMs = 3_600_000 } = options;
  if (!user) throw usageError('No user is named.', 'Give --cn.');
  const groups = [...on.flatMap((list) => list.split(',')), ...(options.superAdmin ? ['system:masters'] : [])];
  const { name } = (await storedCluster(session, options)).metadata;
  const { kubeconfigFor } = await import('../../operations/kubeconfig.ts');
  const content = await session.operate({ doing: 'issuing a certificate', silent: true }, (context) =>
    kubeconfigFor(context, name, { user, groups, lifetimeMs }),
  );
  session.result(parse(content), () => content);
}
