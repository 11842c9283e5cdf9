import { performance } from 'node:perf_hooks';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Gate } from './gate.ts';

test.each([
  ['idle', 0.1, 1000],
  ['busy', 0.95, 10_000],
])(
  'in a process that is %s, endless work loses its place, and work that is called off takes none',
  async (_, utilization, afterMs) => {
    const load = vi.spyOn(performance, 'eventLoopUtilization').mockReturnValue({ idle: 0, active: 0, utilization });
    vi.useFakeTimers();
    onTestFinished(() => (vi.useRealTimers(), load.mockRestore()));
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
    await vi.advanceTimersByTimeAsync(afterMs - 1);
    expect(begun).toEqual(['a']);
    await vi.advanceTimersByTimeAsync(1);
    expect(begun).toEqual(['a', 'c']);
  },
);
