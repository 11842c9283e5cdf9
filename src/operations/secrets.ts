import { messageOf, SlipwayError } from '../model/error.ts';
import type { SecretRef } from '../spec/schema.ts';
import { ownVariable } from '../util/confined.ts';
import type { Environment } from '../util/process.ts';
import { decodeText, readBounded } from '../util/text.ts';

const MAX_SECRET_BYTES = 2 ** 20;

/** The value behind a reference, exactly as it is stored. */
export async function readSecret(reference: SecretRef, env: Environment): Promise<string> {
  const missing = (message: string, name: string, fix: string): SlipwayError =>
    new SlipwayError(message, { code: 'CREDENTIAL_MISSING', subject: { kind: 'Credential', name }, fix });
  if ('env' in reference) {
    const value = ownVariable(env, reference.env);
    if (value) return value;
    throw missing(
      `The environment variable ${reference.env} is not set.`,
      reference.env,
      `Export ${reference.env}, then repeat the command.`,
    );
  }
  const { file, key } = reference;
  let text: string;
  try {
    text = decodeText(await readBounded(file, MAX_SECRET_BYTES), file);
  } catch (error) {
    throw missing(
      `The credential in ${file} cannot be read: ${messageOf(error)}`,
      file,
      'Put the credential there, or correct the path.',
    );
  }
  if (key === undefined) return text;
  const { textAt } = await import('../spec/secret-key.ts');
  return textAt(text, file, key);
}

/** A password or a user name. An editor's final line break is no part of it. */
export const readCredential = async (reference: SecretRef, env: Environment): Promise<string> =>
  (await readSecret(reference, env)).replace(/\r?\n$/, '');
