import { readdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import type { KubeObject } from '../kube/objects.ts';
import { findingOf, SlipwayError } from '../model/error.ts';
import type { Finding, Location } from '../model/finding.ts';
import { isMapping } from '../util/mapping.ts';
import { fileError, quoted, readBounded, tooLarge } from '../util/text.ts';
import { MANIFEST_LIMITS, type Path, readYaml } from '../util/yaml.ts';
import { at, listAt, type Located, mapAt } from './objects.ts';

export interface SourceFile {
  readonly file: string;
  readonly bytes: Uint8Array | string;
}

export interface Parsed {
  readonly objects: Located[];
  readonly findings: Finding[];
}

export const KUSTOMIZATIONS: readonly string[] = ['kustomization.yaml', 'kustomization.yml', 'Kustomization'];
const MOST_FILES = 5000;
const EXPORTED_FIELDS = new Set([
  'uid',
  'resourceVersion',
  'managedFields',
  'selfLink',
  'generation',
  'creationTimestamp',
]);

export const isDirectory = (path: string): Promise<boolean> =>
  stat(path).then(
    (found) => found.isDirectory(),
    () => false,
  );

/** A file, or the YAML and JSON files in and below a folder, by name. Hidden ones are left out. */
export async function readManifests(path: string, recursive: boolean = true): Promise<SourceFile[]> {
  const files: SourceFile[] = [];
  let [size, visited] = [0, 0];
  const read = async (file: string): Promise<void> => {
    const bytes = await readBounded(file, MANIFEST_LIMITS.maxBytes);
    if ((size += bytes.length) > MANIFEST_LIMITS.maxBytes) throw tooLarge(path, MANIFEST_LIMITS.maxBytes);
    files.push({ file, bytes });
  };
  const visit = async (folder: string): Promise<void> => {
    const entries = (await readdir(folder, { withFileTypes: true })).sort((a, b) => (a.name < b.name ? -1 : 1));
    const marker = entries.find(({ name }) => name === 'Chart.yaml' || KUSTOMIZATIONS.includes(name))?.name;
    // KubeOne's own add-ons, which people copy, keep the Kustomization that made them beside the result.
    if (marker && (recursive || marker !== 'Kustomization')) {
      const fix = `Give that folder as a ${marker === 'Chart.yaml' ? '`chart`' : '`kustomize`'} add-on.`;
      throw fileError(
        'ADDON_SOURCE',
        { file: folder },
        `${folder} has a ${marker}, so it is not plain manifests.`,
        fix,
      );
    }
    if ((visited += entries.length) > MOST_FILES) {
      const message = `${path} holds more than ${MOST_FILES} files.`;
      throw fileError('ADDON_SOURCE', { file: path }, message, 'Name the folder that has only the manifests.');
    }
    for (const entry of entries.filter(({ name }) => !name.startsWith('.'))) {
      if (entry.isDirectory()) {
        if (recursive) await visit(join(folder, entry.name));
      } else if (/\.(ya?ml|json)$/i.test(entry.name)) await read(join(folder, entry.name));
    }
  };
  await ((await isDirectory(path)) ? visit(path) : read(path));
  return files;
}

/** The objects in a file, with Lists opened. `relocate` is for text that a program made, whose lines mean nothing. */
export function parseManifests(
  { file, bytes }: SourceFile,
  relocate = (place: Location): Location => place,
  limits = MANIFEST_LIMITS,
): Parsed {
  const parsed: Parsed = { objects: [], findings: [] };
  const report = (finding: Finding): void =>
    void parsed.findings.push({ ...finding, location: relocate(finding.location ?? { file }) });
  const take = (value: unknown, locate: (path: Path) => Location): void => {
    const items = at(value, 'items');
    if (String(at(value, 'kind')).endsWith('List') && (Array.isArray(items) || items === null)) {
      return listAt(items).forEach((item, index) => take(item, (path) => locate(['items', index, ...path])));
    }
    const faults = [...identityFaults(value)];
    for (const [path, message, fix] of faults)
      report(fileError('ADDON_OBJECT_INVALID', locate(path), message, fix).finding);
    if (faults.length > 0) return;
    const metadata = Object.entries(mapAt(value, 'metadata')).filter(([field]) => !EXPORTED_FIELDS.has(field));
    const name = at(value, 'metadata', 'name') || at(value, 'metadata', 'generateName');
    const object = { ...mapAt(value), metadata: { ...Object.fromEntries(metadata), name } } as KubeObject;
    parsed.objects.push({ object, locate: (path) => relocate(locate(path)) });
  };
  try {
    const { documents, findings } = readYaml(bytes, file, limits);
    findings.forEach(report);
    for (const { value, locate } of documents) take(value, locate);
  } catch (error) {
    if (!(error instanceof SlipwayError)) throw error;
    report(findingOf(error));
  }
  return parsed;
}

const IDENTITY: readonly (readonly [Path, RegExp, string])[] = [
  [['apiVersion'], /^([a-z0-9.-]+\/)?[a-z0-9-]+$/, 'apps/v1'],
  [['kind'], /^[A-Za-z][A-Za-z0-9-]*$/, 'Deployment'],
  [['metadata', 'name'], /^(?!\.\.?$)[^/%\p{C}\u00A0\u2018-\u201F]{1,253}$/u, 'web'],
  [['metadata', 'namespace'], /^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/, 'default'],
];

function* identityFaults(value: unknown): Generator<[Path, string, string]> {
  if (!isMapping(value)) {
    yield [[], 'This is not a Kubernetes object.', 'Write a mapping with apiVersion, kind and metadata.'];
    return;
  }
  const what = typeof value['kind'] === 'string' && /^\w+$/.test(value['kind']) ? value['kind'] : 'object';
  const generated = at(value, 'metadata', 'generateName') && at(value, 'metadata', 'annotations', 'helm.sh/hook');
  for (const [path, pattern, example] of IDENTITY) {
    const [field, given] = [path.join('.'), at(value, ...path) ?? ''];
    if (given === '') {
      if (field === 'metadata.namespace' || (field === 'metadata.name' && generated)) continue;
      yield [path, `This ${what} has no ${field}.`, `Add it, as in \`${path.at(-1)}: ${example}\`.`];
    } else if (typeof given !== 'string')
      yield [path, `The ${field} of this ${what} is not text.`, 'Put it in quotes.'];
    else if (!pattern.test(given)) {
      yield [path, `${quoted(given)} is not a valid ${field}.`, `Write it like \`${example}\`.`];
    }
  }
}
