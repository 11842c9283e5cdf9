import type { Environment } from '../util/process.ts';
import type { Architecture, ReleaseSource } from './release.ts';

export interface ReleaseContext {
  readonly cacheDirectory: string;
  readonly env: Environment;
}

/** Base URLs that stand in for upstream's hosts and keep their paths. */
export interface Mirrors {
  /** For dl.k8s.io. */
  readonly kubernetes?: string | undefined;
  /** For github.com. */
  readonly github?: string | undefined;
  /** For get.helm.sh. */
  readonly helm?: string | undefined;
  /** A Debian archive, for the local provider's node image. */
  readonly apt?: string | undefined;
  /** By registry host, such as registry.k8s.io, or `*` for all others. A path in the URL is put before every repository's name. */
  readonly registries?: Readonly<Record<string, string>> | undefined;
}

export interface RegistryCredentials {
  readonly username: string;
  readonly password: string;
}

export interface ReleaseRequest {
  readonly source: ReleaseSource;
  /** A full version, as `resolveVersion` returns it. */
  readonly version: string;
  readonly architecture: Architecture;
  readonly nodeBase: boolean;
  /** Also get `upstream`'s kube-vip image, which lives on a registry that nothing else needs. */
  readonly kubeVip?: boolean | undefined;
  /** Cached parts that were made by another version table or recipe than this Slipway's are made anew. */
  readonly current?: boolean | undefined;
  readonly mirrors?: Mirrors | undefined;
  /** PEM certificates to trust beside the usual ones. */
  readonly ca?: string | undefined;
  /** Takes the place of the environment's HTTPS_PROXY and HTTP_PROXY. */
  readonly proxy?: string | undefined;
  /** By the host that is really asked, which is the mirror's when there is one. */
  readonly registryCredentials?: Readonly<Record<string, RegistryCredentials>> | undefined;
  /** Servers, as host or host:port, whose certificates the user has chosen not to verify. */
  readonly unverifiedHosts?: readonly string[] | undefined;
  /** Reads secrets. It is called only when something has to be fetched, so a cached release needs none. */
  readonly unlock?: ((env: Environment) => Promise<Unlocked>) | undefined;
}

export interface Unlocked {
  /** With the proxy to use. */
  readonly env: Environment;
  readonly registryCredentials: Readonly<Record<string, RegistryCredentials>>;
}

/** The request and the environment with which to go to the network. */
export async function unlocked(
  request: ReleaseRequest,
  env: Environment,
): Promise<{ request: ReleaseRequest; env: Environment }> {
  const found = await request.unlock?.(env);
  const registryCredentials = { ...found?.registryCredentials, ...request.registryCredentials };
  return { request: { ...request, registryCredentials }, env: found?.env ?? env };
}

/** Which of the requested parts the cache lacks. */
export interface Missing {
  readonly programs: boolean;
  readonly nodeBase: boolean;
  readonly kubeVip: boolean;
}
