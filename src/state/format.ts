import { createHash } from 'node:crypto';
import { messageOf, SlipwayError } from '../model/error.ts';
import { clusterSubject } from '../model/finding.ts';

/** How a store's values are versioned and checked. */
export interface Format<T> {
  readonly version: number;
  /** Throws if the value is not of the current version's shape. */
  parse(value: unknown): T;
  /** Brings a value of an older version to the current one. */
  migrate?(value: unknown, fromVersion: number): unknown;
}

export const encode = <T>(format: Format<T>, state: T): string =>
  `${JSON.stringify({ formatVersion: format.version, state }, null, 2)}\n`;

/** The same for the same content in any store, so a saved plan outlives a write that changes nothing. */
export const revisionOf = (content: string | Buffer): string => createHash('sha256').update(content).digest('hex');

export function decode<T>(format: Format<T>, text: string, cluster: string, file: string): T {
  const about = { subject: clusterSubject(cluster), location: { file } };
  const damaged = (reason: string): SlipwayError =>
    new SlipwayError(`The state of cluster ${cluster} is damaged: ${reason}`, {
      ...about,
      code: 'STATE_DAMAGED',
      fix: 'Repair the file or put back a copy of it. It holds the keys of the cluster, and has been left untouched.',
    });

  let document: { formatVersion?: unknown; state?: unknown } | null;
  try {
    document = JSON.parse(text.replace(/^\uFEFF/, '')) as typeof document;
  } catch {
    // The parser's message quotes the text around the fault, which may be a private key.
    throw damaged('it is not complete, valid JSON.');
  }
  const version = document?.formatVersion;
  if (typeof version !== 'number' || !Number.isInteger(version)) throw damaged('it names no format version.');
  const newer = version > format.version;
  if (newer || (version < format.version && !format.migrate)) {
    const message = `The state of cluster ${cluster} has format ${version}, and this Slipway reads format ${format.version}.`;
    throw new SlipwayError(message, {
      ...about,
      code: newer ? 'STATE_TOO_NEW' : 'STATE_TOO_OLD',
      fix: `${newer ? 'Upgrade Slipway' : 'Use the Slipway that wrote it'}. The file has been left untouched.`,
    });
  }
  try {
    return format.parse(version < format.version ? format.migrate?.(document?.state, version) : document?.state);
  } catch (error) {
    throw damaged(messageOf(error));
  }
}
