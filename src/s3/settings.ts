import { isIP } from 'node:net';
import { SlipwayError } from '../model/error.ts';
import type { Environment } from '../util/process.ts';
import { decodeText, fileError, quoted, readBounded } from '../util/text.ts';
import { type Profile, readProfile } from './profile.ts';

export interface S3Credentials {
  readonly accessKeyId: string;
  readonly secretAccessKey: string;
  readonly sessionToken?: string | undefined;
}

/** What a spec or a command line says. What it leaves out comes from AWS's variables, then from its shared files. */
export interface S3Settings {
  readonly endpoint?: string | undefined;
  readonly region?: string | undefined;
  readonly pathStyle?: boolean | undefined;
  /** Authorities to trust besides the usual ones, as PEM text or as the path of a file. */
  readonly ca?: string | undefined;
  readonly caFile?: string | undefined;
  readonly profile?: string | undefined;
  readonly credentials?: S3Credentials | undefined;
}

/** Everything settled. It can be passed as settings again. */
export interface S3Access {
  /** Nothing for AWS itself. */
  readonly endpoint: string | undefined;
  /** Nothing when it is left to the server to say. */
  readonly region: string | undefined;
  readonly pathStyle: boolean | undefined;
  readonly ca: string | undefined;
  readonly credentials: S3Credentials;
}

export const DEFAULT_REGION = 'us-east-1';
export const isRegion = (text: string): boolean => /^[\w-]{1,63}$/.test(text);

const invalid = (message: string, fix: string): SlipwayError =>
  new SlipwayError(message, { code: 'S3_SETTING_INVALID', fix, badInput: true });

const missing = (message: string, fix: string): SlipwayError =>
  new SlipwayError(message, { code: 'CREDENTIAL_MISSING', subject: { kind: 'Credential', name: 'S3' }, fix });

/** Reads only the environment and files: no instance metadata service is ever asked. */
export async function resolveAccess(given: S3Settings, env: Environment): Promise<S3Access> {
  const named = given.profile || env['AWS_PROFILE'] || undefined;
  const profile = await readProfile(named ?? 'default', env);
  if (named && !profile.found) {
    throw missing(
      `There is no AWS profile ${quoted(named)}.`,
      `Add it to ${profile.credentialsFile}, or correct the name (AWS_PROFILE).`,
    );
  }
  const variable = (...names: string[]): string | undefined => names.map((name) => env[name]?.trim()).find(Boolean);
  const setting = (...names: string[]): string | undefined =>
    names.map((name) => profile.settings.get(name)).find(Boolean);

  const endpoint =
    given.endpoint ?? variable('AWS_ENDPOINT_URL_S3', 'AWS_ENDPOINT_URL') ?? setting('s3.endpoint_url', 'endpoint_url');
  const region = given.region ?? variable('AWS_REGION', 'AWS_DEFAULT_REGION') ?? setting('region');
  if (region !== undefined && !isRegion(region)) {
    throw invalid(`${quoted(region)} is not the name of a region.`, 'Give one such as eu-central-1.');
  }
  const style = variable('AWS_S3_ADDRESSING_STYLE') ?? setting('s3.addressing_style') ?? 'auto';
  if (!['auto', 'path', 'virtual'].includes(style)) {
    throw invalid(`${quoted(style)} is not an addressing style of S3.`, 'Give path, virtual or auto.');
  }
  const caFile = given.caFile ?? variable('AWS_CA_BUNDLE') ?? setting('ca_bundle');
  return {
    endpoint: endpoint === undefined ? undefined : checkedEndpoint(endpoint),
    region,
    pathStyle: given.pathStyle ?? (style === 'auto' ? undefined : style === 'path'),
    ca: given.ca ?? (caFile === undefined ? undefined : await readAuthorities(caFile)),
    credentials: checkedCredentials(
      given.credentials ?? (given.profile ? undefined : fromVariables(env)) ?? fromProfile(profile, named),
    ),
  };
}

function checkedEndpoint(text: string): string {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url && /^https?:$/.test(url.protocol) && !/[@?#]/.test(text)) return url.href.replace(/\/+$/, '');
  throw invalid(
    'The S3 endpoint is not a plain https:// or http:// URL.',
    'Write it as https://HOST[:PORT], with no credentials, in the spec or in AWS_ENDPOINT_URL.',
  );
}

async function readAuthorities(file: string): Promise<string> {
  const text = decodeText(await readBounded(file, 4 * 2 ** 20), file);
  if (text.includes('-----BEGIN CERTIFICATE-----')) return text;
  throw fileError('S3_SETTING_INVALID', { file }, `${file} holds no certificate.`, "Give the S3 server's CA as PEM.");
}

function fromVariables(env: Environment): S3Credentials | undefined {
  const { AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: secretAccessKey } = env;
  if (accessKeyId && secretAccessKey) return { accessKeyId, secretAccessKey, sessionToken: env['AWS_SESSION_TOKEN'] };
  if (!accessKeyId && !secretAccessKey) return undefined;
  const absent = accessKeyId ? 'AWS_SECRET_ACCESS_KEY' : 'AWS_ACCESS_KEY_ID';
  throw missing(`The environment variable ${absent} is not set, but its partner is.`, 'Export both, or neither.');
}

function fromProfile({ settings, credentialsFile }: Profile, name: string | undefined): S3Credentials {
  const [accessKeyId, secretAccessKey] = [settings.get('aws_access_key_id'), settings.get('aws_secret_access_key')];
  const indirect = ['role_arn', 'sso_session', 'sso_start_url', 'credential_process'].find((key) => settings.has(key));
  if (accessKeyId && secretAccessKey && indirect !== 'role_arn') {
    return { accessKeyId, secretAccessKey, sessionToken: settings.get('aws_session_token') };
  }
  if (indirect) {
    throw missing(
      `The AWS profile ${quoted(name ?? 'default')} gets its credentials through ${indirect}, which Slipway does not follow.`,
      'Export them first: eval "$(aws configure export-credentials --format env)"',
    );
  }
  throw missing(
    'There are no credentials for S3.',
    `Export AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or put them in ${credentialsFile}.`,
  );
}

/** They go into headers, and a library's complaint about a header would quote them. */
function checkedCredentials(given: S3Credentials): S3Credentials {
  const credentials = {
    accessKeyId: given.accessKeyId.trim(),
    secretAccessKey: given.secretAccessKey.trim(),
    sessionToken: given.sessionToken?.trim() || undefined,
  };
  if (/^[!-~]+$/.test(credentials.accessKeyId) && /^[!-~]*$/.test(credentials.sessionToken ?? '')) return credentials;
  throw invalid('The S3 access key or session token has spaces or unusual characters in it.', 'Copy it again.');
}

/** The URL to which a key is appended. It ends in a slash. */
export function bucketUrl(bucket: string, access: Pick<S3Access, 'endpoint' | 'region' | 'pathStyle'>): string {
  const { endpoint, region = DEFAULT_REGION } = access;
  const url = new URL(endpoint ?? `https://s3.${region}.amazonaws.com${region.startsWith('cn-') ? '.cn' : ''}`);
  const base = url.pathname.replace(/\/$/, '');
  // A name with dots would not match the server's wildcard certificate.
  const pathStyle = access.pathStyle ?? (endpoint !== undefined || !/^[a-z0-9-]{3,63}$/.test(bucket));
  return pathStyle || isIP(url.hostname.replace(/^\[|\]$/g, ''))
    ? `${url.origin}${base}/${bucket}/`
    : `${url.protocol}//${bucket}.${url.host}${base}/`;
}
