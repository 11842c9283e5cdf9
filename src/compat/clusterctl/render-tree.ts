import type { Branch, TimedCondition } from '../../capi/tree.ts';
import { type Style, table } from '../../cli/text.ts';
import { formatDuration } from '../../util/duration.ts';
import { few } from '../../util/words.ts';

const HEADER = ['NAME', 'REPLICAS', 'AVAILABLE', 'READY', 'UP TO DATE', 'STATUS', 'REASON', 'SINCE', 'MESSAGE'];
const DAY_MS = 86_400_000;
/** Stands for a space of indentation, which `table` would trim. */
const GAP = '\u2800';

function ageOf(time: string | undefined, now: number): string {
  const ms = now - Date.parse(time ?? '');
  if (Number.isNaN(ms)) return '';
  return ms < 2 * DAY_MS ? formatDuration(Math.max(ms, 1000)) : `${Math.floor(ms / DAY_MS)}d`;
}

function titleOf({ role, kind, name, members, deleting, paused }: Branch): string {
  const what = members ? `${members.length} ${kind}s...` : kind && `${kind}/${name}`;
  return [role, what].filter(Boolean).join(' - ') + (deleting ? ' (deleting)' : '') + (paused ? ' (paused)' : '');
}

function rowsOf(branch: Branch, lead: string, indentation: string, now: number): string[][] {
  const { replicas, members, condition, conditions = [], children } = branch;
  const state = (of?: TimedCondition, message = of?.message): string[] => [
    of ? `${of.type}: ${of.status}` : '',
    of?.reason ?? '',
    ageOf(of?.lastTransitionTime, now),
    message ?? '',
  ];
  const counts = replicas
    ? [
        `${replicas.current}/${replicas.desired}`,
        ...[replicas.available, replicas.ready, replicas.upToDate].map(String),
      ]
    : ['', '', '', ''];
  const rail = indentation + (children.length > 0 ? '│' : GAP);
  return [
    [lead + titleOf(branch), ...counts, ...state(condition, members && `See ${few(members)}`)],
    ...conditions.filter(({ type }) => type !== condition?.type).map((each) => [rail, '', '', '', '', ...state(each)]),
    ...children.flatMap((child, index) => {
      const last = index === children.length - 1;
      return rowsOf(child, indentation + (last ? '└─' : '├─'), indentation + (last ? GAP : '│') + GAP, now);
    }),
  ];
}

export function renderTree(root: Branch, style: Style, now: number = Date.now()): string {
  const paints = { True: style.green, False: style.red, Unknown: style.yellow };
  return table([HEADER, ...rowsOf(root, '', '', now)], (cell, column, row) => {
    if (row === 0) return style.bold;
    const [, status] =
      (HEADER[column] === 'STATUS' && /^(?:Available|\w*Ready): (True|False|Unknown)$/.exec(cell)) || [];
    return status ? paints[status as keyof typeof paints] : undefined;
  }).replaceAll(GAP, ' ');
}
