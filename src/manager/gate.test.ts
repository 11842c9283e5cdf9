import { expect, onTestFinished, test, vi } from 'vitest';
import { Gate } from './gate.ts';

test('work that never ends loses its place, and work that is called off never takes one', async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const [gate, kept, dropped, begun] = [
    new Gate(1, 1000),
    new AbortController(),
    new AbortController(),
    [] as string[],
  ];
  const enter = (name: string, { signal }: AbortController) =>
    gate.through(signal, () => new Promise(() => begun.push(name))).catch(() => undefined);
  void Promise.all([enter('a', kept), enter('b', dropped), enter('c', kept), enter('d', kept)]);
  dropped.abort();
  await vi.advanceTimersByTimeAsync(999);
  expect(begun).toEqual(['a']);
  await vi.advanceTimersByTimeAsync(1);
  expect(begun).toEqual(['a', 'c']);
});
