import { dirname, resolve } from 'node:path';
import { SlipwayError } from '../model/error.ts';
import { clusterSubject, type Finding, isError, type Location, type Subject } from '../model/finding.ts';
import { isMapping } from '../util/mapping.ts';
import { suggest } from '../util/suggest.ts';
import { fileError, quoted, readBounded } from '../util/text.ts';
import { byPosition, type Path, readYaml, type YamlDocument, type YamlLimits } from '../util/yaml.ts';
import { checkAddons } from './checks/addons.ts';
import { checkMachines } from './checks/machines.ts';
import { checkNetwork } from './checks/network.ts';
import { checkSettings } from './checks/settings.ts';
import { describePath, type Fault } from './fault.ts';
import { faultsOf } from './issues.ts';
import { API_VERSION, type Cluster, clusterSchema } from './schema.ts';
import { inputFor, salvage } from './shape.ts';
import { versionFinding } from './version-finding.ts';

export { versionFinding } from './version-finding.ts';

export const SPEC_LIMITS: YamlLimits = { maxBytes: 2 ** 20, maxDepth: 64, maxAliasedValues: 50_000 };

export interface LoadedSpec {
  readonly cluster: Cluster;
  readonly warnings: Finding[];
  /** Errors that leave the file well formed. `plan` lists them and `apply` refuses. */
  readonly blockers?: Finding[];
  /** Set for another tool's file. */
  readonly format?: 'eksa' | 'kubeone' | 'capi' | 'cse';
  /** What the spec's relative paths start from. Absolute. */
  readonly directory: string;
  /** Where a field is, as in ['spec', 'workers', 0], or else the nearest of its parents that the file has. */
  locate(path: Path): Location;
}

export async function loadSpec(path: string): Promise<LoadedSpec> {
  return parseSpec(await readBounded(path, SPEC_LIMITS.maxBytes), path);
}

/** Reads a spec and checks its form. Throws one error that carries every finding, in the order of the file. */
export function parseSpec(bytes: Uint8Array | string, file: string): LoadedSpec {
  const { documents, findings: duplicates, lookalikes } = readYaml(bytes, file, SPEC_LIMITS);
  const { root, locate } = onlyCluster(documents, file);
  const input = inputFor(clusterSchema, root) as Record<string, unknown>;
  const parsed = clusterSchema.safeParse(input, { reportInput: true });
  const formFaults = faultsOf(parsed.error?.issues ?? []);

  const name = salvage(clusterSchema.shape.metadata, input.metadata, []).value?.name;
  const subject = name ? clusterSubject(name) : { kind: 'File', name: file };
  const { faults, version } = checkValidParts(input.spec, name ?? '', formFaults);
  const unsupported = versionFinding(version, locate(['spec', 'kubernetes', 'version']));
  const garbled = new Set(lookalikes.map(({ location }) => location?.line));
  // A field that is only wrong for its smart quotes needs no second finding.
  const isEcho = ({ message, location }: Finding): boolean =>
    garbled.has(location?.line) && /[\u2018-\u201F]|<U\+/.test(message);
  const findings = [
    ...duplicates,
    ...lookalikes,
    ...[...formFaults, ...faults]
      .map((fault) => ({ ...findingOf(fault, subject), location: locate(fault.path) }))
      .filter((finding) => !isEcho(finding)),
    ...(unsupported ? [{ ...unsupported, severity: 'warning' as const }] : []),
  ].sort(byPosition);

  if (!parsed.success || findings.some(isError)) throw refusal(findings);
  return { cluster: parsed.data, warnings: findings, directory: dirname(resolve(file)), locate };
}

/**
 * As much of a converted spec as is valid, and what is wrong with the rest. There is no cluster if its name or its
 * provider is at fault, since a default in their place would be another cluster.
 */
export function salvageSpec(
  input: Record<string, unknown>,
  file: string,
  originOf: (path: Path) => { location: Location; source: string | undefined },
): { cluster: Cluster | undefined; findings: Finding[] } {
  const formFaults = faultsOf(clusterSchema.safeParse(input, { reportInput: true }).error?.issues ?? []);
  const { value, dropped } = salvage(clusterSchema, input, []);
  const { faults } = checkValidParts(input.spec, value?.metadata.name ?? '', formFaults);
  const findings = [...formFaults, ...faults].map((fault) => {
    const finding = findingOf(fault, { kind: 'File', name: file });
    const { location, source } = originOf(fault.path);
    return { ...finding, location, message: source ? `${finding.message} It comes from ${source}.` : finding.message };
  });
  const isWhole = !dropped.some((path) => ['spec', 'spec.provider'].includes(path.join('.')));
  return { cluster: isWhole ? value : undefined, findings };
}

/** A stored or generated value as a Cluster. Only the schema applies, so a newer check never locks out a live cluster. */
export function parseCluster(value: unknown): Cluster {
  const parsed = clusterSchema.safeParse(value, { reportInput: true });
  if (parsed.success) return parsed.data;
  throw refusal(faultsOf(parsed.error.issues).map((fault) => findingOf(fault, { kind: 'Spec', name: 'cluster' })));
}

/** One local machine. */
export const defaultCluster = (name: string): Cluster => parseCluster({ metadata: { name } });

function onlyCluster([document, second]: YamlDocument[], file: string): YamlDocument {
  const fix = 'Run `slipway init` for a file to start from.';
  if (!document)
    throw fileError('SPEC_EMPTY', { file, line: 1, column: 1 }, `${file} is empty or has only comments.`, fix);
  const { value, locate } = document;
  if (!isMapping(value)) {
    throw fileError('SPEC_NOT_A_CLUSTER', locate([]), `${file} is not a mapping with metadata and spec in it.`, fix);
  }
  const { apiVersion } = value;
  if (typeof apiVersion === 'string' && !/slipway/i.test(apiVersion) && !suggest(apiVersion, [API_VERSION])) {
    const message = `${file} is not a Slipway spec: its apiVersion is ${quoted(apiVersion)}, not "${API_VERSION}".`;
    throw fileError('SPEC_NOT_A_CLUSTER', locate(['apiVersion']), message, fix);
  }
  if (second) {
    const message = `${file} holds more than one document, but a spec is one cluster.`;
    throw fileError(
      'SPEC_SEVERAL_DOCUMENTS',
      second.locate([]),
      message,
      'Remove the "---", or use one file for each.',
    );
  }
  return document;
}

/** Runs the semantic checks on what the schema accepts, and withholds verdicts that rest on what it does not. */
function checkValidParts(input: unknown, name: string, formFaults: Fault[]): { faults: Fault[]; version?: string } {
  const { value: spec, dropped, original } = salvage(clusterSchema.shape.spec, input, ['spec']);
  if (!spec) return { faults: [] };
  const unread = [...dropped, ...formFaults.flatMap(({ meant }) => (meant ? [meant] : []))];
  const unreadFields = new Set(unread.map((path) => path.join('/')));
  const incomplete = new Set(unread.map((path) => path.slice(0, -1).join('/')));
  const isUnread = (path: Path): boolean => path.some((_, i) => unreadFields.has(path.slice(0, i + 1).join('/')));
  const isSound = (path: Path): boolean => !isUnread(path) && !incomplete.has(path.join('/'));

  const faults = [...checkMachines(spec, name), ...checkNetwork(spec), ...checkAddons(spec), ...checkSettings(spec)]
    .map((fault) => ({ ...fault, path: original(fault.path) }))
    .filter(({ path, reads = [] }) => !isUnread(path) && reads.map(original).every(isSound));
  return { faults, version: spec.kubernetes.version };
}

const findingOf = ({ code, warning, path, says, fix }: Fault, subject: Subject): Finding => ({
  code,
  severity: warning ? 'warning' : 'error',
  subject,
  message: `${describePath(path)} ${says}.`,
  fix,
});

function refusal(findings: Finding[]): SlipwayError {
  const first = findings.find(isError) ?? {
    code: 'SPEC_INVALID',
    message: 'The spec is not valid.',
    fix: 'See docs/spec.md.',
  };
  return new SlipwayError(first.message, { ...first, badInput: true, findings });
}
