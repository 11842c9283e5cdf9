import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { SlipwayError } from '../model/error.ts';
import { clusterSubject } from '../model/finding.ts';
import { type AgeKey, decrypt, encrypt, parseKeys, readKeyFile } from '../util/age.ts';
import type { Environment } from '../util/process.ts';
import { decodeText } from '../util/text.ts';

const KEY = 'SLIPWAY_STATE_KEY';
const KEY_FILE = 'SLIPWAY_STATE_KEY_FILE';

/** Encrypts with the first of its keys and decrypts with any, so that a key can be changed. */
export interface Sealing {
  seal(content: string): Promise<Buffer>;
  open(sealed: Buffer, cluster: string, file: string): Promise<Buffer>;
}

function keysIn(env: Environment): Promise<AgeKey[]> {
  const [text, file] = [env[KEY], env[KEY_FILE]];
  if (text && !file) return parseKeys(decodeText(text, KEY), KEY);
  if (file && !text) return readKeyFile(file);
  throw new SlipwayError(
    text ? `Both ${KEY} and ${KEY_FILE} are set.` : 'Shared state is encrypted, and no key is set.',
    {
      code: 'STATE_KEY_MISSING',
      fix: text
        ? 'Unset one of them.'
        : `Set ${KEY_FILE} to your team's key file, or ${KEY} to its content. \`slipway state new-key FILE\` makes the first.`,
      badInput: true,
    },
  );
}

export async function sealingOf(env: Environment): Promise<Sealing> {
  const keys = await keysIn(env);
  const recipients = keys.slice(0, 1).map(({ recipient }) => recipient);
  const identities = keys.map(({ identity }) => identity);
  return {
    seal: (content) => buffer(encrypt(Readable.from([Buffer.from(content)]), recipients)),
    async open(sealed, cluster, file) {
      const about = { subject: clusterSubject(cluster), location: { file } };
      try {
        const plain = await decrypt(Readable.from([sealed]), identities);
        if (plain) return await buffer(plain);
      } catch (cause) {
        throw new SlipwayError(`The state of cluster ${cluster} is damaged: it is not a whole age file.`, {
          ...about,
          code: 'STATE_DAMAGED',
          fix: 'Put back an earlier version of the object. It holds the keys of the cluster, and has been left untouched.',
          cause,
        });
      }
      throw new SlipwayError(`The state of cluster ${cluster} was encrypted with another key.`, {
        ...about,
        code: 'STATE_KEY_WRONG',
        fix: `Give the key that your team uses for this bucket in ${KEY_FILE} or ${KEY}.`,
      });
    },
  };
}
