import { randomBytes } from 'node:crypto';
import * as z from 'zod';
import type { Pki } from '../state/record.ts';
import type { EncryptionState, NamedKey } from '../state/rotations.ts';

export type EncryptionKeys = Pick<Pki, 'encryptionKey' | 'encryption'>;
export type Phase = NonNullable<EncryptionState['rotation']>['phase'];

export const PHASES: readonly Phase[] = ['add', 'promote', 'rewrite', 'drop'];

const stateOf = ({ encryption }: EncryptionKeys): EncryptionState => encryption ?? { name: 'key-1', retired: [] };
const numberOf = ({ name }: NamedKey): number => Number(/\d+$/.exec(name)?.[0] ?? 0);

/** What the API servers are to hold. The first writes. */
export function keysInUse(keys: EncryptionKeys): [NamedKey, ...NamedKey[]] {
  const { name, reading } = stateOf(keys);
  return [{ name, secret: keys.encryptionKey }, ...(reading ? [reading] : [])];
}

export const everyKeyOf = (keys: EncryptionKeys): NamedKey[] => [...keysInUse(keys), ...stateOf(keys).retired];

export const encryptionConfig = (keys: EncryptionKeys): string =>
  JSON.stringify({
    apiVersion: 'apiserver.config.k8s.io/v1',
    kind: 'EncryptionConfiguration',
    resources: [{ resources: ['secrets'], providers: [{ secretbox: { keys: keysInUse(keys) } }, { identity: {} }] }],
  });

/** How a value in etcd begins that was written with the current key. */
export const storedPrefix = (keys: EncryptionKeys): string => `k8s:enc:secretbox:v1:${stateOf(keys).name}:`;

/**
 * The keys of the next phase, which is the first if no rotation is under way. A server on one phase's keys reads all
 * that a server on the next one's writes, and the other way round, so the servers can change over one at a time.
 */
export function nextPhase(keys: EncryptionKeys): EncryptionKeys {
  const { name, reading, rotation, retired } = stateOf(keys);
  const [writing] = keysInUse(keys);
  const entering = (phase: Phase): EncryptionState['rotation'] => ({ phase, done: [] });
  const next = (encryption: EncryptionState, encryptionKey: string = writing.secret): EncryptionKeys => ({
    encryptionKey,
    encryption,
  });
  if (!rotation) {
    const fresh = {
      name: `key-${Math.max(...everyKeyOf(keys).map(numberOf)) + 1}`,
      secret: randomBytes(32).toString('base64'),
    };
    return next({ name, reading: fresh, rotation: entering('add'), retired });
  }
  if (rotation.phase === 'drop' || !reading) return next({ name, retired });
  if (rotation.phase === 'add')
    return next({ name: reading.name, reading: writing, rotation: entering('promote'), retired }, reading.secret);
  if (rotation.phase === 'promote') return next({ name, reading, rotation: entering('rewrite'), retired });
  return next({ name, rotation: entering('drop'), retired: [...retired, reading] });
}

const key = z.object({ name: z.string(), secret: z.string() });
const secretbox = z.object({ secretbox: z.object({ keys: z.tuple([key, key.optional()]) }) });
const config = z.object({ resources: z.tuple([z.object({ providers: z.tuple([secretbox, z.unknown()]) })]) });

/** Reads back a file that `encryptionConfig` wrote. With two keys in it, the rotation resumes from that file's phase. */
export function keysOfConfig(text: string): EncryptionKeys | undefined {
  let parsed: z.output<typeof config>;
  try {
    parsed = config.parse(JSON.parse(text));
  } catch {
    return undefined;
  }
  const [writing, reading] = parsed.resources[0].providers[0].secretbox.keys;
  const rotation = reading && {
    phase: numberOf(reading) > numberOf(writing) ? ('add' as const) : ('promote' as const),
    done: [],
  };
  const encryption = { name: writing.name, ...(reading && { reading, rotation }), retired: [] };
  const keys = { encryptionKey: writing.secret, ...((reading || writing.name !== 'key-1') && { encryption }) };
  return encryptionConfig(keys) === text.trim() ? keys : undefined;
}
