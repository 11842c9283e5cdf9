import { expect, test, vi } from 'vitest';
import { awaitLogin, type Surroundings } from './arrival.ts';
import type { Instance } from './driver.ts';
import type { Guest } from './ledger.ts';

test.each([
  [undefined, 3],
  [10_000, 0],
])(
  'a provider that allows a look every %s ms is asked %i times while a machine boots',
  async (inspectEveryMs, looks) => {
    const instance: Instance = { name: 'm', id: '1', state: 'running', addresses: [] };
    const inspect = vi.fn(async () => instance);
    const around = { driver: { inspect, inspectEveryMs }, access: { doorOf: () => undefined } };
    // Each round of the wait takes two seconds by this clock, and the fourth is the last.
    let [now, rounds] = [0, 0];
    const clock = vi.spyOn(Date, 'now').mockImplementation(() => now);
    const stop = new AbortController();
    const progress = () => ((now += 2000), ++rounds === 4 && stop.abort());
    const waiting = awaitLogin(around as unknown as Surroundings, instance, {} as Guest, {
      signal: stop.signal,
      progress,
    });
    await expect(waiting.finally(() => clock.mockRestore())).rejects.toThrow(/abort/i);
    expect(inspect).toHaveBeenCalledTimes(looks);
  },
);
