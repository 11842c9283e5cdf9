import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import fc from 'fast-check';
import { Parser, type ReadEntry } from 'tar';
import { expect, test } from 'vitest';
import { type Member, tarOf } from './tar.ts';

const pack = (members: Member[]) => buffer(Readable.from(tarOf(members)));

function unpack(archive: Buffer): Promise<Record<string, Buffer>> {
  const found: Record<string, Buffer> = {};
  const onReadEntry = (member: ReadEntry) => {
    found[member.path] = Buffer.alloc(0);
    member.on('data', (chunk) => (found[member.path] = Buffer.concat([found[member.path]!, chunk])));
  };
  return new Promise((resolve, reject) =>
    new Parser({ strict: true, onReadEntry })
      .on('end', () => resolve(found))
      .on('error', reject)
      .end(archive),
  );
}

test('any contents read back, and their order does not change the archive', async () => {
  const files = fc.array(fc.uint8Array({ maxLength: 1100, size: 'max' }), { minLength: 1, maxLength: 5 });
  const property = fc.asyncProperty(files, async (contents) => {
    const members = contents.map((text, index) => ({ path: `a/b/${index}`, text }));
    const archive = await pack(members);
    const expected = members.map(({ path, text }) => [path, Buffer.from(text)]);
    expect(Object.entries(await unpack(archive))).toEqual([
      ['a/', Buffer.alloc(0)],
      ['a/b/', Buffer.alloc(0)],
      ...expected,
    ]);
    expect((await pack(members.toReversed())).equals(archive)).toBe(true);
  });
  await fc.assert(property, { seed: 1, numRuns: 30 });
});

test("a capability's record states its own length", async () => {
  for (let length = 55; length < 70; length++) {
    const archive = await pack([{ path: 'a', text: '', capability: Buffer.alloc(length, 'x') }]);
    const record = archive.toString('latin1', 512, archive.indexOf('\n', 512) + 1);
    expect(record).toBe(`${record.length} SCHILY.xattr.security.capability=${'x'.repeat(length)}\n`);
  }
});
