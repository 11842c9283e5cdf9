import { describeSubject } from '../../model/finding.ts';
import { formatDuration } from '../../util/duration.ts';
import { fit, oneLine, type Style } from '../text.ts';
import { detailOf, labelOf, type StepEvent } from './view.ts';

const SPINNER = '⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏';
const ELAPSED_COLUMNS = 6;
export const FRAME_MS = 125;

/** In the order in which rows keep their place when the screen is too short. */
const STATES = ['failed', 'running', 'stopped', 'done'] as const;
type State = (typeof STATES)[number];

interface Activity {
  readonly title: string;
  readonly since: number;
  detail: string;
}

interface Row {
  readonly label: string;
  readonly since: number;
  readonly running: Map<string, Activity>;
  last?: { readonly state: State; readonly title: string; readonly detail: string; readonly at: number };
}

const stateOf = (row: Row): State => (row.running.size > 0 ? 'running' : (row.last?.state ?? 'done'));

/** One row for each subject. It is told the time and the screen's size, and draws nothing itself. */
export class Board {
  readonly #rows = new Map<string, Row>();

  record(event: StepEvent, now: number): void {
    const key = describeSubject(event.subject);
    const row: Row = this.#rows.get(key) ?? { label: labelOf(event.subject), since: now, running: new Map() };
    this.#rows.set(key, row);
    const activity = row.running.get(event.step) ?? { title: oneLine(event.title), since: now, detail: '' };
    if (event.type === 'step-started' || 'detail' in event) {
      if ('detail' in event) activity.detail = detailOf(event);
      row.running.set(event.step, activity);
      return;
    }
    row.running.delete(event.step);
    if (event.type === 'step-cancelled' && row.last?.state === 'failed') return;
    const state = ({ 'step-finished': 'done', 'step-failed': 'failed', 'step-cancelled': 'stopped' } as const)[
      event.type
    ];
    row.last = { state, title: activity.title, detail: state === 'done' ? '' : state, at: now };
  }

  /** At most `rows` lines of at most `columns` cells. */
  draw(size: { readonly columns: number; readonly rows: number }, now: number, style: Style): string[] {
    const all = [...this.#rows.values()];
    const ranked = STATES.flatMap((state) => all.filter((row) => stateOf(row) === state));
    const hidden = new Set(all.length > size.rows ? ranked.slice(size.rows - 1) : []);
    const shown = all.filter((row) => !hidden.has(row));
    const labelColumns = Math.min(Math.max(0, ...shown.map((row) => row.label.length)), Math.floor(size.columns / 3));
    const lines = shown.map((row) => drawRow(row, labelColumns, size.columns, now, style));
    if (hidden.size === 0) return lines;
    const counts = STATES.map((state) => ({
      state,
      count: [...hidden].filter((row) => stateOf(row) === state).length,
    }));
    const summary = counts.flatMap(({ state, count }) => (count > 0 ? [`${count} ${state}`] : [])).join(', ');
    return [...lines, style.dim(fit(`  and ${hidden.size} more: ${summary}`, size.columns))];
  }
}

function drawRow(row: Row, labelColumns: number, columns: number, now: number, style: Style): string {
  // Of a subject's steps, the oldest one with something to say is most likely what holds it up.
  const activities = [...row.running.values()];
  const current = activities.find((activity) => activity.detail) ?? activities[0];
  const { title = '', detail = '' } = current ?? row.last ?? {};
  const mark = {
    running: style.cyan(SPINNER.charAt(Math.floor(now / FRAME_MS) % SPINNER.length)),
    done: style.green('✓'),
    failed: style.red('✗'),
    stopped: style.yellow('-'),
  }[stateOf(row)];
  const elapsed = formatDuration(current ? now - current.since : (row.last?.at ?? now) - row.since);
  const others = activities.length > 1 ? ` (+${activities.length - 1})` : '';
  const label = fit(row.label, labelColumns).padEnd(labelColumns);
  const head = `${label} ${elapsed.padStart(ELAPSED_COLUMNS)}  ${title}${others}`;
  const line = fit(detail ? `${head}: ${detail}` : head, columns - 2);
  return `${mark} ${line.slice(0, head.length)}${style.dim(line.slice(head.length))}`;
}
