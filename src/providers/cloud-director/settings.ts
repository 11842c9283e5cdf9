import { credential, optionalCredential } from '../../guest/credentials.ts';
import { SlipwayError } from '../../model/error.ts';
import type { Finding, Subject } from '../../model/finding.ts';
import type { ClusterSpec } from '../../spec/schema.ts';
import type { ProviderContext } from '../provider.ts';

export const FIELD = 'spec.provider.cloudDirector';
export const SUBJECT: Subject = { kind: 'Provider', name: 'Cloud Director' };

export type Settings = NonNullable<ClusterSpec['provider']['cloudDirector']>;
export type Login = { readonly apiToken: string } | { readonly username: string; readonly password: string };

export const settingsOf = ({ cluster }: Pick<ProviderContext, 'cluster'>): Settings =>
  cluster.spec.provider.cloudDirector ?? {};

export const fault = (code: Uppercase<string>, message: string, fix: string, subject: Subject = SUBJECT): Finding => ({
  code,
  severity: 'error',
  subject,
  message,
  fix,
});

export const warning = (...parts: Parameters<typeof fault>): Finding => ({ ...fault(...parts), severity: 'warning' });

export const failure = (finding: Finding): SlipwayError => new SlipwayError(finding.message, finding);

const VARIABLES = { server: 'VCD_URL', org: 'VCD_ORG', vdc: 'VCD_VDC' } as const;
export const PLACE = ['server', 'org', 'vdc'] as const;

/** What the environment said when the cluster was made holds, so that another shell cannot point at another site. */
export function placeOf(context: ProviderContext, key: keyof typeof VARIABLES): string {
  const value = settingsOf(context)[key] ?? context.recall(`place/${key}`) ?? context.env[VARIABLES[key]];
  if (value) return value;
  const message = `Neither ${FIELD}.${key} nor $${VARIABLES[key]} is set.`;
  throw failure(fault('PROVIDER_SETTING_MISSING', message, 'Set one of them.'));
}

/** A host, or any URL of the site: other tools keep it with `/api` or `/tenant/ORG` at its end. */
export function originOf(server: string): string {
  const url = server.includes('://') ? server : `https://${server}`;
  if (URL.canParse(url) && new URL(url).protocol === 'https:') return new URL(url).origin;
  const message = 'The address of Cloud Director is neither a host nor an https:// URL.';
  throw failure(fault('PROVIDER_ADDRESS_INVALID', message, `Correct ${FIELD}.server, or $VCD_URL.`));
}

export async function loginOf(context: ProviderContext): Promise<Login> {
  const { apiToken, username, password } = settingsOf(context);
  // A user that the spec names goes before a token that happens to be in the environment.
  const token = apiToken || !(username || password) ? await optionalCredential(context, apiToken, 'VCD_API_TOKEN') : '';
  if (token) return { apiToken: token };
  return {
    username: await credential(context, username, 'VCD_USER'),
    password: await credential(context, password, 'VCD_PASSWORD'),
  };
}

export const vAppNameOf = (context: ProviderContext): string =>
  settingsOf(context).vApp ?? context.cluster.metadata.name;

/** What the cloud controller and the storage driver know the cluster by. The prefix tells them that it is no CSE entity. */
export const addonClusterId = ({ clusterId }: ProviderContext): string => `NO_RDE_${clusterId}`;
