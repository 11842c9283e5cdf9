import { open } from 'node:fs/promises';

const [PT_LOAD, PT_DYNAMIC] = [1, 2];
const [DT_NEEDED, DT_STRTAB] = [1n, 5n];

/** The libraries that a 64-bit little-endian program or library names. Unlike ldd, this runs nothing. */
export async function neededLibraries(path: string): Promise<string[]> {
  const file = await open(path);
  const read = async (position: bigint, length: number): Promise<Buffer> =>
    (await file.read(Buffer.alloc(length), 0, length, Number(position))).buffer;
  try {
    const head = await read(0n, 64);
    if (head.toString('latin1', 0, 6) !== '\x7fELF\x02\x01') throw new Error(`${path} is not a 64-bit ELF file.`);
    const table = await read(head.readBigUInt64LE(32), head.readUInt16LE(56) * 56);
    const segments = records(table, 56).map((record) => ({
      type: record.readUInt32LE(0),
      offset: record.readBigUInt64LE(8),
      address: record.readBigUInt64LE(16),
      size: record.readBigUInt64LE(32),
    }));
    const dynamic = segments.find(({ type }) => type === PT_DYNAMIC);
    if (!dynamic) return [];
    const tags = records(await read(dynamic.offset, Number(dynamic.size)), 16);
    const values = (tag: bigint): bigint[] =>
      tags.filter((record) => record.readBigUInt64LE(0) === tag).map((record) => record.readBigUInt64LE(8));
    const [strings = 0n] = values(DT_STRTAB);
    const holder = segments.find((s) => s.type === PT_LOAD && s.address <= strings && strings < s.address + s.size);
    if (!holder) return [];
    const names = await Promise.all(
      values(DT_NEEDED).map((at) => read(strings - holder.address + holder.offset + at, 256)),
    );
    return names.map((name) => name.toString('utf8', 0, name.indexOf(0)));
  } finally {
    await file.close();
  }
}

const records = (table: Buffer, size: number): Buffer[] =>
  Array.from({ length: Math.floor(table.length / size) }, (_, index) =>
    table.subarray(index * size, (index + 1) * size),
  );
