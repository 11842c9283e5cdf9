import { writeFile } from 'node:fs/promises';
import { stringify } from 'yaml';
import * as access from '../../cli/commands/access.ts';
import * as change from '../../cli/commands/change.ts';
import { readSpec } from '../../cli/commands/spec-file.ts';
import type { Session } from '../../cli/session.ts';
import { oneLine, printable, table } from '../../cli/text.ts';
import { Ledger } from '../../guest/ledger.ts';
import { nameThatFits } from '../../importers/lift.ts';
import { messageOf, SlipwayError, usageError } from '../../model/error.ts';
import { status } from '../../operations/status.ts';
import { isOlder } from '../../operations/versions.ts';
import { nfsNames } from '../../providers/cloud-director/nfs.ts';
import { SUPPORTED_MINORS, versionsOf } from '../../spec/versions.ts';
import type { ClusterRecord } from '../../state/record.ts';
import { fileError } from '../../util/text.ts';
import { sampleOf } from './sample.ts';

interface Scope {
  readonly org?: string;
  readonly vdc?: string;
  readonly id?: string;
  readonly timeout?: number;
}

interface ApplyOptions extends change.Options, Scope {
  readonly sample?: boolean;
  readonly tkg?: boolean;
  readonly output?: string;
}

const PHASES: Readonly<Record<ClusterRecord['phase'], string>> = {
  creating: 'CREATE:IN_PROGRESS',
  created: 'CREATE:SUCCEEDED',
  stopped: 'CREATE:SUCCEEDED',
  deleting: 'DELETE:IN_PROGRESS',
};

const nameOf = ({ cluster }: ClusterRecord): string => cluster.metadata.name;

function clustersIn(session: Session, { org, vdc, id }: Scope): Promise<ClusterRecord[]> {
  const fits = (wanted: string | undefined, own: string | undefined): boolean =>
    wanted === undefined || wanted.toLowerCase() === own?.toLowerCase();
  return session.operate({ doing: 'listing clusters' }, async ({ store }) => {
    const stored = await Promise.all((await store.list()).map((name) => store.read(name)));
    return stored
      .flatMap((each) => each?.value ?? [])
      .filter((record) => {
        const place = record.cluster.spec.provider.cloudDirector;
        return fits(org, place?.org) && fits(vdc, place?.vdc) && fits(id, record.id);
      });
  });
}

async function find(session: Session, name: string | undefined, scope: Scope): Promise<ClusterRecord> {
  if (name === undefined && scope.id === undefined) throw usageError('No cluster is named.', 'Give NAME or --id.');
  const found = (await clustersIn(session, scope)).find(
    (each) => name === undefined || nameOf(each) === nameThatFits(name),
  );
  if (found) return found;
  const within = [
    scope.id && `with the id ${scope.id}`,
    scope.org && `in ${scope.org}`,
    scope.vdc && `in ${scope.vdc}`,
  ];
  throw new SlipwayError(
    `${['There is no cluster', name && `named "${name}"`, ...within].filter(Boolean).join(' ')}.`,
    {
      code: 'CLUSTER_NOT_FOUND',
      fix: `\`${session.hint('cse', 'cluster', 'list')}\` shows the clusters.`,
      badInput: true,
    },
  );
}

async function writeSample(session: Session, { tkg, output: file }: ApplyOptions): Promise<void> {
  const content = sampleOf(tkg ? 'TKGm' : 'native');
  if (file === undefined) return session.result({ content }, () => content);
  await writeFile(file, content, { flag: 'wx' }).catch((error: unknown) => {
    throw fileError('FILE_UNWRITABLE', { file }, `The file cannot be made: ${messageOf(error)}`, 'Name a new file.');
  });
  session.result({ file }, () => `Wrote ${oneLine(file)}.`);
}

export async function apply(session: Session, file: string | undefined, options: ApplyOptions): Promise<void> {
  if (options.sample && file === undefined) return writeSample(session, options);
  if (options.sample || file === undefined || options.output !== undefined) {
    throw usageError('Give either a file, or --sample.', '-o names the file for the sample. For JSON, add --json.');
  }
  const spec = await readSpec(session, file, options, { format: 'cse' });
  const { name } = spec.cluster.metadata;
  const org = spec.cluster.spec.provider.cloudDirector?.org;
  if (org && options.org && org.toLowerCase() !== options.org.toLowerCase()) {
    throw usageError(`The spec is for the organization "${org}", not "${options.org}".`, 'Leave --org out.');
  }
  if (options.id !== undefined) await find(session, name, { id: options.id });
  // CSE never asks, and scripts rely on that.
  await change.applyRequest(session, { spec }, { ...options, file, yes: true });
}

export async function list(session: Session, scope: Scope): Promise<void> {
  const rows = (await clustersIn(session, scope)).map((record) => {
    const place = record.cluster.spec.provider.cloudDirector;
    return {
      Name: nameOf(record),
      Org: place?.org ?? '',
      VDC: place?.vdc ?? '',
      'K8s Version': record.version,
      Status: PHASES[record.phase],
      ID: record.id,
    };
  });
  const [first] = rows;
  session.result(rows, () =>
    first ? table([Object.keys(first), ...rows.map((row) => Object.values(row))]) : 'No clusters.',
  );
}

function nfsServersOf({ cluster, providerMemory }: ClusterRecord): object[] {
  const ledger = new Ledger({ recall: (key) => providerMemory[key], remember: () => Promise.resolve() });
  return nfsNames({ cluster }).map((name) => ({ name, ip: ledger.addresses(name)?.[0] ?? null }));
}

export async function info(session: Session, name: string | undefined, scope: Scope): Promise<void> {
  const record = await find(session, name, scope);
  const seen = await session.operate({ doing: 'looking at the cluster', ...scope }, (context) =>
    status(context, nameOf(record)),
  );
  const nodes = (role: string): object[] =>
    seen.machines
      .filter((machine) => machine.role === role)
      .map((each) => ({ name: each.name, ip: each.address, state: each.state }));
  const { provider, network } = record.cluster.spec;
  const entity = {
    metadata: {
      name: nameOf(record),
      orgName: provider.cloudDirector?.org ?? null,
      virtualDataCenterName: provider.cloudDirector?.vdc ?? null,
      site: provider.cloudDirector?.server ?? null,
    },
    status: {
      uid: record.id,
      phase: PHASES[record.phase],
      healthy: seen.healthy,
      kubernetes: record.version,
      cni: network.plugin,
      externalIp: record.infrastructure?.published?.host ?? null,
      nodes: { controlPlane: nodes('control-plane')[0] ?? null, workers: nodes('worker'), nfs: nfsServersOf(record) },
    },
  };
  session.warn(seen.findings);
  session.result(entity, () => printable(stringify(entity, { version: '1.1' })));
}

export async function config(session: Session, name: string | undefined, scope: Scope): Promise<void> {
  await access.kubeconfig(session, nameOf(await find(session, name, scope)), {});
}

export async function upgradePlan(session: Session, name: string | undefined, scope: Scope): Promise<void> {
  const record = await find(session, name, scope);
  const versions = SUPPORTED_MINORS.flatMap((minor) => versionsOf(minor)?.patch[record.releaseSource] ?? []).filter(
    (version) => isOlder(record.version, version),
  );
  const how = session.hint('cse', 'cluster', 'apply', 'FILE', '--kubernetes-version', versions.at(-1) ?? '');
  session.result(
    versions.map((kubernetes) => ({ kubernetes })),
    () =>
      versions.length > 0
        ? `${nameOf(record)} runs ${record.version}, and can go to ${versions.join(', ')}. To upgrade it, run:\n  ${how}`
        : `${nameOf(record)} runs ${record.version}. There is no newer ${record.releaseSource} release.`,
  );
}

export async function remove(
  session: Session,
  name: string | undefined,
  options: Scope & { force?: boolean; yes?: boolean },
): Promise<void> {
  const { force: abandonUnreachable, yes, timeout } = options;
  await change.remove(session, nameOf(await find(session, name, options)), { abandonUnreachable, yes, timeout });
}
