import { homedir } from 'node:os';
import { resolve } from 'node:path';
import { findingOf, refuseOnErrors } from '../model/error.ts';
import type { Finding } from '../model/finding.ts';
import { readBounded } from '../util/text.ts';
import type { LoadedSpec } from './load.ts';
import type { Cluster } from './schema.ts';

const MAX_ATTACHMENT_BYTES = 2 ** 20;

/** Fields that name a file whose content is stored with the cluster. */
const STORED = new Set(['caFile', 'policyFile', 'source']);
/** Fields that name a file which stays where it is: a credential, or a folder to mount. */
const LEFT_IN_PLACE = new Set([
  'keyFile',
  'file',
  'configFile',
  'knownHostsFile',
  'hostPath',
  'hardwareCsv',
  'cloudsFile',
]);
/** Maps whose keys are the user's own, and add-ons, which are stored as rendered. */
const OPAQUE = new Set([
  'labels',
  'extraArgs',
  'featureGates',
  'requiredClaims',
  'registries',
  'addons',
  'selector',
  'config',
  'extraVolumes',
  'metadata',
]);

export const resolvePath = (directory: string, path: string): string =>
  resolve(directory, path.replace(/^~(?=\/|$)/, homedir()));

export interface FileField {
  readonly key: string;
  readonly path: (string | number)[];
  readonly isStored: boolean;
}

/** Puts what `rename` returns in the place of each file that a spec, or a part of one, names outside its add-ons. */
export function visitFiles(
  value: unknown,
  rename: (file: string, field: FileField) => string,
  parent: (string | number)[] = ['spec'],
): void {
  if (typeof value !== 'object' || value === null) return;
  const fields = value as Record<string, unknown>;
  for (const [key, child] of Object.entries(fields)) {
    const path = [...parent, Array.isArray(value) ? Number(key) : key];
    const isStored = STORED.has(key) && path.join('.') !== 'spec.release.source';
    if (typeof child !== 'string') {
      if (!OPAQUE.has(key)) visitFiles(child, rename, path);
    } else if (isStored || LEFT_IN_PLACE.has(key)) fields[key] = rename(child, { key, path, isStored });
  }
}

export interface Attached {
  /** The cluster, in which the files that stay in place have absolute paths. */
  readonly cluster: Cluster;
  /** In base64, by the path that the spec gives. */
  readonly attachments: Record<string, string>;
}

/** Makes a spec independent of the folder that it was read from, so that it can be stored. */
export async function attachFiles({ cluster, directory, locate }: LoadedSpec): Promise<Attached> {
  const copy = structuredClone(cluster);
  const wanted: { file: string; path: (string | number)[] }[] = [];
  visitFiles(copy.spec, (file, { path, isStored }) => {
    if (isStored) wanted.push({ file, path });
    return isStored ? file : resolvePath(directory, file);
  });

  const attachments: Record<string, string> = {};
  const findings: Finding[] = [];
  for (const { file, path } of wanted) {
    try {
      attachments[file] = Buffer.from(await readBounded(resolvePath(directory, file), MAX_ATTACHMENT_BYTES)).toString(
        'base64',
      );
    } catch (error) {
      findings.push({ ...findingOf(error), location: locate(path) });
    }
  }
  refuseOnErrors(findings, { badInput: true });
  return { cluster: copy, attachments };
}
