import { credential } from '../../guest/credentials.ts';
import { SlipwayError } from '../../model/error.ts';
import type { Finding, Severity, Subject } from '../../model/finding.ts';
import type { ClusterSpec } from '../../spec/schema.ts';
import type { ProviderContext } from '../provider.ts';

export type Settings = NonNullable<ClusterSpec['provider']['vsphere']>;

export const FIELD = 'spec.provider.vsphere';
export const SUBJECT: Subject = { kind: 'Provider', name: 'vsphere' };

export const settingsOf = ({ cluster }: ProviderContext): Settings => cluster.spec.provider.vsphere ?? {};
export const wantsCsi = (context: ProviderContext): boolean => settingsOf(context).csi?.enabled !== false;

export const finding = (
  code: Uppercase<string>,
  message: string,
  fix: string,
  severity: Severity = 'error',
): Finding => ({
  code,
  severity,
  subject: SUBJECT,
  message,
  fix,
});

/** The vCenter's origin. People also write it as the URL of its API. */
export function serverOf(context: ProviderContext): URL {
  const given = (settingsOf(context).server ?? context.env['VSPHERE_SERVER'] ?? '').trim();
  const text = given.includes('://') ? given : `https://${given}`;
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url?.protocol === 'https:' && !url.username && /^\/(sdk\/?)?$/.test(url.pathname)) return new URL(url.origin);
  throw new SlipwayError(
    given ? "The vCenter's address is not a host, or a host and a port." : 'No vCenter is named.',
    {
      code: given ? 'PROVIDER_ADDRESS_INVALID' : 'VSPHERE_SERVER_MISSING',
      subject: SUBJECT,
      fix: `Set ${FIELD}.server or $VSPHERE_SERVER, as in vcenter.example.com.`,
    },
  );
}

export async function loginOf(context: ProviderContext): Promise<{ user: string; password: string }> {
  const { username, password } = settingsOf(context);
  return {
    user: await credential(context, username, 'VSPHERE_USERNAME'),
    password: await credential(context, password, 'VSPHERE_PASSWORD'),
  };
}
