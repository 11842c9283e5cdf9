import { createReadStream } from 'node:fs';
import { basename } from 'node:path';
import type { Task } from '../engine/step.ts';
import { FILE_FUNCTIONS, HOME } from '../host/files.ts';
import type { Host } from '../host/host.ts';
import { quote, quoteAll } from '../host/quote.ts';
import { HOST_PATH, parseReport, succeeded } from '../host/script.ts';
import type { Role } from '../model/results.ts';
import type { Image, ImageName, NodeFile, Release } from '../release/release.ts';
import { mapLimit } from '../util/concurrency.ts';
import type { NodeSettings } from './settings.ts';

const UPLOADS_AT_ONCE = 3;

/** Remembers each program's digest beside its size and time, since hashing them all takes seconds. */
export const DIGEST_FUNCTIONS = `
note() { echo "${HOME}/digests/$(echo "$1" | tr / _)"; }
remember() { mkdir -p ${HOME}/digests; echo "$(stat -c %s-%Y "$1") $2" >"$(note "$1")"; }`;

/** A host that came with a containerd keeps it, and an adopted one the programs of its pod network too. */
export const filesFor = ({ release, facts }: Pick<NodeSettings, 'release' | 'facts'>): NodeFile[] =>
  release.files.filter(
    ({ part }) => !(part === 'runtime' && facts.ownContainerd) && !(part === 'cni' && facts.stamps.adopted),
  );

/** Prints `file=PATH DIGEST` for each of the files that is there. */
export const reportFiles = (files: readonly NodeFile[]): string => `${DIGEST_FUNCTIONS}
stat -c '%s-%Y %n' ${quoteAll(files.map((file) => file.target))} 2>/dev/null | while read -r state path; do
  { read -r known digest <"$(note "$path")"; } 2>/dev/null || known=
  [ "$known" = "$state" ] || { digest=$(sha256sum <"$path" | cut -c1-64); remember "$path" "$digest"; }
  echo "file=$path $digest"
done`;

export function missingFiles(files: readonly NodeFile[], report: string): NodeFile[] {
  const present = new Set(parseReport(report)('file'));
  return files.filter((file) => !present.has(`${file.target} ${file.sha256}`));
}

/** Each file takes its place only once it has arrived whole. */
export async function uploadFiles(host: Host, files: readonly NodeFile[], task: Task): Promise<void> {
  await mapLimit(files, UPLOADS_AT_ONCE, async ({ path, target, sha256, size }) => {
    task.progress(`uploading ${basename(target).replace(/^\.(.*)\.next\.slipway$/, '$1')}`);
    const script = `set -eu; export PATH=${HOST_PATH}; umask 022; ${FILE_FUNCTIONS} ${DIGEST_FUNCTIONS}
      mkdir -p "\${1%/*}"; part="\${1%/*}/.\${1##*/}.$$.slipway"; trap 'rm -f "$part"' EXIT
      [ "$(tee "$part" | sha256sum | cut -c1-64)" = "$2" ] && [ "$(stat -c %s "$part")" = "$3" ] ||
        { echo "$1 did not arrive whole" >&2; exit 1; }
      chmod 755 "$part"; claim "$1"; mv -f "$part" "$1"; remember "$1" "$2"`;
    const output = await host.exec(['sh', '-c', script, 'sh', target, sha256, String(size)], {
      signal: task.signal,
      input: createReadStream(path),
    });
    succeeded(host, { purpose: `store ${target}`, fix: 'Free some disk space, then repeat the command.' }, output);
  });
}

const EVERY_NODE: readonly ImageName[] = ['pause', 'kube-proxy', 'coredns', 'probe'];
const IMAGES: Readonly<Record<Role, readonly ImageName[]>> = {
  'control-plane': [...EVERY_NODE, 'etcd', 'kube-apiserver', 'kube-controller-manager', 'kube-scheduler'],
  etcd: ['pause', 'etcd'],
  worker: EVERY_NODE,
};

export const imagesFor = (role: Role, release: Release): Image[] => IMAGES[role].map((name) => release.images[name]);

/** Prints `image=REFERENCE DIGEST` for each image that containerd holds. */
export const REPORT_IMAGES = `ctr -n k8s.io images list | awk 'NR > 1 { print "image=" $1 " " $3 }'`;

export function missingImages(images: readonly Image[], report: string): Image[] {
  const present = new Set(parseReport(report)('image'));
  return images.filter((image) => !present.has(`${image.reference} ${image.digest}`));
}

export async function importImages(host: Host, images: readonly Image[], task: Task): Promise<void> {
  await mapLimit(images, UPLOADS_AT_ONCE, async ({ path, reference, archivedAs }) => {
    task.progress(`importing ${reference}`);
    const ctr = ['env', `PATH=${HOST_PATH}`, 'ctr', '-n', 'k8s.io', 'images'];
    const { signal } = task;
    const script = { purpose: `import ${reference}` };
    succeeded(host, script, await host.exec([...ctr, 'import', '-'], { signal, input: createReadStream(path) }));
    if (archivedAs)
      succeeded(host, script, await host.exec([...ctr, 'tag', '--force', archivedAs, reference], { signal }));
  });
}

/** Shell lines that keep the kubelet from collecting images, which a machine with no registry could never get back. */
export const pinImages = (images: readonly Image[]): string =>
  [
    `pinned=$(ctr -n k8s.io images list | awk '/io.cri-containerd.pinned=pinned/ { printf " %s ", $1 }')`,
    ...images.map(({ reference }) => {
      const label = `ctr -n k8s.io images label ${quote(reference)} io.cri-containerd.pinned=pinned >/dev/null`;
      return `case $pinned in *${quote(` ${reference} `)}*) ;; *) ${label} ;; esac`;
    }),
  ].join('\n');

/** Shell lines that let the kubelet collect images once nothing runs on them. */
export const unpinImages = (references: readonly string[]): string =>
  references
    .map(
      (reference) => `ctr -n k8s.io images label ${quote(reference)} io.cri-containerd.pinned= >/dev/null 2>&1 || true`,
    )
    .join('\n');
