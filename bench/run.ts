// `npm run bench -- NAME [ROUNDS]` runs one benchmark, and `npm run bench` all of them. docs/performance.md has the methods.
import { execFileSync, spawnSync } from 'node:child_process';
import { BIN } from '../test/bed/cli.ts';
import { needsOf } from '../test/bed/needs.ts';
import { obstacle, runSealed, sweep } from '../test/bed/seal.ts';

/** Those that need no more than Node.js, and those that run real Kubernetes in a namespace with no route out. */
const PLAIN = ['startup', 'diagnosis'];
const REAL = ['scale', 'manager', 'create', 'upgrade'];

async function run(name: string, args: readonly string[]): Promise<number> {
  const command = ['npx', 'tsx', `bench/${name}.ts`, ...args];
  if (PLAIN.includes(name)) return spawnSync('npx', command.slice(1), { stdio: 'inherit' }).status ?? 1;
  const reason = obstacle();
  if (reason) {
    console.error(`The benchmark "${name}" runs real parts of Kubernetes, and ${reason}.`);
    return 1;
  }
  execFileSync(process.execPath, [BIN, 'release', 'build', '--release-source=packages'], { stdio: ['ignore', 2, 2] });
  if (name === 'upgrade') for (const prepare of needsOf('change/upgrade')) await prepare();
  if (name === 'create' || name === 'upgrade') sweep();
  return runSealed(command);
}

const [chosen, ...args] = process.argv.slice(2);
const all = [...PLAIN, ...REAL];
if (chosen !== undefined && !all.includes(chosen)) {
  console.error(`There is no benchmark "${chosen}". There are: ${all.join(', ')}.`);
  process.exit(2);
}
for (const name of chosen === undefined ? all : [chosen]) {
  console.log(`\n# ${name}`);
  if ((await run(name, args)) !== 0) process.exitCode = 1;
}
