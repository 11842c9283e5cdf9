// The soak itself. run.ts starts it in a network namespace with no route out.
import { FAULTS } from './faults.ts';
import { runLife } from './life.ts';
import { readOptions } from './options.ts';
import { runRounds } from './rounds.ts';
import { Soak } from './soak.ts';

const { seed, rounds, operations, keepGoing } = readOptions();
const soak = new Soak(keepGoing);
const { tally } = soak;
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => soak.user.stop());

console.log(`Seed ${seed}`);
await soak.begin();
await runRounds(soak, seed, rounds);
await runLife(soak, seed, operations);
soak.cluster.forget();

for (const fault of FAULTS) {
  const idle = tally.of('faults that landed', fault) === 0 && tally.of('faults that came too late', fault) >= 3;
  if (idle) tally.add('failures', `${fault} never landed`);
}
const passed = tally.of('failures') === 0 && !soak.user.stopped;
console.log(`\n${tally}\nSeed ${seed} ${passed ? 'passed' : 'FAILED'} in ${(process.uptime() / 60).toFixed(1)} min.`);
if (soak.evidence) console.log(`The evidence is in ${soak.evidence}.`);
process.exit(passed ? 0 : 1);
