import { join } from 'node:path';
import { type Build, type Contents, type Entries, remember, store, storeImage, type Tools } from '../build.ts';
import { readBytes } from '../cache.ts';
import { describeRelease, PACKAGES_REPOSITORY } from '../catalog.ts';
import { KUBERNETES_PROGRAMS } from '../entries.ts';
import { assembleImage, type Blob, blobOfFile, layerOf, type RunConfig } from '../oci/image.ts';
import type { Image, ImageName, NodeFile } from '../release.ts';
import { installFromConda } from './conda.ts';
import { debianParts } from './debian.ts';
import { buildNodeBase } from './mmdebstrap.ts';

/** kubeadm's upgrade runs `/pause -v` and waits for it to end. `wait` also reaps a shared process namespace's orphans. */
const PAUSE = `#!/bin/sh
[ "$1" != -v ] || exec echo pause
trap 'exit 0' INT TERM
while :; do sleep 2147483647 & wait; done
`;

/** Builds whatever the cache lacks of a `packages` release. */
export async function buildRelease(build: Build, entries: Entries): Promise<void> {
  const programs = async (): Promise<void> => {
    if ((await build.cache.load(entries.contents)) && (await build.cache.load(entries.tools))) return;
    const { contents, tools } = await buildPrograms(build);
    await build.cache.save(entries.tools, tools, build.scratch);
    await build.cache.save(entries.contents, contents, build.scratch);
  };
  await build.all([
    build.request.nodeBase && remember(build, entries.nodeBase, () => buildNodeBase(build)),
    programs(),
  ]);
}

async function buildPrograms(build: Build): Promise<{ contents: Contents; tools: Tools }> {
  const { source, version, architecture } = build.request;
  const { references, ...names } = describeRelease(source, version);
  const [debian, conda] = await build.all([debianParts(build), installFromConda(build)]);

  const pack = (reference: string, layers: readonly Blob[], run: RunConfig): Promise<Image> =>
    storeImage(build, reference, assembleImage(architecture, [blobOfFile(debian.layers.base), ...layers], run));
  const component = async (name: ImageName, ...below: Blob[]): Promise<Image> => {
    const program = await layerOf([{ path: `usr/local/bin/${name}`, file: join(conda.bin, name) }]);
    return pack(references[name], [...below, program], { Cmd: [name] });
  };

  return build.doing('packing the images', async () => {
    const images: Contents['images'] = {
      'kube-apiserver': await component('kube-apiserver'),
      'kube-controller-manager': await component('kube-controller-manager'),
      'kube-scheduler': await component('kube-scheduler'),
      'kube-proxy': await component('kube-proxy', blobOfFile(debian.layers.netfilter)),
      etcd: await pack(references.etcd, [blobOfFile(debian.layers.etcd)], { Cmd: ['etcd'] }),
      coredns: await pack(references.coredns, [blobOfFile(conda.corednsLayer)], {
        Entrypoint: ['/coredns'],
        User: '65532:65532',
      }),
      pause: await pack(references.pause, [await layerOf([{ path: 'pause', text: PAUSE }])], {
        Entrypoint: ['/pause'],
        User: '65535:65535',
      }),
      probe: await pack(references.probe, [], { Cmd: ['sh'] }),
    };
    const keepalived = await pack(`${PACKAGES_REPOSITORY}/keepalived:1`, [blobOfFile(debian.layers.keepalived)], {
      Cmd: ['keepalived', '--dont-fork', '--log-console'],
    });
    const kubernetes = await build.all(
      KUBERNETES_PROGRAMS.map(async (name): Promise<NodeFile> => ({
        ...(await store(build, readBytes(join(conda.bin, name)))),
        target: `/usr/local/bin/${name}`,
        part: 'kubernetes',
      })),
    );
    return {
      contents: {
        source,
        version,
        architecture,
        ...names,
        containerdVersion: debian.containerdVersion,
        files: [...kubernetes, ...debian.runtime, ...conda.cni],
        images,
        optionalImages: { keepalived },
      },
      tools: { kubectl: await store(build, readBytes(join(conda.bin, 'kubectl'))), helm: conda.helm },
    };
  });
}
