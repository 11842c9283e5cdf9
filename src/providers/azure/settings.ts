import { SlipwayError } from '../../model/error.ts';
import type { Finding, Subject } from '../../model/finding.ts';
import type { ClusterSpec } from '../../spec/schema.ts';
import { fingerprint } from '../../util/fingerprint.ts';
import { didYouMean } from '../../util/suggest.ts';
import type { ProviderContext } from '../provider.ts';

export type AzureSpec = NonNullable<ClusterSpec['provider']['azure']>;

export const AZURE: Subject = { kind: 'Provider', name: 'azure' };
export const FIELD = 'spec.provider.azure';

export interface Cloud {
  readonly name: string;
  readonly management: string;
  readonly authority: string;
  /** The authority is not one of Microsoft's, which therefore cannot vouch for it. */
  readonly privateAuthority: boolean;
}

const CLOUDS: Readonly<Record<string, readonly [management: string, authority: string]>> = {
  AzurePublicCloud: ['https://management.azure.com', 'https://login.microsoftonline.com'],
  AzureUSGovernmentCloud: ['https://management.usgovcloudapi.net', 'https://login.microsoftonline.us'],
  AzureChinaCloud: ['https://management.chinacloudapi.cn', 'https://login.chinacloudapi.cn'],
};

/** Where the cluster is. */
export interface Settings {
  readonly spec: AzureSpec;
  readonly cloud: Cloud;
  readonly subscription: string;
  readonly location: string;
  readonly group: string;
}

export const error = (code: Finding['code'], message: string, fix: string, subject: Subject = AZURE): Finding => ({
  code,
  severity: 'error',
  subject,
  message,
  fix,
});

export const warning = (...parts: Parameters<typeof error>): Finding => ({ ...error(...parts), severity: 'warning' });

/** Azure shows "West Europe" and takes "westeurope". */
export const regionName = (text: string): string => text.toLowerCase().replaceAll(' ', '');

const GUID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/i;
const PLACE = 'azure/place';

/** What cannot change once something has been made, by the names of its fields. */
function placeOf({ spec, cloud, subscription, location, group }: Settings): Record<string, string> {
  const { network, networkResourceGroup, networkRange, controlPlaneSubnet, workerSubnet, loadBalancer, bastion } = spec;
  const shape = { network, networkResourceGroup, networkRange, controlPlaneSubnet, workerSubnet };
  return {
    environment: cloud.name,
    subscriptionId: subscription,
    location,
    resourceGroup: group,
    'loadBalancer.internal': String(loadBalancer?.internal ?? false),
    bastion: String(bastion !== undefined),
    ...Object.fromEntries(Object.entries(shape).map(([field, value]) => [field, fingerprint(value)])),
  };
}

const storedPlace = (context: ProviderContext): Record<string, string> => JSON.parse(context.recall(PLACE) || '{}');

function cloudOf({ env }: ProviderContext, spec: AzureSpec, findings: Finding[]): Cloud {
  const names = Object.keys(CLOUDS);
  const asked = spec.environment ?? 'AzurePublicCloud';
  const name = names.find((each) => each.toLowerCase() === asked.toLowerCase()) ?? '';
  if (!name) {
    const fix = `${didYouMean(asked, names)}Use one of: ${names.join(', ')}.`;
    findings.push(error('PROVIDER_SETTING_INVALID', `${FIELD}.environment "${asked}" is not a cloud of Azure.`, fix));
  }
  const override = (variable: string): string | undefined => {
    const url = env[variable]?.trim().replace(/\/+$/, '');
    if (url && !(URL.canParse(url) && url.startsWith('https://')))
      findings.push(error('PROVIDER_SETTING_INVALID', `$${variable} is not an https URL.`, 'Correct it or unset it.'));
    return url || undefined;
  };
  const [usualManagement = '', usualAuthority = ''] = CLOUDS[name] ?? [];
  const authority = override('AZURE_AUTHORITY_HOST') ?? usualAuthority;
  return {
    name,
    management: override('AZURE_RESOURCE_MANAGER_ENDPOINT') ?? usualManagement,
    authority,
    privateAuthority: !Object.values(CLOUDS).some(([, known]) => known === authority),
  };
}

/** Throws all that is missing or malformed at once. */
export function settingsOf(context: ProviderContext): Settings {
  const { cluster, env } = context;
  const spec = cluster.spec.provider.azure ?? {};
  const findings: Finding[] = [];
  const required = (field: 'subscriptionId' | 'location', variable: string): string => {
    const value = spec[field] || storedPlace(context)[field] || env[variable]?.trim();
    if (value) return value;
    findings.push(error('PROVIDER_SETTING_MISSING', `${FIELD}.${field} is not set.`, `Set it, or export ${variable}.`));
    return '';
  };
  const subscription = required('subscriptionId', 'AZURE_SUBSCRIPTION_ID');
  const location = regionName(required('location', 'AZURE_LOCATION'));
  if (subscription && !GUID.test(subscription)) {
    const fix = 'Give the id that `az account show --query id` prints, and not the name.';
    findings.push(error('PROVIDER_SETTING_INVALID', `"${subscription}" is not the id of a subscription.`, fix));
  }
  const cloud = cloudOf(context, spec, findings);
  const [first] = findings;
  if (first) throw new SlipwayError(first.message, { ...first, findings });
  return { spec, cloud, subscription, location, group: spec.resourceGroup ?? cluster.metadata.name };
}

/** Neither an edit nor another shell's variables must make the cluster look gone. */
export async function pinSettings(context: ProviderContext, settings: Settings): Promise<void> {
  if (!context.recall(PLACE)) await context.remember(PLACE, JSON.stringify(placeOf(settings)));
}

export function checkPinned(context: ProviderContext, settings: Settings): Finding[] {
  const now = placeOf(settings);
  const fix = 'Undo the edit, or delete the cluster and create it anew.';
  return Object.entries(storedPlace(context))
    .filter(([field, value]) => now[field]?.toLowerCase() !== value.toLowerCase())
    .map(([field]) => error('FIELD_IMMUTABLE', `${FIELD}.${field} cannot change: the network was made with it.`, fix));
}
