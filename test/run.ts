// Runs end-to-end suites: `tsx test/run.ts [SUITE | SUITE/FILE]... [--core] [vitest's options]`.
// What needs the package registries is fetched first; the tests then run in a namespace with no route out.
import { readdirSync } from 'node:fs';
import { basename } from 'node:path';
import { removeDeadBeds } from './bed/hosts.ts';
import { needsOf } from './bed/needs.ts';
import { isAnotherRunning, obstacle, runSealed, sweep } from './bed/seal.ts';

const args = process.argv.slice(2);
const core = args.includes('--core');
const options = args.filter((arg) => arg.startsWith('-') && arg !== '--core');
const suites = readdirSync('test/e2e');
const wanted = args.filter((arg) => !arg.startsWith('-'));

const all = suites.flatMap((suite) =>
  readdirSync(`test/e2e/${suite}`)
    .filter((file) => file.endsWith('.test.ts'))
    .map((file) => `${suite}/${basename(file, '.test.ts')}`),
);
const matches = (name: string, choice: string) => name === choice || name.startsWith(`${choice}/`);
const unknown = wanted.find((choice) => !all.some((name) => matches(name, choice)));
if (unknown) {
  console.error(`There is no suite "${unknown}". The suites are: ${suites.join(', ')}.`);
  process.exit(2);
}
const chosen = all.filter(
  (name) =>
    (wanted.length === 0 || wanted.some((choice) => matches(name, choice))) && (!core || name.endsWith('/core')),
);

const reason = obstacle();
if (reason) {
  console.error(`The end-to-end tests are skipped: ${reason}.`);
  process.exit(process.env.CI ? 1 : 0);
}

for (const prepare of new Set(chosen.flatMap(needsOf))) await prepare();
if (!isAnotherRunning()) sweep();
await removeDeadBeds();
const files = chosen.map((name) => `test/e2e/${name}.test.ts`);
process.exit(runSealed(['npx', 'vitest', 'run', '--project=e2e', '--reporter=verbose', ...options, ...files]));
