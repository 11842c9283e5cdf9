import { groupOf } from '../addons/kinds.ts';
import type { KubeObject } from '../kube/objects.ts';
import { refuseOnErrors } from '../model/error.ts';
import { variablesOf } from '../template/substitute.ts';
import { decodeText, fileError } from '../util/text.ts';
import { fillObjects, readObjects, withMetadata } from './manifest.ts';
import { labelOf, labelsOf } from './providers.ts';
import { type ProviderRelease, releaseFile } from './releases.ts';
import type { Repositories } from './repository.ts';
import { inNamespace, withImages } from './rewrite.ts';

export interface Components extends ProviderRelease {
  readonly namespace: string;
  readonly objects: readonly KubeObject[];
  readonly variables: readonly string[];
}

export interface ComponentOptions {
  readonly namespace?: string | undefined;
  /** Leaves the variables as they are. */
  readonly raw?: boolean | undefined;
}

export const isOfCertManager = ({ apiVersion }: KubeObject): boolean => groupOf(apiVersion) === 'cert-manager.io';
const rankOf = (object: KubeObject): number => (object.kind === 'Namespace' ? 0 : isOfCertManager(object) ? 1 : 2);

/** A provider's objects as they are installed: filled in, in their namespace, labelled, and with the user's images. */
export async function componentsOf(
  repositories: Repositories,
  release: ProviderRelease,
  options: ComponentOptions,
): Promise<Components> {
  const { config } = repositories;
  const source = await releaseFile(repositories, release, release.repository.componentsFile);
  const { file } = source;
  const { objects, findings } = options.raw ? readObjects(source) : fillObjects(source, config.variable);
  refuseOnErrors(findings, { badInput: true });
  const refuse = (problem: string, fix: string): Error =>
    fileError('PROVIDER_COMPONENTS', { file }, `The components of ${labelOf(release)} have ${problem}.`, fix);
  if (objects.length === 0) throw refuse('no objects', "Check the provider's url in clusterctl.yaml.");
  const [own, second] = objects.filter(({ kind }) => kind === 'Namespace');
  if (second) throw refuse('more than one Namespace', 'Use a release of the provider that has a single one.');
  const namespace = options.namespace ?? own?.metadata.name;
  if (namespace === undefined) throw refuse('no Namespace', 'Name one with --target-namespace.');
  const all = own ? objects : [{ apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace } }, ...objects];
  return {
    ...release,
    namespace,
    objects: inNamespace(withImages(all, labelOf(release), config.images), namespace)
      .map((object) => withMetadata(object, 'labels', labelsOf(release)))
      .toSorted((a, b) => rankOf(a) - rankOf(b)),
    variables: variablesOf(decodeText(source.bytes, file), file).map(({ name }) => name),
  };
}
