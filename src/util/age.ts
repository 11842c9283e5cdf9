import { ReadableStream } from 'node:stream/web';
import { Decrypter, Encrypter, generateX25519Identity, identityToRecipient } from 'age-encryption';
import { SlipwayError } from '../model/error.ts';
import { decodeText, fileError, quoted, readBounded } from './text.ts';

/** How every binary age file begins. */
export const AGE_MAGIC = 'age-encryption.org/v1\n';
const MAX_KEY_FILE_BYTES = 2 ** 20;

export interface AgeKey {
  /** Secret: `AGE-SECRET-KEY-1...`. */
  readonly identity: string;
  /** Public: `age1...`. */
  readonly recipient: string;
}

type Bytes = AsyncIterable<Uint8Array>;
type WebBytes = globalThis.ReadableStream<Uint8Array>;

export const keyOf = async (identity: string): Promise<AgeKey> => ({
  identity,
  recipient: await identityToRecipient(identity),
});

export const generateKey = async (): Promise<AgeKey> => keyOf(await generateX25519Identity());

/** As `age-keygen` writes it. */
export const keyFileOf = ({ identity, recipient }: AgeKey): string => `# public key: ${recipient}\n${identity}\n`;

/** The keys in the text of a key file. No message quotes a line, since it may be nearly a key. */
export async function parseKeys(text: string, file: string): Promise<AgeKey[]> {
  const fix = 'Give a file with a line that begins with AGE-SECRET-KEY-1, as Slipway and `age-keygen` write it.';
  const keys: AgeKey[] = [];
  for (const [index, raw] of text.split('\n').entries()) {
    const line = raw.trim();
    if (line === '' || line.startsWith('#')) continue;
    const key = line.startsWith('AGE-SECRET-KEY-') ? await keyOf(line).catch(() => undefined) : undefined;
    const what = line.startsWith('age1') ? 'a public key, which cannot decrypt' : 'not a whole age key';
    if (!key)
      throw fileError('KEY_INVALID', { file, line: index + 1 }, `Line ${index + 1} of ${file} is ${what}.`, fix);
    keys.push(key);
  }
  if (keys.length === 0) throw fileError('KEY_INVALID', { file }, `${file} holds no key.`, fix);
  return keys;
}

export async function readKeyFile(file: string): Promise<AgeKey[]> {
  if (file.startsWith('AGE-SECRET-KEY-')) {
    throw new SlipwayError('A key was given where the path of a key file belongs.', {
      code: 'KEY_INVALID',
      fix: 'Put the key in a file, and give its path.',
      badInput: true,
    });
  }
  return parseKeys(decodeText(await readBounded(file, MAX_KEY_FILE_BYTES), file), file);
}

function encrypterFor(recipients: readonly string[]): Encrypter {
  const encrypter = new Encrypter();
  for (const recipient of recipients) {
    try {
      encrypter.addRecipient(recipient);
    } catch {
      const what = /^AGE-SECRET/i.test(recipient) ? 'A secret key' : quoted(recipient);
      throw new SlipwayError(`${what} is not an age public key.`, {
        code: 'RECIPIENT_INVALID',
        fix: 'Give the key that begins with age1, as `age-keygen -y KEY_FILE` prints it.',
        badInput: true,
      });
    }
  }
  return encrypter;
}

/** Throws unless each is an age public key whose checksum is right. */
export const checkRecipients = (recipients: readonly string[]): void => void encrypterFor(recipients);

function webStreamOf(bytes: Bytes): WebBytes {
  const pieces = bytes[Symbol.asyncIterator]();
  return new ReadableStream<Uint8Array>({
    async pull(controller) {
      const next = await pieces.next();
      if (next.done) controller.close();
      else controller.enqueue(next.value);
    },
    cancel: async () => void (await pieces.return?.()),
  }) as WebBytes;
}

export async function* encrypt(plain: Bytes, recipients: readonly string[]): Bytes {
  yield* (await encrypterFor(recipients).encrypt(webStreamOf(plain))) as ReadableStream<Uint8Array>;
}

/** Nothing if none of the keys fits. Damage throws a plain error: here for the header, and later while reading. */
export async function decrypt(sealed: Bytes, identities: readonly string[]): Promise<Bytes | undefined> {
  const decrypter = new Decrypter();
  for (const identity of identities) decrypter.addIdentity(identity);
  try {
    return (await decrypter.decrypt(webStreamOf(sealed))) as ReadableStream<Uint8Array>;
  } catch (error) {
    if (error instanceof Error && error.message.startsWith('no identity matched')) return undefined;
    throw error;
  }
}
