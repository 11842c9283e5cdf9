import type { ProviderName } from './schema/providers/index.ts';

/** Each provider as a command line spells it, and as a spec does. Apart from the schema, which `--help` must not load. */
export const PROVIDER_KEYS = {
  local: 'local',
  ssh: 'ssh',
  vsphere: 'vsphere',
  'cloud-director': 'cloudDirector',
  metal: 'metal',
  openstack: 'openstack',
  azure: 'azure',
} as const satisfies Record<string, ProviderName>;

export type ProviderWord = keyof typeof PROVIDER_KEYS;
export const PROVIDER_WORDS = Object.keys(PROVIDER_KEYS) as ProviderWord[];
