import { createReadStream } from 'node:fs';
import { open } from 'node:fs/promises';
import { Header } from 'tar';
import type { Bytes } from '../cache.ts';

/** A member of a tar file, read where it lies. */
export interface Stored {
  readonly path: string;
  readonly type: string;
  readonly size: number;
  read(): Bytes;
}

export type TarFault = 'foreign' | 'truncated' | 'damaged';

const BLOCK = 512;

/** Reads only the headers, so that a fault in a file of any size is found at once. Nothing is unpacked. */
export async function* membersOf(file: string, fail: (fault: TarFault) => Error): AsyncIterable<Stored> {
  const handle = await open(file);
  try {
    const { size: length } = await handle.stat();
    for (let at = 0; ;) {
      const block = Buffer.alloc(BLOCK);
      const { bytesRead } = await handle.read(block, 0, BLOCK, at);
      if (bytesRead < BLOCK) throw fail(at === 0 ? 'foreign' : 'truncated');
      if (at > 0 && block.every((byte) => byte === 0)) {
        if (length < at + 2 * BLOCK) throw fail('truncated');
        return;
      }
      const header = decode(block);
      if (!header) throw fail(at === 0 ? 'foreign' : 'damaged');
      const { path = '', type, size = 0 } = header;
      const start = at + BLOCK;
      const range = { start, end: start + size - 1, highWaterMark: 1 << 20 };
      yield { path, type, size, read: () => (size === 0 ? [] : createReadStream(file, range)) };
      at = start + Math.ceil(size / BLOCK) * BLOCK;
    }
  } finally {
    await handle.close();
  }
}

function decode(block: Buffer): Header | undefined {
  try {
    const header = new Header(block);
    const { size = -1 } = header;
    return header.cksumValid && Number.isSafeInteger(size) && size >= 0 ? header : undefined;
  } catch {
    return undefined;
  }
}

export async function bufferOf(bytes: Bytes): Promise<Buffer> {
  const chunks: Uint8Array[] = [];
  for await (const chunk of bytes) chunks.push(chunk);
  return Buffer.concat(chunks);
}
