import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { mapLimit } from './concurrency.ts';

test('keeps the order and fills the limit without passing it', async () => {
  let active = 0;
  let most = 0;
  const doubled = await mapLimit([9, 1, 5, 2, 0], 2, async (item) => {
    most = Math.max(most, ++active);
    await sleep(item);
    active--;
    return item * 2;
  });
  expect([doubled, most]).toEqual([[18, 2, 10, 4, 0], 2]);
});

test('after a failure it starts nothing, and waits for what is under way', async () => {
  const finished: number[] = [];
  const mapped = mapLimit([0, 1, 2, 3], 2, async (item) => {
    if (item === 1) throw new Error('one');
    await sleep(10);
    finished.push(item);
  });
  await expect(mapped).rejects.toThrow('one');
  expect(finished).toEqual([0]);
});
