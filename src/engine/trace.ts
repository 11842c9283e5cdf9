import { describeSubject } from '../model/finding.ts';
import type { Span, Timeline } from './timeline.ts';

const PROCESS = 1;
const microseconds = (ms: number): number => Math.round(ms * 1000);

function slice(track: number, name: string, startMs: number, endMs: number, args: object = {}): object {
  const ts = microseconds(startMs);
  return { ph: 'X', pid: PROCESS, tid: track, name, ts, dur: microseconds(endMs) - ts, args };
}

/** A step, with what it said nested in it: each remark lasts until the next. */
function slicesOf(track: number, span: Span, name: string): object[] {
  const { remarks, startMs, endMs, outcome } = span;
  return [
    slice(track, name, startMs, endMs, { outcome }),
    ...remarks.map(({ text, atMs }, index) => slice(track, text, atMs, remarks[index + 1]?.atMs ?? endMs)),
  ];
}

/**
 * The timeline in the Trace Event Format, which Perfetto and chrome://tracing open. The whole command comes first, then
 * its critical path, then a track for each subject. Slices on one track must nest, so steps that overlap get another.
 */
export function traceOf(timeline: Timeline, command: string): object {
  const names = [command, 'Critical path'];
  const events = [
    slice(1, command, 0, timeline.elapsedMs),
    ...timeline.criticalPath().flatMap((span) => slicesOf(2, span, `${describeSubject(span.subject)}: ${span.title}`)),
  ];
  const lanesBySubject = new Map<string, { track: number; freeAtMs: number }[]>();
  for (const span of timeline.spans) {
    const subject = describeSubject(span.subject);
    const lanes = lanesBySubject.get(subject) ?? [];
    lanesBySubject.set(subject, lanes);
    let lane = lanes.find(({ freeAtMs }) => freeAtMs <= span.startMs);
    if (!lane) lanes.push((lane = { track: names.push(subject), freeAtMs: 0 }));
    lane.freeAtMs = span.endMs;
    events.push(...slicesOf(lane.track, span, span.title));
  }
  const labels = names.flatMap((name, index) => {
    const track = { ph: 'M', pid: PROCESS, tid: index + 1 };
    return [
      { ...track, name: 'thread_name', args: { name } },
      { ...track, name: 'thread_sort_index', args: { sort_index: index } },
    ];
  });
  const process = { ph: 'M', pid: PROCESS, name: 'process_name', args: { name: 'slipway' } };
  return { traceEvents: [process, ...labels, ...events] };
}
