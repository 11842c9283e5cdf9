// The far side of `program.ts`.
import { rmSync } from 'node:fs';
import { inspect } from 'node:util';
import { fillCache } from '../sim/release.ts';
import { DEEP } from './disturbances.ts';
import { explore } from './explore.ts';
import { SCENARIOS } from './scenarios/index.ts';
import { CACHE, SCRATCH } from './site.ts';

const filled = fillCache(CACHE, ['1.32', '1.33', '1.34']);

async function answer({ scenario, seed }: any): Promise<unknown> {
  if (scenario === undefined) return Object.keys(SCENARIOS).filter((name) => DEEP || !SCENARIOS[name]!.deep);
  if (!SCENARIOS[scenario]) throw new Error(`There is no scenario "${scenario}".`);
  await filled;
  const before = process.cpuUsage();
  const counts = await explore(SCENARIOS[scenario], seed);
  const { user, system } = process.cpuUsage(before);
  return { ...counts, cpuMs: Math.round((user + system) / 1000) };
}

process.on('exit', () => rmSync(SCRATCH, { recursive: true, force: true }));
process.on('disconnect', () => process.exit());
process.on('message', (question) =>
  answer(question).then(
    (result) => process.send!({ result }),
    (error) =>
      process.send!({
        error: error.cause ? `${error.message}\n${inspect(error.cause)}` : error.stack.replace(/^Error: /, ''),
      }),
  ),
);
