import type { Task } from '../engine/step.ts';
import { SlipwayError } from '../model/error.ts';
import { isError } from '../model/finding.ts';
import { sha256Of } from '../release/cache.ts';
import { resolvePath } from '../spec/attachments.ts';
import type { Addon, ClusterSpec } from '../spec/schema.ts';
import { fingerprint } from '../util/fingerprint.ts';
import { quoted, readBounded } from '../util/text.ts';
import { MANIFEST_LIMITS } from '../util/yaml.ts';
import { inspectChart, packageChart, pullChart, templateChart } from './chart.ts';
import { download, type Downloads, published } from './download.ts';
import { minorIn } from './kinds.ts';
import { isDirectory, type Parsed, parseManifests, readManifests, type SourceFile } from './manifests.ts';
import { NAMED, type NamedAddon } from './named.ts';
import { hasKubeProxy, podRanges } from './networks.ts';
import { objectsOf, pack } from './objects.ts';
import { readSecrets, type Surroundings, withSecrets } from './secrets.ts';
import type { RenderedAddon } from './stored.ts';
import type { Expanded } from './templates.ts';
import { complaintOf, inScratch, type Tools } from './tools.ts';
import { mergeValues, readValues, setValues, type Values } from './values.ts';

export interface Renderer {
  readonly tools: Tools;
  readonly downloads: Downloads;
  readonly task: Task;
  /** What relative paths start from. */
  readonly directory: string;
  readonly kubernetes: string;
  /** What the cluster will serve by the time this add-on is installed, each as `group/version/Kind`. */
  readonly types: readonly string[];
  /** Left out for a cluster that Slipway did not build. */
  readonly spec?: ClusterSpec | undefined;
  /** For templates: the cluster's name, and its CA's certificate once it has one. */
  readonly clusterName?: string | undefined;
  readonly authority?: string | undefined;
  /** The last rendering, which stands if nothing that went into it has changed. */
  readonly previous?: RenderedAddon | undefined;
}

/** `set` holds Helm's --set expressions. */
export type AddonSource = Addon & { readonly set?: readonly string[] };

export interface Rendering extends Parsed {
  readonly addon: RenderedAddon;
}

const refusal = (message: string, fix: string): SlipwayError =>
  new SlipwayError(message, { code: 'ADDON_SOURCE', fix, badInput: true });

export const isUrl = (source: string): boolean => /^[a-z][a-z0-9+]*:\/\//i.test(source);

/** Turns one add-on into objects, with no cluster. Throws if its source cannot be had at all. */
export async function renderAddon(source: AddonSource, renderer: Renderer): Promise<Rendering> {
  const { name, manifest, content, kustomize, chart } = source;
  if (content !== undefined)
    return fromFiles(source, [{ file: `the content of add-on ${name}`, bytes: Buffer.from(content) }], renderer);
  if (manifest !== undefined) return fromManifests(source, await manifestFiles(manifest, source, renderer), renderer);
  if (kustomize !== undefined) return fromKustomize(source, kustomize, renderer);
  if (chart !== undefined) return fromChart(source, await chartArchive(source, chart, renderer), renderer);
  const named = NAMED.get(name);
  if (named) return fromNamed(source, named, renderer);
  throw refusal(`"${source.name}" is not a named add-on.`, 'Give it a manifest, kustomize or chart.');
}

async function manifestFiles(
  manifest: string,
  { recursive }: Addon,
  { directory, downloads }: Renderer,
): Promise<SourceFile[]> {
  if (!isUrl(manifest)) return readManifests(resolvePath(directory, manifest), recursive);
  const url = URL.canParse(manifest) ? new URL(manifest) : undefined;
  if (url?.protocol !== 'https:') {
    throw refusal('Manifests are only downloaded from https:// URLs.', 'Use https, or download the file first.');
  }
  const mirror = url.host === 'github.com' && downloads.githubMirror?.replace(/\/+$/, '');
  const bytes = await download(mirror ? new URL(mirror + url.pathname) : url, downloads);
  return [{ file: url.origin + url.pathname, bytes }];
}

const surroundings = ({ directory, downloads }: Renderer): Surroundings => ({ directory, env: downloads.env });

async function fromManifests(source: Addon, files: readonly SourceFile[], renderer: Renderer): Promise<Rendering> {
  const { spec, clusterName: name = '', authority = '', kubernetes: version } = renderer;
  if (!source.template || !spec || files.length === 0) return fromFiles(source, files, renderer);
  const { expandTemplates } = await import('./templates.ts');
  const expanded = await expandTemplates(
    files,
    source.template,
    { name, version, authority, spec },
    surroundings(renderer),
  );
  return fromFiles(source, files, renderer, { expanded });
}

async function fromKustomize(source: Addon, path: string, renderer: Renderer): Promise<Rendering> {
  const { tools, task, directory } = renderer;
  const file = isUrl(path) ? path : resolvePath(directory, path);
  const output = await inScratch((scratch) => tools.run('kubectl', ['kustomize', '--', file], scratch, task));
  if (output.exitCode !== 0) {
    const fix = 'Correct it until `kubectl kustomize` prints its objects.';
    throw refusal(`Kustomize cannot build ${file}: ${complaintOf(output)}`, fix);
  }
  return fromFiles(source, [{ file, bytes: output.stdout }], renderer, { generated: true });
}

const basics = ({ name, namespace = 'default', dependsOn }: Addon): Omit<RenderedAddon, 'digest' | 'objects'> => ({
  name,
  namespace,
  dependsOn,
});

export const asRendering = (addon: RenderedAddon): Rendering => ({
  addon,
  objects: objectsOf(addon).map((object) => ({ object, locate: () => undefined })),
  findings: [],
});

function fromFiles(
  source: Addon,
  files: readonly SourceFile[],
  { previous, spec }: Renderer,
  {
    generated,
    configure,
    expanded,
  }: { generated?: boolean; configure?: NamedAddon['configure']; expanded?: Expanded } = {},
): Rendering {
  const settings = expanded?.inputs ?? (configure && spec && [spec.network.pods, spec.network.mtu]);
  const digest = fingerprint([files.map(({ bytes }) => sha256Of(bytes)), basics(source).namespace, settings]);
  if (previous?.digest === digest) return asRendering({ ...previous, ...basics(source) });
  const parsed =
    expanded?.parsed ?? files.map((file) => parseManifests(file, generated ? () => ({ file: file.file }) : undefined));
  const [objects, findings] = [parsed.flatMap((part) => part.objects), parsed.flatMap((part) => part.findings)];
  // Taken at its word, a truncated file would prune the whole add-on. A template may well choose to make nothing.
  if (objects.length + findings.length === 0 && !expanded) {
    const shown = source.manifest?.replace(/\?.*/, '') ?? source.kustomize ?? files[0]?.file;
    throw refusal(
      `${shown} holds no Kubernetes objects.`,
      'Check the path. In a folder, .yaml, .yml and .json files count.',
    );
  }
  const plain = objects.map(({ object }) => object);
  if (spec && !findings.some(isError)) configure?.(plain, spec);
  return { addon: { ...basics(source), digest, objects: pack(plain) }, objects, findings };
}

interface Archive {
  readonly archive: Buffer;
  readonly shown: string;
  readonly origin?: string;
  readonly defaults?: Values | undefined;
}

async function chartArchive({ repository, version }: Addon, chart: string, renderer: Renderer): Promise<Archive> {
  const { tools, task, downloads, previous } = renderer;
  if (repository === undefined && !isUrl(chart)) {
    const shown = resolvePath(renderer.directory, chart);
    if (await isDirectory(shown)) return { shown, archive: await packageChart(shown, tools, task) };
    return { shown, archive: Buffer.from(await readBounded(shown, MANIFEST_LIMITS.maxBytes)) };
  }
  // The same reference keeps its chart, so "the newest version" moves only when the spec is edited.
  const origin = fingerprint([chart, repository, version]);
  const archive =
    previous?.chart?.origin === origin
      ? Buffer.from(previous.chart.archive, 'base64')
      : await pullChart({ chart, repository, version }, downloads, tools, task);
  return { shown: chart.replace(/\?.*/, ''), origin, archive };
}

async function fromChart(source: AddonSource, got: Archive, renderer: Renderer): Promise<Rendering> {
  const { previous, kubernetes, types } = renderer;
  const { archive, shown, origin, defaults = {} } = got;
  const files = await Promise.all(source.valuesFiles.map((file) => readValues(resolvePath(renderer.directory, file))));
  const secrets = await readSecrets(source.secretValues, surroundings(renderer));
  const merged = withSecrets([...files, source.values].reduce(mergeValues, defaults), secrets);
  const values = (source.set ?? []).reduce(setValues, merged);
  const { digest: content, adaptive } = await inspectChart(archive, shown);
  const { name, namespace } = basics(source);
  const digest = fingerprint([content, values, namespace]);
  if (previous?.chart && previous.digest === digest) {
    return asRendering({ ...previous, ...basics(source), chart: { ...previous.chart, origin } });
  }
  const job = { name, namespace, archive, values, shown, kubernetes, types };
  const { objects, findings, definitions } = await templateChart(job, renderer.tools, renderer.task);
  const chart = { archive: archive.toString('base64'), origin, values, definitions, adaptive };
  const addon = { ...basics(source), digest, objects: pack(objects.map(({ object }) => object)), chart };
  return { addon, objects, findings };
}

function refuseMisfit({ name }: Addon, { network }: NamedAddon, spec: ClusterSpec | undefined): void {
  if (!network) return;
  if (spec?.network.plugin !== name) {
    throw refusal(
      `${name} is a pod network, which is chosen when a cluster is made.`,
      `Set spec.network.plugin to ${name}.`,
    );
  }
  if (!network.replacesKubeProxy && !hasKubeProxy(spec)) {
    throw refusal(`${name} needs kube-proxy, but its mode is none.`, 'Remove the mode, or use cilium or antrea.');
  }
  if (!network.ipv6 && podRanges(spec).v6) {
    throw refusal(`${name} carries no IPv6.`, 'Remove the IPv6 ranges, or use another pod network.');
  }
}

async function fromNamed(given: AddonSource, named: NamedAddon, renderer: Renderer): Promise<Rendering> {
  const { spec, previous, kubernetes } = renderer;
  refuseMisfit(given, named, spec);
  const pinned = named.pins.find(({ since = 0 }) => minorIn(kubernetes) >= since);
  const version = given.version?.replace(/^v/, '') ?? previous?.version ?? pinned?.version ?? '';
  if (!/^\d+\.\d+\.\d+(-[\w.]+)?$/.test(version)) {
    throw refusal(
      `${quoted(version)} is not a version of ${given.name}.`,
      `Write it in full, like ${pinned?.version}.`,
    );
  }
  const path = named.path(version);
  const isChart = path.endsWith('.tgz');
  const { values, valuesFiles, set = [], namespace, repository } = given;
  if (!isChart && (Object.keys(values).length + valuesFiles.length + set.length > 0 || repository || namespace)) {
    const message = `${given.name} comes as upstream's manifest, so it takes no values, repository or namespace.`;
    throw refusal(message, 'Remove them, or install its Helm chart instead.');
  }
  const source = { ...given, namespace: namespace ?? named.namespace };
  const sha256 = named.pins.find((pin) => pin.version === version)?.sha256;
  const { bytes, keep } = await published(path, sha256, renderer.downloads);
  const file = `github.com/${path}`;
  const rendering = isChart
    ? await fromChart(source, { archive: bytes, shown: file, defaults: spec && named.values?.(spec) }, renderer)
    : fromFiles(source, [{ file, bytes }], renderer, { configure: named.configure });
  if (!rendering.findings.some(isError)) await keep();
  return { ...rendering, addon: { ...rendering.addon, version } };
}
