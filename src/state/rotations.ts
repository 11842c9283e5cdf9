import * as z from 'zod';
import { parseCluster } from '../spec/load.ts';
import { secretRef } from '../spec/schema/fields.ts';

const namedKey = z.object({ name: z.string(), secret: z.string() });

/** What goes with `pki.encryptionKey` once that has been rotated. It travels with the keys, into backups too. */
export const encryptionState = z.object({
  /** The name of `pki.encryptionKey`, which is always the key that writes. */
  name: z.string(),
  /** During a rotation, the key that only reads: first the new one, then the old. */
  reading: namedKey.optional(),
  /** Stored before any API server is given its keys. `done` are the control planes that run on them. */
  rotation: z.object({ phase: z.enum(['add', 'promote', 'rewrite', 'drop']), done: z.array(z.string()) }).optional(),
  /** No machine has these. Snapshots from before a rotation cannot be read without them. */
  retired: z.array(namedKey),
});

/** Renewals and rotations that have begun and not finished. */
export const unfinishedRotations = z.object({
  certificates: z.boolean().optional(),
  credentials: z.boolean().optional(),
  sshKey: z
    .object({
      keyFile: z.string(),
      passphrase: secretRef.optional(),
      /** Set when the spec has taken the new key: the spec before that, and each machine's old public key. */
      former: z
        .object({ cluster: z.unknown().transform(parseCluster), keys: z.record(z.string(), z.string()) })
        .optional(),
    })
    .optional(),
});

export type NamedKey = z.output<typeof namedKey>;
export type EncryptionState = z.output<typeof encryptionState>;
export type SshKeyRotation = NonNullable<z.output<typeof unfinishedRotations>['sshKey']>;
