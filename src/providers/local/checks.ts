import { existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { clusterSubject, type Finding } from '../../model/finding.ts';
import type { MachineRequest } from '../provider.ts';
import type { Cluster } from '../../spec/schema.ts';
import { overlaps, prefixOf } from '../../util/cidr.ts';
import { type Environment, lastLines } from '../../util/process.ts';
import { FIRST_MACHINE_INDEX, hostRanges, isPortFree } from './addressing.ts';
import { CLUSTER_ID_LABEL, CLUSTER_NAME_LABEL, Engine, type EngineName } from './engine.ts';

/** What one node's systemd, kubelet and containerd were seen to hold, with room to spare. */
const INOTIFY_PER_NODE = 20;

/** The first of the engines that works. Otherwise, what is wrong with each. */
export async function chooseEngine(
  wanted: EngineName | undefined,
  env: Environment,
  signal: AbortSignal,
): Promise<Engine | Finding> {
  const names = Engine.installed(env).filter((name) => (wanted ?? name) === name);
  const evidence = [];
  for (const name of names) {
    const engine = new Engine(name, env);
    const format = name === 'podman' ? 'rootless={{.Host.Security.Rootless}}' : '{{.SecurityOptions}}';
    const { exitCode, stdout, stderr } = await engine.try(['info', `--format=${format}`], { signal });
    const rootless = /rootless=true|name=rootless/.test(stdout);
    if (exitCode === 0 && !rootless && !/Cannot connect|permission denied/.test(stderr)) return engine;
    evidence.push({ source: `${name} info`, text: rootless ? `${name} runs rootless` : lastLines(stderr, 2) });
  }
  return {
    code: 'CONTAINER_ENGINE_UNAVAILABLE',
    severity: 'error',
    subject: { kind: 'Provider', name: 'local' },
    message:
      names.length > 0
        ? `No container engine can run nodes: ${evidence.map(({ text }) => text).join('; ')}`
        : `${wanted ?? 'Podman or Docker'} is needed, and is not on the PATH.`,
    fix: 'Install Podman (`apt-get install podman`) and run Slipway as root, or start Docker. Nodes cannot run rootless.',
    evidence,
  };
}

/** Tells one daemon or store of containers from another, such as that of another Docker context or user. */
export async function engineIdentity(engine: Engine, signal: AbortSignal): Promise<string> {
  const format = engine.name === 'podman' ? '{{.Store.GraphRoot}}' : '{{.ID}}';
  return (await engine.call(['info', `--format=${format}`], { signal })).trim();
}

export interface Intent {
  readonly clusterId: string;
  readonly cluster: Cluster;
  /** Names of all the containers that the cluster should have. */
  readonly names: readonly string[];
  readonly requests: readonly MachineRequest[];
}

/** Whatever on this computer stands in the way of the containers that have yet to be made. */
export async function checkComputer(engine: Engine, intent: Intent, signal: AbortSignal): Promise<Finding[]> {
  const { clusterId, cluster, requests } = intent;
  const { subnet, apiPort } = cluster.spec.provider.local ?? {};
  const findings: Finding[] = [];
  const add = (code: Uppercase<string>, message: string, fix: string, severity: Finding['severity'] = 'error'): void =>
    void findings.push({ code, severity, subject: clusterSubject(cluster.metadata.name), message, fix });

  const list = async (...filter: string[]): Promise<string[]> =>
    (await engine.call(['ps', '--all', '--format={{.Names}}', ...filter], { signal })).split('\n');
  const [all, ours] = await Promise.all([list(), list('--filter', `label=${CLUSTER_ID_LABEL}=${clusterId}`)]);
  const toMake = intent.names.filter((name) => !ours.includes(name));
  if (toMake.length === 0) return findings;

  const taken = toMake.filter((name) => all.includes(name));
  if (taken.length > 0) {
    const namesakes = await list('--filter', `label=${CLUSTER_NAME_LABEL}=${cluster.metadata.name}`);
    add(
      'CONTAINER_NAME_TAKEN',
      `${engine.name} has containers named ${taken.join(', ')} that are not this cluster's.`,
      taken.some((name) => namesakes.includes(name))
        ? 'They hold an earlier cluster of this name, which is lost if you remove them. Give this one another name.'
        : 'Remove or rename them, or give the cluster another name.',
    );
  }
  if (subnet) {
    const networks = await engine.networks(signal);
    const made = networks.some(({ labels }) => labels[CLUSTER_ID_LABEL] === clusterId);
    const clash = made
      ? undefined
      : [...networks.flatMap(({ subnets }) => subnets), ...(await hostRanges())].find((range) =>
          overlaps(range, subnet),
        );
    if (clash)
      add(
        'SUBNET_IN_USE',
        `The subnet ${subnet} overlaps ${clash}, which this computer uses.`,
        'Choose another, or leave out provider.local.subnet to get a free one.',
      );
  }
  const room = 2 ** (32 - prefixOf(subnet ?? '0.0.0.0/24')) - FIRST_MACHINE_INDEX - 1;
  if (requests.length > room)
    add(
      'SUBNET_TOO_SMALL',
      `The subnet has room for ${Math.max(room, 0)} machines, not ${requests.length}.`,
      'Set provider.local.subnet to a larger range.',
    );

  const fresh = requests.filter(({ name }) => toMake.includes(name));
  // A replacement takes its ports over from the machine that goes first.
  const held = new Set(requests.filter(({ name }) => ours.includes(name)).map(({ group }) => group));
  const ports = fresh
    .filter(({ group }) => !held.has(group))
    .flatMap(({ group }) => group.machine.ports.filter(({ protocol }) => protocol === 'tcp'));
  const api = apiPort && fresh.length < toMake.length ? [{ hostPort: apiPort, hostAddress: '127.0.0.1' }] : [];
  for (const { hostPort, hostAddress } of [...api, ...ports]) {
    if (!(await isPortFree(hostPort, hostAddress)))
      add(
        'PORT_IN_USE',
        `Port ${hostPort} on ${hostAddress} is not free on this computer.`,
        'Stop what holds it, or choose another port.',
      );
  }
  for (const path of new Set(fresh.flatMap(({ group }) => group.machine.mounts.map(({ hostPath }) => hostPath)))) {
    if (!existsSync(path))
      add('MOUNT_MISSING', `${path} is to be mounted, and does not exist.`, 'Create it, or correct hostPath.');
  }
  const instances = Number(await readFile('/proc/sys/fs/inotify/max_user_instances', 'utf8').catch(() => 'Infinity'));
  if (instances < requests.length * INOTIFY_PER_NODE + 50) {
    add(
      'INOTIFY_LIMIT',
      `fs.inotify.max_user_instances is ${instances}, which ${requests.length} nodes may use up. They would then fail with "too many open files".`,
      'Run `sysctl -w fs.inotify.max_user_instances=1024` on this computer.',
      'warning',
    );
  }
  return findings;
}
