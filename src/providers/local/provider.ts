import type { Task } from '../../engine/step.ts';
import type { Host } from '../../host/host.ts';
import { runScript, tryScript } from '../../host/script.ts';
import { isTransient, SlipwayError } from '../../model/error.ts';
import { type Finding, machineSubject } from '../../model/finding.ts';
import { hostArchitecture } from '../../release/index.ts';
import { familyOf } from '../../util/cidr.ts';
import { Once } from '../../util/once.ts';
import { lastLines } from '../../util/process.ts';
import type { Infrastructure, Inventory, Machine, MachineRequest, Provider, ProviderContext } from '../provider.ts';
import { balancerAddresses, freePort, machineAddresses } from './addressing.ts';
import { BALANCER_COMMAND, BALANCER_PORT, balancerConfig, reloadScript } from './balancer.ts';
import { checkComputer, chooseEngine, engineIdentity } from './checks.ts';
import { awaitEarlierCalls } from './earlier-calls.ts';
import { CLUSTER_ID_LABEL, CLUSTER_NAME_LABEL, type Container, Engine, type EngineName, ROLE_LABEL } from './engine.ts';
import { ContainerHost } from './host.ts';
import { ensureNetwork, removeNetwork } from './network.ts';
import { BOOT, ensureNodeImage } from './node-image.ts';
import { groupFlags, limitFlags, nodeFlags } from './run-flags.ts';
import { type Shells, shellsIn } from './shells.ts';

const ORDINAL_LABEL = 'dev.slipway.ordinal';
const PUBLISHED_PORTS = { 'control-plane': [6443, 2379], etcd: [2379], worker: [] } as const;
const AWAIT_SYSTEMD = `for attempt in $(seq 100); do
  case $(systemctl is-system-running --wait 2>/dev/null) in running | degraded) exit 0 ;; esac
  sleep 0.1
done
exit 1`;

/** Nodes as containers that run systemd, on a network of their own, behind a load balancer that is published on loopback. */
export class LocalProvider implements Provider {
  readonly #context: ProviderContext;
  readonly #name: string;
  readonly #containers = new Map<string, Container>();
  readonly #shells = new Map<string, Shells>();
  readonly #image = new Once<string>();
  readonly #takenPorts = new Once<Set<number>>();

  constructor(context: ProviderContext) {
    this.#context = context;
    this.#name = context.cluster.metadata.name;
  }

  async check(signal: AbortSignal): Promise<Finding[]> {
    const { cluster, clusterId, env } = this.#context;
    const known = this.#context.recall('engine') as EngineName | undefined;
    const engine = await chooseEngine(known ?? cluster.spec.provider.local?.engine, env, signal);
    if (!(engine instanceof Engine)) return [engine];
    if (!known) {
      await this.#context.remember('engine', engine.name);
      await this.#context.remember('engineIdentity', await engineIdentity(engine, signal));
    }
    await awaitEarlierCalls(this.#context, signal);
    const requests = this.#context.requests();
    const names = [this.#balancerName, ...requests.map(({ name }) => name)];
    return checkComputer(engine, { clusterId, cluster, names, requests }, signal);
  }

  async observe(signal: AbortSignal): Promise<Inventory> {
    await awaitEarlierCalls(this.#context, signal);
    const named = await this.#engine.containers(`${CLUSTER_NAME_LABEL}=${this.#name}`, signal);
    const ids = named.map(({ labels }) => labels[CLUSTER_ID_LABEL] ?? '');
    this.#containers.clear();
    for (const container of named.filter((_, index) => ids[index] === this.#context.clusterId)) {
      this.#containers.set(container.name, container);
    }
    if (this.#containers.size === 0 && this.#subnets.length > 0) await this.#refuseOtherEngine(signal);
    const balancer = this.#containers.get(this.#balancerName);
    return {
      machines: [...this.#containers.values()]
        .filter(({ labels }) => labels[ORDINAL_LABEL])
        .map((node) => this.#machine(node)),
      ...(balancer?.running && { infrastructure: this.#infrastructure }),
      namesakes: [...new Set(ids)].filter((id) => id !== this.#context.clusterId),
    };
  }

  async prepareImage(task: Task): Promise<void> {
    await this.#nodeImage(task);
  }

  async ensureInfrastructure(task: Task): Promise<Infrastructure> {
    const { cluster, caCertificate, recall, remember } = this.#context;
    const subnets = await ensureNetwork(
      this.#engine,
      this.#networkName,
      this.#context,
      this.#labels('network'),
      task.signal,
    );
    await remember('subnets', subnets.join(' '));
    if (!recall('apiPort'))
      await remember('apiPort', String(cluster.spec.provider.local?.apiPort ?? (await this.#freePort(task))));
    const backends = this.#context.requests().filter(({ role }) => role === 'control-plane');
    await this.#ensureRunning(this.#balancerName, task, async () => [
      ...this.#labels('load-balancer'),
      ...this.#networkFlags(balancerAddresses(cluster.spec, subnets)),
      ...limitFlags(),
      `--publish=127.0.0.1:${recall('apiPort')}:${BALANCER_PORT}`,
      `--env=CA=${caCertificate}`,
      `--env=CONFIG=${this.#balancerConfig(backends)}`,
      '--stop-signal=SIGTERM',
      '--entrypoint=sh',
      await this.#nodeImage(task),
      '-c',
      BALANCER_COMMAND,
    ]);
    return this.#infrastructure;
  }

  async setBackends(machines: readonly MachineRequest[], { signal }: Task): Promise<void> {
    const host = this.host({ name: this.#balancerName, identity: this.#balancerName, addresses: [], state: 'running' });
    await runScript(host, { purpose: 'reload HAProxy', text: reloadScript(this.#balancerConfig(machines)) }, signal);
  }

  async ensureMachine({ name, role, group, ordinal }: MachineRequest, task: Task): Promise<Machine> {
    const publish = async (port: number): Promise<string> =>
      `--publish=127.0.0.1:${await this.#freePort(task)}:${port}`;
    const container = await this.#ensureRunning(name, task, async () => [
      `--hostname=${name}`,
      ...this.#labels(role),
      `--label=${ORDINAL_LABEL}=${ordinal}`,
      ...this.#networkFlags(machineAddresses(this.#context.cluster.spec, this.#subnets, ordinal)),
      ...(await Promise.all(PUBLISHED_PORTS[role].map(publish))),
      ...nodeFlags(this.#engine),
      ...groupFlags(group),
      // Overlays do not nest, so what containerd writes must be on a volume.
      '--volume=/var',
      '--stop-signal=37',
      `--entrypoint=${BOOT}`,
      await this.#nodeImage(task),
    ]);
    const machine = this.#machine(container);
    task.progress('waiting for systemd');
    const booted = await tryScript(this.host(machine), { purpose: 'boot', text: AWAIT_SYSTEMD }, task.signal).catch(
      (error: unknown) => (isTransient(error) ? Promise.reject(error) : undefined),
    );
    task.signal.throwIfAborted();
    if (booted?.exitCode === 0) return machine;
    const { stdout, stderr } = await this.#engine.try(['logs', '--tail=20', container.id], { signal: task.signal });
    throw new SlipwayError(`${name} did not boot: ${lastLines(stdout + stderr, 1) || 'systemd does not answer'}`, {
      code: 'MACHINE_BOOT_FAILED',
      subject: machineSubject(name),
      evidence: [{ source: `${this.#engine.name} logs ${name}`, text: lastLines(stdout + stderr) }],
      fix: 'Mend what its log names, then repeat the command.',
    });
  }

  stopMachine({ name }: Machine): Promise<void> {
    return this.#stop(name);
  }

  stopInfrastructure(): Promise<void> {
    return this.#stop(this.#balancerName);
  }

  async removeMachine({ name, identity }: Machine): Promise<void> {
    this.#shells.get(identity)?.close();
    await this.#engine.remove([identity]);
    this.#containers.delete(name);
  }

  async removeInfrastructure({ signal }: Task): Promise<void> {
    await this.close();
    const label = `${CLUSTER_ID_LABEL}=${this.#context.clusterId}`;
    await this.#engine.remove((await this.#engine.containers(label, signal)).map(({ id }) => id));
    this.#containers.clear();
    await removeNetwork(this.#engine, this.#networkName, this.#context.clusterId, signal);
  }

  host({ name, identity, addresses }: Machine): Host {
    const container = this.#containers.get(name) ?? { id: identity, name, ports: new Map() };
    const shells = this.#shells.get(container.id) ?? shellsIn(this.#engine, container.id);
    this.#shells.set(container.id, shells);
    return new ContainerHost(this.#engine, container, addresses[0], shells);
  }

  async close(): Promise<void> {
    for (const shells of this.#shells.values()) shells.close();
  }

  get #engine(): Engine {
    return new Engine((this.#context.recall('engine') ?? 'podman') as EngineName, this.#context.env);
  }

  get #balancerName(): string {
    return `${this.#name}-lb`;
  }

  get #networkName(): string {
    return `slipway-${this.#name}-${this.#context.clusterId.slice(0, 8)}`;
  }

  get #subnets(): string[] {
    return this.#context.recall('subnets')?.split(' ') ?? [];
  }

  get #infrastructure(): Infrastructure {
    const [host = ''] = balancerAddresses(this.#context.cluster.spec, this.#subnets);
    const published = { host: '127.0.0.1', port: Number(this.#context.recall('apiPort')) };
    return { endpoint: { host, port: BALANCER_PORT }, published, routesPodTraffic: true };
  }

  #balancerConfig(machines: readonly MachineRequest[]): string {
    const addressAt = (ordinal: number): string =>
      machineAddresses(this.#context.cluster.spec, this.#subnets, ordinal)[0] ?? '';
    return balancerConfig(machines.map(({ name, ordinal }) => ({ name, address: addressAt(ordinal) })));
  }

  #labels(role: string): string[] {
    const labels = {
      [CLUSTER_ID_LABEL]: this.#context.clusterId,
      [CLUSTER_NAME_LABEL]: this.#name,
      [ROLE_LABEL]: role,
    };
    return Object.entries(labels).map(([key, value]) => `--label=${key}=${value}`);
  }

  #networkFlags(addresses: readonly string[]): string[] {
    const fixed = addresses.map((address) => `--${familyOf(address) === 'ipv4' ? 'ip' : 'ip6'}=${address}`);
    return [`--network=${this.#networkName}`, ...fixed];
  }

  #machine({ name, id, running, labels }: Container): Machine {
    const ordinal = Number(labels[ORDINAL_LABEL]);
    const addresses = machineAddresses(this.#context.cluster.spec, this.#subnets, ordinal);
    return { name, identity: id, addresses, ordinal, state: running ? 'running' : 'stopped' };
  }

  async #nodeImage(task: Task): Promise<string> {
    const release = await this.#context.release(hostArchitecture(), task);
    const labels = [`--label=${CLUSTER_ID_LABEL}=${this.#context.clusterId}`];
    return this.#image.get(release.id, () => ensureNodeImage(this.#engine, release, labels, task));
  }

  /** Stopped machines, of any cluster, will want their ports back. */
  async #freePort({ signal }: Task): Promise<number> {
    const taken = await this.#takenPorts.get('all', async () => {
      const containers = await this.#engine.containers(CLUSTER_ID_LABEL, signal);
      return new Set(containers.flatMap(({ ports }) => [...ports.values()]));
    });
    return freePort(taken);
  }

  async #ensureRunning(name: string, { signal }: Task, flags: () => Promise<string[]>): Promise<Container> {
    const engine = this.#engine;
    let known = this.#containers.get(name);
    if (!known) {
      const args = ['run', '--detach', '--pull=never', `--name=${name}`, ...(await flags())];
      signal.throwIfAborted();
      const output = await engine.try(args);
      // The name may be held by a container of ours that was made since we last looked.
      const ours =
        output.exitCode === 0
          ? [await engine.container(output.stdout.trim(), signal)]
          : await engine.containers(`${CLUSTER_ID_LABEL}=${this.#context.clusterId}`, signal);
      known = ours.find((container) => container.name === name);
      if (!known) throw engine.failure(args, output);
      // A container keeps its ports for life, so one that could not get them must not stay.
      if (/address already in use|port is already allocated/.test(output.stderr)) {
        await engine.remove([known.id]);
        throw engine.failure(args, output);
      }
    }
    if (!known.running) {
      await engine.call([known.paused ? 'unpause' : 'start', known.id]);
      known = await engine.container(known.id, signal);
    }
    this.#containers.set(name, known);
    return known;
  }

  /** Another engine has none of the containers either, which must not be taken to mean that they are gone. */
  async #refuseOtherEngine(signal: AbortSignal): Promise<void> {
    const [then, now] = [this.#context.recall('engineIdentity'), await engineIdentity(this.#engine, signal)];
    if (then === now) return;
    throw new SlipwayError(`"${this.#name}" was made in the ${this.#engine.name} ${then}, and this one is ${now}.`, {
      code: 'CONTAINER_ENGINE_CHANGED',
      fix: "Go back to the user, context or DOCKER_HOST that made it. If that engine is gone, remove the cluster's state folder.",
    });
  }

  async #stop(name: string): Promise<void> {
    const container = this.#containers.get(name);
    if (!container) return;
    this.#shells.get(container.id)?.close();
    // systemd gets a few seconds; it would wait a minute for the API server's clients.
    await this.#engine.call(['stop', '-t', '5', container.id]);
    this.#containers.set(name, { ...container, running: false });
  }
}
