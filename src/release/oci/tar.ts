import { stat } from 'node:fs/promises';
import { Header, type HeaderData } from 'tar';
import { type Bytes, readBytes } from '../cache.ts';

interface Common {
  /** Relative, and short enough for a plain ustar header. */
  readonly path: string;
  readonly mode?: number;
  /** The value of the security.capability attribute. */
  readonly capability?: Uint8Array;
}

export type Member = Common &
  (
    | { readonly directory: true }
    | { readonly link: string }
    | { readonly text: string | Uint8Array }
    | { readonly file: string }
    | { readonly size: number; read(): Bytes }
  );

const BLOCK = 512;
const padding = (size: number): Buffer => Buffer.alloc((BLOCK - (size % BLOCK)) % BLOCK);

/** The same members give the same bytes: sorted, owned by root, dated 1970, with their parent folders added. */
export async function* tarOf(members: readonly Member[]): AsyncIterable<Uint8Array> {
  for (const member of withParents(members)) {
    const { path, mode = 0o755, capability } = member;
    if (capability) {
      const record = paxRecord('SCHILY.xattr.security.capability', capability);
      yield header({ path: 'PaxHeader', type: 'ExtendedHeader', mode: 0o644, size: record.length });
      yield Buffer.concat([record, padding(record.length)]);
    }
    if ('directory' in member) yield header({ path: `${path}/`, type: 'Directory', mode });
    else if ('link' in member) yield header({ path, type: 'SymbolicLink', mode: 0o777, linkpath: member.link });
    else {
      const { size, bytes } = await open(member);
      yield header({ path, type: 'File', mode, size });
      yield* bytes();
      yield padding(size);
    }
  }
  yield Buffer.alloc(2 * BLOCK);
}

async function open(
  member: Exclude<Member, { directory: true } | { link: string }>,
): Promise<{ size: number; bytes(): Bytes }> {
  if ('file' in member) return { size: (await stat(member.file)).size, bytes: () => readBytes(member.file) };
  if ('read' in member) return { size: member.size, bytes: () => member.read() };
  const data = Buffer.from(member.text);
  return { size: data.length, bytes: () => [data] };
}

export function withParents(members: readonly Member[]): Member[] {
  const byPath = new Map<string, Member>();
  for (const member of members) {
    for (const { index } of member.path.matchAll(/\//g)) {
      const path = member.path.slice(0, index);
      if (!byPath.has(path)) byPath.set(path, { path, directory: true });
    }
    byPath.set(member.path, member);
  }
  return [...byPath.values()].toSorted((a, b) => (a.path < b.path ? -1 : 1));
}

function header(data: HeaderData): Buffer {
  const block = Buffer.alloc(BLOCK);
  const overflows = new Header({ uid: 0, gid: 0, size: 0, mtime: new Date(0), ...data }).encode(block);
  if (overflows) throw new Error(`${data.path} does not fit in a tar header.`);
  return block;
}

/** A record starts with its own length in bytes, those digits included. */
function paxRecord(key: string, value: Uint8Array): Buffer {
  const rest = Buffer.concat([Buffer.from(` ${key}=`), value, Buffer.from('\n')]);
  const digits = String(rest.length + String(rest.length).length).length;
  return Buffer.concat([Buffer.from(String(rest.length + digits)), rest]);
}
