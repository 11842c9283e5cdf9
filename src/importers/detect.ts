import type { YamlLimits } from '../util/yaml.ts';
import type { Format } from './importer.ts';

/** Templates carry whole add-ons in ConfigMaps, so they may be larger than a native spec. */
export const IMPORT_LIMITS: YamlLimits = { maxBytes: 8 * 2 ** 20, maxDepth: 100, maxAliasedValues: 50_000 };

export const TOOL_NAMES: Readonly<Record<Format, string>> = {
  eksa: 'EKS Anywhere',
  kubeone: 'KubeOne',
  capi: 'Cluster API',
  cse: 'CSE',
};

/** In order: the files of the first two may also hold objects of Cluster API. */
const GROUPS: readonly (readonly [Format, RegExp])[] = [
  ['eksa', /^anywhere\.eks\.amazonaws\.com\//],
  ['kubeone', /^(kubeone\.(k8c\.)?io|cluster\.k8s\.io)\//],
  ['capi', /^([a-z]+\.)?cluster\.x-k8s\.io\//],
  ['cse', /^cse\.vmware\.com\//],
];

const valuesOf = (text: string, key: string): string[] =>
  [...text.matchAll(new RegExp(`(?:^|[\\s{,])["']?${key}["']?[ \\t]*:\\s*["']?([^\\s"',}]*)`, 'gi'))].map(
    ([, value]) => value ?? '',
  );

/** Which tool a file is for, or undefined for a native spec. It looks at the text, since a template may not parse yet. */
export function detectFormat(whole: string): Format | undefined {
  const text = whole.replace(/^[ \t]*#.*$/gm, '');
  const versions = valuesOf(text, 'apiVersion');
  if (versions.some((version) => version.startsWith('slipway.dev/'))) return undefined;
  const found = GROUPS.find(([, group]) => versions.some((version) => group.test(version)));
  if (found) return found[0];
  if (valuesOf(text, 'kubeone_(?:hosts|api)').length > 0) return 'kubeone';
  const isCseKind = valuesOf(text, 'kind').some((kind) => /^(native|TKGm|TKG\+|TanzuKubernetesCluster)$/i.test(kind));
  return isCseKind && versions.length === 0 ? 'cse' : undefined;
}
