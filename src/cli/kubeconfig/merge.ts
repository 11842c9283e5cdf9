import { homedir } from 'node:os';
import { delimiter, join, resolve, sep } from 'node:path';
import { type Document, isMap, isSeq, parse, type YAMLMap } from 'yaml';
import { SlipwayError } from '../../model/error.ts';
import type { Environment } from '../../util/process.ts';
import { editKubeconfig, type KubeconfigFile, readKubeconfig, SECTIONS } from './file.ts';

type Section = (typeof SECTIONS)[number];
const CA = 'certificate-authority-data';

/** A cluster's own kubeconfig, with one cluster and one user. */
export interface Credentials {
  readonly name: string;
  readonly content: string;
}

interface Entries {
  readonly name: string;
  readonly cluster: Record<string, unknown>;
  readonly user: Record<string, unknown>;
}

export interface Merged {
  readonly file: string;
  readonly context: string;
  readonly current: boolean;
}

/** The files that kubectl reads, apart from those under `ownDirectory`, which Slipway rewrites and removes. */
export function defaultKubeconfigs(env: Environment, ownDirectory: string): string[] {
  const listed = (env['KUBECONFIG'] ?? '').split(delimiter).filter(Boolean);
  const own = join(resolve(ownDirectory), 'clusters') + sep;
  const paths = listed.map((path) => resolve(path)).filter((path) => !path.startsWith(own));
  return paths.length > 0 ? [...new Set(paths)] : [join(env['HOME'] || homedir(), '.kube', 'config')];
}

/** Adds or renews the entries named `slipway-NAME`. Several paths are read as one configuration, as kubectl does. */
export async function mergeKubeconfig(paths: readonly string[], source: Credentials, use: boolean): Promise<Merged> {
  const entries = entriesOf(source);
  const { name } = entries;
  const files = await Promise.all(paths.map(readKubeconfig));
  for (const file of files) refuseForeign(file, entries);
  const target = files.find((file) => find(file.document, 'clusters', name)) ?? files.find((file) => file.exists);
  const path = target?.path ?? paths[0];
  if (path === undefined) throw new Error('There is no kubeconfig to merge into.');
  const chooser = files.find((file) => file.document.get('current-context'));
  const current = use || !chooser || chooser.document.get('current-context') === name;

  await editKubeconfig(path, (file) => {
    refuseForeign(file, entries);
    const { document } = file;
    const cluster = entry(document, 'clusters', name);
    // Settings that the user added to our cluster entry, such as a proxy, stay.
    for (const [key, value] of Object.entries(entries.cluster)) cluster.setIn(['cluster', key], value);
    entry(document, 'users', name).set('user', document.createNode(entries.user));
    const context = entry(document, 'contexts', name);
    if (!context.has('context')) context.set('context', document.createNode({ cluster: name, user: name }));
    if (!chooser || (use && chooser.path === path)) document.set('current-context', name);
  });
  // The first file that names a context decides.
  if (use && chooser && chooser.path !== path)
    await editKubeconfig(chooser.path, ({ document }) => document.set('current-context', name));
  return { file: path, context: name, current };
}

/** Takes out what `mergeKubeconfig` put in, and says whether there was any. */
export async function unmergeKubeconfig(path: string, source: Credentials): Promise<boolean> {
  const entries = entriesOf(source);
  if (!isOurs((await readKubeconfig(path)).document, entries)) return false;
  await editKubeconfig(path, ({ document }) => {
    if (!isOurs(document, entries)) return;
    for (const section of SECTIONS) {
      const list = document.get(section);
      const ours = find(document, section, entries.name);
      if (isSeq(list)) list.items = list.items.filter((item) => item !== ours);
    }
    if (document.get('current-context') === entries.name) document.set('current-context', '');
  });
  return true;
}

function entriesOf({ name, content }: Credentials): Entries {
  const config = parse(content) as { clusters?: Partial<Entries>[]; users?: Partial<Entries>[] };
  const cluster = config.clusters?.[0]?.cluster;
  const user = config.users?.[0]?.user;
  if (!cluster?.[CA] || !user) throw new Error(`The kubeconfig of cluster ${name} lacks its CA or its user.`);
  return { name: `slipway-${name}`, cluster, user };
}

function items(document: Document, section: Section): YAMLMap[] {
  const list = document.get(section);
  return isSeq(list) ? list.items.filter((item) => isMap(item)) : [];
}

const find = (document: Document, section: Section, name: string): YAMLMap | undefined =>
  items(document, section).find((item) => item.get('name') === name);

/** Finds or adds. */
function entry(document: Document, section: Section, name: string): YAMLMap {
  const found = find(document, section, name);
  if (found) return found;
  const added = document.createNode({ name }) as YAMLMap;
  const list = document.get(section);
  if (isSeq(list) && list.items.length > 0) list.add(added);
  else document.set(section, document.createNode([added]));
  return added;
}

/** A cluster's CA is its own, so it proves where the entries came from, unless they now serve another cluster too. */
function isOurs(document: Document, { name, cluster }: Entries): boolean {
  const servesAnother = (context: YAMLMap): boolean =>
    (context.get('name') === name || context.getIn(['context', 'user']) === name) &&
    context.getIn(['context', 'cluster']) !== name;
  const sameCa = find(document, 'clusters', name)?.getIn(['cluster', CA]) === cluster[CA];
  return sameCa && !items(document, 'contexts').some(servesAnother);
}

function refuseForeign({ path, document }: KubeconfigFile, entries: Entries): void {
  const { name } = entries;
  const taken = SECTIONS.filter((section) => find(document, section, name));
  if (taken.length === 0 || isOurs(document, entries)) return;
  const commands = taken.map((section) => `kubectl config delete-${section.slice(0, -1)} ${name}`);
  throw new SlipwayError(`The name ${name} is already used there for another cluster.`, {
    code: 'KUBECONFIG_CONFLICT',
    subject: { kind: 'File', name: path },
    location: { file: path },
    fix: `Merge into another file with --merge FILE or, if that cluster is gone, run: ${commands.join('; ')}`,
  });
}
