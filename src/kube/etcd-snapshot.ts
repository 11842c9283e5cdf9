import { createHash } from 'node:crypto';
import type { Task } from '../engine/step.ts';
import { SlipwayError } from '../model/error.ts';
import { writeAtomically } from '../util/files.ts';
import type { EtcdClient } from './etcd.ts';
import { parseJson } from './http.ts';

/** etcd ends a snapshot with the SHA-256 of all that came before. A restore checks it, so it stays in the file. */
const TRAILER_BYTES = 32;

export interface SavedSnapshot {
  readonly size: number;
  /** Of the whole file. */
  readonly sha256: string;
}

type Source = Pick<EtcdClient, 'url' | 'snapshotStream'>;

const damaged = ({ url }: Source, reason: string): SlipwayError =>
  new SlipwayError(`The snapshot from ${url} is not whole: ${reason}.`, {
    code: 'SNAPSHOT_DAMAGED',
    subject: { kind: 'Server', name: url },
    fix: 'Check the health of that etcd member and the connection to it, then repeat the command.',
    transient: true,
  });

/** The gateway sends one JSON message to a line, and reports a failure in the same way. */
async function* piecesOf(etcd: Source, signal: AbortSignal): AsyncIterable<Buffer> {
  const decode = (line: string): Buffer => {
    const message = parseJson(line) as { result?: { blob?: string }; error?: { message?: string } } | undefined;
    if (!message?.result) throw damaged(etcd, message?.error?.message ?? 'a part of it cannot be read');
    return Buffer.from(message.result.blob ?? '', 'base64');
  };
  let rest = '';
  for await (const chunk of etcd.snapshotStream(signal)) {
    const lines = (rest + chunk.toString('latin1')).split('\n');
    rest = lines.pop() ?? '';
    yield* lines.filter(Boolean).map(decode);
  }
  if (rest) yield decode(rest);
}

/** Streams a snapshot into a private file, which appears only once its checksum has matched. */
export async function saveSnapshot(etcd: Source, path: string, task: Task): Promise<SavedSnapshot> {
  const hash = createHash('sha256');
  let size = 0;
  async function* verified(): AsyncIterable<Buffer> {
    let tail: Buffer = Buffer.alloc(0);
    for await (const piece of piecesOf(etcd, task.signal)) {
      const pending = Buffer.concat([tail, piece]);
      hash.update(pending.subarray(0, -TRAILER_BYTES));
      tail = pending.subarray(-TRAILER_BYTES);
      if (Math.floor(size / 2 ** 24) < Math.floor((size + piece.length) / 2 ** 24))
        task.progress(`${Math.round(size / 2 ** 20)} MiB saved`);
      size += piece.length;
      yield piece;
    }
    if (size <= TRAILER_BYTES || !hash.copy().digest().equals(tail)) throw damaged(etcd, 'its checksum does not match');
    hash.update(tail);
  }
  await writeAtomically(path, verified());
  return { size, sha256: hash.digest('hex') };
}
