import { Header } from 'tar';
import { damaged, notABundle, truncated } from './refusals.ts';

export const BLOCK = 512;
const MAX_EXTENSION_BYTES = 2 ** 20;

export const paddingOf = (size: number): number => (BLOCK - (size % BLOCK)) % BLOCK;

/** A member of an archive or a folder. It can be read once, and only until the next one is asked for. */
export interface Entry {
  readonly path: string;
  readonly type: 'file' | 'symlink' | 'hardlink' | 'other';
  readonly link?: string;
  readonly size: number;
  read(): AsyncIterable<Buffer>;
}

/** Hands out a stream in pieces of any length. */
class Cursor {
  position = 0;
  readonly #chunks: AsyncIterator<Buffer>;
  #held: Buffer = Buffer.alloc(0);

  constructor(chunks: AsyncIterable<Buffer>) {
    this.#chunks = chunks[Symbol.asyncIterator]();
  }

  /** Stops early if the stream does. */
  async *upTo(end: number): AsyncIterable<Buffer> {
    while (this.position < end) {
      if (this.#held.length === 0) {
        const next = await this.#chunks.next();
        if (next.done) return;
        this.#held = next.value;
      }
      const piece = this.#held.subarray(0, Math.min(this.#held.length, end - this.position));
      this.#held = this.#held.subarray(piece.length);
      this.position += piece.length;
      yield piece;
    }
  }

  async take(length: number): Promise<Buffer> {
    const pieces: Buffer[] = [];
    for await (const piece of this.upTo(this.position + length)) pieces.push(piece);
    return Buffer.concat(pieces);
  }

  async skipTo(end: number): Promise<void> {
    for await (const _ of this.upTo(end));
  }
}

function decode(block: Buffer): Header | undefined {
  try {
    const header = new Header(block);
    const { size = 0 } = header;
    return header.cksumValid && Number.isSafeInteger(size) && size >= 0 ? header : undefined;
  } catch {
    return undefined;
  }
}

/** What a GNU or pax header says of the member after it. */
function extensionOf(type: string, body: string): { path?: string; linkpath?: string } {
  const [name] = body.split('\0', 1);
  if (type === 'NextFileHasLongPath') return { path: name };
  if (type === 'NextFileHasLongLinkpath') return { linkpath: name };
  return Object.fromEntries(
    [...body.matchAll(/(?<=^|\n)\d+ (path|linkpath)=([^\n]*)/g)].map(([, key, value]) => [key, value]),
  );
}

const EXTENSIONS = new Set(['NextFileHasLongPath', 'NextFileHasLongLinkpath', 'ExtendedHeader']);
const TYPES: Readonly<Record<string, Entry['type']>> = {
  File: 'file',
  OldFile: 'file',
  ContiguousFile: 'file',
  SymbolicLink: 'symlink',
  Link: 'hardlink',
};

/** Reads to the very end of the stream, so that a decompressor gets to check its sum. `file` is for messages. */
export async function* tarEntries(chunks: AsyncIterable<Buffer>, file: string): AsyncIterable<Entry> {
  const cursor = new Cursor(chunks);
  let extension: ReturnType<typeof extensionOf> = {};
  for (let first = true; ; first = false) {
    const block = await cursor.take(BLOCK);
    const whole = block.length === BLOCK;
    if (whole && block.every((byte) => byte === 0)) return cursor.skipTo(Infinity);
    const header = whole ? decode(block) : undefined;
    if (!header) {
      if (first) throw notABundle(file, block.length === 0 ? 'it is empty' : 'it is not a tar archive');
      throw whole ? damaged(file, 'the header of a file is unreadable') : truncated(file);
    }
    const { type, size = 0 } = header;
    const end = cursor.position + size;
    if (EXTENSIONS.has(type)) {
      if (size > MAX_EXTENSION_BYTES) throw damaged(file, 'the header of a file is far too long');
      extension = { ...extension, ...extensionOf(type, (await cursor.take(size)).toString()) };
    } else {
      const { path = header.path ?? '', linkpath: link = header.linkpath } = extension;
      extension = {};
      yield { path, type: TYPES[type] ?? 'other', link, size, read: () => cursor.upTo(end) };
    }
    await cursor.skipTo(end + paddingOf(size));
  }
}
