import { posix } from 'node:path';
import { UPSTREAM_VERSIONS } from '../../spec/versions.ts';
import { tableRow } from '../catalog.ts';
import { AGE_VERSION } from '../entries.ts';
import type { Mirrors } from '../request.ts';
import { type Http, smallBody, unexpectedAnswer } from './http.ts';

/** A published file and the file that holds its SHA-256. */
export interface Download {
  /** Below the site or its mirror. */
  readonly path: string;
  readonly url: URL;
  readonly checksum: URL;
  /** Stands in for a checksum file that its makers do not publish. */
  readonly sha256?: string | undefined;
}

export interface Downloads {
  kubernetes(program: string): Download;
  readonly containerd: Download;
  readonly runc: Download;
  readonly cni: Download;
  readonly helm: Download;
  readonly age: Download;
}

/** Of AGE_VERSION's archives. */
const AGE_SHA256: Readonly<Record<string, string>> = {
  'linux-amd64': '7df45a6cc87d4da11cc03a539a7470c15b1041ab2b396af088fe9990f7c79d50',
  'linux-arm64': '57fd79a7ece5fe501f351b9dd51a82fbee1ea8db65a8839db17f5c080245e99f',
};

/** Where upstream publishes a version's programs for one platform. */
export function downloadsOf(version: string, os: string, architecture: string, mirrors: Mirrors = {}): Downloads {
  const { kubernetes = 'https://dl.k8s.io', github = 'https://github.com', helm = 'https://get.helm.sh' } = mirrors;
  const at = (base: string, path: string, checksum: string): Download => {
    const url = new URL(`${base.replace(/\/+$/, '')}/${path}`);
    return { path, url, checksum: new URL(checksum.replace('*', posix.basename(path)), url) };
  };
  const asset = (repository: string, tag: string, file: string, checksum: string): Download =>
    at(github, `${repository}/releases/download/v${tag}/${file}`, checksum);
  const { containerd } = tableRow(version);
  const { runc, cni } = UPSTREAM_VERSIONS;
  const platform = `${os}-${architecture}`;
  return {
    kubernetes: (program) => at(kubernetes, `release/v${version}/bin/${os}/${architecture}/${program}`, '*.sha256'),
    // The static build, because the usual one needs a newer C library than Rocky 8 has.
    containerd: asset(
      'containerd/containerd',
      containerd,
      `containerd-static-${containerd}-${platform}.tar.gz`,
      '*.sha256sum',
    ),
    runc: asset('opencontainers/runc', runc, `runc.${architecture}`, 'runc.sha256sum'),
    cni: asset('containernetworking/plugins', cni, `cni-plugins-${platform}-v${cni}.tgz`, '*.sha256'),
    age: {
      ...asset('FiloSottile/age', AGE_VERSION, `age-v${AGE_VERSION}-${platform}.tar.gz`, '*.sha256'),
      sha256: AGE_SHA256[platform],
    },
    helm: at(helm, `helm-v${UPSTREAM_VERSIONS.helm}-${platform}.tar.gz`, '*.sha256'),
  };
}

/** Reads a bare digest, or sha256sum's lines, which runc wraps in a PGP signature. */
export function checksumIn(text: string, file: string): string | undefined {
  const bare = /^[0-9a-f]{64}$/i.exec(text.trim())?.[0];
  const lines = [...text.trim().matchAll(/^([0-9a-f]{64})[ \t]+\*?(\S+)/gim)];
  return (bare ?? lines.find(([, , name = '']) => posix.basename(name) === file)?.[1])?.toLowerCase();
}

export async function publishedChecksum(http: Http, { url, checksum }: Download): Promise<string> {
  const file = posix.basename(url.pathname);
  const sha256 = checksumIn((await smallBody(await http.get(checksum))).toString(), file);
  if (!sha256) throw unexpectedAnswer(checksum, `holds no SHA-256 checksum for ${file}`);
  return sha256;
}
