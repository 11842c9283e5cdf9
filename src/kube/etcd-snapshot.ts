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

/** Follows a snapshot as it streams by. */
export class SnapshotCheck {
  size = 0;
  readonly #hash = createHash('sha256');
  #tail: Buffer = Buffer.alloc(0);

  add(piece: Uint8Array): void {
    const pending = Buffer.concat([this.#tail, piece]);
    this.#hash.update(pending.subarray(0, -TRAILER_BYTES));
    this.#tail = pending.subarray(-TRAILER_BYTES);
    this.size += piece.length;
  }

  get isWhole(): boolean {
    return this.size > TRAILER_BYTES && this.#hash.copy().digest().equals(this.#tail);
  }

  get result(): SavedSnapshot {
    return { size: this.size, sha256: this.#hash.copy().update(this.#tail).digest('hex') };
  }
}

/** Streams a snapshot into a private file, which appears only once its checksum has matched. */
export async function saveSnapshot(etcd: Source, path: string, task: Task): Promise<SavedSnapshot> {
  const check = new SnapshotCheck();
  async function* verified(): AsyncIterable<Buffer> {
    for await (const piece of piecesOf(etcd, task.signal)) {
      if (Math.floor(check.size / 2 ** 24) < Math.floor((check.size + piece.length) / 2 ** 24))
        task.progress(`${Math.round(check.size / 2 ** 20)} MiB saved`);
      check.add(piece);
      yield piece;
    }
    if (!check.isWhole) throw damaged(etcd, 'its checksum does not match');
  }
  await writeAtomically(path, verified());
  return check.result;
}
