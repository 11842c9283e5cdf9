import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parse } from 'yaml';
import type { KubeObject } from '../../src/kube/objects.ts';

export const CAPI_CORPUS = fileURLToPath(new URL('../../../shared/corpus/capi', import.meta.url));
export const CORE = 'cluster.x-k8s.io';
export const INFRASTRUCTURE = `infrastructure.${CORE}`;

/** A CRD that accepts anything. */
export function looseDefinition(
  group: string,
  kind: string,
  { scope = 'Namespaced', labels = {}, version = 'v1beta2' } = {},
): KubeObject {
  const plural = `${kind.toLowerCase().replace(/s$/, 'se').replace(/y$/, 'ie')}s`;
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.${group}`, labels },
    spec: {
      group,
      scope,
      names: { kind, plural },
      versions: [{ name: version, served: true, storage: true, schema, subresources: { status: {} } }],
    },
  };
}

/** Cluster API's own CRDs where the corpus has them, and loose ones of the same names otherwise. */
export function coreDefinitions(): KubeObject[] {
  const folder = join(CAPI_CORPUS, 'crds');
  const real = existsSync(folder)
    ? readdirSync(folder).map((file) => parse(readFileSync(join(folder, file), 'utf8')))
    : [];
  return ['Cluster', 'ClusterClass', 'MachineDeployment', 'MachineSet', 'Machine', 'MachinePool'].map(
    (kind) => real.find(({ spec }) => spec.names.kind === kind) ?? looseDefinition(CORE, kind),
  );
}

export const manifestOf = (objects: readonly object[]): string =>
  objects.map((object) => JSON.stringify(object)).join('\n---\n');

/** The text of a metadata.yaml, from a contract for each series: `{ '1.2': 'v1beta2' }`. */
export const metadataOf = (contracts: Record<string, string>): string =>
  JSON.stringify({
    apiVersion: `clusterctl.${CORE}/v1alpha3`,
    kind: 'Metadata',
    releaseSeries: Object.entries(contracts).map(([series, contract]) => {
      const [major, minor] = series.split('.').map(Number);
      return { major, minor, contract };
    }),
  });

/** Puts one release in a local repository, and returns the provider's url. */
export function writeRelease(
  base: string,
  label: string,
  version: string,
  files: Record<string, string | Buffer>,
): string {
  const folder = join(base, label, version);
  mkdirSync(folder, { recursive: true });
  const metadata = metadataOf({ [version.slice(1).split('.', 2).join('.')]: 'v1beta2' });
  for (const [name, text] of Object.entries({ 'metadata.yaml': metadata, ...files }))
    writeFileSync(join(folder, name), text);
  return join(base, label, 'latest', 'components.yaml');
}
