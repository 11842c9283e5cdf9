import { buffer } from 'node:stream/consumers';
import { type Entry, tarEntries } from '../diagnosis/bundle/tar.ts';
import { parseJson } from '../kube/http.ts';
import { type SavedSnapshot, SnapshotCheck } from '../kube/etcd-snapshot.ts';
import { codeOf } from '../model/error.ts';
import { sha256Of } from '../release/cache.ts';
import { decode } from '../state/format.ts';
import { type ClusterRecord, RECORD_FORMAT } from '../state/record.ts';
import type { AgeKey } from '../util/age.ts';
import { writeAtomically } from '../util/files.ts';
import { describeSize } from '../util/text.ts';
import {
  type Description,
  description as descriptionSchema,
  DESCRIPTION_FILE,
  DIGESTS_FILE,
  FORMAT,
  FORMAT_VERSION,
  SNAPSHOT_FILE,
  STATE_FILE,
} from './format.ts';
import { damaged, notABackup, tooNew } from './refusals.ts';
import { unwrap } from './unwrap.ts';

const MAX_TEXT_BYTES = 2 ** 28;
/** Eight times the largest database that etcd recommends. */
const MAX_SNAPSHOT_BYTES = 2 ** 36;
const TEXT_FILES = [DESCRIPTION_FILE, STATE_FILE, DIGESTS_FILE];

export interface Backup {
  readonly description: Description;
  readonly record: ClusterRecord;
  readonly snapshot: SavedSnapshot;
}

export interface Reading {
  /** For messages. */
  readonly file: string;
  readonly keys: readonly AgeKey[];
  /** Where to put the snapshot. Without it, the snapshot is only checked. */
  readonly snapshotPath?: string;
}

interface Found {
  readonly texts: ReadonlyMap<string, Buffer>;
  readonly snapshot: SnapshotCheck | undefined;
}

async function takeSnapshot(entry: Entry, path: string | undefined): Promise<SnapshotCheck> {
  const check = new SnapshotCheck();
  async function* pieces(): AsyncIterable<Buffer> {
    for await (const piece of entry.read()) {
      check.add(piece);
      yield piece;
    }
  }
  if (path === undefined) for await (const _ of pieces());
  else await writeAtomically(path, pieces());
  return check;
}

async function unpack(source: AsyncIterable<Uint8Array>, { file, keys, snapshotPath }: Reading): Promise<Found> {
  const texts = new Map<string, Buffer>();
  let snapshot: SnapshotCheck | undefined;
  const tar = unwrap(source, file, keys)[Symbol.asyncIterator]();
  try {
    for await (const entry of tarEntries({ [Symbol.asyncIterator]: () => tar }, file)) {
      const name = entry.path.replace(/^\.\//, '');
      if (entry.type !== 'file' || ![...TEXT_FILES, SNAPSHOT_FILE].includes(name)) continue;
      const limit = name === SNAPSHOT_FILE ? MAX_SNAPSHOT_BYTES : MAX_TEXT_BYTES;
      if (entry.size > limit) throw damaged(file, `its ${name} is larger than the limit of ${describeSize(limit)}`);
      if (name === SNAPSHOT_FILE) snapshot = await takeSnapshot(entry, snapshotPath);
      else texts.set(name, await buffer(entry.read()));
    }
  } catch (error) {
    const code = codeOf(error);
    if (code === 'NOT_A_BUNDLE') throw notABackup(file, 'it is neither an age file nor a tar archive');
    throw code?.startsWith('BUNDLE_') ? damaged(file, 'its archive is cut short or altered') : error;
  } finally {
    await tar.return?.();
  }
  return { texts, snapshot };
}

function descriptionIn({ texts }: Found, file: string): Description {
  const text = texts.get(DESCRIPTION_FILE);
  if (!text) throw notABackup(file, `it has no ${DESCRIPTION_FILE}`);
  const value = parseJson(text.toString()) as { format?: unknown; formatVersion?: unknown } | null | undefined;
  if (value?.format === FORMAT && typeof value.formatVersion === 'number' && value.formatVersion > FORMAT_VERSION)
    throw tooNew(file, value.formatVersion);
  const parsed = descriptionSchema.safeParse(value);
  if (parsed.success) return parsed.data;
  throw damaged(file, `its ${DESCRIPTION_FILE} cannot be read`);
}

function checkDigests({ texts, snapshot }: Found, file: string): SavedSnapshot {
  const missing = TEXT_FILES.find((name) => !texts.has(name));
  if (missing || !snapshot) throw damaged(file, `it has no ${missing ?? SNAPSHOT_FILE}`);
  const lines = String(texts.get(DIGESTS_FILE)).matchAll(/^([0-9a-f]{64}) [ *](?:\.\/)?(.+)$/gm);
  const listed = new Map([...lines].map(([, digest, name]) => [name, digest]));
  for (const name of [DESCRIPTION_FILE, STATE_FILE, SNAPSHOT_FILE]) {
    const text = texts.get(name);
    if (listed.get(name) !== (text ? sha256Of(text) : snapshot.result.sha256))
      throw damaged(file, `its ${name} does not match its digest`);
  }
  if (!snapshot.isWhole) throw damaged(file, "its snapshot does not match etcd's own checksum");
  return snapshot.result;
}

function recordIn({ texts }: Found, { cluster }: Description, file: string): ClusterRecord {
  let record: ClusterRecord;
  try {
    record = decode(RECORD_FORMAT, String(texts.get(STATE_FILE)), cluster.name, file);
  } catch (error) {
    throw codeOf(error) === 'STATE_DAMAGED' ? damaged(file, `its ${STATE_FILE} cannot be read`) : error;
  }
  if (record.id === cluster.id && record.cluster.metadata.name === cluster.name) return record;
  throw damaged(file, `its ${STATE_FILE} is of another cluster than its ${DESCRIPTION_FILE}`);
}

/** Reads a backup to its end as a stream, and returns only if every part of it is whole. */
export async function readBackup(source: AsyncIterable<Uint8Array>, reading: Reading): Promise<Backup> {
  const found = await unpack(source, reading);
  const description = descriptionIn(found, reading.file);
  const snapshot = checkDigests(found, reading.file);
  return { description, snapshot, record: recordIn(found, description, reading.file) };
}
