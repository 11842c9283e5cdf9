import { clusterSubject, type Finding } from '../model/finding.ts';
import type { ReleaseSource } from '../release/release.ts';
import { groupsOf, type NamedGroup, awaitsCloudController, providerName, shapeOf } from '../spec/groups.ts';
import type { LoadedSpec } from '../spec/load.ts';
import { type ClusterSpec, endpointType } from '../spec/schema.ts';
import type { ClusterRecord } from '../state/record.ts';
import { plural } from '../util/words.ts';
import type { Path } from '../util/yaml.ts';
import { isGivenUp, isUnmade } from './revise.ts';
import { controlPlanesOf, entryOf, isEntryOf, isEstablished, isStaying, pinPort } from './roster.ts';
import { contentFingerprint } from './stamps.ts';
import { isOlder } from './versions.ts';

export interface Edit extends Pick<ClusterRecord, 'cluster' | 'attachments'> {
  readonly source: ReleaseSource | undefined;
  /** The full version that it asks for. */
  readonly version: string;
  readonly dropGroups?: boolean;
}

/** Collects the reasons to refuse an edit. */
class Review {
  readonly findings: Finding[] = [];
  readonly stored: ClusterRecord;
  readonly edit: Edit;
  readonly #locate: LoadedSpec['locate'] | undefined;

  constructor(stored: ClusterRecord, edit: Edit, locate: LoadedSpec['locate'] | undefined) {
    this.stored = stored;
    this.edit = edit;
    this.#locate = locate;
  }

  refuse(code: Uppercase<string>, path: Path, reason: string, fix?: string): void {
    const { name } = this.stored.cluster.metadata;
    this.findings.push({
      code,
      severity: 'error',
      subject: clusterSubject(name),
      message: `spec.${path.join('.')} ${reason}.`,
      fix: fix ?? `Undo the edit, or run \`slipway delete ${name}\` and create the cluster anew.`,
      ...(this.#locate && { location: this.#locate(['spec', ...path]) }),
    });
  }

  differs(old: unknown, edited: unknown): boolean {
    return contentFingerprint(old, this.stored.attachments) !== contentFingerprint(edited, this.edit.attachments);
  }

  /** Refuses any change of the value that `pick` takes from a spec. */
  fixed(path: Path, pick: (spec: ClusterSpec) => unknown, reason: string): void {
    if (this.differs(pick(this.stored.cluster.spec), pick(this.edit.cluster.spec)))
      this.refuse('FIELD_IMMUTABLE', path, `cannot change: ${reason}`);
  }

  tooEarly(path: Path): void {
    const fix = 'Undo the edit and let `apply` finish first, or delete the cluster and create it anew.';
    this.refuse('CREATION_UNFINISHED', path, 'cannot change until the creation has finished', fix);
  }
}

function reviewFixedFields(review: Review): void {
  const { stored, edit } = review;
  review.fixed(['provider', 'local'], ({ provider }) => provider.local, 'the containers were made with it');
  if (stored.machines.some(({ identity }) => identity)) {
    const path = ['provider', providerName(stored.cluster.spec), 'cloudController'];
    review.fixed(path, awaitsCloudController, 'the nodes have registered with or without one');
  }
  review.fixed(
    ['endpoint'],
    ({ endpoint }) => endpoint && [endpoint.host, endpoint.port, endpointType(endpoint)],
    'every node and kubeconfig points at it',
  );
  for (const field of ['pods', 'services', 'dnsDomain'] as const)
    review.fixed(['network', field], ({ network }) => network[field], 'addresses and certificates follow from it');
  for (const field of isEstablished(stored) ? (['plugin', 'mode', 'mtu'] as const) : (['plugin'] as const))
    review.fixed(['network', field], ({ network }) => network[field], 'running pods depend on it');
  const ofKubernetes = (field: keyof ClusterSpec['kubernetes'], reason: string): void =>
    review.fixed(['kubernetes', field], ({ kubernetes }) => kubernetes[field], reason);
  ofKubernetes('kubeProxy', "the nodes hold the other mode's rules");
  ofKubernetes('encryptSecrets', 'stored Secrets would become unreadable');
  if (stored.initialized && !isEstablished(stored)) ofKubernetes('featureGates', 'nodes have joined with them');
  review.fixed(
    ['release', 'imageRepository'],
    ({ release }) => release.imageRepository,
    'the machines hold the images under its names',
  );
  review.fixed(['etcd'], ({ etcd }) => Boolean(etcd), "etcd's data would have to move");
  if ((edit.source ?? stored.releaseSource) !== stored.releaseSource) {
    const reason = `cannot change: the cluster was built from ${stored.releaseSource}`;
    review.refuse('FIELD_IMMUTABLE', ['release', 'source'], reason);
  }
}

function reviewVersion(review: Review): void {
  const { stored, edit } = review;
  const path = ['kubernetes', 'version'];
  if (isOlder(edit.version, stored.version)) {
    const runs = stored.upgrade ? 'a part of the cluster runs' : 'the cluster runs';
    const reason = `is ${edit.version}, but ${runs} ${stored.version}, and Kubernetes cannot be downgraded`;
    review.refuse('DOWNGRADE', path, reason, `Set it to ${stored.version} or later.`);
  } else if (edit.version !== stored.version && !isEstablished(stored)) review.tooEarly(path);
}

function reviewHosts(review: Review, { name, group }: NamedGroup, path: Path): void {
  const { stored, edit } = review;
  const machines = stored.machines
    .filter((machine) => machine.group === name)
    .map((machine) => pinPort(machine, stored.cluster, edit.cluster));
  group.hosts?.forEach((host, index) => {
    const machine = machines.find((each) => isEntryOf(each, host));
    const known = (machine && entryOf(stored.cluster, machine)) ?? host;
    for (const field of ['name', 'nodeAddresses'] as const) {
      if (!review.differs(known[field], host[field])) continue;
      const reason = 'cannot change: the machine is on record with it';
      review.refuse('FIELD_IMMUTABLE', [...path, 'hosts', index, field], reason);
    }
  });
}

function reviewGroup(review: Review, old: NamedGroup): void {
  const { stored, edit } = review;
  const { spec } = edit.cluster;
  const edited = groupsOf(spec).find(({ name }) => name === old.name);
  const members = stored.machines.filter(
    (machine) => machine.group === old.name && isStaying(machine) && !isGivenUp(stored, edit.cluster, machine),
  );
  if (members.length === 0) return;
  if (!edited) {
    if (old.role !== 'worker') return;
    if (!isEstablished(stored)) return review.tooEarly(['workers']);
    if (edit.dropGroups) return;
    const reason = `lacks the group "${old.name}", so its ${plural(members.length, 'machine')} would be removed`;
    const fix = 'Put the group back, or add --drop-groups if that is meant.';
    return review.refuse('GROUP_REMOVAL_UNCONFIRMED', ['workers'], reason, fix);
  }
  const path: Path =
    old.role === 'worker'
      ? ['workers', spec.workers.findIndex(({ name }) => name === old.name)]
      : [old.role === 'etcd' ? 'etcd' : 'controlPlane'];
  reviewHosts(review, edited, path);
  if (isEstablished(stored)) return;
  const dropped = members.some((machine) => machine.host !== undefined && !entryOf(edit.cluster, machine));
  const resized = old.role === 'worker' ? edited.size < members.length : edited.size !== old.size;
  if (dropped || resized) review.tooEarly(path);
  const isMade = members.some((machine) => machine.host === undefined && !isUnmade(stored, machine));
  if (isMade && shapeOf(spec, old.group) !== shapeOf(spec, edited.group)) review.tooEarly([...path, 'machine']);
}

/** The edits that `apply` will not carry out, each with the reason. */
export function refusedEdits(stored: ClusterRecord, edit: Edit, locate?: LoadedSpec['locate']): Finding[] {
  const review = new Review(stored, edit, locate);
  const [before, after] = [stored.cluster.spec, edit.cluster.spec];
  if (providerName(before) !== providerName(after)) {
    const reason = `is ${providerName(after)}, but the cluster "${stored.cluster.metadata.name}" runs on ${providerName(before)}`;
    review.refuse('PROVIDER_CHANGED', ['provider'], reason);
    return review.findings;
  }
  reviewFixedFields(review);
  reviewVersion(review);
  for (const old of groupsOf(before)) reviewGroup(review, old);
  const [first] = controlPlanesOf(stored);
  if (!before.endpoint && isEstablished(stored) && first?.host !== undefined && !entryOf(edit.cluster, first)) {
    const reason = `cannot lose ${first.host}: the cluster has no endpoint, so every node points at that host`;
    review.refuse('FIELD_IMMUTABLE', ['controlPlane', 'hosts'], reason);
  }
  const serving = controlPlanesOf(stored).find(({ addresses }) => addresses?.includes(before.endpoint?.host ?? ''));
  if (isEstablished(stored) && serving?.host !== undefined && !entryOf(edit.cluster, serving)) {
    const reason = `cannot lose ${serving.host}: the endpoint is its own address, so every node points at that host`;
    review.refuse('FIELD_IMMUTABLE', ['controlPlane', 'hosts'], reason);
  }
  return review.findings;
}
