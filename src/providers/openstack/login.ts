import type { Tls } from '../../guest/http.ts';
import { expandHome, readText } from '../../host/ssh/files.ts';
import type { SlipwayError } from '../../model/error.ts';
import type { ClusterSpec, SecretRef } from '../../spec/schema.ts';
import { allowedPath } from '../../util/confined.ts';
import type { Environment } from '../../util/process.ts';
import { quoted } from '../../util/text.ts';
import { type Layer, readCloud } from './clouds-file.ts';
import { failure } from './names.ts';

export type Settings = NonNullable<ClusterSpec['provider']['openstack']>;

/** Keystone takes either. */
export type Reference = { readonly id: string } | { readonly name: string };

/** A user or a project. */
export type User = { readonly id: string } | { readonly name: string; readonly domain: Reference };

export type Credential =
  | { readonly method: 'password'; readonly user: User; readonly secret: string; readonly project: User }
  | {
      readonly method: 'application_credential';
      readonly credential: { readonly id: string } | { readonly name: string; readonly user: User };
      readonly secret: string;
    };

export interface Login {
  /** Ends in `/v3`. */
  readonly authUrl: string;
  readonly credential: Credential;
  /** The project that the spec asks for, which an application credential must then belong to. */
  readonly project?: string;
  readonly region?: string;
  readonly interface: string;
  /** URLs that stand in for the catalog's, by the type of service with "_" for "-". */
  readonly overrides: Readonly<Record<string, string>>;
  readonly tls: Tls;
}

export interface Sources {
  readonly settings: Settings;
  /** The spec's CA as PEM text. */
  readonly ca: string | undefined;
  readonly env: Environment;
  secret(reference: SecretRef): Promise<string>;
}

const MAX_PEM_BYTES = 2 ** 20;
const METHODS = ['password', 'v3password', 'applicationcredential', 'v3applicationcredential'];

const isId = (text: string): boolean => /^[0-9a-f]{32}$|^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/.test(text);

const missing = (what: string, field: string, variable: string): SlipwayError =>
  failure(
    'CREDENTIAL_MISSING',
    `OpenStack's ${what} is not given.`,
    `Set provider.openstack.${field}, export ${variable}, or name an entry of clouds.yaml that has it in provider.openstack.cloud.`,
  );

async function specLayer({ settings, secret }: Sources): Promise<Layer> {
  const read = async (reference: SecretRef | undefined): Promise<string | undefined> => reference && secret(reference);
  const { project, domain } = settings;
  return {
    auth_url: settings.authUrl,
    region_name: settings.region,
    [project && isId(project) ? 'project_id' : 'project_name']: project,
    [domain && isId(domain) ? 'domain_id' : 'domain_name']: domain,
    username: await read(settings.username),
    password: await read(settings.password),
    application_credential_id: await read(settings.applicationCredentialId),
    application_credential_secret: await read(settings.applicationCredentialSecret),
    insecure: settings.insecureSkipVerify?.toString(),
  };
}

const environmentLayer = (env: Environment): Layer =>
  Object.fromEntries(
    Object.entries(env).flatMap(([name, value]) =>
      name.startsWith('OS_') ? [[name.slice(3).toLowerCase(), value]] : [],
    ),
  );

/** The first of these keys in the first layer that has any, so that an id below never beats a name above. */
function pick(layers: readonly Layer[], ...keys: string[]): { key: string; value: string; layer: Layer } | undefined {
  for (const layer of layers) {
    for (const key of keys) {
      const value = layer[key];
      if (value) return { key, value, layer };
    }
  }
  return undefined;
}

function referenceIn(layers: readonly Layer[], ...keys: string[]): Reference | undefined {
  const found = pick(layers, ...keys);
  return found && (/_id$|^default_domain$/.test(found.key) ? { id: found.value } : { name: found.value });
}

function credentialOf(layers: readonly Layer[]): Credential {
  const domainOf = (own: string, other: string): Reference => {
    const keys = [`${own}_domain`, 'domain', `${other}_domain`].flatMap((key) => [`${key}_id`, `${key}_name`]);
    return referenceIn(layers, ...keys, 'default_domain') ?? { id: 'default' };
  };
  const userOf = (): User => {
    const user = referenceIn(layers, 'user_id', 'username');
    if (!user) throw missing('user or application credential', 'username', 'OS_USERNAME');
    return 'id' in user ? user : { ...user, domain: domainOf('user', 'project') };
  };
  const who = pick(layers, 'application_credential_id', 'application_credential_name', 'user_id', 'username');
  const type = (who ? who.layer.auth_type : pick(layers, 'auth_type')?.value)?.toLowerCase();
  if (type && !METHODS.includes(type)) {
    throw failure(
      'AUTH_TYPE_UNSUPPORTED',
      `The auth_type is ${quoted(type)}, and Slipway logs in only with a password or an application credential.`,
      'Make an application credential with `openstack application credential create slipway`, and use that.',
    );
  }
  if (who?.key.startsWith('application') && !type?.endsWith('password')) {
    const secret = pick(layers, 'application_credential_secret')?.value;
    if (!secret)
      throw missing('application credential secret', 'applicationCredentialSecret', 'OS_APPLICATION_CREDENTIAL_SECRET');
    const credential = who.key.endsWith('_id') ? { id: who.value } : { name: who.value, user: userOf() };
    return { method: 'application_credential', credential, secret };
  }
  const user = userOf();
  const secret = pick(layers, 'password')?.value;
  if (!secret) throw missing('password', 'password', 'OS_PASSWORD');
  const project = referenceIn(layers, 'project_id', 'project_name', 'tenant_id', 'tenant_name');
  if (!project) throw missing('project', 'project', 'OS_PROJECT_NAME');
  const scope = 'id' in project ? project : { ...project, domain: domainOf('project', 'user') };
  return { method: 'password', user, secret, project: scope };
}

function webUrlOf(text: string): URL | undefined {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  return url && /^https?:$/.test(url.protocol) && !url.username && !url.password ? url : undefined;
}

function overridesIn(layers: readonly Layer[]): Record<string, string> {
  const entries = layers.toReversed().flatMap((layer) => Object.entries(layer));
  return Object.fromEntries(
    entries.flatMap(([key, value]) => {
      const type = /^(\w+)_endpoint_override$/.exec(key)?.[1];
      if (!type || !value) return [];
      if (webUrlOf(value)) return [[type, value]];
      throw failure(
        'PROVIDER_ADDRESS_INVALID',
        `${key} is not an http or https URL without a login in it.`,
        `Correct it in clouds.yaml, or as OS_${key.toUpperCase()}.`,
      );
    }),
  );
}

function authUrlOf(text: string | undefined): string {
  if (!text) throw missing('Keystone URL', 'authUrl', 'OS_AUTH_URL');
  const url = webUrlOf(text);
  if (!url) {
    throw failure(
      'AUTH_URL_INVALID',
      "Keystone's URL is not an http or https URL without a login in it.",
      'Correct provider.openstack.authUrl, auth_url or OS_AUTH_URL. It looks like https://cloud.example.com:5000/v3.',
    );
  }
  return `${url.origin}${url.pathname.replace(/(\/v3|\/v2\.0)?\/*$/, '')}/v3`;
}

/** The spec comes first, then the entry of `clouds.yaml`, then the `OS_*` variables. */
export async function loginOf(sources: Sources): Promise<Login> {
  const { settings, env } = sources;
  const cloud = settings.cloud ?? env.OS_CLOUD;
  if (!cloud && settings.cloudsFile) throw missing('entry of cloudsFile', 'cloud', 'OS_CLOUD');
  const layers = [
    await specLayer(sources),
    cloud ? await readCloud(cloud, settings.cloudsFile, env) : {},
    environmentLayer(env),
  ];
  const pem = async (key: string): Promise<string | undefined> => {
    const file = pick(layers, key)?.value;
    return file && readText(allowedPath(env, expandHome(file, env.HOME ?? '~')), MAX_PEM_BYTES);
  };
  const trust = pick(layers, 'insecure', 'verify');
  const insecure = (trust?.key === 'verify' ? /^(false|no|off|0)$/i : /^(true|yes|on|1)$/i).test(trust?.value ?? '');
  const cert = await pem('cert');
  // The key may be in the certificate's file.
  const client = cert ? { cert, key: (await pem('key')) ?? cert } : undefined;
  const region = pick(layers, 'region_name')?.value;
  const authUrl = pick(layers, 'auth_url')?.value;
  return {
    // A public cloud's profile may have one URL for all its regions.
    authUrl: authUrlOf(region ? authUrl?.replaceAll('{region_name}', region) : authUrl),
    credential: credentialOf(layers),
    project: settings.project,
    region,
    interface: (pick(layers, 'interface', 'endpoint_type')?.value ?? 'public').replace(/URL$/, ''),
    overrides: overridesIn(layers),
    tls: { ca: sources.ca ?? (await pem('cacert')), client, insecureSkipVerify: insecure },
  };
}
