import { appendFile, mkdir, open } from 'node:fs/promises';
import { dirname } from 'node:path';
import { messageOf } from '../model/error.ts';
import { appendLine, ignoring } from '../util/files.ts';
import type { AuditEntry } from './api-types.ts';
import { refusal } from './errors.ts';

const TAIL_BYTES = 4 * 2 ** 20;
const MOST_SHOWN = 500;

function entryIn(line: string): AuditEntry[] {
  try {
    return [JSON.parse(line) as AuditEntry];
  } catch {
    // The tail begins in the middle of a line, and a crash may end one early.
    return [];
  }
}

/** One line of JSON for each entry. The file is opened anew each time, so it can be rotated by renaming it. */
export class Audit {
  readonly #file: string;
  #queue: Promise<unknown> = Promise.resolve();

  constructor(file: string) {
    this.#file = file;
  }

  async record(entry: Omit<AuditEntry, 'time'>): Promise<void> {
    const line = JSON.stringify({ time: new Date().toISOString(), ...entry });
    await this.#write(() => appendLine(this.#file, line));
  }

  /** Throws if the file cannot be opened for writing. */
  check(): Promise<void> {
    return this.#write(() => appendFile(this.#file, '', { mode: 0o600 }));
  }

  async recent(tenant: string): Promise<AuditEntry[]> {
    const file = await open(this.#file).catch(ignoring('ENOENT'));
    if (!file) return [];
    try {
      const { size } = await file.stat();
      const length = Math.min(size, TAIL_BYTES);
      const { buffer } = await file.read(Buffer.alloc(length), 0, length, size - length);
      const entries = buffer.toString().split('\n').flatMap(entryIn);
      return entries
        .filter((entry) => entry.tenant === tenant)
        .slice(-MOST_SHOWN)
        .toReversed();
    } finally {
      await file.close();
    }
  }

  #write(append: () => unknown): Promise<void> {
    const writing = this.#queue.then(async () => {
      await mkdir(dirname(this.#file), { recursive: true, mode: 0o700 });
      await append();
    });
    this.#queue = writing.catch(() => undefined);
    return writing.catch((error: unknown) => {
      throw refusal(
        'AUDIT_UNWRITABLE',
        `The audit log cannot be written: ${messageOf(error)}.`,
        'Check its path, its permissions and the free space.',
      );
    });
  }
}
