import { stringify } from 'yaml';
import { parseManifests, type SourceFile } from '../addons/manifests.ts';
import type { KubeObject } from '../kube/objects.ts';
import type { Finding, Location } from '../model/finding.ts';
import { type Lookup, substitute } from '../template/substitute.ts';
import { decodeText, fileError } from '../util/text.ts';
import { MANIFEST_LIMITS } from '../util/yaml.ts';

export interface Manifest {
  readonly objects: KubeObject[];
  readonly findings: Finding[];
}

const LENIENT = { ...MANIFEST_LIMITS, lastKeyWins: true };

export function readObjects(source: SourceFile, relocate?: (place: Location) => Location): Manifest {
  const { objects, findings } = parseManifests(source, relocate, LENIENT);
  return { objects: objects.map(({ object }) => object), findings };
}

/** Substitutes a file's variables. Every missing one is a finding, at the line of its first use. */
function fillText(
  { file, bytes }: SourceFile,
  lookup: Lookup,
): ReturnType<typeof substitute> & { findings: Finding[] } {
  const filled = substitute(decodeText(bytes, file), file, lookup);
  const findings = filled.missing.map(
    ({ name, line }) =>
      fileError(
        'VARIABLE_MISSING',
        { file, line },
        `The variable ${name} has no value.`,
        `Export ${name}, or set it in clusterctl.yaml.`,
      ).finding,
  );
  return { ...filled, findings };
}

export function fillObjects(source: SourceFile, lookup: Lookup): Manifest {
  const { file } = source;
  const { text, sourceLine, findings } = fillText(source, lookup);
  const read = readObjects({ file, bytes: text }, ({ line }) => ({ file, ...(line && { line: sourceLine(line) }) }));
  // What a missing value does to the YAML is no news.
  return findings.length > 0 ? { objects: read.objects, findings } : read;
}

/** With sorted keys and unindented lists, as clusterctl prints it. */
export const toYaml = (objects: readonly KubeObject[]): string =>
  objects
    .map((object) =>
      stringify(object, {
        version: '1.1',
        lineWidth: 0,
        indentSeq: false,
        sortMapEntries: true,
        aliasDuplicateObjects: false,
      }),
    )
    .join('---\n');

export const withMetadata = (
  object: KubeObject,
  field: 'labels' | 'annotations',
  added: Readonly<Record<string, string>>,
): KubeObject => ({ ...object, metadata: { ...object.metadata, [field]: { ...object.metadata[field], ...added } } });
