import fc from 'fast-check';
import { expect, test } from 'vitest';
import { holdsKey, withoutKey, withSuccessor } from './authorized-keys.ts';
import { formatPublicKey, keyOfBlob } from './known-hosts.ts';

const keyOf = (byte: number) =>
  keyOfBlob(Buffer.concat([Buffer.from('\0\0\0\vssh-ed25519\0\0\0 '), Buffer.alloc(32, byte)]));
const [old, next, other] = [keyOf(1), keyOf(2), keyOf(3)];
const [OLD, NEXT, OTHER] = [old, next, other].map(formatPublicKey);

test.each([
  ['a plain line', `${OLD} me\n`, `${NEXT} new\n`],
  ['a last line with no break, and CRLF', `${OTHER}\r\n  ${OLD}`, `${OTHER}\r\n${NEXT} new\n`],
  [
    'options with blanks and quotes',
    `command="echo \\"a b\\"",no-pty\t${OLD}\n`,
    `command="echo \\"a b\\"",no-pty\t${NEXT} new\n`,
  ],
  ['two lines for one key', `from="a" ${OLD}\nfrom="b" ${OLD}\n`, `from="a" ${NEXT} new\nfrom="b" ${NEXT} new\n`],
  ['a new key that is there already', `${OLD}\n${NEXT} mine\n`, `${NEXT} mine\n`],
])('the key is replaced in %s', (_, before, after) => {
  expect(withoutKey(withSuccessor(before, old, next, 'new'), old)).toBe(after);
});

test.each([`# ${OLD}\n`, `${OTHER} was ${OLD}\n`, `command="echo ${OLD} x" ${OTHER}\n`, ''])(
  '%j does not grant the key',
  (text) => {
    expect([holdsKey(text, old), withoutKey(text, old), withSuccessor(text, old, next, 'new')]).toEqual([
      false,
      text,
      text,
    ]);
  },
);

test('all other lines stay as they are, and each step can be repeated', () => {
  const noise = fc.array(
    fc.string({ unit: fc.constantFrom(...'a #"\\=,\t\r\xe9', `${OTHER}`) }).map((line) => `${line}\n`),
  );
  const property = fc.property(noise, noise, (above, below) => {
    const added = withSuccessor([...above, `${OLD}\n`, ...below].join(''), old, next, 'new');
    expect([holdsKey(added, old), withSuccessor(added, old, next, 'new')]).toEqual([true, added]);
    expect(withoutKey(added, old)).toBe([...above, ...below, `${NEXT} new\n`].join(''));
  });
  fc.assert(property, { seed: 6 });
});
