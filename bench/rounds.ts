import { cpus, loadavg } from 'node:os';

export function median(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1]! + sorted[sorted.length >> 1]!) / 2;
}

export async function seconds(work: () => Promise<unknown>): Promise<number> {
  const started = performance.now();
  await work();
  return (performance.now() - started) / 1000;
}

export const describeComputer = (): string =>
  `${cpus().length} x ${cpus()[0]?.model}, Node.js ${process.versions.node}, load average ${loadavg()[0]!.toFixed(1)}`;

/** Measures two sides in each round. They take turns to go first, so that neither always meets a warmer computer. */
export async function* inTurn<A, B>(rounds: number, a: () => Promise<A>, b: () => Promise<B>): AsyncGenerator<[A, B]> {
  if (!Number.isInteger(rounds) || rounds < 1) throw new RangeError('The rounds are a whole number above zero.');
  for (let round = 0; round < rounds; round++) {
    if (round % 2 === 0) yield [await a(), await b()];
    else {
      const second = await b();
      yield [await a(), second];
    }
  }
}
