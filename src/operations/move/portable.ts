import { basename, join } from 'node:path';
import { objectsOf } from '../../addons/objects.ts';
import type { RenderedAddon } from '../../addons/stored.ts';
import { visitFiles } from '../../spec/attachments.ts';
import type { Addon, ClusterSpec } from '../../spec/schema.ts';
import type { ClusterRecord } from '../../state/record.ts';

/** A spec that names its files by the keys of a Secret, as a Cluster resource does. */
export interface Portable {
  readonly spec: ClusterSpec;
  /** By key: the content, or the path of a file that the state does not hold. */
  readonly files: ReadonlyMap<string, Buffer | string>;
  /** The record as a controller would store it that keeps those files in `folder`. */
  recordIn(folder: string): ClusterRecord;
}

const isRemote = (source: string): boolean => /^(https?|oci):\/\//i.test(source);

/** What was read from the folder of the spec is known only as it was rendered. */
function portableAddon(
  addon: Addon,
  rendered: RenderedAddon | undefined,
  keep: (name: string, content: Buffer) => string,
): Addon[] {
  const { name, namespace, dependsOn, enabled, manifest, kustomize, chart, template, repository } = addon;
  const isOwnManifest = kustomize !== undefined || template !== undefined || !isRemote(manifest ?? 'https://');
  const isOwnChart = chart !== undefined && repository === undefined && !isRemote(chart);
  const hasOwnValues = addon.valuesFiles.length + Object.keys(addon.secretValues ?? {}).length > 0;
  if (!isOwnManifest && !isOwnChart && !hasOwnValues) return [addon];
  // It is turned off or was left out. Only the former hides an add-on that is implied.
  const basics = { name, namespace, dependsOn, enabled, values: {}, valuesFiles: [] };
  const documents = rendered ? objectsOf(rendered).map((object) => `${JSON.stringify(object)}\n`) : [];
  if (!rendered?.chart && documents.length === 0) return [{ ...basics, enabled: false, content: '# Not installed.\n' }];
  if (!rendered?.chart)
    return [{ ...basics, manifest: keep(`addon-${name}.yaml`, Buffer.from(documents.join('---\n'))) }];
  const { archive, values } = rendered.chart;
  const source = isOwnChart
    ? { chart: keep(`addon-${name}.tgz`, Buffer.from(archive, 'base64')) }
    : { chart, repository, version: addon.version };
  return [{ ...basics, ...source, valuesFiles: [keep(`addon-${name}.values`, Buffer.from(JSON.stringify(values)))] }];
}

/** Reads no file. Made from its own result, it comes out the same. */
export function portable(original: ClusterRecord): Portable {
  const record = structuredClone(original);
  const files = new Map<string, Buffer | string>();
  const keys = new Map<string, string>();
  const keep = (given: string, content: Buffer | string): string => {
    const path = given.replace(/^\.\//, '');
    const base = basename(path)
      .replace(/[^-\w.]|^\.+/g, '_')
      .slice(-200);
    let key = keys.get(path) ?? base;
    for (let count = 2; !keys.has(path) && files.has(key); count++) key = `${count}-${base}`;
    keys.set(path, key);
    files.set(key, content);
    return key;
  };
  const { spec } = record.cluster;
  const attachments: Record<string, string> = {};
  spec.addons = spec.addons.flatMap((addon) =>
    portableAddon(
      addon,
      record.addons.wanted.find(({ name }) => name === addon.name),
      keep,
    ),
  );
  for (const owner of [spec, record.machines]) {
    visitFiles(owner, (path, field) => {
      if (field.key === 'hostPath') return path;
      if (!field.isStored) return keep(path, path);
      const content = record.attachments[path] ?? '';
      const key = keep(path, Buffer.from(content, 'base64'));
      // The machines' stamps cover the spelling.
      const spelt = path === `./${key}` ? path : key;
      attachments[spelt] = content;
      return spelt;
    });
  }
  const recordIn = (folder: string): ClusterRecord => relocated({ ...record, attachments }, folder, files.keys());
  return { spec, files, recordIn };
}

/** The record with those of its credential files that bear one of these names looked for in `folder`. */
export function relocated(original: ClusterRecord, folder: string, keys: Iterable<string>): ClusterRecord {
  const [record, known] = [structuredClone(original), new Set(keys)];
  for (const owner of [record.cluster.spec, record.machines]) {
    visitFiles(owner, (path, { key, isStored }) =>
      isStored || key === 'hostPath' || !known.has(basename(path)) ? path : join(folder, basename(path)),
    );
  }
  return record;
}
