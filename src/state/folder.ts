import { renameSync, statSync } from 'node:fs';
import { readdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import type { Event } from '../model/event.ts';
import { appendLine, ignoring, isTemporary, writeAtomically } from '../util/files.ts';
import { LOCK_DIRECTORY } from './directory-lock.ts';
import { SAFE_NAME } from './errors.ts';

export const STATE = 'state.json';
const JOURNAL = 'journal.jsonl';
const OLDER_JOURNAL = 'journal.1.jsonl';
const JOURNAL_BYTES = 1024 * 1024;
const BUNDLE = /^support-bundle-[\w-]+\.tar\.gz$/;
const BUNDLES_KEPT = 3;

/** The key of a deleted cluster's backups, which outlive it and any namesake. */
export const isKeptKey = (name: string): boolean => /^backup-\w+\.key$/.test(name);

/** What is kept of a cluster on this computer, besides its state. The methods are those of `Lock`. */
export class Folder {
  readonly #directory: string;

  constructor(directory: string) {
    this.#directory = directory;
  }

  journal(event: Event): void {
    const file = join(this.#directory, JOURNAL);
    try {
      const line = JSON.stringify(event);
      const bytes = Buffer.byteLength(line) + 1;
      if (bytes > JOURNAL_BYTES) return;
      const size = statSync(file, { throwIfNoEntry: false })?.size ?? 0;
      if (size + bytes > JOURNAL_BYTES) renameSync(file, join(this.#directory, OLDER_JOURNAL));
      appendLine(file, line);
    } catch {
      // Nothing depends on the journal.
    }
  }

  pathOf(name: string): string {
    if (!SAFE_NAME.test(name) || [STATE, JOURNAL, OLDER_JOURNAL, LOCK_DIRECTORY].includes(name.toLowerCase())) {
      throw new Error(`A published file cannot be named ${JSON.stringify(name)}.`);
    }
    return join(this.#directory, name);
  }

  async publish(name: string, content: string): Promise<string> {
    const file = this.pathOf(name);
    await writeAtomically(file, content);
    return file;
  }

  async keepBundle(name: string, content: AsyncIterable<Uint8Array>): Promise<string> {
    if (!BUNDLE.test(name)) throw new Error(`A support bundle cannot be named ${JSON.stringify(name)}.`);
    const file = join(this.#directory, name);
    await writeAtomically(file, content);
    const others = (await readdir(this.#directory)).filter((each) => BUNDLE.test(each) && each !== name);
    const old = others.toSorted().slice(0, 1 - BUNDLES_KEPT);
    await this.sweep((each) => old.includes(each));
    return file;
  }

  /** With no state. A backup key or a snapshot stays: the state may have been moved aside for a restore that needs them. */
  sweepRemains(): Promise<void> {
    return this.sweep((name) => isTemporary(name) || [JOURNAL, OLDER_JOURNAL].includes(name));
  }

  async sweep(unwanted: (name: string) => boolean): Promise<void> {
    for (const name of await readdir(this.#directory)) {
      if (name === LOCK_DIRECTORY || !unwanted(name)) continue;
      // A contender may be filling its prepared lock just now; it removes that itself.
      await rm(join(this.#directory, name), { recursive: true, force: true }).catch(ignoring('ENOTEMPTY'));
    }
  }
}
