import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { isAbsolute, join } from 'node:path';
import { refuseOnErrors, SlipwayError } from '../model/error.ts';
import type { Finding } from '../model/finding.ts';
import { shown } from '../release/upstream/http.ts';
import { type Lookup, substitute } from '../template/substitute.ts';
import { durationOf } from '../util/duration.ts';
import type { Environment } from '../util/process.ts';
import { didYouMean } from '../util/suggest.ts';
import { fileError, quoted, readBounded } from '../util/text.ts';
import { isNull, MANIFEST_LIMITS, parseYaml, type Path, type YamlDocument, type YamlNode } from '../util/yaml.ts';
import { KNOWN_PROVIDERS } from './known-providers.ts';
import {
  CORE,
  isSame,
  PROVIDER_TYPES,
  type ProviderName,
  type ProviderSource,
  type ProviderType,
} from './providers.ts';
import { getBytes, type Surroundings } from './web.ts';

export type ImageOverride = Readonly<Partial<Record<'repository' | 'name' | 'tag', string>>>;

export interface CertManagerConfig {
  readonly url?: string | undefined;
  readonly version?: string | undefined;
  readonly timeoutMs: number;
  readonly external: boolean;
}

/** clusterctl.yaml together with the environment, which beats it. */
export interface Config {
  readonly providers: readonly ProviderSource[];
  readonly certManager: CertManagerConfig;
  /** By `all`, a component, or `component/image`. */
  readonly images: ReadonlyMap<string, ImageOverride>;
  readonly overridesFolder: string;
  readonly variable: Lookup;
}

const LIMITS = { ...MANIFEST_LIMITS, maxBytes: 4 * 2 ** 20 };
const FILE_NAMES = ['clusterctl.json', 'clusterctl.yaml', 'clusterctl.yml'];

export const homeOf = (env: Environment): string => env['HOME'] || homedir();
const asVariable = (key: string): string => key.toUpperCase().replaceAll('-', '_');

function foldersOf(env: Environment): [string, string] {
  const xdg = env['XDG_CONFIG_HOME'];
  const usual = process.platform === 'darwin' ? 'Library/Application Support' : '.config';
  return [
    join(xdg && isAbsolute(xdg) ? xdg : join(homeOf(env), usual), 'cluster-api'),
    join(homeOf(env), '.cluster-api'),
  ];
}

/** A place in the file. As in clusterctl, the case of keys does not matter. */
class Setting {
  readonly #document: YamlDocument | undefined;
  readonly #node: YamlNode | undefined;
  readonly #path: Path;
  readonly findings: Finding[];

  constructor(document: YamlDocument | undefined, node: YamlNode | undefined, path: Path, findings: Finding[]) {
    this.#document = document;
    this.#node = node && !isNull(node) ? node : undefined;
    this.#path = path;
    this.findings = findings;
  }

  get scalar(): string | undefined {
    return this.#node?.kind === 'scalar' ? this.#node.text : undefined;
  }

  text(): string | undefined {
    if (this.#node && this.#node.kind !== 'scalar') this.refuse('must be a single value.', 'Write it as text.');
    return this.scalar || undefined;
  }

  /** With the environment's variables filled in. */
  expanded(env: Environment): string | undefined {
    const text = this.text();
    try {
      return text && substitute(text, '', (name) => env[name]).text;
    } catch (error) {
      if (!(error instanceof SlipwayError)) throw error;
      return this.refuse(`is malformed. ${error.message}`, error.finding.fix);
    }
  }

  entries(): [string, Setting][] {
    if (this.#node?.kind === 'map')
      return [...this.#node.entries].map(([key, { node }]) => [key, this.#child(key, node)]);
    if (this.#node) this.refuse('must be a mapping.', 'Write it as `key: value` lines.');
    return [];
  }

  items(): Setting[] {
    if (this.#node?.kind === 'list') return this.#node.items.map((node, index) => this.#child(index, node));
    if (this.#node) this.refuse('must be a list.', 'Begin each item with "- ".');
    return [];
  }

  fields(): (key: string) => Setting {
    const entries = new Map(this.entries().map(([key, setting]) => [asVariable(key), setting]));
    return (key) => entries.get(asVariable(key)) ?? this.#child(key, undefined);
  }

  refuse(problem: string, fix: string): undefined {
    const location = this.#document?.locate(this.#path) ?? { file: 'clusterctl.yaml' };
    this.findings.push(
      fileError('CLUSTERCTL_CONFIG', location, `${this.#path.join('.') || 'The file'} ${problem}`, fix).finding,
    );
  }

  #child(step: string | number, node: YamlNode | undefined): Setting {
    return new Setting(this.#document, node, [...this.#path, step], this.findings);
  }
}

function providerIn(item: Setting, env: Environment): ProviderSource | undefined {
  const field = item.fields();
  const [name = '', type = '', url] = [field('name').text(), field('type').text(), field('url').expanded(env)];
  const types = Object.keys(PROVIDER_TYPES);
  if (!/^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$/.test(name)) {
    return field('name').refuse(`cannot be ${quoted(name)}.`, 'Use lower-case letters, digits and "-".');
  }
  if (!types.includes(type)) {
    return field('type').refuse(
      `cannot be ${quoted(type)}.`,
      `${didYouMean(type, types)}Use one of: ${types.join(', ')}.`,
    );
  }
  if ((name === CORE.name) !== (type === CORE.type)) {
    return field('name').refuse('does not fit the type.', `The ${CORE.type}, and no other, is called ${CORE.name}.`);
  }
  if (!url) return field('url').refuse('is missing.', "Give the URL or path of the provider's components file.");
  return { name, type: type as ProviderType, url };
}

function certManagerIn(setting: Setting, env: Environment): CertManagerConfig {
  const field = setting.fields();
  const [timeout = '10m', external = 'false'] = [field('timeout').text(), field('externallyProvisioned').text()];
  if (!/^(true|false|[tf01])$/i.test(external))
    field('externallyProvisioned').refuse('is not a boolean.', 'Write true or false.');
  return {
    url: field('url').expanded(env),
    version: field('version').text(),
    timeoutMs: durationOf(timeout) ?? field('timeout').refuse('is not a duration.', 'Write it like 10m.') ?? 0,
    external: /^[t1]/i.test(external),
  };
}

function imageIn(setting: Setting): ImageOverride {
  const field = setting.fields();
  const values = ['repository', 'name', 'tag'].map((key) => [key, field(key).text()]);
  return Object.fromEntries(values.filter(([, value]) => value !== undefined));
}

async function documentOf(given: string | undefined, surroundings: Surroundings): Promise<YamlDocument | undefined> {
  if (given && /^https?:\/\//.test(given) && URL.canParse(given)) {
    return parseYaml(await getBytes(new URL(given), surroundings), shown(new URL(given)), LIMITS)[0];
  }
  const candidates = foldersOf(surroundings.env).flatMap((folder) => FILE_NAMES.map((name) => join(folder, name)));
  const file = given || candidates.find(existsSync);
  return file === undefined ? undefined : parseYaml(await readBounded(file, LIMITS.maxBytes), file, LIMITS)[0];
}

/** `given` is the value of --config. */
export async function loadConfig(given: string | undefined, surroundings: Surroundings): Promise<Config> {
  const { env } = surroundings;
  const document = await documentOf(given, surroundings);
  const root = new Setting(document, document?.root, [], []);
  const field = root.fields();
  const own = field('providers')
    .items()
    .flatMap((item) => providerIn(item, env) ?? []);
  const overrides = foldersOf(env).map((folder) => join(folder, 'overrides'));
  const config: Config = {
    providers: [...KNOWN_PROVIDERS, ...own].filter(
      (each, index, all) => all.findLastIndex((other) => isSame(each, other)) === index,
    ),
    certManager: certManagerIn(field('cert-manager'), env),
    images: new Map(
      field('images')
        .entries()
        .map(([key, setting]) => [key.toLowerCase(), imageIn(setting)]),
    ),
    overridesFolder:
      env['OVERRIDESFOLDER'] ||
      field('overridesFolder').expanded(env) ||
      (overrides.find(existsSync) ?? overrides[0] ?? ''),
    variable: (name) => env[asVariable(name)] ?? field(name).scalar,
  };
  refuseOnErrors(root.findings, { badInput: true });
  return config;
}

export function sourceOf({ providers }: Config, wanted: ProviderName): ProviderSource {
  const source = providers.find((provider) => isSame(provider, wanted));
  if (source) return source;
  const names = providers.filter(({ type }) => type === wanted.type).map(({ name }) => name);
  throw new SlipwayError(`No ${PROVIDER_TYPES[wanted.type]} provider is called ${quoted(wanted.name)}.`, {
    code: 'PROVIDER_UNKNOWN',
    fix: `${didYouMean(wanted.name, names)}\`clusterctl config repositories\` lists the names. Add your own under \`providers\` in clusterctl.yaml.`,
    badInput: true,
  });
}
