import { existsSync } from 'node:fs';
import { mkdir, readdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { groupOf } from '../../addons/kinds.ts';
import { readManifests } from '../../addons/manifests.ts';
import { at } from '../../addons/objects.ts';
import type { KubeObject } from '../../kube/objects.ts';
import { messageOf } from '../../model/error.ts';
import { writeAtomically } from '../../util/files.ts';
import { fileError } from '../../util/text.ts';
import { parseYaml } from '../../util/yaml.ts';
import { MOVE } from './marks.ts';

const INCOMPLETE = '.incomplete';
const NAME = /^(?!\.\.?$)[^/%\s]+$/;

const unusable = (directory: string, problem: string, fix: string): Error =>
  fileError('MOVE_DIRECTORY', { file: directory }, `${directory} ${problem}.`, fix);

/** Makes the folder, and marks it as unfit for reading until `writeObjects` has ended. */
async function openDirectory(directory: string): Promise<void> {
  try {
    await mkdir(directory, { recursive: true, mode: 0o700 });
    await writeAtomically(join(directory, INCOMPLETE), '');
  } catch (error) {
    throw unusable(directory, `cannot be written: ${messageOf(error)}`, 'Name a folder that you may write to.');
  }
}

/** One file for each object, named as clusterctl names them. Returns the files of others that the folder holds. */
export async function writeObjects(directory: string, objects: readonly KubeObject[]): Promise<string[]> {
  await openDirectory(directory);
  const written = new Set<string>();
  for (const object of objects) {
    const { [MOVE]: _move, ...annotations } = object.metadata.annotations ?? {};
    const usual = `${object.kind}_${object.metadata.namespace ?? ''}_${object.metadata.name}`;
    // Providers reuse the names of kinds.
    const file = `${written.has(`${usual}.yaml`) ? `${usual}_${groupOf(object.apiVersion)}` : usual}.yaml`;
    written.add(file);
    await writeAtomically(
      join(directory, file),
      JSON.stringify({ ...object, metadata: { ...object.metadata, annotations } }),
    );
  }
  await rm(join(directory, INCOMPLETE));
  return (await readdir(directory)).filter((file) => !file.startsWith('.') && !written.has(file));
}

export async function readDirectory(directory: string): Promise<KubeObject[]> {
  if (existsSync(join(directory, INCOMPLETE))) {
    throw unusable(directory, 'holds only part of a move', 'Repeat the --to-directory command that was cut short.');
  }
  const documents = (await readManifests(directory)).flatMap(({ file, bytes }) => parseYaml(bytes, file));
  if (documents.length === 0)
    throw unusable(directory, 'holds no objects', 'Name a folder that --to-directory has written.');
  return documents.map(({ value, locate }) => {
    const fields = [['apiVersion'], ['kind'], ['metadata', 'name'], ['metadata', 'uid']];
    const lacking = fields.find((path) => typeof at(value, ...path) !== 'string');
    const names = [at(value, 'metadata', 'name'), at(value, 'metadata', 'namespace') ?? 'none'];
    if (!lacking && names.every((name) => NAME.test(String(name)))) return value as KubeObject;
    const message = `This is not an object that a move has saved: it has no valid ${lacking?.join('.') ?? 'name'}.`;
    throw fileError('MOVE_DIRECTORY', locate(lacking ?? ['metadata']), message, 'Take the file out of the folder.');
  });
}
