import { usageError } from '../model/error.ts';
import type { Subject } from '../model/finding.ts';
import { DNS_LABEL } from '../spec/schema/fields.ts';
import { quoted } from '../util/text.ts';

/** The kinds of provider in the order of installation, each with the word that its flag and its label use. */
export const PROVIDER_TYPES = {
  CoreProvider: 'core',
  BootstrapProvider: 'bootstrap',
  ControlPlaneProvider: 'control-plane',
  InfrastructureProvider: 'infrastructure',
  IPAMProvider: 'ipam',
  RuntimeExtensionProvider: 'runtime-extension',
  AddonProvider: 'addon',
} as const;

export type ProviderType = keyof typeof PROVIDER_TYPES;

export interface ProviderName {
  readonly name: string;
  readonly type: ProviderType;
}

export interface ProviderChoice extends ProviderName {
  readonly version?: string | undefined;
}

export interface ProviderSource extends ProviderName {
  readonly url: string;
}

export const CORE: ProviderName = { name: 'cluster-api', type: 'CoreProvider' };
export const CLUSTERCTL = 'clusterctl.cluster.x-k8s.io';
export const PROVIDER_LABEL = 'cluster.x-k8s.io/provider';

export const labelOf = ({ name, type }: ProviderName): string =>
  type === 'CoreProvider' ? name : `${PROVIDER_TYPES[type]}-${name}`;

export const labelsOf = (provider: ProviderName): Record<string, string> => ({
  [CLUSTERCTL]: '',
  [PROVIDER_LABEL]: labelOf(provider),
});

export const providerSubject = (provider: ProviderName): Subject => ({ kind: 'Provider', name: labelOf(provider) });
export const isSame = (a: ProviderName, b: ProviderName): boolean => a.name === b.name && a.type === b.type;

export const byInstallOrder = (a: ProviderName, b: ProviderName): number =>
  Object.keys(PROVIDER_TYPES).indexOf(a.type) - Object.keys(PROVIDER_TYPES).indexOf(b.type);

/** Reads `name[:version]`. */
export function parseChoice(text: string, type: ProviderType): ProviderChoice {
  const [written = '', version, ...rest] = text.split(':');
  const name = written.toLowerCase();
  if (DNS_LABEL.test(name) && rest.length === 0 && (version === undefined || /^\w[\w.+-]*$/.test(version))) {
    return { name, type, version: version === 'latest' ? undefined : version };
  }
  throw usageError(
    `--${PROVIDER_TYPES[type]} cannot be ${quoted(text)}.`,
    'Write NAME or NAME:VERSION, as in vsphere:v1.14.0.',
  );
}

export function checkNamespace(name: string): string {
  if (DNS_LABEL.test(name)) return name;
  throw usageError(
    `${quoted(name)} is not the name of a namespace.`,
    'Use at most 63 lower-case letters, digits and "-".',
  );
}
