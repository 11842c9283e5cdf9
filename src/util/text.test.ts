import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { decodeText, quoted, readBounded } from './text.ts';

const TEXT = 'name: café\nsize: 3\n';
const utf16 = (text: string) => Buffer.from(text, 'utf16le');

test.each([
  ['UTF-8 with a mark', Buffer.from(`\uFEFF${TEXT}`)],
  ['CRLF', Buffer.from(TEXT.replaceAll('\n', '\r\n'))],
  ['CR', Buffer.from(TEXT.replaceAll('\n', '\r'))],
  ['UTF-16LE with a mark', utf16(`\uFEFF${TEXT}`)],
  ['UTF-16BE with a mark', utf16(`\uFEFF${TEXT}`).swap16()],
  ['UTF-16LE', utf16(TEXT)],
  ['UTF-16BE', utf16(TEXT).swap16()],
])('reads %s', (_, bytes) => {
  expect(decodeText(bytes, 'f')).toBe(TEXT);
});

test.each([
  [Buffer.from(TEXT, 'latin1'), /Windows-1252/],
  [Buffer.from([0xff, 0xfe, 0, 0, 97, 0, 0, 0]), /UTF-32/],
  [utf16(`\uFEFF${TEXT}`).subarray(0, -1), /cut short/],
  [gzipSync(TEXT), /binary/],
])('names what it cannot read (%#)', (bytes, message) => {
  expect(() => decodeText(bytes, 'f')).toThrow(message);
});

test('stops reading an endless file at the limit', async () => {
  await expect(readBounded('/dev/zero', 1000)).rejects.toMatchObject({ code: 'FILE_TOO_LARGE' });
});

test('quoted text cannot drive a terminal', () => {
  expect(quoted('a \u001B[2J\u009B\u202E')).toBe('"a \\u001b[2J<U+009B><U+202E>"');
});
