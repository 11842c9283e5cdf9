import { kubeletVersionOf } from '../kube/objects.ts';
import { machineSubject, type Subject } from '../model/finding.ts';
import { describeRelease } from '../release/catalog.ts';
import type { ReleaseSource } from '../release/release.ts';
import { minorOf, PACKAGES_VERSIONS, SUPPORTED_MINORS, versionsOf } from '../spec/versions.ts';
import type { Found, Remarks } from './found.ts';
import { manifestOf, tagOf } from './manifest.ts';

const DEFAULT_REPOSITORIES = ['registry.k8s.io', 'k8s.gcr.io'];

/** 1.33.4 of v1.33.4-eks-1 or v1.33.4+build. */
export const plainVersion = (text: string): string => /\d+\.\d+\.\d+/.exec(text)?.[0] ?? text;

export const isBefore = (a: string, b: string): boolean =>
  plainVersion(a).localeCompare(plainVersion(b), 'en', { numeric: true }) < 0;

/** `packages` has an old etcd and CoreDNS, so it is the source only of a cluster that runs just those. */
export function sourceFor({ version, etcdVersion, corednsImage = '' }: Found): ReleaseSource {
  const alike =
    versionsOf(version)?.patch.packages === plainVersion(version) &&
    etcdVersion === plainVersion(PACKAGES_VERSIONS.etcdTag) &&
    plainVersion(tagOf(corednsImage)) === PACKAGES_VERSIONS.coredns;
  return alike ? 'packages' : 'upstream';
}

export interface Versions {
  /** Where it is not the release's. */
  readonly etcdTag?: string;
  readonly imageRepository?: string;
}

function reviewNodes({ machines, version }: Found, subject: Subject, remarks: Remarks): void {
  const tags = machines.flatMap(({ reading, name }) => {
    const image = manifestOf(reading, 'kube-apiserver')?.image;
    return image ? [{ name, tag: tagOf(image) }] : [];
  });
  if (new Set(tags.map(({ tag }) => tag)).size > 1) {
    const each = tags.map(({ name, tag }) => `${tag} on ${name}`).join(', ');
    remarks.refuse(subject, `The API servers differ in version: ${each}.`, 'Finish the upgrade with kubeadm.');
  }
  const own = tags.find(({ tag }) => tag !== `v${plainVersion(version)}`);
  if (own) {
    const message = `The API server's image has the tag ${own.tag}. An update replaces it with the release's own build.`;
    remarks.warn(subject, message, "Adopt the cluster only if it can do without that vendor's build.");
  }
  for (const { name, node } of machines) {
    const runs = node && kubeletVersionOf(node);
    if (!runs || plainVersion(runs) === plainVersion(version)) continue;
    const message = `The kubelet of ${name} is at ${runs}, and the control plane at ${plainVersion(version)}.`;
    if (!versionsOf(runs) || minorOf(runs) > minorOf(version))
      remarks.refuse(machineSubject(name), message, "Bring it to the control plane's version with kubeadm.");
    else remarks.warn(machineSubject(name), message, "Nothing: its first update brings it to the cluster's version.");
  }
}

function etcdTagFor(found: Found, source: ReleaseSource, subject: Subject, remarks: Remarks): string | undefined {
  const usual = describeRelease(source, plainVersion(found.version)).etcdTag;
  const [tag = ''] = found.machines
    .flatMap(({ reading }) => manifestOf(reading, 'etcd') ?? [])
    .map(({ image }) => tagOf(image));
  const { etcdVersion: runs } = found;
  const message = `etcd is at ${runs}, and the ${source} release has ${plainVersion(usual)}.`;
  if (runs === plainVersion(usual)) return undefined;
  // Only upstream's registry has other tags, and an upgrade cannot lead from a later minor to the release's.
  if (source === 'upstream' && /^\d+\.\d+\.\d+-\d+$/.test(tag) && minorOf(runs) <= minorOf(usual)) return tag;
  if (minorOf(runs) === minorOf(usual))
    remarks.warn(subject, message, "Nothing, if etcd may be given the release's version by its first update.");
  else
    remarks.refuse(
      subject,
      message,
      'Bring etcd and Kubernetes to versions that kubeadm pairs, or try --release-source.',
    );
  return undefined;
}

/** Nothing if the version is not one that Slipway has. */
export function reviewVersions(
  found: Found,
  source: ReleaseSource,
  subject: Subject,
  remarks: Remarks,
): Versions | undefined {
  const version = plainVersion(found.version);
  const row = versionsOf(version);
  if (!row) {
    const range = `${SUPPORTED_MINORS[0]} to ${SUPPORTED_MINORS.at(-1)}`;
    remarks.refuse(
      subject,
      `It runs Kubernetes ${version}, and Slipway has ${range}.`,
      'Bring it into that range with kubeadm.',
    );
    return undefined;
  }
  if (source === 'packages' && row.patch.packages !== version) {
    remarks.refuse(subject, `The packages source has no Kubernetes ${version}.`, 'Use --release-source upstream.');
    return undefined;
  }
  reviewNodes(found, subject, remarks);
  const [first] = found.machines;
  // kubeadm's stored setting may be older than what runs.
  const runs = /^(.+)\/kube-apiserver[:@]/.exec(
    (first && manifestOf(first.reading, 'kube-apiserver')?.image) ?? '',
  )?.[1];
  const own = runs ?? found.kubeadm.imageRepository ?? '';
  const repository = DEFAULT_REPOSITORIES.includes(own) ? DEFAULT_REPOSITORIES[0] : own;
  const etcdTag = etcdTagFor(found, source, subject, remarks);
  return {
    ...(etcdTag && { etcdTag }),
    ...(repository &&
      repository !== describeRelease(source, version).imageRepository && { imageRepository: repository }),
  };
}
