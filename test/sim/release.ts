import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { Cache, sha256Of } from '../../src/release/cache.ts';
import { describeRelease, hostArchitecture, resolveVersion } from '../../src/release/catalog.ts';
import { CNI_PLUGINS, CONTAINERD_PROGRAMS, entriesOf, KUBERNETES_PROGRAMS } from '../../src/release/entries.ts';

/** The digest of a simulated program holds no version, so each says in its few bytes what it is. */
const programText = (target: string, version: string) => `${target} ${version}`;

const versions = new Map<string, string>();

/** The version of Kubernetes that the program with this digest belongs to. */
export function versionOfProgram(digest: string | undefined): string | undefined {
  if (versions.size === 0) {
    for (let minor = 25; minor < 45; minor++) {
      for (let patch = 0; patch < 20; patch++) {
        const version = `1.${minor}.${patch}`;
        versions.set(sha256Of(programText('/usr/local/bin/kubelet', version)), version);
      }
    }
  }
  return versions.get(digest ?? '');
}

/** Stores releases that have all the files and images of real ones, each a few bytes long. Returns the full versions. */
export async function fillCache(cacheDirectory: string, wanted: readonly string[]): Promise<string[]> {
  const cache = new Cache(cacheDirectory);
  const scratch = join(cacheDirectory, 'scratch');
  mkdirSync(scratch, { recursive: true });
  const add = (text: string) => cache.add([Buffer.from(text)], scratch);
  const [source, architecture] = ['packages', hostArchitecture()] as const;

  async function fill(version: string): Promise<string> {
    const { references, ...tags } = describeRelease(source, version);
    const program = (part: 'kubernetes' | 'runtime' | 'cni', folder: string) => async (name: string) => {
      const target = `${folder}/${name}`;
      return { ...(await add(programText(target, part === 'kubernetes' ? version : '1'))), target, part };
    };
    const files = await Promise.all([
      ...KUBERNETES_PROGRAMS.map(program('kubernetes', '/usr/local/bin')),
      ...[...CONTAINERD_PROGRAMS, 'runc'].map(program('runtime', '/usr/local/bin')),
      ...CNI_PLUGINS.map(program('cni', '/opt/cni/bin')),
    ]);
    const images: any = {};
    for (const [name, reference] of Object.entries(references))
      images[name] = { ...(await add(reference)), reference, digest: `sha256:${sha256Of(reference)}` };

    const key = { source, version, architecture };
    const { contents, tools } = entriesOf(key);
    await cache.save(
      contents,
      { ...key, ...tags, containerdVersion: '2.1.4', files, images, optionalImages: {} },
      scratch,
    );
    await cache.save(tools, { kubectl: await add('kubectl'), helm: await add('helm') }, scratch);
    return version;
  }
  return Promise.all(wanted.map((version) => fill(resolveVersion(source, version))));
}
