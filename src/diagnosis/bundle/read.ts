import * as z from 'zod';
import { decodeText, describeSize, fileError, quoted } from '../../util/text.ts';
import type { Snapshot } from '../snapshot.ts';
import { eachFile } from './entries.ts';
import { type Files, foreignSnapshot, HOST_LOG } from './foreign.ts';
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
import { listOf, objectsIn } from './objects.ts';
import { damaged, notABundle, pastLimit } from './refusals.ts';
import { type Entry, tarEntries } from './tar.ts';

/** The files that tell where a bundle's own folder is. */
const LANDMARK = new RegExp(`(?<=^|/)(?:${RESOURCES}/.+\\.json|${INDEX}|${CLUSTER_VERSION})$`);
const LOG = /\.log$|(?:^|\/)host-collectors\/journald\/.+\.txt$/;
/** What macOS adds to an archive. */
const APPLE = /(?:^|\/)(?:\._|__MACOSX\/)/;

async function endOf(entry: Entry, maxBytes: number): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let held = 0;
  for await (const chunk of entry.read()) {
    chunks.push(chunk);
    held += chunk.length;
    while (held - (chunks[0]?.length ?? 0) > maxBytes) held -= chunks.shift()?.length ?? 0;
  }
  const all = Buffer.concat(chunks);
  return all.length > maxBytes ? Buffer.from(tailOf(all, maxBytes)) : all;
}

/** EKS Anywhere wraps each log of a host in a tar of its own, which is left cut short if the copy failed. */
async function hostLog(entry: Entry, maxBytes: number): Promise<Buffer> {
  if (!entry.path.endsWith('.tar')) return endOf(entry, maxBytes);
  let failure: unknown;
  const outer = (async function* (): AsyncIterable<Buffer> {
    try {
      yield* entry.read();
    } catch (error) {
      failure = error;
    }
  })();
  let log: Buffer = Buffer.alloc(0);
  try {
    for await (const inner of tarEntries(outer, entry.path))
      if (inner.type === 'file') log = await endOf(inner, maxBytes);
  } catch {
    // What came before the damage is still evidence.
  }
  if (failure) throw failure;
  return log;
}

/** The files that a diagnosis can use, by their path in the bundle's folder. Of a log, only the end. */
async function usefulFiles(file: string, limits: Limits, signal: AbortSignal): Promise<Files> {
  const kept = new Map<string, Buffer>();
  const roots = new Set<string>();
  let total = 0;
  await eachFile(file, limits, signal, async (entry) => {
    const { path, size } = entry;
    if (APPLE.test(path)) return;
    const landmark = LANDMARK.exec(path);
    let content: Buffer;
    if (landmark) {
      roots.add(path.slice(0, landmark.index));
      if (landmark[0].startsWith(RESOURCES) && !listOf(landmark[0])) return;
      if (size > limits.fileBytes) throw pastLimit(file, `${quoted(landmark[0])} is`, describeSize(limits.fileBytes));
      content = await endOf(entry, limits.fileBytes);
    } else if (HOST_LOG.test(path)) content = await hostLog(entry, limits.logBytes);
    else if (LOG.test(path)) content = await endOf(entry, limits.logBytes);
    else return;
    if ((total += content.length) > limits.keptBytes) {
      throw pastLimit(file, 'its objects and the ends of its logs are', describeSize(limits.keptBytes));
    }
    kept.set(path, content);
  });
  const [root, ...others] = [...roots].toSorted((a, b) => a.length - b.length);
  if (root === undefined) throw notABundle(file, `it has no ${RESOURCES} folder`);
  const other = others.find((each) => !each.startsWith(root));
  if (other) throw notABundle(file, `it holds several, such as ${quoted(root)} and ${quoted(other)}`);
  return new Map(
    [...kept].flatMap(([path, bytes]) => (path.startsWith(root) ? [[path.slice(root.length), bytes]] : [])),
  );
}

const logs = z.array(
  z.looseObject({ namespace: z.string(), pod: z.string(), container: z.string(), text: z.string() }),
);
const host = z.looseObject({ logs: logs.optional(), journals: z.record(z.string(), z.string()).optional() });
const indexShape = z.object({
  formatVersion: z.literal(FORMAT_VERSION),
  lists: z.record(z.string(), z.array(z.string())),
  snapshot: z.looseObject({
    logs: logs.optional(),
    machines: z.array(z.looseObject({ name: z.string(), host: host.optional() })).optional(),
  }),
});

function ownSnapshot(file: string, files: Files): Snapshot {
  const used = new Set<string>();
  const bytesOf = (path: string): Buffer => {
    const bytes = files.get(path);
    if (!bytes || used.has(path)) throw damaged(file, `${quoted(path)} is ${bytes ? 'listed twice' : 'missing'}`);
    used.add(path);
    return bytes;
  };
  const parsed = <T>(path: string, parse: (json: unknown) => T): T => {
    const bytes = bytesOf(path);
    try {
      return parse(JSON.parse(decodeText(bytes, path)));
    } catch {
      throw damaged(file, `${quoted(path)} is not the JSON that Slipway wrote`);
    }
  };
  const json = parsed(INDEX, (value) => z.looseObject({ formatVersion: z.number() }).parse(value));
  if (json.formatVersion > FORMAT_VERSION) {
    const message = `The bundle has format ${json.formatVersion}, and this Slipway reads up to ${FORMAT_VERSION}.`;
    throw fileError('BUNDLE_TOO_NEW', { file }, message, 'Read it with a newer Slipway.');
  }
  const { data, error } = indexShape.safeParse(json);
  if (!data) throw damaged(file, `${INDEX} has a bad ${quoted(error.issues[0]?.path.join('.') ?? '')}`);
  const snapshot = mapTexts(data.snapshot as Snapshot, (path) => bytesOf(path).toString());
  const lists = KINDS.flatMap(([name]) => {
    const objects = data.lists[name]?.flatMap((path) => parsed(path, (value) => objectsIn(name, value)));
    return objects ? [[name, objects]] : [];
  });
  return snapshot.api ? { ...snapshot, api: { ...snapshot.api, ...Object.fromEntries(lists) } } : snapshot;
}

/** Reads a bundle of Slipway, troubleshoot.sh or EKS Anywhere: an archive, in one pass, or a folder. */
export async function readBundle(file: string, signal: AbortSignal, limits: Limits = LIMITS): Promise<Snapshot> {
  const files = await usefulFiles(file, limits, signal);
  return files.has(INDEX) ? ownSnapshot(file, files) : foreignSnapshot(files);
}
