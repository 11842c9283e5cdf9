import { pipeline } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { messageOf, SlipwayError } from '../model/error.ts';
import { AGE_MAGIC, type AgeKey, decrypt } from '../util/age.ts';
import { damaged, keyNeeded, wrongKey } from './refusals.ts';

type Bytes = AsyncIterable<Uint8Array>;

const GZIP_MAGIC = '\x1f\x8b';

/** The first bytes of a stream, and all of it once more. */
async function peek(bytes: Bytes): Promise<{ start: string; all: Bytes }> {
  const pieces = bytes[Symbol.asyncIterator]();
  let head = Buffer.alloc(0);
  while (head.length < AGE_MAGIC.length) {
    const next = await pieces.next();
    if (next.done) break;
    head = Buffer.concat([head, next.value]);
  }
  async function* all(): Bytes {
    yield head;
    yield* { [Symbol.asyncIterator]: () => pieces };
  }
  return { start: head.toString('latin1', 0, AGE_MAGIC.length), all: all() };
}

async function opened(sealed: Bytes, file: string, keys: readonly AgeKey[]): Promise<Bytes> {
  if (keys.length === 0) throw keyNeeded(file);
  const identities = keys.map(({ identity }) => identity);
  const plain = await decrypt(sealed, identities);
  if (plain) return plain;
  throw wrongKey(file, [...new Set(keys.map(({ recipient }) => recipient))]);
}

/** The tar inside a backup. Its first bytes tell the layers, not its name, so one that was decrypted by hand does too. */
export async function* unwrap(source: Bytes, file: string, keys: readonly AgeKey[]): AsyncIterable<Buffer> {
  // The layers report a broken download as they do a broken file, and only the second is damage.
  const broken: unknown[] = [];
  async function* watched(): Bytes {
    try {
      yield* source;
    } catch (error) {
      broken.push(error);
      throw error;
    }
  }
  const reading = watched()[Symbol.asyncIterator]();
  try {
    const outer = await peek({ [Symbol.asyncIterator]: () => reading });
    const inner = outer.start === AGE_MAGIC ? await peek(await opened(outer.all, file, keys)) : outer;
    const tar: Bytes = inner.start.startsWith(GZIP_MAGIC)
      ? pipeline(inner.all, createGunzip(), () => undefined)
      : inner.all;
    for await (const piece of tar) yield Buffer.from(piece.buffer, piece.byteOffset, piece.length);
  } catch (error) {
    if (broken.length > 0) throw broken[0];
    throw error instanceof SlipwayError ? error : damaged(file, `it is cut short or altered (${messageOf(error)})`);
  } finally {
    await reading.return?.();
  }
}
