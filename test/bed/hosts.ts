import { existsSync } from 'node:fs';
import { mkdir, readFile, rm, writeFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { waitUntil } from '../../src/engine/wait.ts';
import { limitFlags, nodeFlags } from '../../src/providers/local/run-flags.ts';
import { fingerprint } from '../../src/util/fingerprint.ts';
import type { Output } from '../../src/util/process.ts';
import { BOOT, HOST_IMAGE, SERVICES_IMAGE, USER } from './hosts/image.ts';
import { assertSealed, gateway, ipv4, ipv6, type Place, Router, TESTER, unplugTester } from './hosts/network.ts';
import { call, podman } from './hosts/programs.ts';
import * as services from './hosts/services.ts';

export { prepareHostImage } from './hosts/image.ts';

export interface BedOptions {
  readonly names?: readonly string[];
  /** Hosts named host-1, host-2 and so on. */
  readonly count?: number;
  /** Adds a host named "jump", and leaves the test process with no route to the others. */
  readonly jump?: boolean;
  readonly ipv6?: boolean;
  /** Hosts are dealt out over this many routed subnets. */
  readonly subnets?: number;
  /** Receives the keys. It also names the bed: starting again with the same one replaces it. */
  readonly directory: string;
}

export interface BedHost {
  readonly name: string;
  readonly address: string;
  readonly address6?: string;
  /** The ed25519 key, as "type base64". Each host also has an ECDSA key. */
  readonly hostKey: string;
  readonly container: string;
}

export interface HostBed {
  readonly hosts: readonly BedHost[];
  readonly jump?: BedHost;
  /** Has sudo without a password. */
  readonly user: string;
  readonly keyFile: string;
  readonly knownHostsFile: string;
  /** Free, on the first subnet. */
  readonly floatingAddress: string;
  /** Where hosts reach servers of the test process, unless there is a jump host. */
  readonly testerAddress: string;
  host(name: string): BedHost;
  /** Runs a bash script as root, not through SSH. Returns its output, or throws if it fails. */
  on(name: string, script: string): Promise<string>;
  tryOn(name: string, script: string): Promise<Output>;
  /** Runs a script with this computer's programs in the network namespace of the router between all subnets. */
  onRouter(script: string): Promise<string>;
  /** As a power cut does. */
  kill(name: string): Promise<void>;
  start(name: string): Promise<void>;
  /** Silently drops the host's packets, or carries them again. */
  setLink(name: string, state: 'up' | 'down'): Promise<void>;
  startProxy(): Promise<services.Proxy>;
  startRegistry(): Promise<services.Registry>;
  startLoadBalancer(names: readonly string[], port?: number): Promise<services.Service>;
  stop(): Promise<void>;
}

const BED_LABEL = 'dev.slipway.bed';
const OWNER_LABEL = 'dev.slipway.bed-owner';
const AWAIT_CABLE = `until grep -q '^eth0.00000000' /proc/net/route; do sleep 0.05; done`;
const FIRST_BOOT = `if [ ! -e /etc/ssh/ssh_host_ed25519_key ]; then
  install -d -m 700 -o ${USER} /home/${USER}/.ssh
  echo "$AUTHORIZED" | install -m 600 -o ${USER} /dev/stdin /home/${USER}/.ssh/authorized_keys
  ssh-keygen -q -t ecdsa -N '' -f /etc/ssh/ssh_host_ecdsa_key
  echo "$HOST_KEY" | install -m 600 /dev/stdin /etc/ssh/ssh_host_ed25519_key
  printf '127.0.0.1 localhost\\n::1 localhost\\n127.0.1.1 %s\\n' "$(hostname)" >/etc/hosts
  echo "nameserver $GATEWAY" >/etc/resolv.conf
fi
unset AUTHORIZED HOST_KEY GATEWAY`;
const AWAIT_BOOT = 'systemctl is-system-running --wait; systemctl is-active ssh && test ! -e /run/nologin';

const idOf = (directory: string): string => fingerprint(resolve(directory)).slice(0, 8);

export const bedLabels = (directory: string): string[] => [
  `--label=${BED_LABEL}=${idOf(directory)}`,
  `--label=${OWNER_LABEL}=${process.pid}`,
];

export const removeDeadBeds = (): Promise<void> => removeHosts();

/** Removes the bed of this directory, and any bed whose process has died. */
async function removeHosts(directory?: string): Promise<void> {
  const all = await podman.containers(BED_LABEL, AbortSignal.timeout(60_000));
  const doomed = all.filter(
    ({ labels }) => (directory && labels[BED_LABEL] === idOf(directory)) || !existsSync(`/proc/${labels[OWNER_LABEL]}`),
  );
  await podman.remove(doomed.map(({ id }) => id));
}

export async function newKey(path: string): Promise<{ secret: string; public: string }> {
  await Promise.all([path, `${path}.pub`].map((file) => rm(file, { force: true })));
  await call('ssh-keygen', ['-q', '-t', 'ed25519', '-N', '', '-C', '', '-f', path]);
  return { secret: await readFile(path, 'utf8'), public: (await readFile(`${path}.pub`, 'utf8')).trim() };
}

const tryIn = (container: string, script: string): Promise<Output> =>
  podman.try(['exec', container, 'bash', '-ec', script]);

async function awaitSuccess(container: string, script: string): Promise<void> {
  const task = { signal: AbortSignal.timeout(120_000), progress: () => undefined };
  await waitUntil(task, async () => ((await tryIn(container, script)).exitCode === 0 ? undefined : 'starting')).catch(
    async (cause: unknown) => {
      const { stdout, stderr } = await podman.try(['logs', '--tail=20', container]);
      throw new Error(`${container} did not start: ${stdout}${stderr}`, { cause });
    },
  );
}

/** Lets every start finish first, so that nothing is made after the clean-up. */
async function all<T>(work: readonly Promise<T>[]): Promise<T[]> {
  await Promise.allSettled(work);
  return Promise.all(work);
}

/** Starts plain Debian hosts with sshd. The caller is in a sealed network namespace, which holds one bed at a time. */
export async function startHosts(options: BedOptions): Promise<HostBed> {
  await assertSealed();
  const stop = async (): Promise<void> => {
    await unplugTester();
    await removeHosts(options.directory);
  };
  await stop();
  try {
    return { ...(await build(options)), stop };
  } catch (error) {
    await stop();
    throw error;
  }
}

async function build(options: BedOptions): Promise<Omit<HostBed, 'stop'>> {
  const { subnets = 1, jump = false, count = 1 } = options;
  const directory = resolve(options.directory);
  const names = options.names ?? Array.from({ length: count }, (_, index) => `host-${index + 1}`);
  const places = new Map<string, Place>(
    names.map((name, index) => [name, { subnet: 1 + (index % subnets), number: 11 + index }]),
  );
  if (jump) places.set('jump', { subnet: 0, number: 3 });
  const placeOf = (name: string): Place => places.get(name) ?? fail(`The bed has no host named ${name}.`);
  const containerOf = (name: string): string => `slipway-bed-${idOf(directory)}-${name}`;
  const run = (name: string, image: string, flags: readonly string[], script: string): Promise<string> => {
    const labels = bedLabels(directory);
    const common = ['--detach', '--pull=never', '--network=none', '--no-hosts', `--hostname=${name}`, ...labels];
    return podman.call(['run', `--name=${containerOf(name)}`, ...common, ...flags, image, 'sh', '-ec', script]);
  };
  const serviceFlags = [...limitFlags(), '--http-proxy=false'];

  await mkdir(join(directory, 'host-keys'), { recursive: true });
  const keyFile = join(directory, 'id_ed25519');
  const userKey = await newKey(keyFile);
  await run('router', SERVICES_IMAGE, serviceFlags, 'exec sleep infinity');
  const router = await Router.start(containerOf('router'), subnets, options.ipv6 ?? false, !jump);
  const boot = async (name: string): Promise<void> => {
    await router.plug(containerOf(name), placeOf(name));
    await awaitSuccess(containerOf(name), AWAIT_BOOT);
  };
  const started = await all(
    [...places].map(async ([name, place]): Promise<BedHost> => {
      const key = await newKey(join(directory, 'host-keys', name));
      const seed = { AUTHORIZED: userKey.public, HOST_KEY: key.secret, GATEWAY: ipv4(gateway(place.subnet)) };
      const flags = [
        ...nodeFlags(podman),
        '--volume=/var',
        '--stop-signal=37',
        ...Object.entries(seed).map(([variable, value]) => `--env=${variable}=${value}`),
      ];
      await run(name, HOST_IMAGE, flags, [FIRST_BOOT, AWAIT_CABLE, `exec ${BOOT}`].join('\n'));
      await boot(name);
      return {
        name,
        address: ipv4(place),
        ...(options.ipv6 && { address6: ipv6(place) }),
        hostKey: key.public,
        container: containerOf(name),
      };
    }),
  );
  const host = (name: string): BedHost =>
    started.find((one) => one.name === name) ?? fail(`The bed has no host named ${name}.`);
  const knownHostsFile = join(directory, 'known_hosts');
  await writeFile(knownHostsFile, started.map(({ address, hostKey }) => `${address} ${hostKey}\n`).join(''));
  for (const { address } of jump ? names.map(host) : []) {
    const route = await call('ip', ['route', 'get', address]).catch(() => undefined);
    if (route) fail(`The test process can reach ${address} without the jump host: ${route}`);
  }

  const launch: services.Launch = async (name, place, port, script) => {
    const container = containerOf(name);
    await run(name, SERVICES_IMAGE, serviceFlags, `${AWAIT_CABLE}\n${script}`);
    await router.plug(container, place);
    await awaitSuccess(container, `: </dev/tcp/127.0.0.1/${port}`);
    const log = (): Promise<string> => podman.try(['logs', container]).then(({ stdout, stderr }) => stdout + stderr);
    return { address: ipv4(place), port, log };
  };
  return {
    hosts: names.map(host),
    ...(jump && { jump: host('jump') }),
    user: USER,
    keyFile,
    knownHostsFile,
    floatingAddress: ipv4({ subnet: 1, number: 250 }),
    testerAddress: ipv4(TESTER),
    host,
    tryOn: (name, script) => tryIn(containerOf(name), script),
    async on(name, script) {
      const { exitCode, stdout, stderr } = await tryIn(containerOf(name), script);
      return exitCode === 0 ? stdout : fail(`A script on ${name} exited with ${exitCode}: ${stderr || stdout}`);
    },
    onRouter: (script) => router.run(script),
    async kill(name) {
      // Unplugged first, so that the dying host closes no connection in an orderly way.
      await router.setLink(placeOf(name), 'down');
      await podman.call(['kill', containerOf(name)]);
      await podman.call(['wait', containerOf(name)]);
    },
    async start(name) {
      await podman.call(['start', containerOf(name)]);
      await boot(name);
    },
    setLink: (name, state) => router.setLink(placeOf(name), state),
    startProxy: () => services.startProxy(launch),
    startRegistry: () => services.startRegistry(launch, directory),
    startLoadBalancer: (backends, port = 6443) =>
      services.startLoadBalancer(
        launch,
        backends.map((name) => host(name).address),
        port,
      ),
  };
}

function fail(message: string): never {
  throw new Error(message);
}
