// One `apply` of bench/scale.ts, in a process of its own. It prints what that cost, without the loading of the code.
// `apply` would load this on the way.
import '../src/checks/index.ts';
import { apply } from '../src/operations/apply.ts';
import { loadSpec } from '../src/spec/load.ts';
import { DirectoryStore } from '../src/state/directory.ts';
import { RECORD_FORMAT } from '../src/state/record.ts';
import { remoteProviders } from '../test/sim/remote.ts';

const [socket = '', cacheDirectory = '', home = '', file = ''] = process.argv.slice(2);
const context = {
  store: new DirectoryStore(home, RECORD_FORMAT),
  cacheDirectory,
  env: {},
  signal: new AbortController().signal,
  openProvider: await remoteProviders(socket),
  emit: (event: object) =>
    void (process.env['SLIPWAY_TEST_VERBOSE'] && console.error(Math.round(performance.now()), JSON.stringify(event))),
  confirm: async () => true,
};

const [started, before] = [performance.now(), process.cpuUsage()];
const { proof } = await apply(context, { spec: await loadSpec(file) });
const { user, system } = process.cpuUsage(before);
const cost = {
  seconds: (performance.now() - started) / 1000,
  cpuSeconds: (user + system) / 1e6,
  megabytes: (process.resourceUsage().maxRSS * 1024) / 1e6,
  provenNodes: proof.checks.filter(({ name, status }) => name.startsWith('pod-network/') && status === 'passed').length,
};
process.stdout.write(JSON.stringify(cost), () => process.exit());
