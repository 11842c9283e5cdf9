import { describeSubject, type Evidence, type Finding, isError, type Location } from '../model/finding.ts';
import type { Change, Check, ClusterStatus, ClusterSummary, Plan, Proof } from '../model/results.ts';
import { plural } from '../util/words.ts';
import { indent, oneLine, printable, type Style, table } from './text.ts';

const place = ({ file, line, column }: Location): string => [file, line, line && column].filter(Boolean).join(':');

export function renderEvidence({ source, text }: Evidence, style: Style): string {
  const quoted = printable(text).trimEnd();
  return style.dim(`${oneLine(source)}:`) + (quoted.includes('\n') ? `\n${indent(quoted)}` : ` ${quoted}`);
}

/** Every line after the first is indented, so quoted text cannot pass for a finding of its own. */
export function renderFinding(finding: Finding, style: Style): string {
  const { severity, code, subject, location, message, evidence = [], fix } = finding;
  const paint = { error: style.red, warning: style.yellow, info: style.cyan }[severity];
  const named = subject.kind === 'Command' || message.includes(subject.name);
  const source = location ? place(location) : named ? '' : describeSubject(subject);
  const where = message.startsWith(`${source} `) ? '' : source;
  const lines = [`${paint(`${severity} ${oneLine(code)}`)}: ${where && `${oneLine(where)}: `}${printable(message)}`];
  lines.push(...evidence.map((each) => renderEvidence(each, style)));
  if (fix) lines.push(`${style.bold('fix:')} ${printable(fix)}`);
  return lines.join('\n').replaceAll('\n', '\n  ');
}

export const renderFindings = (findings: readonly Finding[], style: Style): string =>
  findings.map((finding) => renderFinding(finding, style)).join('\n');

export const paragraphs = (...parts: readonly string[]): string => parts.filter(Boolean).join('\n\n');

export const headedTable = (rows: readonly (readonly string[])[], style: Style): string =>
  table(rows, (_cell, _column, row) => (row === 0 ? style.bold : undefined));

export function renderChanges(changes: readonly Change[], style: Style): string {
  if (changes.length === 0) return '';
  const rows = changes.map((change) => [
    change.action,
    describeSubject(change.subject),
    change.disruption,
    change.reason,
  ]);
  return table([['ACTION', 'SUBJECT', 'DISRUPTION', 'REASON'], ...rows], (cell, column, row) => {
    if (row === 0) return style.bold;
    return column === 2 && cell !== 'none' ? style.yellow : undefined;
  });
}

const DISRUPTIONS: Readonly<Record<Exclude<Change['disruption'], 'none'>, string>> = {
  restart: 'components restart; pods stay where they are',
  drain: "the machine's pods are evicted, within their disruption budgets",
  outage: 'a service is down for a while',
  'data-loss': 'data is deleted for good',
  'access-loss': 'whoever else uses that key can no longer log in with it',
};

/** Says what the disruptions in the table mean. */
const renderLegend = (changes: readonly Change[], style: Style): string =>
  Object.entries(DISRUPTIONS)
    .filter(([word]) => changes.some(({ disruption }) => disruption === word))
    .map(([word, meaning]) => `${style.yellow(word)}: ${meaning}`)
    .join('\n');

export function renderPlan({ findings, changes }: Plan, style: Style): string {
  const errors = findings.filter(isError).length;
  let verdict = changes.length > 0 ? `Apply would make ${plural(changes.length, 'change')}.` : 'No changes.';
  if (errors > 0) verdict = style.red(`Apply would refuse: ${plural(errors, 'error')} to put right first.`);
  return paragraphs(
    renderChanges(changes, style),
    renderLegend(changes, style),
    renderFindings(findings, style),
    verdict,
  );
}

const STATUSES = ['passed', 'failed', 'unknown', 'skipped'] as const;

/** "21 passed, 1 skipped" */
export function countChecks(checks: readonly Check[]): string {
  const counts = STATUSES.map((status) => ({ status, count: checks.filter((each) => each.status === status).length }));
  return counts.flatMap(({ status, count }) => (count > 0 ? [`${count} ${status}`] : [])).join(', ') || 'no checks';
}

export function renderProof({ ok, checks, warnings }: Proof, style: Style): string {
  const paints = { passed: style.green, failed: style.red, unknown: style.yellow, skipped: style.dim };
  const rows = checks.map(({ status, name, detail }) => [status, name, detail]);
  return paragraphs(
    table(rows, (_cell, column, row) => (column === 0 ? paints[checks[row]?.status ?? 'unknown'] : undefined)),
    renderFindings(warnings, style),
    `${ok ? style.green('The cluster works') : style.red('The cluster is not proven')}: ${countChecks(checks)}.`,
  );
}

export function renderStatus(status: ClusterStatus, style: Style): string {
  const health = status.healthy ? style.green('healthy') : style.red('not healthy');
  const rows = status.machines.map(({ name, role, group, address, state }) => [
    name,
    role,
    group,
    address ?? '-',
    state,
  ]);
  return paragraphs(
    `Cluster ${oneLine(status.name)} is ${health} (${oneLine(`Kubernetes ${status.version}, ${status.provider}`)}).`,
    table([['MACHINE', 'ROLE', 'GROUP', 'ADDRESS', 'STATE'], ...rows], (cell, column, row) => {
      if (row === 0) return style.bold;
      return column === 4 && cell !== 'ready' ? style.red : undefined;
    }),
    renderFindings(status.findings, style),
  );
}

export function renderClusters(clusters: readonly ClusterSummary[], style: Style): string {
  const rows = clusters.map((each) => [each.name, each.provider, each.version, String(each.machines), each.phase]);
  return headedTable([['NAME', 'PROVIDER', 'VERSION', 'MACHINES', 'PHASE'], ...rows], style);
}
