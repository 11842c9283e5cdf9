import { SlipwayError } from '../model/error.ts';
import { resolvePath } from '../spec/attachments.ts';
import type { SecretRef } from '../spec/schema.ts';
import { pointerSteps, textAt } from '../spec/secret-key.ts';
import { ownVariable } from '../util/confined.ts';
import type { Environment } from '../util/process.ts';
import { decodeText, readBounded } from '../util/text.ts';
import { MANIFEST_LIMITS } from '../util/yaml.ts';
import { at } from './objects.ts';
import { put, type Values } from './values.ts';

export interface Surroundings {
  /** What relative paths start from. */
  readonly directory: string;
  readonly env: Environment;
}

export async function readText(path: string, { directory }: Surroundings): Promise<string> {
  const file = resolvePath(directory, path);
  return decodeText(await readBounded(file, MANIFEST_LIMITS.maxBytes), file);
}

/** The values behind an add-on's references. All the variables that are not set are named at once. */
export async function readSecrets(
  references: Readonly<Record<string, SecretRef>> | undefined,
  where: Surroundings,
): Promise<[key: string, value: string][]> {
  const entries = Object.entries(references ?? {});
  const unset = entries.flatMap(([, each]) =>
    'env' in each && ownVariable(where.env, each.env) === undefined ? each.env : [],
  );
  if (unset.length > 0) {
    throw new SlipwayError(`These variables are not set: ${[...new Set(unset)].join(', ')}.`, {
      code: 'CREDENTIAL_MISSING',
      fix: 'Export each of them, then repeat the command.',
    });
  }
  const read = async (reference: SecretRef): Promise<string> => {
    if ('env' in reference) return ownVariable(where.env, reference.env) ?? '';
    const text = await readText(reference.file, where);
    return reference.key === undefined ? text.replace(/\n$/, '') : textAt(text, reference.file, reference.key);
  };
  return Promise.all(entries.map(async ([key, reference]) => [key, await read(reference)]));
}

/** Puts each secret where its JSON pointer leads. */
export const withSecrets = (values: Values, secrets: readonly (readonly [string, string])[]): Values =>
  secrets.reduce((into, [pointer, secret]) => {
    const path: (string | number)[] = [];
    for (const step of pointerSteps(pointer)) {
      path.push(Array.isArray(at(into, ...path)) && /^\d{1,3}$/.test(step) ? Number(step) : step);
    }
    return put(into, path, secret) as Values;
  }, values);
