import { stringify } from 'yaml';
import { applyRequest, type Options as ChangeOptions, remove as removeCluster } from '../../cli/commands/change.ts';
import { givenAs } from '../../cli/commands/spec-file.ts';
import { importFlagsOf } from '../../cli/import-options.ts';
import { headedTable, paragraphs, renderPlan } from '../../cli/render.ts';
import type { Session } from '../../cli/session.ts';
import { IMPORT_LIMITS } from '../../importers/detect.ts';
import { nameFault } from '../../importers/eksa/rules.ts';
import { nameThatFits } from '../../importers/lift.ts';
import { usageError } from '../../model/error.ts';
import { isError } from '../../model/finding.ts';
import type { Plan } from '../../model/results.ts';
import type { Request } from '../../operations/desired.ts';
import { loadSpec } from '../../operations/load-spec.ts';
import { providerName } from '../../spec/groups.ts';
import type { LoadedSpec } from '../../spec/load.ts';
import { minorOf } from '../../spec/versions.ts';
import type { ClusterRecord } from '../../state/record.ts';
import { isAddress } from '../../util/cidr.ts';
import { quoted, readBounded } from '../../util/text.ts';
import { refusal } from '../refusal.ts';
import { ClusterFolder } from './folder.ts';
import { ignored } from './idle-flags.ts';
import { sampleOf, SAMPLES } from './sample.ts';

interface Options extends ChangeOptions {
  readonly filename: string;
  readonly wConfig?: string;
  readonly tinkerbellBootstrapIp?: string;
}

/** The cluster that a command line means. */
interface Target {
  readonly spec: LoadedSpec;
  readonly name: string;
  readonly folder: ClusterFolder;
  /** The file as it was given. */
  readonly bytes: Uint8Array | string;
  readonly record: ClusterRecord | undefined;
}

function requestOf(
  spec: LoadedSpec,
  { releaseSource, dropGroups, abandonUnreachable, allowRemovedApis }: Options,
): Request {
  return { spec, releaseSource, dropGroups, abandonUnreachable, allowRemovedApis };
}

async function targetOf(session: Session, given: string | undefined, options: Options): Promise<Target> {
  const source = await givenAs(session, options.filename);
  const main =
    typeof source === 'string' ? { file: source, bytes: await readBounded(source, IMPORT_LIMITS.maxBytes) } : source;
  const spec = await loadSpec(main, { ...importFlagsOf(options), env: session.terminal.env, format: 'eksa' });
  const { name, annotations } = spec.cluster.metadata;
  if (given !== undefined && nameThatFits(given) !== name) {
    throw refusal(
      'NAME_MISMATCH',
      name,
      `The file describes the cluster "${name}", not ${quoted(given)}.`,
      'Leave the name out.',
    );
  }
  const spelled = annotations?.['slipway.dev/source-name'];
  const folder = new ClusterFolder(spelled?.toLowerCase() === name ? spelled : name, name);
  const stored = await session.operate({ doing: 'reading the state', silent: true }, ({ store }) => store.read(name));
  return { spec, name, folder, bytes: main.bytes, record: stored?.value };
}

const adoption = (session: Session, { filename }: Options): string =>
  `If EKS Anywhere made it, take it over with \`${session.hint('adopt', '-f', filename)}\`.`;

function recordOf(session: Session, { name, record }: Target, options: Options): ClusterRecord {
  if (record) return record;
  const fix = `${adoption(session, options)} \`${session.hint('list')}\` shows the clusters that Slipway has.`;
  throw refusal('CLUSTER_NOT_FOUND', name, `Slipway has no cluster named "${name}".`, fix);
}

/** EKS Anywhere never asks, so the command itself is the consent that --yes would give. */
async function applyAndKeep(session: Session, target: Target, options: Options): Promise<void> {
  const { spec, name, folder, bytes } = target;
  await folder.checkWritable();
  const isTaken = (await folder.kubeconfigOwner()) === 'other';
  await applyRequest(
    session,
    requestOf(spec, options),
    { ...options, file: options.filename, yes: true },
    async ({ kubeconfigPath }) => {
      // The copy would name another cluster than its folder does, and `delete -f` would then remove that one.
      if ((options.provider ?? options.clusterName) === undefined) await folder.write(folder.spec, bytes);
      if (isTaken) return kubeconfigPath;
      const { kubeconfig } = await import('../../operations/kubeconfig.ts');
      const { content } = await session.operate({ doing: 'reading the kubeconfig', silent: true }, (context) =>
        kubeconfig(context, name),
      );
      await folder.write(folder.kubeconfig, content);
      return folder.kubeconfig;
    },
  );
}

function bootFrom(session: Session, { cluster }: LoadedSpec, address: string): void {
  const flag = '--tinkerbell-bootstrap-ip';
  const { metal } = cluster.spec.provider;
  if (!isAddress(address)) throw usageError(`${flag} is not an IP address.`, 'Give an address of this computer.');
  if (metal) metal.boot = { ...metal.boot, address };
  else session.warn([ignored(flag, 'the cluster is not on bare metal')]);
}

async function planOf(
  session: Session,
  { spec }: Target,
  options: Options,
): Promise<Plan & { record?: ClusterRecord | undefined }> {
  const { planWithBasis } = await import('../../operations/plan.ts');
  return session.operate({ doing: 'planning', ...options }, (context) =>
    planWithBasis(context, requestOf(spec, options)),
  );
}

/** It resumes, but never changes a finished cluster or replaces a kubeconfig. */
export async function create(session: Session, options: Options): Promise<void> {
  const target = await targetOf(session, undefined, options);
  const { name, folder, record } = target;
  if (options.tinkerbellBootstrapIp !== undefined) bootFrom(session, target.spec, options.tinkerbellBootstrapIp);
  const hasKubeconfig = (await folder.kubeconfigOwner()) !== undefined;
  if (
    record &&
    record.phase !== 'creating' &&
    (hasKubeconfig || (await planOf(session, target, options)).changes.length > 0)
  ) {
    const fix = `Change it with \`${session.hint('eksa', 'upgrade', 'cluster', '-f', options.filename)}\`, or use another name.`;
    throw refusal('CLUSTER_EXISTS', name, `The cluster "${name}" exists already.`, fix);
  }
  if (hasKubeconfig) {
    const fix = `${adoption(session, options)} If that cluster is gone, remove the file.`;
    throw refusal(
      'FILE_EXISTS',
      name,
      `${folder.kubeconfig} is the kubeconfig of an earlier cluster of this name.`,
      fix,
    );
  }
  await applyAndKeep(session, target, options);
}

export async function upgrade(session: Session, name: string | undefined, options: Options): Promise<void> {
  const target = await targetOf(session, name, options);
  recordOf(session, target, options);
  await applyAndKeep(session, target, options);
}

export async function upgradePlan(session: Session, name: string | undefined, options: Options): Promise<void> {
  const target = await targetOf(session, name, options);
  const { version } = recordOf(session, target, options);
  const { findings, changes, record } = await planOf(session, target, options);
  const newVersion = record?.targetVersion ?? version;
  const components =
    newVersion === version ? [] : [{ name: 'kubernetes', oldVersion: `v${version}`, newVersion: `v${newVersion}` }];
  const rows = [['NAME', 'CURRENT VERSION', 'NEXT VERSION'], ...components.map((each) => Object.values(each))];
  const correction = session.correction(findings);
  if (findings.some(isError)) session.exitCode = 1;
  session.result({ components, findings, changes, ...(correction && { command: correction.command }) }, (style) =>
    paragraphs(
      components.length > 0 ? headedTable(rows, style) : '',
      renderPlan({ findings, changes }, style),
      correction?.advice ?? '',
    ),
  );
}

async function doomed(
  session: Session,
  given: string | undefined,
  options: Partial<Options>,
): Promise<Pick<Target, 'name' | 'folder'>> {
  const { filename } = options;
  if (filename === undefined) {
    if (given === undefined) throw usageError('No cluster is named.', 'Give its name, or its file with -f FILE.');
    if (Object.keys(importFlagsOf(options)).length > 0) {
      throw usageError(
        'These options change how a file is read, and no file is given.',
        'Leave them out, and give the whole name.',
      );
    }
    if (!/^[a-z0-9][-a-z0-9]*$/i.test(given))
      throw usageError(`${quoted(given)} is not the name of a cluster.`, 'Put -f before a file.');
    return { name: given.toLowerCase(), folder: new ClusterFolder(given, given.toLowerCase()) };
  }
  const target = await targetOf(session, given, { ...options, filename });
  // A saved spec with a variable for a name can come out as another cluster in another shell.
  const saved = /([^/]+)\/\1-eks-a-cluster\.yaml$/.exec(filename)?.[1];
  if (saved !== undefined && saved.toLowerCase() !== target.name) {
    const message = `The file was saved for the cluster ${quoted(saved)}, but now describes "${target.name}".`;
    throw refusal('NAME_MISMATCH', target.name, message, 'Give the name of the one to delete instead of -f.');
  }
  const [stored, written] = [recordOf(session, target, { filename }).cluster, target.spec.cluster].map(({ spec }) =>
    providerName(spec),
  );
  if (stored === written) return target;
  const message = `The file is for provider ${written}, but the cluster "${target.name}" is on ${stored}, so it may be another.`;
  throw refusal('PROVIDER_MISMATCH', target.name, message, 'To delete it all the same, give its name instead of -f.');
}

export async function remove(session: Session, given: string | undefined, options: Partial<Options>): Promise<void> {
  const { name, folder } = await doomed(session, given, options);
  // EKS Anywhere does not ask, but it cannot delete a cluster without that cluster's kubeconfig in its folder.
  const yes = options.yes || (await folder.kubeconfigOwner()) === 'slipway';
  await removeCluster(session, name, { ...options, yes });
  await folder.removeOwnKubeconfig();
}

/** A cluster that Slipway does not have is read through its kubeconfig, so this works on EKS Anywhere's own too. */
export async function supportBundle(session: Session, options: Options): Promise<void> {
  const target = await targetOf(session, undefined, options);
  const { name, folder, record } = target;
  const kubeconfig = options.wConfig ?? (!record && (await folder.kubeconfigOwner()) ? folder.kubeconfig : undefined);
  if (kubeconfig === undefined) recordOf(session, target, options);
  const diagnosis = await import('../../cli/commands/diagnose.ts');
  await diagnosis.supportBundle(session, kubeconfig === undefined ? name : undefined, {
    kubeconfig,
    timeout: options.timeout,
  });
}

export async function clusterConfig(session: Session, name: string, provider: string): Promise<void> {
  const sample = SAMPLES.get(provider.toLowerCase());
  if (!sample)
    throw usageError(`Slipway has no provider ${quoted(provider)}.`, `Use one of: ${[...SAMPLES.keys()].join(', ')}.`);
  const fault = nameFault(name);
  if (fault) throw usageError(`${quoted(name)} ${fault.says}.`, fault.fix);
  const { preferCached } = await import('../../release/index.ts');
  const { version } = await session.operate({ doing: 'choosing a version', silent: true }, (context) =>
    preferCached(context, { local: !sample.machine }),
  );
  const items = sampleOf(name, `1.${minorOf(version)}`, sample);
  session.result({ items }, () =>
    items.map((item) => stringify(item, { version: '1.1', indentSeq: false })).join('---\n'),
  );
}
