import type { Draft } from '../draft.ts';
import type { Field } from '../field.ts';
import type { Input } from '../importer.ts';
import { absent, fromBase64 } from './fields.ts';
import type { Objects } from './objects.ts';

export interface SecretValue {
  readonly field: Field;
  readonly text: string | undefined;
}

export const variableNamed = (text: string): string =>
  text
    .toUpperCase()
    .replace(/[^A-Z0-9]+/g, '_')
    .replace(/^_|_$/g, '')
    .replace(/^(?=\d)/, '_');

/** The value under a key of a Secret, if the file has that Secret. */
export function secretIn(objects: Objects, reference: Field, key: string): SecretValue {
  const secret = objects.lookUp(reference, 'Secret') ?? absent(reference);
  secret.get('type').settle();
  const [plain, encoded] = [secret.get('stringData').get(key), secret.get('data').get(key)];
  const [text, base64] = [plain.text(), encoded.text()];
  return text === undefined && base64 !== undefined
    ? { field: encoded, text: fromBase64(base64) }
    : { field: plain, text };
}

/** A spec holds no secret, so the value becomes a reference to a variable. The user is told unless it is set to that. */
export function referenceTo({ field, text }: SecretValue, variable: string, input: Pick<Input, 'variable'>): Draft {
  if (text === undefined) return undefined;
  if (input.variable(variable)?.trimEnd() !== text.trimEnd())
    field.note(
      `is not copied, since a spec holds no secrets. It is read from $${variable}`,
      `Export ${variable} with that value, not encoded.`,
    );
  return field.as({ env: variable });
}
