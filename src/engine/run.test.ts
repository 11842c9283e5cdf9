import { setImmediate as turn, setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { SlipwayError } from '../model/error.ts';
import type { EventBody } from '../model/event.ts';
import { machineSubject } from '../model/finding.ts';
import { type RunOptions, runSteps } from './run.ts';
import type { Step, Task } from './step.ts';
import { waitUntil } from './wait.ts';

const step = (id: string, more: Partial<Step> = {}): Step => ({
  id,
  title: 'working',
  subject: machineSubject(id),
  run: async () => undefined,
  ...more,
});
const problem = (code: Uppercase<string>, transient = false) =>
  new SlipwayError(`it is ${code}`, { code, fix: 'mend it', transient });
const waitFor = (text: string) => (task: Task) => waitUntil(task, async () => text, 2);

async function run(steps: Step[], options: Partial<RunOptions> = {}) {
  const events: EventBody[] = [];
  const error = await runSteps(steps, {
    signal: new AbortController().signal,
    emit: (event) => events.push(event),
    ...options,
  }).then(
    () => undefined,
    (thrown: SlipwayError) => thrown,
  );
  const of = (type: EventBody['type']) =>
    events.flatMap((event) => (event.type === type && 'step' in event ? [event.step] : []));
  const details = events.flatMap((event) => (event.type === 'step-progress' ? [event.detail] : []));
  return { error, of, details };
}

test('any graph keeps its needs and limits, and every started step reports one ending', async () => {
  const shape = fc.record({
    needs: fc.array(fc.nat(), { maxLength: 3 }),
    lane: fc.nat(2),
    turns: fc.nat(3),
    yields: fc.boolean(),
  });
  const property = fc.asyncProperty(
    fc.array(shape, { maxLength: 30, size: 'max' }),
    fc.integer({ min: 1, max: 6 }),
    fc.option(fc.nat(29)),
    async (shapes, concurrency, failing) => {
      const done = new Set<string>();
      const active = [0, 0, 0];
      const steps = shapes.map(({ needs, lane, turns, yields }, index) => {
        const earlier = index === 0 ? [] : needs.map((need) => need % index);
        const work = (id: string, children: Step[] = []): Step =>
          step(id, {
            needs: earlier.map(String),
            limit: lane > 0 ? { name: `lane${lane}`, max: lane } : undefined,
            async run() {
              for (const need of earlier) expect(done).toContain(shapes[need]!.yields ? `${need}/child` : `${need}`);
              expect(++active[lane]!).toBeLessThanOrEqual(lane || concurrency);
              expect(active[0]! + active[1]! + active[2]!).toBeLessThanOrEqual(concurrency);
              for (let count = 0; count < turns; count++) await turn();
              active[lane]!--;
              if (id === `${failing}`) throw problem('PLANNED');
              done.add(id);
              return children;
            },
          });
        return work(`${index}`, yields ? [work(`${index}/child`)] : []);
      });
      const { error, of } = await run(steps.toReversed(), { concurrency });
      const fails = failing !== null && failing < shapes.length;
      expect(error?.code).toBe(fails ? 'PLANNED' : undefined);
      expect(done.size === shapes.length + shapes.filter((each) => each.yields).length).toBe(!fails);
      expect(active).toEqual([0, 0, 0]);
      expect([...of('step-finished'), ...of('step-failed'), ...of('step-cancelled')].sort()).toEqual(
        of('step-started').sort(),
      );
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 150 });
});

test('runs 10,000 steps in a chain, and 10,000 behind one limit', async () => {
  const ids = Array.from({ length: 10_000 }, (_, index) => index);
  const chain = ids.map((id) => step(`c${id}`, { needs: [`c${id - 1}`] }));
  const lane = ids.map((id) => step(`l${id}`, { limit: { name: 'one', max: 1 } }));
  expect((await run([...chain, ...lane])).of('step-finished')).toHaveLength(20_000);
});

test.each([
  ['a cycle', [step('free'), step('a', { needs: ['b'] }), step('b', { needs: ['a'] })], /cycle.*a, b/],
  ['a step that needs itself', [step('a', { needs: ['a'] })], /cycle/],
  ['a duplicate id', [step('a'), step('a')], /Two steps/],
  ['a limit of zero', [step('a', { limit: { name: 'x', max: 0 } })], /lets nothing run/],
])('refuses %s before anything runs', async (_name, steps, message) => {
  const { error, of } = await run(steps);
  expect(error?.message).toMatch(message);
  expect(of('step-started')).toEqual([]);
});

test('a yielded step may need its parent, but a cycle through one is reported', async () => {
  const parent = (needs: string[]) => step('parent', { run: async () => [step('child', { needs })] });
  const after = step('after', { needs: ['parent'] });
  expect((await run([parent(['parent']), after])).of('step-finished')).toEqual(['parent', 'child', 'after']);
  expect((await run([parent(['after']), after])).error?.message).toMatch(/cycle/);
});

test('a deadline quotes the last progress, even if the step ignores its signal', async () => {
  const deaf = vi.fn((task: Task) => (task.progress('etcd has 1 of 3 members'), new Promise<void>(() => undefined)));
  const { error } = await run([step('cp', { timeoutMs: 20, run: deaf })], { windDownMs: 20 });
  expect(error?.finding).toMatchObject({ code: 'TIMEOUT', subject: { name: 'cp' } });
  expect(error?.message).toContain('etcd has 1 of 3 members');
  expect(error?.transient).toBe(false);
  expect(deaf).toHaveBeenCalledOnce();
});

test('retries only transient errors, and only until the deadline', async () => {
  const flaky = vi.fn().mockRejectedValueOnce(problem('BUSY', true)).mockRejectedValue(problem('BROKEN'));
  expect((await run([step('a', { run: flaky })])).error?.code).toBe('BROKEN');
  expect(flaky).toHaveBeenCalledTimes(2);
  const { error } = await run([step('a', { timeoutMs: 50, run: () => Promise.reject(problem('BUSY', true)) })]);
  expect(error?.finding).toMatchObject({
    code: 'TIMEOUT',
    fix: 'mend it',
    message: expect.stringContaining('it is BUSY'),
  });
});

test('the first failure gets its subject, and is thrown after the others have cleaned up', async () => {
  let cleaned = false;
  const tidy = (task: Task) => waitFor('x')(task).finally(() => sleep(30).then(() => (cleaned = true)));
  const { error, of } = await run([
    step('slow', { run: tidy }),
    step('bad', { run: () => Promise.reject(problem('BROKEN')) }),
    step('never', { needs: ['bad'] }),
  ]);
  expect(error?.finding).toMatchObject({ code: 'BROKEN', subject: { kind: 'Machine', name: 'bad' } });
  expect([cleaned, of('step-cancelled'), of('step-started')]).toEqual([true, ['slow'], ['slow', 'bad']]);
});

test('an abort is thrown with what the steps were waiting for', async () => {
  const controller = new AbortController();
  const emit = (event: EventBody) => event.type === 'step-progress' && controller.abort(problem('INTERRUPTED'));
  const { error } = await run([step('w1', { run: waitFor('not Ready') })], { signal: controller.signal, emit });
  expect(error?.finding).toMatchObject({
    code: 'INTERRUPTED',
    evidence: [{ source: 'Machine w1, working', text: 'not Ready' }],
  });
  expect((await run([step('a')], { signal: controller.signal })).of('step-started')).toEqual([]);
});

test('a stalled step is explained once per answer, and ends when the cause cannot heal', async () => {
  const explain = vi
    .fn()
    .mockRejectedValueOnce(new TypeError('a bug in a rule'))
    .mockRejectedValueOnce(problem('API_DOWN', true))
    .mockResolvedValueOnce('kubelet crashes')
    .mockResolvedValueOnce('kubelet crashes')
    .mockRejectedValue(problem('HOPELESS'));
  const { error, details } = await run([step('w1', { run: waitFor('not Ready') })], { explain, stallMs: 10 });
  expect(details).toEqual(['not Ready', 'kubelet crashes']);
  expect(error?.finding).toMatchObject({ code: 'HOPELESS', subject: { name: 'w1' } });
});

test('a wait that repeats its complaints counts as stalled', async () => {
  let port = 1024;
  const circling = (task) =>
    waitUntil(task, async () => `${port++ % 2 ? 'refused' : 'reset'} from 10.0.0.1:${port}`, 1);
  const explain = vi.fn().mockRejectedValue(problem('HOPELESS'));
  const { error } = await run([step('w1', { run: circling, timeoutMs: 20_000 })], { explain, stallMs: 200 });
  expect(error?.code).toBe('HOPELESS');
  expect(explain.mock.calls[0][2]).toMatch(/from 10\.0\.0\.1/);
});

test('a wait shows a transient error as progress, and ends on any other', async () => {
  const task = { signal: new AbortController().signal, progress: vi.fn() };
  const missing = vi
    .fn()
    .mockRejectedValueOnce(problem('BUSY', true))
    .mockResolvedValueOnce('nearly')
    .mockResolvedValue(undefined);
  await waitUntil(task, missing, 1);
  expect(task.progress.mock.calls).toEqual([['it is BUSY'], ['nearly']]);
  await expect(waitUntil(task, () => Promise.reject(problem('BROKEN')))).rejects.toThrow('it is BROKEN');
});

test('a failure lets a step finish that asked to be seen through, and an abort does not', async () => {
  const delicate = (id: string, ms: number) =>
    step(id, {
      async run(task) {
        task.seeThrough?.();
        await sleep(ms, undefined, { signal: task.signal });
      },
    });
  const failing = step('failing', { run: () => turn().then(() => Promise.reject(problem('BROKEN'))) });
  const others = [failing, step('waiting', { run: waitFor('nothing') }), step('later', { needs: ['short'] })];
  const controller = new AbortController();
  const aborting = sleep(300).then(() => controller.abort(problem('INTERRUPTED')));
  const steps = [delicate('short', 50), delicate('long', 600_000), ...others];
  const { error, of } = await run(steps, { signal: controller.signal, windDownMs: 10 });
  await aborting;
  expect([error?.code, of('step-finished'), of('step-cancelled')]).toEqual(['BROKEN', ['short'], ['waiting', 'long']]);
});
