import { afterAll, test, vi } from 'vitest';
import { type Counts, Program } from './program.ts';

const DEEP = Boolean(process.env['SLIPWAY_TEST_DEEP']);
const SEEDS = (process.env['SLIPWAY_TEST_SEEDS'] ?? (DEEP ? '2' : '1')).split(',').map(Number);

// The model keeps its own time, so the limit only ends a run that hangs.
vi.setConfig({ maxConcurrency: 2, testTimeout: (DEEP ? 120 : 15) * 60_000 });

const program = await Program.build();
const scenarios = await program.scenarios();
const totals: Record<string, number> = {};

afterAll(() => {
  program.close();
  console.log(
    Object.entries(totals)
      .map(([name, count]) => `${count} ${name}`)
      .join(', '),
  );
});

function add({ trace: _trace, ...counts }: Counts): void {
  for (const [name, count] of Object.entries({ scenarios: 1, ...counts })) totals[name] = (totals[name] ?? 0) + count;
}

test.concurrent.for(SEEDS.flatMap((seed) => scenarios.map((name) => [name, seed] as const)))(
  '%s: it survives every disturbance, seed %i',
  async ([name, seed], { expect }) => {
    const counts = await program.explore(name, seed);
    expect(counts.failures).toBeGreaterThanOrEqual(Math.max(counts.steps, 1));
    add(counts);
  },
);

test('a seed decides the order of all calls', async ({ expect }) => {
  const traceOf = async (seed: number) => (await program.explore('delete hosts', seed)).trace;
  const [first, again, other] = await Promise.all([traceOf(1), traceOf(1), traceOf(2)]);
  expect(again).toBe(first);
  expect(other).not.toBe(first);
});
