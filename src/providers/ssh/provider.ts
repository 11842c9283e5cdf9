import type { Task } from '../../engine/step.ts';
import type { Host } from '../../host/host.ts';
import { SshHosts } from '../../host/ssh/hosts.ts';
import { findingOf, SlipwayError } from '../../model/error.ts';
import { type Finding, machineSubject } from '../../model/finding.ts';
import { resetNode } from '../../node/reset.ts';
import { sshOf } from '../../spec/groups.ts';
import { endpointType } from '../../spec/schema.ts';
import { familyOf } from '../../util/cidr.ts';
import type { Infrastructure, Inventory, Machine, MachineRequest, Provider, ProviderContext } from '../provider.ts';
import { machinesOf } from './machines.ts';
import { sight } from './sight.ts';

const API_PORT = 6443;
const SUBJECT = { kind: 'Provider', name: 'ssh' };

/** Hosts that the user brought. It makes and destroys nothing: a machine is adopted, and in the end reset. */
export class SshProvider implements Provider {
  readonly #context: ProviderContext;
  readonly #ssh: SshHosts;
  readonly #hosts = new Map<string, Host>();
  /** As of the last look. */
  #entries = new Map<string, MachineRequest['host']>();
  #machines: readonly Machine[] = [];

  constructor(context: ProviderContext) {
    const { cluster, env, recall, remember, secret } = context;
    this.#context = context;
    this.#ssh = new SshHosts({ settings: sshOf(cluster.spec) ?? {}, env, recall, remember, secret });
  }

  async check(): Promise<Finding[]> {
    const findings: Finding[] = [];
    if (sshOf(this.#context.cluster.spec)?.hostKeyPolicy === 'insecure') {
      findings.push({
        code: 'SSH_HOST_KEYS_UNCHECKED',
        severity: 'warning',
        subject: SUBJECT,
        message: "hostKeyPolicy is insecure: whatever answers at a host's address is given the cluster's keys.",
        fix: 'Remove provider.ssh.hostKeyPolicy, so that each key is pinned on first use.',
      });
    }
    try {
      for (const { location } of await this.#ssh.skippedMatches(
        this.#context.requests().flatMap(({ host }) => host ?? []),
      )) {
        findings.push({
          code: 'SSH_CONFIG_UNSUPPORTED',
          severity: 'warning',
          subject: SUBJECT,
          location,
          message: `${location.file}, line ${location.line}: this Match block is left out. Slipway judges only all, host, originalhost, user and localuser.`,
          fix: 'If the hosts need its settings, put them in a Host block or in the spec.',
        });
      }
    } catch (error) {
      findings.push({ ...findingOf(error), subject: SUBJECT });
    }
    return findings;
  }

  async observe(signal: AbortSignal): Promise<Inventory> {
    const requests = this.#context.requests();
    this.#entries = new Map(requests.map(({ name, host }) => [name, host]));
    const sightings = await Promise.all(requests.map((request) => sight(request, () => this.host(request), signal)));
    const families = this.#context.cluster.spec.network.pods.map(familyOf);
    this.#machines = machinesOf(sightings, { families, floating: this.#floating });
    const infrastructure = this.#infrastructure;
    return { machines: this.#machines, ...(infrastructure && { infrastructure }), namesakes: [] };
  }

  async ensureInfrastructure(task: Task): Promise<Infrastructure> {
    const first = this.#firstControlPlane;
    if (!this.#infrastructure && first) await this.ensureMachine(first, task);
    const infrastructure = this.#infrastructure;
    if (!infrastructure) throw new TypeError('The cluster has neither an endpoint nor a control plane.');
    return infrastructure;
  }

  async ensureMachine({ name }: MachineRequest, { signal }: Task): Promise<Machine> {
    const find = (): Machine | undefined => this.#machines.find((machine) => machine.name === name);
    if (!find() || find()?.problem) await this.observe(signal);
    const machine = find();
    if (!machine) throw new TypeError(`The cluster has no machine named ${name}.`);
    if (machine.problem) throw new SlipwayError(machine.problem.message, machine.problem);
    return machine;
  }

  async removeMachine(machine: Machine, task: Task): Promise<void> {
    const floatingAddress = machine.addresses.includes(this.#floating ?? '') ? undefined : this.#floating;
    await resetNode(this.host(machine), { clusterId: this.#context.clusterId, floatingAddress }, task);
  }

  async removeInfrastructure(): Promise<void> {}

  host({ name }: Pick<Machine, 'name'>): Host {
    const entry = this.#entries.get(name) ?? this.#context.requests().find((request) => request.name === name)?.host;
    if (!entry) {
      throw new SlipwayError(`${name} has no entry under hosts, so it cannot be reached.`, {
        code: 'HOST_NOT_LISTED',
        subject: machineSubject(name),
        fix: 'Put its entry back in the spec.',
      });
    }
    const key = `${name} ${entry.address}`;
    const host = this.#hosts.get(key) ?? this.#ssh.host(name, entry);
    this.#hosts.set(key, host);
    return host;
  }

  close(): Promise<void> {
    return this.#ssh.close();
  }

  get #floating(): string | undefined {
    const { endpoint } = this.#context.cluster.spec;
    return endpoint && endpointType(endpoint) === 'floating' ? endpoint.host : undefined;
  }

  get #firstControlPlane(): MachineRequest | undefined {
    return this.#context.requests().find(({ role }) => role === 'control-plane');
  }

  get #infrastructure(): Infrastructure | undefined {
    const { endpoint } = this.#context.cluster.spec;
    const first = this.#firstControlPlane;
    const host =
      endpoint?.host ?? first?.addresses?.[0] ?? this.#machines.find(({ name }) => name === first?.name)?.addresses[0];
    return host ? { endpoint: { host, port: endpoint?.port ?? API_PORT }, routesPodTraffic: false } : undefined;
  }
}
