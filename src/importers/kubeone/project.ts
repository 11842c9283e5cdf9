import { basename, dirname, resolve } from 'node:path';
import type { SecretRef } from '../../spec/schema.ts';
import { textAt } from '../../spec/secret-key.ts';
import type { Version } from '../../template/kubeone/types.ts';
import type { Path } from '../../util/yaml.ts';
import type { Field } from '../field.ts';
import type { Input } from '../importer.ts';
import type { Weight } from '../ledger.ts';
import { looksSecret } from '../secret-text.ts';

/** The files that KubeOne reads together. One that was not given is an empty mapping. */
export interface Project {
  readonly input: Input;
  readonly manifest: Field;
  /** False for Terraform's output or a MachineDeployment by itself. */
  readonly hasManifest: boolean;
  readonly version: Version;
  /** The outputs, by name. */
  readonly terraform: Field;
  readonly hasTerraform: boolean;
  readonly credentials: Field;
  /** The provider's key in the manifest, and the field that chose it. */
  readonly cloud: { readonly name: string; readonly field: Field } | undefined;
}

export const controlPlaneOutput = ({ terraform }: Pick<Project, 'terraform'>): Field =>
  terraform.at('kubeone_hosts.value.control_plane');

/** The first that has something in it. The others are overridden, as in KubeOne, and so accounted for. */
export function firstOf(first: Field, ...others: Field[]): Field {
  const chosen = [first, ...others].find(({ filled }) => filled) ?? first;
  for (const field of [first, ...others]) if (field !== chosen) field.settle();
  return chosen;
}

/** For what is switched on by `{}` or by default, and so has nothing in it to lose. */
export function loseSetting(project: Project, field: Field, weight: Weight, why: string, fix: string): void {
  const name = field.settle().present ? field.name : `${field.name}, which KubeOne sets by default,`;
  project.input.ledger.lose(weight, { message: `${name} is not carried over: ${why}.`, fix, location: field.location });
}

/** Accounts for a feature's settings unless it is switched on. */
export function isEnabled(feature: Field): boolean {
  if (feature.get('enable').boolean()) return true;
  feature.settle();
  return false;
}

/** KubeOne looks for keys, charts and values files in the working directory. Beside the manifest will do too. */
export function workingPath({ input: { files } }: Project, path: string): string {
  const [there, beside] = [path.startsWith('~') ? path : resolve(path), files.resolve(path)];
  const exists = (full: string): boolean =>
    files.list(dirname(full))?.some((name) => name.replace(/\/$/, '') === basename(full)) ?? false;
  return there === beside || path.startsWith('~') || exists(there) || !exists(beside) ? there : beside;
}

export const pointerTo = (path: Path): string =>
  path.map((step) => `/${String(step).replaceAll('~', '~0').replaceAll('/', '~1')}`).join('');

/** The spec never holds a secret, so one that stands in the manifest is referred to where it is. */
export function secretInManifest({ input }: Project, field: Field): SecretRef | undefined {
  const value = field.text();
  if (value === undefined) return undefined;
  const source = input.files.read(basename(input.file));
  const key = pointerTo(field.path);
  let written: string | undefined;
  try {
    written = source && textAt(source.text, source.file, key);
  } catch {
    written = undefined;
  }
  if (source && written === value) return { file: source.path, key };
  const variable = /^\$\{(\w+)\}$/.exec(written ?? '')?.[1];
  if (variable) return { env: variable };
  input.ledger.need(
    {
      code: 'SECRET_NOT_REFERABLE',
      message: `${field.name} may be secret, and Slipway cannot refer to it where it stands.`,
      fix: 'Give the manifest as a file of its own, and write the value either whole or as one ${VARIABLE}.',
      location: field.location,
    },
    true,
  );
  return undefined;
}

/** A key of the credentials file, or what `path` leads to in the YAML under it. */
export function secretInCredentials(
  { input, credentials }: Project,
  key: string,
  path: Path = [],
): SecretRef | undefined {
  const [file, field] = [input.companions.credentials?.path, credentials.get(key)];
  if (file === undefined || !field.filled) return undefined;
  return { file, key: path.length > 0 ? pointerTo([...field.path, ...path]) : String(field.path[0]) };
}

const SECRET_NAME =
  /pass(w(or)?d|phrase)?$|secret$|token$|credentials?$|(api|access|secret|private|account|license|encryption|master)[-_.]?key$|^(key|dsn|auth)$/i;

/** A guess, by what a setting is called and by what it holds. */
export const isSecret = (name: string, value: string): boolean =>
  value !== '' && (SECRET_NAME.test(name) || looksSecret(value));
