import { spawnSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import type { Host } from '../host.ts';
import { editKeysFiles, holdsKey, withoutKey, withSuccessor } from './authorized-keys.ts';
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

test("the files that sshd names are edited in place, unless another's edit comes between", async () => {
  const home = mkdtempSync(join(tmpdir(), 'slipway keys-'));
  onTestFinished(() => rmSync(home, { recursive: true }));
  const files = [join(home, '.ssh', 'keys'), join(home, 'ops-1000%')];
  mkdirSync(join(home, '.ssh'));
  for (const file of files) writeFileSync(file, Buffer.from(`${OLD} Zo\xeb\n`, 'latin1'), { mode: 0o640 });
  const programs = `getent() { echo 'ops:x:1000:1000::${home}:/bin/sh'; }
sshd() { echo 'authorizedkeysfile .ssh/keys absent %h/%u-%U%%'; }\n`;
  const exec: Host['exec'] = async (_, { input }) => {
    const { status, stdout, stderr } = spawnSync('sh', ['-s'], {
      input: programs + String(input).replace('/run/slipway', `'${home}'/slipway`),
      encoding: 'utf8',
    });
    return { exitCode: status ?? 1, stdout, stderr };
  };
  const edit = (change: (text: string) => string) =>
    editKeysFiles({ name: 'a', exec } as Host, 'ops', change, new AbortController().signal);

  await edit((text) => withSuccessor(text, old, next, 'new'));
  for (const file of files)
    expect([readFileSync(file, 'latin1'), statSync(file).mode & 0o777]).toEqual([
      `${OLD} Zo\xeb\n${NEXT} new\n`,
      0o640,
    ]);
  const overtaken = edit((text) => (writeFileSync(files[0]!, 'theirs'), withoutKey(text, old)));
  await expect(overtaken).rejects.toMatchObject({ code: 'SSH_KEYS_CHANGED', transient: true });
  expect([readFileSync(files[0]!, 'utf8'), readdirSync(join(home, '.ssh'))]).toEqual(['theirs', ['keys']]);
});
