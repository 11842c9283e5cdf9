import { SlipwayError } from '../model/error.ts';
import {
  type MinorVersions,
  PACKAGES_VERSIONS,
  SUPPORTED_MINORS,
  UPSTREAM_VERSIONS,
  versionsOf,
} from '../spec/versions.ts';
import { type Environment, findProgram } from '../util/process.ts';
import type { Architecture, ImageName, ReleaseSource } from './release.ts';

export const PACKAGES_REPOSITORY = 'packages.slipway.invalid';
export const DEBIAN_IMAGE = `docker.io/library/debian:${UPSTREAM_VERSIONS.debianTag}`;
export const KUBE_VIP_IMAGE = `ghcr.io/kube-vip/kube-vip:${UPSTREAM_VERSIONS.kubeVipTag}`;

export interface ReleaseDescription {
  readonly imageRepository: string;
  readonly etcdTag: string;
  readonly corednsTag: string;
  readonly references: Readonly<Record<ImageName, string>>;
}

/** The images whose tags come from the version table, and so may be others in another Slipway. */
export const TAGGED_IMAGES = ['etcd', 'coredns', 'pause', 'probe'] as const;
export type ImageTags = Partial<Record<(typeof TAGGED_IMAGES)[number], string>>;

export const tagsOf = (references: Readonly<Partial<Record<string, string>>>): ImageTags =>
  Object.fromEntries(
    TAGGED_IMAGES.flatMap((name) => {
      const tag = references[name]?.split(':').at(-1);
      return tag === undefined ? [] : [[name, tag]];
    }),
  );

export const hostArchitecture = (): Architecture => (process.arch === 'arm64' ? 'arm64' : 'amd64');

/** `forLocal` is also true for `release build`. */
export const defaultSource = (forLocal: boolean, env: Environment): ReleaseSource =>
  forLocal && process.platform === 'linux' && findProgram('micromamba', env) ? 'packages' : 'upstream';

/** One version per minor, oldest first. `upstream` also takes any other patch of those minors. */
export const defaultVersions = (source: ReleaseSource): string[] =>
  SUPPORTED_MINORS.flatMap((minor) => versionsOf(minor)?.patch[source] ?? []);

/** The full version that a source gives for "1.34", "v1.34.3" or no wish at all. */
export function resolveVersion(source: ReleaseSource, wanted?: string): string {
  const choices = defaultVersions(source);
  const version = wanted?.trim().replace(/^v/, '') ?? choices.at(-1) ?? '';
  const row = /^1\.\d+(\.(0|[1-9]\d{0,2}))?$/.test(version) ? versionsOf(version) : undefined;
  const patch = row?.patch[source];
  if (patch && SUPPORTED_MINORS.includes(version)) return patch;
  if (patch && (source === 'upstream' || patch === version)) return version;
  if (!row) throw unsupported(version, choices);
  throw new SlipwayError(`The packages source has no Kubernetes ${version}. It has ${choices.join(', ')}.`, {
    code: 'VERSION_UNAVAILABLE',
    subject: { kind: 'Release', name: version },
    fix: 'Choose one of those, or take the release from upstream with --release-source upstream.',
    badInput: true,
  });
}

const unsupported = (version: string, choices: readonly string[]): SlipwayError =>
  new SlipwayError(`${JSON.stringify(version)} is not a supported Kubernetes version.`, {
    code: 'VERSION_UNSUPPORTED',
    fix: `Choose one of ${choices.join(', ')}, or just its minor, such as "1.34".`,
    badInput: true,
  });

export function tableRow(version: string): MinorVersions {
  const row = versionsOf(version);
  if (!row) throw unsupported(version, defaultVersions('upstream'));
  return row;
}

/** The names that a release's images will have. `tags` take the place of the table's. */
export function describeRelease(source: ReleaseSource, version: string, tags: ImageTags = {}): ReleaseDescription {
  const row = tableRow(version);
  const upstream = source === 'upstream';
  const imageRepository = upstream ? 'registry.k8s.io' : PACKAGES_REPOSITORY;
  const etcdTag = tags.etcd ?? (upstream ? row.etcdTag : PACKAGES_VERSIONS.etcdTag);
  const corednsTag = tags.coredns ?? (upstream ? row.corednsTag : `v${PACKAGES_VERSIONS.coredns}`);
  const component = (name: string): string => `${imageRepository}/${name}:v${version}`;
  return {
    imageRepository,
    etcdTag,
    corednsTag,
    references: {
      'kube-apiserver': component('kube-apiserver'),
      'kube-controller-manager': component('kube-controller-manager'),
      'kube-scheduler': component('kube-scheduler'),
      'kube-proxy': component('kube-proxy'),
      etcd: `${imageRepository}/etcd:${etcdTag}`,
      // kubeadm adds the extra folder only under its default repository.
      coredns: `${imageRepository}/${upstream ? 'coredns/' : ''}coredns:${corednsTag}`,
      pause: `${imageRepository}/pause:${tags.pause ?? row.pauseTag}`,
      probe: upstream
        ? `docker.io/library/busybox:${tags.probe ?? UPSTREAM_VERSIONS.busyboxTag}`
        : `${imageRepository}/probe:${tags.probe ?? 1}`,
    },
  };
}
