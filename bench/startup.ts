// `tsx bench/startup.ts [ROUNDS]`: times two commands against a Node.js process that does nothing, in turn.
import { spawnSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { BIN } from '../test/bed/cli.ts';
import { describeComputer, median } from './rounds.ts';

const ROUNDS = Number(process.argv[2] ?? 41);
const SPEC = fileURLToPath(new URL('../examples/local-ha.yaml', import.meta.url));
/** A file, since `node -e ''` does more. */
const EMPTY = fileURLToPath(new URL('empty.cjs', import.meta.url));
const COMMANDS = [
  { name: '--help', args: ['--help'], limit: 4 },
  { name: 'validate', args: ['validate', '-f', SPEC], limit: 8 },
];

// Node.js 20 reads NODE_EXTRA_CA_CERTS as it starts, which can treble the empty process and so flatter every ratio.
const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith('NODE_')));

function milliseconds(args: string[]): number {
  const started = performance.now();
  const { status, stderr } = spawnSync(process.execPath, args, { env, encoding: 'utf8' });
  if (status !== 0) throw new Error(`${args.join(' ')} failed:\n${stderr}`);
  return performance.now() - started;
}

const round = () => ({ empty: milliseconds([EMPTY]), times: COMMANDS.map(({ args }) => milliseconds([BIN, ...args])) });
round();
const rounds = Array.from({ length: ROUNDS }, round);

console.log(`${describeComputer()}; medians of ${ROUNDS} rounds`);
console.log(`empty process: ${median(rounds.map(({ empty }) => empty)).toFixed(0)} ms`);
for (const [index, { name, limit }] of COMMANDS.entries()) {
  const time = median(rounds.map(({ times }) => times[index]!));
  const ratio = median(rounds.map(({ empty, times }) => times[index]! / empty));
  console.log(`${name}: ${time.toFixed(0)} ms, ${ratio.toFixed(2)}x (at most ${limit}x)`);
}
