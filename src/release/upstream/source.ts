import { lstat, mkdtemp } from 'node:fs/promises';
import { join, posix } from 'node:path';
import { extract } from 'tar';
import { messageOf } from '../../model/error.ts';
import { type Build, type Contents, type Entries, remember, store, storeImage, type Tools } from '../build.ts';
import { Cache, entry, readBytes } from '../cache.ts';
import { DEBIAN_IMAGE, describeRelease, hostArchitecture, KUBE_VIP_IMAGE, tableRow } from '../catalog.ts';
import { CNI_PLUGINS, CONTAINERD_PROGRAMS, KUBERNETES_PROGRAMS, REVISIONS } from '../entries.ts';
import { blobOfFile } from '../oci/image.ts';
import type { Artifact, Image, NodeFile } from '../release.ts';
import { type Download, downloadsOf, publishedChecksum } from './downloads.ts';
import { expectDigest, Http, type Response, unexpectedAnswer } from './http.ts';
import { Repository } from './registry.ts';

/** Downloads whatever the cache lacks of an `upstream` release. */
export function buildRelease(build: Build, entries: Entries): Promise<void> {
  const { nodeBase, kubeVip } = build.request;
  return Http.use({ ...build.request, env: build.env, signal: build.signal }, async (http) => {
    const fetcher = new Fetcher(build, http);
    const base = async (): Promise<{ kind: 'image'; image: Image }> => ({
      kind: 'image',
      image: await fetcher.image(DEBIAN_IMAGE),
    });
    await build.all([
      // The tools come second, so that a kubectl which the nodes get too is downloaded once.
      remember(build, entries.contents, () => fetchContents(build, fetcher)).then(() =>
        remember(build, entries.tools, () => fetchTools(build, fetcher)),
      ),
      nodeBase && remember(build, entries.nodeBase, base),
      kubeVip && remember(build, entries.kubeVip, () => fetcher.image(KUBE_VIP_IMAGE)),
    ]);
  });
}

export function fetchAge(build: Build): Promise<Artifact> {
  const { version, architecture, mirrors } = build.request;
  const { age } = downloadsOf(version, 'linux', architecture, mirrors);
  return Http.use({ ...build.request, env: build.env, signal: build.signal }, async (http) => {
    const [program] = await new Fetcher(build, http).members(age, ['age/age']);
    if (!program) throw unexpectedAnswer(age.url, 'holds no age');
    return program.file;
  });
}

async function fetchContents(build: Build, fetcher: Fetcher): Promise<Contents> {
  const { source, version, architecture, mirrors } = build.request;
  const { references, ...names } = describeRelease(source, version);
  const downloads = downloadsOf(version, 'linux', architecture, mirrors);
  const place = async (part: NodeFile['part'], target: string, file: Promise<Artifact>): Promise<NodeFile> => ({
    ...(await file),
    target,
    part,
  });
  const unpack = async (
    part: NodeFile['part'],
    folder: string,
    from: Download,
    members: readonly string[],
  ): Promise<NodeFile[]> =>
    (await fetcher.members(from, members)).map(({ name, file }) => ({ ...file, target: `${folder}/${name}`, part }));

  const [files, images] = await build.all([
    build.all([
      ...KUBERNETES_PROGRAMS.map((name) =>
        place('kubernetes', `/usr/local/bin/${name}`, fetcher.file(downloads.kubernetes(name))),
      ),
      unpack(
        'runtime',
        '/usr/local/bin',
        downloads.containerd,
        CONTAINERD_PROGRAMS.map((name) => `bin/${name}`),
      ),
      place('runtime', '/usr/local/sbin/runc', fetcher.file(downloads.runc)),
      unpack('cni', '/opt/cni/bin', downloads.cni, CNI_PLUGINS),
    ]),
    build.all(Object.entries(references).map(async ([name, reference]) => [name, await fetcher.image(reference)])),
  ]);
  return {
    source,
    version,
    architecture,
    ...names,
    containerdVersion: tableRow(version).containerd,
    files: files.flat(),
    images: Object.fromEntries(images),
    optionalImages: {},
  };
}

async function fetchTools(build: Build, fetcher: Fetcher): Promise<Tools> {
  const downloads = downloadsOf(build.request.version, process.platform, hostArchitecture(), build.request.mirrors);
  const [kubectl, [helm]] = await build.all([
    fetcher.file(downloads.kubernetes('kubectl')),
    fetcher.members(downloads.helm, [`${process.platform}-${hostArchitecture()}/helm`]),
  ]);
  if (!helm) throw unexpectedAnswer(downloads.helm.url, 'holds no helm');
  return { kubectl, helm: helm.file };
}

/** Each finished download gets a manifest of its own, so that a rerun and other versions need not repeat it. */
class Fetcher {
  readonly #build: Build;
  readonly #http: Http;
  /** For archives and layers, which are needed only until they are repacked. */
  readonly #temporary: Cache;

  constructor(build: Build, http: Http) {
    this.#build = build;
    this.#http = http;
    this.#temporary = new Cache(build.scratch);
  }

  file(download: Download): Promise<Artifact> {
    return this.#remember(download.path, posix.basename(download.path), () =>
      this.#download(download, this.#build.cache),
    );
  }

  members(download: Download, paths: readonly string[]): Promise<{ name: string; file: Artifact }[]> {
    return this.#remember(
      download.path,
      posix.basename(download.path),
      async () => {
        const archive = await this.#download(download, this.#temporary);
        const cwd = await mkdtemp(join(this.#build.scratch, 'archive-'));
        const filter = (path: string): boolean => paths.includes(posix.normalize(path));
        await extract({ file: archive.path, cwd, filter, strict: true, preserveOwner: false }).catch(
          (error: unknown) => {
            throw unexpectedAnswer(download.url, `cannot be unpacked (${messageOf(error)})`);
          },
        );
        const members = [];
        for (const path of paths) {
          const found = await lstat(join(cwd, path)).catch(() => undefined);
          if (!found?.isFile()) throw unexpectedAnswer(download.url, `holds no file ${path}`);
          members.push({ name: posix.basename(path), file: await store(this.#build, readBytes(join(cwd, path))) });
        }
        return members;
      },
      paths,
    );
  }

  image(reference: string): Promise<Image> {
    const { request } = this.#build;
    return this.#remember(`${reference}-${request.architecture}`, posix.basename(reference), async () => {
      const parts = await new Repository(this.#http, reference, request).pull(
        request.architecture,
        async (response, sha256) => blobOfFile(await this.#keep(response, sha256, this.#temporary)),
      );
      return storeImage(this.#build, reference, parts);
    });
  }

  #remember<T>(key: string, label: string, make: () => Promise<T>, ingredients?: unknown): Promise<T> {
    const part = entry<T>(`download-${key.replace(/[^\w.]+/g, '-')}`, [REVISIONS.upstream, ingredients]);
    return remember(this.#build, part, () => this.#build.doing(`downloading ${label}`, make));
  }

  #download(download: Download, cache: Cache): Promise<Artifact> {
    return this.#http.retrying(async () => {
      const sha256 = download.sha256 ?? (await publishedChecksum(this.#http, download));
      return this.#keep(await this.#http.get(download.url), sha256, cache);
    });
  }

  #keep(response: Response, sha256: string, cache: Cache): Promise<Artifact> {
    return cache.add(response.bytes(), this.#build.scratch, (blob) => expectDigest(response.url, sha256, blob.sha256));
  }
}
