// `npm run bench [-- ROUNDS]`: times the creation of examples/local-ha.yaml against the order of kubeadm's own guide.
// `npm run bench -- upgrade`: times an upgrade against plain kubeadm's.
// `npm run bench -- manager [CLUSTERS]`: measures one controller with a fleet on simulated machines.
// `npm run bench -- diagnosis` times only the rules of `doctor`, which needs no cluster. A full run does that first.
import { execFileSync } from 'node:child_process';
import { BIN } from '../test/bed/cli.ts';
import { needsOf } from '../test/bed/needs.ts';
import { obstacle, runSealed, sweep } from '../test/bed/seal.ts';

execFileSync('npx', ['tsx', 'bench/diagnosis.ts'], { stdio: 'inherit' });
if (process.argv[2] === 'diagnosis') process.exit(0);

const reason = obstacle();
if (reason) {
  console.error(`The benchmark builds real clusters, and ${reason}.`);
  process.exit(1);
}
execFileSync(process.execPath, [BIN, 'release', 'build', '--release-source=packages'], { stdio: ['ignore', 2, 2] });
if (process.argv[2] === 'manager')
  process.exit(runSealed(['npx', 'tsx', 'bench/manager.ts', ...process.argv.slice(3)]));
const upgrade = process.argv[2] === 'upgrade';
if (upgrade) for (const prepare of needsOf('change/upgrade')) await prepare();
sweep();
if (upgrade) process.exit(runSealed(['npx', 'tsx', 'bench/upgrade.ts', ...process.argv.slice(3)]));
process.exit(runSealed(['npx', 'tsx', 'bench/create.ts', ...process.argv.slice(2)]));
