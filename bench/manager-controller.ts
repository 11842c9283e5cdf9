// The controller of bench/manager.ts, in a process of its own so that its memory and CPU time can be read.
import { setMaxListeners } from 'node:events';
import { text } from 'node:stream/consumers';
import { runController } from '../src/manager/controller.ts';
import { OPERATIONS, type Operations } from '../src/manager/settings.ts';
import { remoteProviders } from '../test/sim/remote.ts';

const [home = '', socket = '', port] = process.argv.slice(2);
// As in a pod, it has an address, an authority and its account's token.
const { url, ca, token } = JSON.parse(await text(process.stdin));
const openProvider = await remoteProviders(socket);
const onSimulator = ([name, operation]: [string, any]) => [
  name,
  (context: object, ...rest: unknown[]) => operation({ ...context, openProvider }, ...rest),
];

// As the command line does.
setMaxListeners(0);
process.once('SIGTERM', () => process.exit());
await runController(
  { url, ca, authorize: async () => ({ authorization: `Bearer ${token}` }) },
  {
    home,
    cacheDirectory: home,
    env: {},
    providers: ['cloudDirector'],
    mirrors: [],
    intervalMs: 60_000,
    metricsPort: Number(port),
    operations: Object.fromEntries(Object.entries(OPERATIONS).map(onSimulator)) as Operations,
    log: ({ level, cluster, message }) =>
      (level === 'warning' || !cluster) && console.error(cluster ?? 'controller:', message),
  },
  new AbortController().signal,
);
