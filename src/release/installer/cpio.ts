import { readFile } from 'node:fs/promises';
import { type Member, withParents } from '../oci/tar.ts';

const [DIRECTORY, FILE, LINK] = [0o040000, 0o100000, 0o120000];

const padded = (bytes: Buffer): Buffer => Buffer.concat([bytes, Buffer.alloc((4 - (bytes.length % 4)) % 4)]);

function record(inode: number, path: string, mode: number, data: Buffer): Buffer {
  const name = Buffer.from(`${path}\0`);
  const fields = [inode, mode, 0, 0, 1, 0, data.length, 0, 0, 0, 0, name.length, 0];
  const header = `070701${fields.map((field) => field.toString(16).padStart(8, '0')).join('')}`;
  return Buffer.concat([padded(Buffer.concat([Buffer.from(header), name])), padded(data)]);
}

/** An archive in the "newc" format, which is what the kernel unpacks as its first file system. */
export async function* cpioOf(members: readonly Member[]): AsyncIterable<Uint8Array> {
  let inode = 0;
  for (const member of withParents(members)) {
    const { path, mode = 0o755 } = member;
    inode++;
    if ('directory' in member) yield record(inode, path, DIRECTORY | mode, Buffer.alloc(0));
    else if ('link' in member) yield record(inode, path, LINK | 0o777, Buffer.from(member.link));
    else if ('text' in member) yield record(inode, path, FILE | mode, Buffer.from(member.text));
    else if ('file' in member) yield record(inode, path, FILE | mode, await readFile(member.file));
    else throw new TypeError(`${path} is a stream, which a cpio archive does not take.`);
  }
  yield record(0, 'TRAILER!!!', 0, Buffer.alloc(0));
}
