import { lstat } from 'node:fs/promises';
import type { Span, Timeline } from '../../engine/timeline.ts';
import { traceOf } from '../../engine/trace.ts';
import { findingOf, messageOf } from '../../model/error.ts';
import type { Subject } from '../../model/finding.ts';
import { formatDuration } from '../../util/duration.ts';
import { readIfPresent, writeAtomically } from '../../util/files.ts';
import { fileError } from '../../util/text.ts';
import { labelOf } from '../progress/view.ts';
import type { Session } from '../session.ts';
import { oneLine } from '../text.ts';

export interface CriticalStep {
  readonly subject: Subject;
  readonly title: string;
  readonly durationMs: number;
}

const MOST_SHOWN = 4;
const LARGEST_TRACE_BYTES = 256 * 2 ** 20;

export const criticalSteps = (timeline: Timeline): CriticalStep[] =>
  timeline
    .criticalPath()
    .map(({ subject, title, startMs, endMs }: Span) => ({ subject, title, durationMs: Math.round(endMs - startMs) }));

/** The longest steps of the path, in the order in which they ran. */
export function renderCriticalPath(path: readonly CriticalStep[]): string {
  const longest = new Set(path.toSorted((a, b) => b.durationMs - a.durationMs).slice(0, MOST_SHOWN));
  const rest = path.filter((step) => !longest.has(step));
  const line = (ms: number, text: string): string => `  ${formatDuration(ms).padStart(5)}  ${text}`;
  const restMs = rest.reduce((sum, { durationMs }) => sum + durationMs, 0);
  return [
    'Critical path:',
    ...path
      .filter((step) => longest.has(step))
      .map(({ subject, title, durationMs }) => line(durationMs, `${labelOf(subject)}: ${oneLine(title)}`)),
    ...(rest.length > 0 ? [line(restMs, `${rest.length} shorter ${rest.length === 1 ? 'step' : 'steps'}`)] : []),
  ].join('\n');
}

async function write(file: string, timeline: Timeline): Promise<void> {
  await writeAtomically(file, `${JSON.stringify(traceOf(timeline, 'apply'))}\n`).catch((error: unknown) => {
    const message = `${file} cannot be written: ${messageOf(error).split(',')[0]}.`;
    throw fileError('FILE_UNWRITABLE', { file }, message, 'Give --trace a path in a folder that you may write to.');
  });
}

async function refuseToOverwrite(file: string): Promise<void> {
  const found = await lstat(file).catch(() => undefined);
  if (!found || (found.isFile() && found.size === 0)) return;
  const mayBeTrace = found.isFile() && found.size <= LARGEST_TRACE_BYTES;
  if (mayBeTrace && (await readIfPresent(file))?.subarray(0, 64).includes('"traceEvents"')) return;
  throw fileError('FILE_EXISTS', { file }, `${file} exists and is not a trace.`, 'Give --trace another path.');
}

/** Writes the trace however the work ends. A bad path is refused first; a late failure to write is only a warning. */
export async function traced<T>(
  session: Session,
  file: string,
  timeline: Timeline,
  work: () => Promise<T>,
): Promise<T> {
  await refuseToOverwrite(file);
  await write(file, timeline);
  try {
    return await work();
  } finally {
    await write(file, timeline).catch((error: unknown) => session.warn([{ ...findingOf(error), severity: 'warning' }]));
  }
}
