import { existsSync } from 'node:fs';
import { mkdir } from 'node:fs/promises';
import { dirname } from 'node:path';
import ssh2 from 'ssh2';
import { writeAtomically } from '../../util/files.ts';

/** An Ed25519 key, both halves in OpenSSH's formats. */
export function generateKey(comment: string): { private: string; public: string } {
  for (;;) {
    const pair = ssh2.utils.generateKeyPairSync('ed25519', { comment });
    // ssh2 drops a leading zero byte from a key, and then cannot read it.
    if (!(ssh2.utils.parseKey(pair.private) instanceof Error)) return pair;
  }
}

/** Writes a key and its `.pub`, as ssh-keygen does. A key that is there already stays. */
export async function ensureKeyFile(path: string, comment: string): Promise<void> {
  await mkdir(dirname(path), { recursive: true, mode: 0o700 });
  if (existsSync(path)) return;
  const pair = generateKey(comment);
  await writeAtomically(`${path}.pub`, `${pair.public}\n`, { mode: 0o644 });
  await writeAtomically(path, pair.private);
}
