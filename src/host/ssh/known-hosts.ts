import { createHash, createHmac } from 'node:crypto';
import { matchesList } from './patterns.ts';

export interface PublicKey {
  readonly type: string;
  /** In SSH's wire format. */
  readonly blob: Buffer;
}

export interface KnownHost {
  readonly marker?: string;
  readonly hosts: string;
  readonly key: PublicKey;
  readonly file: string;
  readonly line: number;
}

export function keyOfBlob(blob: Buffer): PublicKey {
  return { type: blob.length < 4 ? '' : blob.subarray(4, 4 + blob.readUInt32BE(0)).toString('latin1'), blob };
}

/** Reads "type base64 [comment]". */
export function parsePublicKey(text: string): PublicKey | undefined {
  const [type, base64 = ''] = text.trim().split(/\s+/);
  const key = keyOfBlob(Buffer.from(base64, 'base64'));
  return type && key.type === type ? key : undefined;
}

export const formatPublicKey = ({ type, blob }: PublicKey): string => `${type} ${blob.toString('base64')}`;

export const fingerprintOf = ({ blob }: PublicKey): string =>
  `SHA256:${createHash('sha256').update(blob).digest('base64').replace(/=+$/, '')}`;

/** Lines that cannot be read are passed over, as OpenSSH does. */
export function parseKnownHosts(text: string, file: string): KnownHost[] {
  return text.split('\n').flatMap((content, index) => {
    const words = content.trim().split(/\s+/);
    const marker = words[0]?.startsWith('@') ? words.shift() : undefined;
    const [hosts = '', ...rest] = words;
    const key = hosts.startsWith('#') ? undefined : parsePublicKey(rest.join(' '));
    return key ? [{ marker, hosts, key, file, line: index + 1 }] : [];
  });
}

/** `name` is a host in lower case, or "[host]:port". */
export function isEntryFor({ hosts }: KnownHost, name: string): boolean {
  if (!hosts.startsWith('|1|')) return matchesList(hosts.toLowerCase().split(','), name);
  const [salt = '', hash] = hosts.slice(3).split('|');
  return createHmac('sha1', Buffer.from(salt, 'base64')).update(name).digest('base64') === hash;
}
