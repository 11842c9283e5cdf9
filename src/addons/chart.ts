import { mkdir, readdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import type { Task } from '../engine/step.ts';
import { SlipwayError } from '../model/error.ts';
import type { Location } from '../model/finding.ts';
import { sha256Of } from '../release/cache.ts';
import { trustedCertificates } from '../release/trust.ts';
import { fingerprint } from '../util/fingerprint.ts';
import { fileError, readBounded } from '../util/text.ts';
import { MANIFEST_LIMITS } from '../util/yaml.ts';
import type { Downloads } from './download.ts';
import { type Parsed, parseManifests } from './manifests.ts';
import { isDefinition } from './objects.ts';
import { complaintOf, inScratch, type Tools } from './tools.ts';
import type { Values } from './values.ts';

const MAX_UNPACKED_BYTES = 100 * 2 ** 20;

/** Runs a helm command that leaves one archive in a folder, and reads it. */
function archiveFrom(
  what: string,
  args: (scratch: string) => Promise<string[]>,
  tools: Tools,
  task: Task,
): Promise<Buffer> {
  return inScratch(async (scratch) => {
    const folder = join(scratch, 'out');
    await mkdir(folder);
    const output = await tools.run('helm', [`--destination=${folder}`, ...(await args(scratch))], scratch, task);
    const [file] = await readdir(folder);
    if (output.exitCode === 0 && file)
      return Buffer.from(await readBounded(join(folder, file), MANIFEST_LIMITS.maxBytes));
    const complaint = complaintOf(output);
    throw new SlipwayError(`Helm cannot ${what}: ${complaint}`, {
      code: 'ADDON_CHART',
      fix: /missing in charts/.test(complaint)
        ? "Run `helm dependency build` in the chart's folder."
        : "Check the chart's path, or its name, repository and version.",
    });
  });
}

export const packageChart = (folder: string, tools: Tools, task: Task): Promise<Buffer> =>
  archiveFrom(`read the chart in ${folder}`, async () => ['package', '--', folder], tools, task);

export interface RemoteChart {
  readonly chart: string;
  readonly repository?: string | undefined;
  readonly version?: string | undefined;
}

export function pullChart(remote: RemoteChart, { ca, env }: Downloads, tools: Tools, task: Task): Promise<Buffer> {
  const { repository, version } = remote;
  const inRegistry = repository?.startsWith('oci://');
  const chart = inRegistry ? `${repository?.replace(/\/+$/, '')}/${remote.chart}` : remote.chart;
  const args = async (scratch: string): Promise<string[]> => {
    const caFile = join(scratch, 'ca.pem');
    if (ca) await writeFile(caFile, (await trustedCertificates(ca, env)).join('\n'));
    return [
      'pull',
      ...(repository && !inRegistry ? [`--repo=${repository}`] : []),
      ...(version ? [`--version=${version}`] : []),
      ...(ca ? [`--ca-file=${caFile}`] : []),
      '--',
      chart,
    ];
  };
  return archiveFrom(`get the chart ${chart}`, args, tools, task);
}

/** The digest leaves out times and order, which differ each time that a folder is packaged. */
export async function inspectChart(archive: Buffer, file: string): Promise<{ digest: string; adaptive: boolean }> {
  const { Parser } = await import('tar');
  const files = new Map<string, Buffer>();
  try {
    const tar = gunzipSync(archive, { maxOutputLength: MAX_UNPACKED_BYTES });
    await new Promise((resolve, reject) => {
      const parser = new Parser({
        strict: true,
        onReadEntry(entry) {
          const chunks: Buffer[] = [];
          entry.on('end', () => files.set(entry.path, Buffer.concat(chunks))).on('data', (chunk) => chunks.push(chunk));
        },
      });
      parser.on('error', reject).on('end', resolve).end(tar);
    });
  } catch {
    const message = `${file} is not a packaged chart of at most 100 MiB.`;
    throw fileError(
      'ADDON_CHART',
      { file },
      message,
      "Give the chart's folder, or the .tgz that `helm package` makes.",
    );
  }
  return {
    digest: fingerprint(Object.fromEntries([...files].map(([path, bytes]) => [path, sha256Of(bytes)]))),
    adaptive: [...files.values()].some((bytes) => bytes.includes('Capabilities.APIVersions')),
  };
}

export interface Templating {
  readonly name: string;
  readonly namespace: string;
  readonly archive: Buffer;
  readonly values: Values;
  /** The chart's folder or reference, for messages. */
  readonly shown: string;
  readonly kubernetes: string;
  /** What the cluster will serve, each as `group/version/Kind`. */
  readonly types: readonly string[];
}

/** Renders with no cluster. Each object is located by the template that it came from. */
export function templateChart(job: Templating, tools: Tools, task: Task): Promise<Parsed & { definitions: string[] }> {
  return inScratch(async (scratch) => {
    const archive = join(scratch, 'chart.tgz');
    await writeFile(archive, job.archive);
    const apis = new Set(job.types.flatMap((type) => [type, type.replace(/\/[^/]*$/, '')]));
    const flags = [
      `--namespace=${job.namespace}`,
      `--kube-version=${job.kubernetes}`,
      '--include-crds',
      '--skip-tests',
    ];
    const args = [
      'template',
      job.name,
      archive,
      '--values=-',
      ...flags,
      ...[...apis].map((api) => `--api-versions=${api}`),
    ];
    const output = await tools.run('helm', args, scratch, task, JSON.stringify(job.values));
    if (output.exitCode !== 0) {
      const complaint = complaintOf(output);
      const [, template, line] = /[^\s(/]+\/((?:templates|charts)\/[^\s:]+):(\d+)/.exec(complaint) ?? [];
      throw new SlipwayError(`Helm cannot render the chart ${job.shown}: ${complaint}`, {
        code: 'ADDON_CHART',
        fix: 'Correct the values or the chart.',
        ...(template && { location: { file: `${job.shown}/${template}`, line: Number(line) } }),
      });
    }
    const sources = output.stdout.split('\n').flatMap((text, index) => {
      const template = /^# Source: [^/]+\/(.+)/.exec(text)?.[1];
      return template ? [{ line: index + 1, template }] : [];
    });
    const relocate = ({ line = 0 }: Location): Location => ({
      file: [job.shown, sources.findLast((source) => source.line <= line)?.template].filter(Boolean).join('/'),
    });
    const { objects, findings } = parseManifests({ file: job.shown, bytes: output.stdout }, relocate);
    const inCrds = (file: string = ''): boolean => /^(\/charts\/[^/]+)*\/crds\//.test(file.slice(job.shown.length));
    return {
      objects,
      // Helm lets a key be repeated, and published charts do it.
      findings: findings.map((finding) =>
        finding.code === 'YAML_DUPLICATE_KEY'
          ? { ...finding, severity: 'warning', message: finding.message.replace(/, first on line \d+/, '') }
          : finding,
      ),
      definitions: objects
        .filter(({ object, locate }) => isDefinition(object) && inCrds(locate([])?.file))
        .map(({ object }) => object.metadata.name),
    };
  });
}
