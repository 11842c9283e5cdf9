import fc from 'fast-check';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { runSteps } from './run.ts';
import { Timeline } from './timeline.ts';
import { traceOf } from './trace.ts';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

const pass = (ms: number) => new Promise<void>((resolve) => setTimeout(resolve, ms));
const step = (id: string, ms: number, rest: object = {}) => ({
  id,
  title: id,
  subject: { kind: 'Machine', name: 'm' },
  run: () => pass(ms),
  ...rest,
});

async function timed(steps: any[], signal = new AbortController().signal) {
  const timeline = new Timeline(() => Date.now());
  const done = runSteps(steps, { signal, emit: (event) => timeline.record(event) }).catch(() => undefined);
  await vi.runAllTimersAsync();
  await done;
  return timeline;
}
const titles = (timeline: Timeline) => timeline.criticalPath().map(({ title }) => title);

test('the critical path follows the need that was met last, a limit, and steps that were yielded', async () => {
  const limit = { name: 'one', max: 1 };
  const timeline = await timed([
    step('quick', 10),
    step('slow', 50),
    step('aside', 70),
    step('first', 30, { needs: ['quick', 'slow'], limit }),
    step('second', 0, { needs: ['slow'], limit, run: () => pass(5).then(() => [step('yielded', 20)]) }),
    step('end', 1, { needs: ['second', 'aside'] }),
  ]);
  expect(titles(timeline)).toEqual(['slow', 'first', 'second', 'yielded', 'end']);
});

test('it ends at the step that failed, or at one that an interrupt stopped', async () => {
  const failing = step('bad', 0, { needs: ['a'], run: () => pass(5).then(() => Promise.reject(new Error('no'))) });
  expect(titles(await timed([step('a', 10), failing, step('long', 100)]))).toEqual(['a', 'bad']);
  const interrupt = new AbortController();
  setTimeout(() => interrupt.abort(), 50);
  const steps = [step('a', 10), step('stuck', 100, { needs: ['a'] }), step('b', 30)];
  expect(titles(await timed(steps, interrupt.signal))).toEqual(['a', 'stuck']);
});

test('in any graph the path fills the whole run, and the slices of each track nest', async () => {
  const graph = fc.array(fc.record({ ms: fc.integer({ min: 2, max: 50 }), needs: fc.array(fc.nat(20)) }), {
    minLength: 1,
  });
  const check = async (drawn: { ms: number; needs: number[] }[]) => {
    const timeline = await timed(
      drawn.map(({ ms, needs }, index) =>
        step(`s${index}`, ms, {
          needs: needs.filter((need) => need < index).map((need) => `s${need}`),
          run: async (task: any) => {
            await pass(1);
            task.progress('waiting');
            await pass(ms - 1);
          },
        }),
      ),
    );
    const length = timeline.criticalPath().reduce((sum, { startMs, endMs }) => sum + endMs - startMs, 0);
    expect(length).toBe(Math.max(...timeline.spans.map(({ endMs }) => endMs)));

    const slices = (traceOf(timeline, 'apply') as any).traceEvents.filter(({ ph }: any) => ph === 'X');
    expect(slices.filter(({ name, tid }: any) => name === 'waiting' && tid > 2)).toHaveLength(drawn.length);
    const straddles = (a: any, b: any) => a.ts < b.ts && b.ts < a.ts + a.dur && a.ts + a.dur < b.ts + b.dur;
    expect(slices.filter((a: any) => slices.some((b: any) => a.tid === b.tid && straddles(a, b)))).toEqual([]);
  };
  await fc.assert(fc.asyncProperty(graph, check), { seed: 12, numRuns: 40 });
});
