import { randomUUID } from 'node:crypto';
import { compareWithFile } from '../../adopt/compare.ts';
import { describeCluster, type Description } from '../../adopt/describe.ts';
import { type Found, type FoundMachine, Remarks } from '../../adopt/found.ts';
import { pkiIn } from '../../adopt/keys.ts';
import { otherManagers } from '../../adopt/managers.ts';
import { sourceFor } from '../../adopt/versions.ts';
import type { Task } from '../../engine/step.ts';
import { kubeletVersionOf } from '../../kube/objects.ts';
import { CARRIED_LIMITS, readCarried } from '../../kubeadm/carried.ts';
import { API_PORT } from '../../kubeadm/config.ts';
import { refuseOnErrors } from '../../model/error.ts';
import { clusterSubject, type Finding, isError, machineSubject, type Subject } from '../../model/finding.ts';
import { describeRelease } from '../../release/index.ts';
import type { Attached } from '../../spec/attachments.ts';
import { cloudOf, groupsOf, providerName } from '../../spec/groups.ts';
import type { LoadedSpec } from '../../spec/load.ts';
import type { Cluster } from '../../spec/schema.ts';
import type { CarriedFile, Inherited } from '../../state/adopted.ts';
import type { ClusterRecord, MachineRecord } from '../../state/record.ts';
import type { Context } from '../context.ts';
import { tagsAtHand } from '../image-tags.ts';
import { findGroup, sharesAddress } from '../roster.ts';
import { configuredStamp, coreStamp, isAsAdopted } from '../stamps.ts';
import { findBindings, groupsByName } from './binding.ts';
import { discover } from './discover.ts';
import type { Explorer, Visit } from './explorer.ts';
import { askApi } from './inquiry.ts';
import type { AdoptRequest, Candidate, Login } from './request.ts';

export interface Approach {
  readonly context: Context;
  readonly name: string;
  readonly request: AdoptRequest;
  /** The request's spec, with its files. */
  readonly file: (Attached & Pick<LoadedSpec, 'locate'>) | undefined;
  readonly login: Login;
  readonly explorer: Explorer;
  readonly plane: Visit;
  readonly given: readonly Visit[];
}

const groupIn = ({ spec }: Cluster, { entry }: FoundMachine): string =>
  groupsOf(spec).find(({ group }) => group.hosts?.includes(entry))?.name ?? '';

/** A file's entry may say where a host belongs and what it is called, but not otherwise than it runs. */
function reviewEntries({ machines }: Found, file: Cluster, remarks: Remarks): void {
  for (const machine of machines) {
    const { name, role, entry, addresses } = machine;
    const listedAs = groupsOf(file.spec).find((group) => group.name === groupIn(file, machine))?.role;
    const wrong = [
      listedAs !== role && `the role ${role}`,
      (entry.name ?? name) !== name && `the name ${name}`,
      entry.nodeAddresses?.some((address) => !addresses.includes(address)) &&
        `the node address ${addresses.join(' and ')}`,
    ].filter(Boolean);
    if (wrong.length > 0) {
      const message = `The host at ${entry.address} has ${wrong.join(' and ')}, and the file says otherwise.`;
      remarks.refuse(machineSubject(name), message, 'Correct the file.');
    }
  }
}

/** The spec to store: the file's, as far as it tells the truth. */
function withFile(
  { file, login }: Approach,
  observed: Cluster,
  remarks: Remarks,
): { cluster: Cluster; inherited: readonly Inherited[] } {
  if (!file) return { cluster: observed, inherited: [] };
  const { controlPlane, etcd, workers } = observed.spec;
  const listed = providerName(file.cluster.spec) === 'ssh';
  const machines = listed ? {} : { controlPlane, etcd, workers };
  const stated = { ...file.cluster, spec: { ...file.cluster.spec, provider: { ssh: login }, ...machines } };
  const { cluster, inherited, findings } = compareWithFile(stated, observed, file.locate);
  const subject = clusterSubject(cluster.metadata.name);
  remarks.findings.push(...findings);
  if (!listed && !cloudOf(file.cluster.spec)) {
    const message = `The file's provider is ${providerName(file.cluster.spec)}, and the machines are adopted as existing hosts.`;
    remarks.warn(subject, message, 'From now on, use the spec that this command writes.');
  }
  if (cluster.spec.addons.length > 0) {
    const message = `The file's add-ons are not taken over: ${cluster.spec.addons.map(({ name }) => name).join(', ')}.`;
    remarks.warn(subject, message, '`apply` with the file installs them, over whatever runs under their names.');
  }
  return { cluster: { ...cluster, spec: { ...cluster.spec, addons: [] } }, inherited: listed ? inherited : [] };
}

async function carriedFiles(
  { plane }: Approach,
  paths: readonly string[],
  subject: Subject,
  remarks: Remarks,
  { signal }: Task,
): Promise<CarriedFile[]> {
  const { files, skipped } = await readCarried(plane.host, paths, signal);
  const fix = 'Put that on each new control plane before you add it.';
  if (skipped.length > 0) {
    const limits = `${CARRIED_LIMITS.files} files of ${CARRIED_LIMITS.kibibytes} KiB`;
    remarks.warn(
      subject,
      `Past the limit of ${limits}, new control planes are not given ${skipped.slice(0, 10).join(', ')}.`,
      fix,
    );
  }
  const text = ({ content }: CarriedFile): string => Buffer.from(content, 'base64').toString();
  for (const { path } of files.filter((file) => /EncryptionConfig/.test(text(file)) && /\bkms"?\s*:/.test(text(file))))
    remarks.warn(subject, `${path} needs a KMS plugin, which Slipway does not install.`, fix);
  return files;
}

function rosterOf({ members, version }: Description, cluster: Cluster): MachineRecord[] {
  return [...members]
    .flatMap(([group, machines]) => machines.map((machine) => ({ group, ...machine })))
    .map(({ name, role, group, entry, identity, addresses, node }, ordinal) => ({
      name,
      role,
      group,
      ordinal,
      host: entry.address,
      ...(sharesAddress(findGroup(cluster, group), entry) && { hostPort: entry.port ?? 0 }),
      identity,
      addresses: [...addresses],
      proven: true,
      version: (node && kubeletVersionOf(node)) ?? version,
    }));
}

/** A run that was cut short has left its id on the machines, and so has a Slipway that kept no copy of its record. */
function idOf({ machines }: Found, subject: Subject, remarks: Remarks): string {
  const ids = [...new Set(machines.flatMap(({ reading }) => reading.facts.stamps.cluster ?? []))];
  if (ids.length > 1) {
    const message = `Its machines carry the ids of several Slipway clusters: ${ids.join(', ')}.`;
    remarks.refuse(subject, message, 'Remove /etc/slipway/stamps from those that carry a wrong one.');
  }
  if (machines.some(({ reading: { facts } }) => facts.stamps.prepared !== undefined && !isAsAdopted(facts))) {
    const message =
      'Slipway has managed it, and its machines keep no copy of the record. It is read as any kubeadm cluster is.';
    remarks.warn(subject, message, 'Its pod network, add-ons and floating address are yours from now on.');
  }
  return ids[0] ?? randomUUID();
}

/** Reads a cluster that has no record anywhere. Changes nothing, and throws with all that stands in the way. */
export async function readForeign(approach: Approach, task: Task): Promise<Candidate & { found: Found }> {
  const { name, request, file, login, explorer, plane, given } = approach;
  const subject = clusterSubject(name);
  const api = await askApi(plane, given, task.signal);
  const listed = file && providerName(file.cluster.spec) === 'ssh' ? file.cluster : undefined;
  const search = { explorer, plane, given, api, leaveOut: request.leaveOut ?? [], listed: listed !== undefined };
  const { found, findings: ofSearch } = await discover(search, task);

  const remarks = new Remarks();
  const findings: Finding[] = remarks.findings;
  findings.push(...otherManagers(api.deployments, api.nodes, request.takeOver ?? false), ...ofSearch);
  if (listed) reviewEntries(found, listed, remarks);
  if (!api.bindsAdmins) {
    const fix =
      'Run `kubectl create clusterrolebinding kubeadm:cluster-admins --clusterrole cluster-admin --group kubeadm:cluster-admins`.';
    remarks.refuse(
      subject,
      "It lacks the binding kubeadm:cluster-admins, from which kubeadm's and Slipway's kubeconfigs have their rights.",
      fix,
    );
  }
  const id = idOf(found, subject, remarks);
  const releaseSource = request.releaseSource ?? file?.cluster.spec.release.source ?? sourceFor(found);
  const made = file && cloudOf(file.cluster.spec) && file.cluster;
  const groupOf =
    listed && !findings.some(({ code }) => code === 'ADOPT_UNSUPPORTED')
      ? (machine: FoundMachine): string => groupIn(listed, machine)
      : made && groupsByName(made, found);
  const { description, findings: ofSpec } = describeCluster(found, {
    name,
    source: releaseSource,
    provider: { ssh: login },
    groupOf,
  });
  findings.push(...ofSpec);
  if (!description || findings.some(isError)) refuseOnErrors(findings);
  if (!description) throw new TypeError('A cluster that cannot be described has a finding that says why.');

  const { cluster, inherited } = withFile(approach, description.cluster, remarks);
  const files = await carriedFiles(approach, description.carriedPaths, subject, remarks, task);
  refuseOnErrors(findings);
  const machines = rosterOf(description, cluster);
  const { host, port } = cluster.spec.endpoint ?? { host: machines[0]?.addresses?.[0] ?? '', port: API_PORT };
  const tags = {
    ...(await tagsAtHand(approach.context, releaseSource, description.version)),
    // The running etcd was compared with the table's, and a cached release may have another.
    etcd: describeRelease(releaseSource, description.version).etcdTag,
  };
  const record: ClusterRecord = {
    id,
    createdAt: new Date().toISOString(),
    generation: 0,
    phase: 'created',
    cluster,
    attachments: file?.attachments ?? {},
    version: description.version,
    ...(description.etcdTag && { etcdTag: description.etcdTag }),
    imageTags: { [description.version]: tags },
    releaseSource,
    proxyMode: cluster.spec.kubernetes.kubeProxy.mode ?? 'iptables',
    providerMemory: { ...explorer.memory },
    infrastructure: { endpoint: { host, port }, routesPodTraffic: false },
    pki: await pkiIn(found.machines.map(({ reading }) => reading)),
    machines,
    etcd: { founders: [], formed: true },
    addons: { wanted: [], installed: [] },
    adopted: { files, allocatesPodRanges: description.allocatesPodRanges, inherited: [...inherited] },
  };
  const asHosts = { ...record, initialized: configuredStamp(record), core: coreStamp(record) };
  if (!made) return { record: asHosts, findings, found };
  const bound = await findBindings(approach.context, { asHosts, found, file: made, login }, task);
  return { ...bound, findings: [...findings, ...bound.findings], found };
}
