import { isUtf8 } from 'node:buffer';
import { createReadStream } from 'node:fs';
import { codeOf, messageOf, SlipwayError } from '../model/error.ts';
import type { Location } from '../model/finding.ts';

/** A fault in a user's file. */
export const fileError = (code: Uppercase<string>, location: Location, message: string, fix: string): SlipwayError =>
  new SlipwayError(message, { code, fix, location, subject: { kind: 'File', name: location.file }, badInput: true });

export const describeSize = (bytes: number): string =>
  bytes % 2 ** 20 === 0 ? `${bytes / 2 ** 20} MiB` : `${bytes} bytes`;

export const tooLarge = (file: string, maxBytes: number): SlipwayError =>
  fileError(
    'FILE_TOO_LARGE',
    { file },
    `${file} is larger than the limit of ${describeSize(maxBytes)}.`,
    'Check that this is the right file, or move long content into files of its own.',
  );

export const codePoint = (character: string): string =>
  `U+${(character.codePointAt(0) ?? 0).toString(16).toUpperCase().padStart(4, '0')}`;

/** A user's text for a message: in quotes, short, and with nothing that a terminal would act on or hide. */
export function quoted(text: string): string {
  const short = text.length > 80 ? `${text.slice(0, 77)}...` : text;
  return JSON.stringify(short).replace(/(?! )[\p{C}\p{Z}]/gu, (character) => `<${codePoint(character)}>`);
}

/** Reads a file or a pipe, and stops as soon as it passes the limit. */
export async function readBounded(file: string, maxBytes: number): Promise<Uint8Array> {
  const chunks: Buffer[] = [];
  try {
    for await (const chunk of createReadStream(file, { end: maxBytes })) chunks.push(chunk as Buffer);
  } catch (error) {
    const code = codeOf(error);
    if (code === 'ENOENT' || code === 'ENOTDIR') {
      throw fileError('FILE_NOT_FOUND', { file }, `${file} does not exist.`, 'Check the path.');
    }
    if (code === 'EISDIR') {
      throw fileError('FILE_IS_DIRECTORY', { file }, `${file} is a directory.`, 'Give the path of a file in it.');
    }
    const reason = code === 'EACCES' ? 'permission denied' : messageOf(error);
    throw fileError(
      'FILE_UNREADABLE',
      { file },
      `${file} cannot be read: ${reason}.`,
      'Check the path and its permissions.',
    );
  }
  const bytes = Buffer.concat(chunks);
  if (bytes.length > maxBytes) throw tooLarge(file, maxBytes);
  return bytes;
}

const SAVE_AS_UTF8 = 'Save the file as UTF-8.';

/** UTF-8 or UTF-16, with or without a byte order mark, as text whose lines end in "\n". */
export function decodeText(input: Uint8Array | string, file: string): string {
  const decoded = typeof input === 'string' ? input : decodeBytes(Buffer.from(input), file);
  if (decoded.includes('\0')) throw binary(file);
  return decoded.replace(/^\uFEFF+/, '').replace(/\r\r\n|\r\n?/g, '\n');
}

const binary = (file: string): SlipwayError =>
  fileError(
    'FILE_BINARY',
    { file },
    `${file} is a binary file, not text.`,
    'Give a plain text file. Unpack an archive first.',
  );

function decodeBytes(bytes: Buffer, file: string): string {
  const head = bytes.toString('hex', 0, 4);
  if (/^(fffe0000|0000feff|000000(?!00)..|(?!00)..000000)$/.test(head)) {
    throw fileError('FILE_ENCODING', { file }, `${file} is encoded as UTF-32.`, SAVE_AS_UTF8);
  }
  const utf16 = utf16Order(bytes, head);
  if (utf16) {
    try {
      return new TextDecoder(utf16, { fatal: true }).decode(bytes);
    } catch {
      throw fileError('FILE_ENCODING', { file }, `${file} is UTF-16, but is cut short or damaged.`, SAVE_AS_UTF8);
    }
  }
  if (bytes.includes(0)) throw binary(file);
  if (isUtf8(bytes)) return bytes.toString('utf8');

  const lines = bytes.toString('latin1').split(/\r\n?|\n/);
  const index = lines.findIndex((line) => !isUtf8(Buffer.from(line, 'latin1')));
  const column =
    Buffer.from(lines[index] ?? '', 'latin1')
      .toString('utf8')
      .indexOf('\uFFFD') + 1;
  throw fileError(
    'FILE_ENCODING',
    { file, line: index + 1, column },
    `${file} is not valid UTF-8. It may be in an older encoding such as Windows-1252 or Latin-1.`,
    SAVE_AS_UTF8,
  );
}

function utf16Order(bytes: Buffer, head: string): 'utf-16le' | 'utf-16be' | undefined {
  if (head.startsWith('fffe')) return 'utf-16le';
  if (head.startsWith('feff')) return 'utf-16be';
  // With no mark, mostly-ASCII text shows as a zero in every second byte.
  const sample = bytes.subarray(0, 2048);
  const zeros = (parity: number): number => sample.filter((byte, i) => byte === 0 && i % 2 === parity).length;
  const [even, odd] = [zeros(0), zeros(1)];
  if (odd > sample.length / 4 && even < odd / 8) return 'utf-16le';
  if (even > sample.length / 4 && odd < even / 8) return 'utf-16be';
  return undefined;
}
