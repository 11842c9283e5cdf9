import { PACKAGES_VERSIONS, UPSTREAM_VERSIONS } from '../spec/versions.ts';
import type { Entries } from './build.ts';
import { type Entry, entry } from './cache.ts';
import { describeRelease, hostArchitecture, tableRow } from './catalog.ts';
import { NODE_PACKAGES } from './release.ts';
import type { ReleaseRequest } from './request.ts';

/** Raise one of these when a change to the code should have `release build` make cached releases anew. */
export const REVISIONS = { packages: 3, upstream: 1, nodeRoot: 1 } as const;

export const AGE_VERSION = '1.2.1';

export const CNI_PLUGINS = ['bandwidth', 'bridge', 'host-local', 'loopback', 'portmap', 'ptp'] as const;
export const KUBERNETES_PROGRAMS = ['kubeadm', 'kubelet', 'kubectl'] as const;
export const CONTAINERD_PROGRAMS = ['containerd', 'containerd-shim-runc-v2', 'ctr'] as const;

/**
 * Mirrors play no part in the names: a mirror serves the same content. What an earlier Slipway stored under these names
 * is used as it is, so the names stay, and a field that the contents gain must be optional.
 */
export function entriesOf({ source, version, architecture, current }: Omit<ReleaseRequest, 'nodeBase'>): Entries {
  const part = <T>(name: string, ingredients: unknown): Entry<T> => ({
    ...entry<T>(name, ingredients),
    accepts: current ? undefined : 'any',
  });
  const upstream = source === 'upstream';
  const shared = upstream ? [UPSTREAM_VERSIONS, tableRow(version).containerd] : PACKAGES_VERSIONS;
  const recipe = [REVISIONS[source], shared, describeRelease(source, version)];
  return {
    contents: part(`${source}-${version}-${architecture}`, recipe),
    tools: part(`tools-${source}-${version}-${process.platform}-${hostArchitecture()}`, recipe),
    kubeVip: part(`kube-vip-${architecture}`, UPSTREAM_VERSIONS.kubeVipTag),
    age: part(`age-${source}-${architecture}`, upstream ? AGE_VERSION : 'age'),
    nodeBase: part(
      `node-${source}-${architecture}`,
      upstream ? UPSTREAM_VERSIONS.debianTag : [REVISIONS.nodeRoot, PACKAGES_VERSIONS.debianSuite, NODE_PACKAGES],
    ),
  };
}
