// `npm run test:soak`: gets the releases, then runs main.ts in a network namespace with no route out.
import { needsOf } from '../bed/needs.ts';
import { obstacle, runSealed, sweep } from '../bed/seal.ts';
import { readOptions } from './options.ts';

const { seed } = readOptions();
const reason = obstacle();
if (reason) {
  console.error(`Real nodes cannot run here: ${reason}.`);
  process.exit(1);
}
for (const prepare of needsOf('soak')) await prepare();
sweep();
// A Ctrl-C reaches the soak too, which then cleans up and prints its counts.
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => undefined);
const main = [process.execPath, '--import=tsx', 'test/soak/main.ts'];
process.exit(runSealed([...main, `--seed=${seed}`, ...process.argv.slice(2)]));
