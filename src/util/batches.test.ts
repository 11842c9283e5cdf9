import { setImmediate as turn } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { Batches } from './batches.ts';
import { abortable } from './deadline.ts';

const { signal } = new AbortController();

/** Each run ends when the test says so, with its inputs as its result. */
function stepped() {
  const runs: { end(): void; fail(error: Error): void }[] = [];
  const batches = new Batches<string, string>(
    (inputs, own) =>
      abortable(new Promise((resolve, fail) => runs.push({ end: () => resolve(inputs.join()), fail })), own),
    () => 0,
  );
  const next = async () => (await turn(), runs.shift()!);
  return { batches, next };
}

test('those who come during a run share the next one, and a failure is only that run’s', async () => {
  const { batches, next } = stepped();
  const first = batches.join('a', signal);
  const running = await next();
  const later = Promise.all([batches.join('b', signal), batches.join('c', signal)]);
  expect(await next()).toBeUndefined();
  running.fail(new Error('refused'));
  await expect(first).rejects.toThrow('refused');
  (await next()).end();
  expect(await later).toEqual(['b,c', 'b,c']);
});

test('one caller that gives up takes no other with it', async () => {
  const { batches, next } = stepped();
  const leaving = new AbortController();
  const [first, second] = [batches.join('a', leaving.signal), batches.join('b', signal)];
  await next();
  leaving.abort(new Error('gone'));
  await expect(first).rejects.toThrow('gone');
  (await next()).end();
  expect(await second).toBe('b');
});

test('the next run waits out the rest', async () => {
  const batches = new Batches<void, number>(
    async () => performance.now(),
    () => 50,
  );
  const first = await batches.join(undefined, signal);
  expect((await batches.join(undefined, signal)) - first).toBeGreaterThan(40);
});
