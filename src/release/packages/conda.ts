import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { PACKAGES_VERSIONS } from '../../spec/versions.ts';
import { type Build, remember, store } from '../build.ts';
import { entry, readBytes } from '../cache.ts';
import { CNI_PLUGINS, REVISIONS } from '../entries.ts';
import { tarOf } from '../oci/tar.ts';
import type { Artifact, NodeFile } from '../release.ts';
import { trustedCertificates } from '../trust.ts';
import { runProgram } from './programs.ts';

/** The static programs from conda-forge that every Kubernetes version shares. */
export interface CondaParts {
  readonly corednsLayer: Artifact;
  readonly helm: Artifact;
  readonly cni: readonly NodeFile[];
}

const SHARED_SPECS = [
  `coredns=${PACKAGES_VERSIONS.coredns}`,
  `kubernetes-helm=${PACKAGES_VERSIONS.helm}`,
  'cni-plugins',
];

/** cap_net_bind_service=ep, as the kernel stores it: a user other than root gets port 53 no other way. */
const BIND_LOW_PORTS = Buffer.from('0100000200040000000000000000000000000000', 'hex');

/** Installs Kubernetes into `bin`, and in the same solve the shared programs unless they are cached. */
export async function installFromConda(build: Build): Promise<CondaParts & { readonly bin: string }> {
  const { version, architecture } = build.request;
  const shared = entry<CondaParts>(`conda-${architecture}`, [REVISIONS.packages, SHARED_SPECS]);
  const cached = await build.cache.load(shared);
  const prefix = join(build.scratch, 'conda');
  // The `kubernetes` package that gathers these three is not there for every version.
  const kubernetes = ['client', 'node', 'server'].map((part) => `kubernetes-${part}==${version}`);
  await build.doing('installing Kubernetes from conda-forge', () =>
    createEnvironment(build, prefix, [...kubernetes, ...(cached ? [] : SHARED_SPECS)]),
  );
  const parts = cached ?? (await remember(build, shared, () => storeShared(build, prefix)));
  return { ...parts, bin: join(prefix, 'bin') };
}

export async function createEnvironment(build: Build, prefix: string, specs: readonly string[]): Promise<void> {
  const root = join(build.scratch, 'mamba');
  // Not --quiet, which also silences its errors.
  const args = ['create', '--yes', '--root-prefix', root, '--prefix', prefix];
  if (build.request.ca) {
    const bundle = join(build.scratch, 'ca.pem');
    await writeFile(bundle, (await trustedCertificates(build.request.ca, build.env)).join('\n'));
    args.push('--ssl-verify', bundle);
  }
  await runProgram(build, 'micromamba', [...args, '--override-channels', '--channel', 'conda-forge', ...specs], {
    CONDA_PKGS_DIRS: join(root, 'pkgs'),
  });
}

async function storeShared(build: Build, prefix: string): Promise<CondaParts> {
  const coredns = { path: 'coredns', file: join(prefix, 'bin/coredns'), capability: BIND_LOW_PORTS };
  const [corednsLayer, helm, ...cni] = await build.all([
    store(build, tarOf([coredns])),
    store(build, readBytes(join(prefix, 'bin/helm'))),
    ...CNI_PLUGINS.map(async (name): Promise<NodeFile> => ({
      ...(await store(build, readBytes(join(prefix, 'lib/cni', name)))),
      target: `/opt/cni/bin/${name}`,
      part: 'cni',
    })),
  ]);
  return { corednsLayer, helm, cni };
}
