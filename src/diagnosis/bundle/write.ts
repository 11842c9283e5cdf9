import { pipeline } from 'node:stream';
import { createGzip } from 'node:zlib';
import { Header, Pax } from 'tar';
import type { Diagnosis } from '../../model/cause.ts';
import { SlipwayError } from '../../model/error.ts';
import { describeSize } from '../../util/text.ts';
import type { ApiMetadata, Snapshot } from '../snapshot.ts';
import {
  CLUSTER_VERSION,
  FORMAT_VERSION,
  INDEX,
  KINDS,
  LIMITS,
  type Limits,
  mapTexts,
  RESOURCES,
  tailOf,
} from './layout.ts';
import { BLOCK, paddingOf } from './tar.ts';
import { analysisOf, discoveryOf } from './troubleshoot.ts';

export interface Contents {
  /** Redacted already, like the diagnosis. */
  readonly snapshot: Snapshot;
  readonly diagnosis: Diagnosis;
  /** Where secrets could not be looked for, one sentence each. */
  readonly unread?: readonly string[];
}

type File = readonly [path: string, text: string];

const json = (path: string, value: unknown): File => [path, `${JSON.stringify(value, null, 2)}\n`];

/** As troubleshoot.sh names a bundle and its folder, in UTC. */
export const bundleName = (time: Date): string =>
  `support-bundle-${time.toISOString().slice(0, 19).replaceAll(':', '_')}`;

/** Gives each file a path that is its own on any disk, whatever the objects are called. */
function pathMaker(): (place: readonly string[]) => string {
  const taken = new Set<string>();
  return (place) => {
    const wanted = place
      .map((part) =>
        part
          .slice(-240)
          .replace(/[^\w.@-]/g, '_')
          .replace(/^(?=\.|$)/, '-'),
      )
      .join('/');
    let path = wanted;
    for (let copy = 2; taken.has(path.toLowerCase()); copy++) path = wanted.replace(/\.\w+$/, `~${copy}$&`);
    taken.add(path.toLowerCase());
    return path;
  };
}

/** The most that each log may keep, if short ones stay whole and all must fit. */
function shareOf(sizes: readonly number[], { logBytes, allLogsBytes }: Limits): number {
  let left = allLogsBytes;
  for (const [index, size] of sizes.toSorted((a, b) => a - b).entries()) {
    const share = Math.min(logBytes, Math.floor(left / (sizes.length - index)));
    if (size > share) return share;
    left -= size;
  }
  return logBytes;
}

function* filesOf({ snapshot, diagnosis, unread = [] }: Contents, limits: Limits): Iterable<File> {
  const pathFor = pathMaker();
  const { api } = snapshot;
  yield ['version.yaml', 'apiVersion: troubleshoot.sh/v1beta2\nkind: SupportBundle\nspec:\n  versionNumber: slipway\n'];
  yield json('analysis.json', analysisOf(diagnosis));
  yield json('slipway/diagnosis.json', diagnosis);
  if (api?.version) {
    const [, major, minor] = /(\d+)\.(\d+)/.exec(api.version) ?? [];
    yield json(CLUSTER_VERSION, { info: { major, minor, gitVersion: api.version }, string: api.version });
  }
  const { groups, resources } = discoveryOf(KINDS.filter(([name]) => api?.[name]).map(([, kind]) => kind));
  yield json(`${RESOURCES}/groups.json`, groups);
  yield json(`${RESOURCES}/resources.json`, resources);

  const lists: Record<string, string[]> = {};
  for (const [name, { file, apiVersion, kind, namespaced }] of KINDS) {
    const objects: readonly { metadata: ApiMetadata }[] | undefined = api?.[name];
    if (!objects) continue;
    const byNamespace = new Map<string, object[]>(namespaced ? [] : [['', []]]);
    for (const object of objects) {
      const namespace = namespaced ? (object.metadata.namespace ?? 'default') : '';
      if (!byNamespace.has(namespace)) byNamespace.set(namespace, []);
      byNamespace.get(namespace)?.push({ kind, apiVersion, ...object });
    }
    const paths: string[] = (lists[name] = []);
    for (const [namespace, items] of byNamespace) {
      const path = pathFor(namespaced ? [RESOURCES, file, `${namespace}.json`] : [RESOURCES, `${file}.json`]);
      paths.push(path);
      yield json(path, { kind: `${kind}List`, apiVersion, metadata: {}, items });
    }
  }

  const texts: File[] = [];
  const index = mapTexts({ ...snapshot, api: api && { version: api.version } }, (text, place) => {
    const path = pathFor(place);
    texts.push([path, text]);
    return path;
  });
  const share = shareOf(
    texts.map(([, text]) => Buffer.byteLength(text)),
    limits,
  );
  for (const [path, text] of texts) yield [path, tailOf(Buffer.from(text), share).toString()];
  yield json(INDEX, { formatVersion: FORMAT_VERSION, secretsUnread: unread, lists, snapshot: index });
}

function* tarOf(name: string, files: Iterable<File>, limits: Limits): Iterable<Buffer> {
  const mtime = new Date();
  let total = 0;
  for (const [file, text] of files) {
    const [path, body] = [`${name}/${file}`, Buffer.from(text)];
    total += body.length;
    if (total > limits.keptBytes || body.length > limits.fileBytes) {
      const sizes = `${describeSize(limits.keptBytes)} in all, or ${describeSize(limits.fileBytes)} in one file`;
      throw new SlipwayError(`With ${file}, the bundle would pass its limit of ${sizes}.`, {
        code: 'BUNDLE_TOO_LARGE',
        fix: 'Delete finished pods and Jobs, or share the report of `slipway doctor --html FILE` instead.',
      });
    }
    const block = Buffer.alloc(BLOCK);
    const header = new Header({ path, type: 'File', mode: 0o600, uid: 0, gid: 0, size: body.length, mtime });
    if (header.encode(block)) yield new Pax({ path }).encode();
    yield Buffer.concat([block, body, Buffer.alloc(paddingOf(body.length))]);
  }
  yield Buffer.alloc(2 * BLOCK);
}

/** A .tar.gz with everything in the folder `name`. Files are made one at a time, as the reader asks for more. */
export const bundleBytes = (name: string, contents: Contents, limits: Limits = LIMITS): AsyncIterable<Uint8Array> =>
  // A failure reaches whoever reads the last stream.
  pipeline(tarOf(name, filesOf(contents, limits), limits), createGzip(), () => undefined);
