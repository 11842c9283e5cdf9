import { floatingAddress } from '../node/system/needs.ts';
import type { Unlocked } from '../release/request.ts';
import type { ReleaseRequest } from '../release/index.ts';
import type { Architecture } from '../release/release.ts';
import { providerName } from '../spec/groups.ts';
import type { ClusterSpec } from '../spec/schema.ts';
import type { ClusterRecord } from '../state/record.ts';
import type { Environment } from '../util/process.ts';
import { readCredential } from './secrets.ts';
import { specInForce } from './spec-in-force.ts';

type Wanted = Pick<ClusterRecord, 'cluster' | 'attachments' | 'version' | 'releaseSource' | 'infrastructure'>;
type Stored = Pick<Wanted, 'cluster' | 'attachments'>;

/** The release that a cluster needs, and the mirrors to fetch it from. */
export function releaseRequest(wanted: Wanted, architecture: Architecture): ReleaseRequest {
  const { spec } = wanted.cluster;
  return {
    source: wanted.releaseSource,
    version: wanted.version,
    architecture,
    nodeBase: providerName(spec) === 'local',
    kubeVip: floatingAddress(specInForce(wanted)) !== undefined,
    ...networkOf(wanted),
  };
}

/** How this computer reaches the spec's mirrors. Where both lists name a registry, `first` decides. */
export function networkOf(
  { cluster: { spec }, attachments }: Stored,
  first: 'release' | 'nodes' = 'release',
): Pick<ReleaseRequest, 'mirrors' | 'ca' | 'unverifiedHosts' | 'unlock'> {
  const { mirrors } = spec.registry;
  // As in containerd: a registry's first mirror is asked first, and an image may name a mirror itself.
  const forNodes = Object.fromEntries([
    ...mirrors.map(({ url }) => [new URL(url).host, new URL(url).origin]),
    ...mirrors.toReversed().map(({ registry, url }) => [registry, url]),
  ]);
  const forRelease = spec.release.mirrors?.registries;
  const registries =
    first === 'release' ? { ...forNodes, ...forRelease } : { ...(!forNodes['*'] && forRelease), ...forNodes };
  const ca = [spec.release, ...mirrors]
    .flatMap(({ caFile, ca: text }) =>
      caFile ? Buffer.from(attachments[caFile] ?? '', 'base64').toString() : (text ?? []),
    )
    .join('\n');
  return {
    mirrors: { ...spec.release.mirrors, registries },
    ...(ca && { ca }),
    unverifiedHosts: mirrors.filter((mirror) => mirror.insecureSkipVerify).map(({ url }) => new URL(url).host),
    unlock: (env) => unlock(spec, env),
  };
}

async function unlock(spec: ClusterSpec, env: Environment): Promise<Unlocked> {
  const logins = spec.registry.mirrors.map(async ({ url, username, password }) => {
    if (!username || !password) return [];
    const login = { username: await readCredential(username, env), password: await readCredential(password, env) };
    return [[new URL(url).host, login] as const];
  });
  const registryCredentials = Object.fromEntries((await Promise.all(logins)).flat());
  return { env: await withProxy(spec, env), registryCredentials };
}

/** The environment, with the machines' proxy unless it names one itself. */
export async function withProxy({ proxy }: ClusterSpec, env: Environment): Promise<Environment> {
  if (!proxy || ['http_proxy', 'https_proxy'].some((name) => env[name] || env[name.toUpperCase()])) return env;
  const [username, password] = await Promise.all(
    [proxy.username, proxy.password].map((reference) => reference && readCredential(reference, env)),
  );
  const withLogin = (text: string | undefined): string => {
    if (!text) return '';
    const url = new URL(text);
    if (username) url.username = encodeURIComponent(username);
    if (password) url.password = encodeURIComponent(password);
    return url.href;
  };
  const direct = ['localhost', '127.0.0.1', env['no_proxy'] || env['NO_PROXY'], ...(proxy.noProxy ?? [])];
  const variables = Object.entries({
    http_proxy: withLogin(proxy.http),
    https_proxy: withLogin(proxy.https ?? proxy.http),
    no_proxy: direct.filter(Boolean).join(','),
  }).filter(([, value]) => value);
  const upperCase = variables.map(([name, value]) => [name.toUpperCase(), value]);
  return { ...env, ...Object.fromEntries([...variables, ...upperCase]) };
}
