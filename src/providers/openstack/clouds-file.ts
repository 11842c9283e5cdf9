import { dirname, join } from 'node:path';
import { SlipwayError } from '../../model/error.ts';
import { boundsOf } from '../../util/confined.ts';
import { ignoring } from '../../util/files.ts';
import type { Environment } from '../../util/process.ts';
import { didYouMean } from '../../util/suggest.ts';
import { quoted, readBounded } from '../../util/text.ts';
import { parseYaml, type YamlNode } from '../../util/yaml.ts';
import { SUBJECT } from './names.ts';

const MAX_BYTES = 2 ** 20;

/** Settings by their names in `clouds.yaml`, with those under `auth` beside the others. */
export type Layer = Readonly<Record<string, string | undefined>>;

const child = (node: YamlNode | undefined, key: string): YamlNode | undefined =>
  node?.kind === 'map' ? node.entries.get(key)?.node : undefined;

const keysOf = (node: YamlNode | undefined): string[] => (node?.kind === 'map' ? [...node.entries.keys()] : []);

/** As written, since a password such as `0123` or `no` is neither a number nor a boolean. */
const textOf = (node: YamlNode | undefined): string | undefined =>
  node?.kind === 'scalar' && node.value !== null ? node.text : undefined;

function layerOf(entry: YamlNode | undefined): Layer {
  const pairs = [entry, child(entry, 'auth')].flatMap((map) =>
    keysOf(map).map((key) => [key.replaceAll('-', '_'), textOf(child(map, key))]),
  );
  const regions = child(entry, 'regions');
  const region = regions?.kind === 'list' ? regions.items[0] : undefined;
  pairs.unshift(['region_name', textOf(region) ?? textOf(child(region, 'name'))]);
  return Object.fromEntries(pairs.filter(([, value]) => value));
}

async function firstOf(files: readonly string[]): Promise<{ file: string; root?: YamlNode } | undefined> {
  for (const file of files) {
    const bytes = await readBounded(file, MAX_BYTES).catch(ignoring('FILE_NOT_FOUND'));
    if (bytes) return { file, root: parseYaml(bytes, file)[0]?.root };
  }
  return undefined;
}

const filesIn = (folders: readonly string[], name: string): string[] =>
  folders.flatMap((folder) => ['yaml', 'yml', 'json'].map((ending) => join(folder, `${name}.${ending}`)));

/** One entry of `clouds.yaml`, under that of `secure.yaml` and over its profile in `clouds-public.yaml`. */
export async function readCloud(name: string, given: string | undefined, env: Environment): Promise<Layer> {
  const config = env.XDG_CONFIG_HOME || (env.HOME && join(env.HOME, '.config'));
  const folders = boundsOf(env)?.folders ?? ['.', ...(config ? [join(config, 'openstack')] : []), '/etc/openstack'];
  const chosen = given ?? (env.OS_CLIENT_CONFIG_FILE || undefined);
  const clouds = await firstOf(chosen ? [chosen] : filesIn(folders, 'clouds'));
  if (!clouds) {
    const missing = chosen ? `${chosen} does not exist` : `there is no clouds.yaml in ${folders.join(', ')}`;
    throw new SlipwayError(`The cloud ${quoted(name)} is asked for, but ${missing}.`, {
      code: 'CLOUDS_FILE_MISSING',
      subject: SUBJECT,
      fix: "Download clouds.yaml from the cloud's dashboard, and name it in provider.openstack.cloudsFile or OS_CLIENT_CONFIG_FILE.",
    });
  }
  const entries = child(clouds.root, 'clouds');
  if (!child(entries, name)) {
    const known = keysOf(entries);
    throw new SlipwayError(`${clouds.file} has no cloud named ${quoted(name)}.`, {
      code: 'CLOUD_UNKNOWN',
      subject: SUBJECT,
      location: { file: clouds.file },
      fix: `${didYouMean(name, known)}It has: ${known.map(quoted).join(', ') || 'none'}.`,
    });
  }
  const near = [dirname(clouds.file), ...folders];
  const secure = await firstOf(env.OS_CLIENT_SECURE_FILE ? [env.OS_CLIENT_SECURE_FILE] : filesIn(near, 'secure'));
  const own = { ...layerOf(child(entries, name)), ...layerOf(child(child(secure?.root, 'clouds'), name)) };
  if (!own.profile) return own;
  const profiles = await firstOf(filesIn(near, 'clouds-public'));
  return { ...layerOf(child(child(profiles?.root, 'public-clouds'), own.profile)), ...own };
}
