// oxlint-disable vitest/no-standalone-expect -- Tests call these methods.
import { expect } from 'vitest';
import { runSteps } from '../../src/engine/run.ts';
import { parseFacts } from '../../src/host/facts.ts';
import { registerNode } from '../../src/kubeadm/registration.ts';
import { refuseOnErrors } from '../../src/model/error.ts';
import { repairRoster } from '../../src/operations/damage.ts';
import { desiredRecord } from '../../src/operations/desired.ts';
import { hazards } from '../../src/operations/hazards.ts';
import { planSteps } from '../../src/operations/planner/index.ts';
import { heldAfter } from '../../src/operations/planner/rolls.ts';
import { reviseRoster } from '../../src/operations/revise.ts';
import * as roster from '../../src/operations/roster.ts';
import { configuredStamp, coreStamp } from '../../src/operations/stamps.ts';
import { parseCluster } from '../../src/spec/load.ts';
import { minorOf } from '../../src/spec/versions.ts';

export const clusterOf = (spec: object) => parseCluster({ metadata: { name: 'c' }, spec });

export function recordOf(spec: object, version = '1.34.3', releaseSource = 'packages'): any {
  const record: any = {
    id: 'id',
    phase: 'creating',
    generation: 0,
    cluster: clusterOf(spec),
    attachments: {},
    version,
    releaseSource,
    machines: [],
    etcd: { founders: [], formed: false },
  };
  return { ...record, machines: reviseRoster(record) };
}

const need = (condition: unknown, what?: string) => expect(condition, what).toBeTruthy();
const tick = () => new Promise(setImmediate);

/** A cluster in memory that refuses work which comes too early or would harm it, as a real one would. */
export class World {
  machines = new Map<string, any>();
  nodes = new Map<string, any>();
  members = new Set<string>();
  installed = new Set<string>();
  foundings = 0;
  snapshots: string[] = [];
  /** How many more pieces of work succeed. The one after those fails, before or after its effect. */
  budget = Infinity;
  failsAfterEffect = false;
  /** Called whenever a machine has come, gone, or left or entered service. */
  watch = () => {};
  record: any;

  constructor(record: any) {
    this.record = record;
  }

  static async created(spec: object, version?: string, source?: string): Promise<World> {
    const world = new World(recordOf(spec, version, source));
    await world.apply();
    return world;
  }

  facts = ({ name }: { name: string }) => this.machines.get(name);
  all = (role: string) => [...this.machines.values()].filter((machine) => machine.role === role);
  etcdAddresses = () => new Set([...this.members].map((name) => this.machines.get(name)?.address));
  hasQuorum = (without?: string) =>
    [...this.members].filter((name) => name !== without && this.machines.get(name)?.hasEtcdData).length * 2 >
    this.members.size;
  apiIsUp = () =>
    this.hasQuorum() &&
    [...this.members].every((name) => this.machines.get(name)?.hasEtcdManifest !== false) &&
    this.all('control-plane').some(
      ({ kubeletActive, store }) =>
        kubeletActive && (!store || store.some((address: string) => this.etcdAddresses().has(address))),
    );

  observe(): any {
    const machines = [...this.machines.keys()].map((name) => ({
      name,
      identity: name,
      addresses: [],
      state: 'running',
    }));
    const api = this.record.initialized &&
      this.apiIsUp() && {
        nodes: structuredClone(this.nodes),
        installed: new Set(this.installed),
        awaitingCertificate: new Set(),
      };
    return {
      inventory: { machines, infrastructure: this.record.infrastructure, namesakes: [] },
      facts: structuredClone(this.machines),
      api: api || undefined,
      problems: [],
    };
  }

  #take(machine: any, ...stamps: string[]): void {
    const { record } = this;
    const facts = this.facts(machine);
    for (const stamp of stamps) facts.stamps[stamp] = (heldAfter(record, machine).stamps as any)[stamp];
    if (stamps.includes('prepared')) facts.runs = record.version;
    if (!stamps.includes('configured') || machine.role !== 'control-plane' || !record.cluster.spec.etcd) return;
    facts.store = roster.externalEtcdOf(record).map((member) => this.facts(member)?.address);
    need(facts.store.length > 0 && facts.store.every(Boolean), 'a list of real members');
  }

  #checkSkew(): void {
    const minors = (role: string) =>
      this.all(role).flatMap(({ runs, kubeletActive }) => (kubeletActive ? minorOf(runs) : []));
    const planes = minors('control-plane');
    need(Math.max(...planes) - Math.min(...planes) <= 1, 'API servers within one minor');
    need(Math.max(...minors('worker')) <= Math.min(...planes), 'no worker ahead of an API server');
  }

  #creating() {
    const { record, facts } = this;
    return {
      fetchRelease: () => undefined,
      ensureInfrastructure: () => (record.infrastructure = {}),
      ensureMachine: (machine: any) => {
        need(record.infrastructure);
        if (!facts(machine))
          this.machines.set(machine.name, {
            ...parseFacts(''),
            role: machine.role,
            address: machine.host ?? machine.name,
          });
        machine.identity = machine.name;
        machine.version ??= record.version;
      },
      prepare: (machine: any) => {
        facts(machine).containerdActive = true;
        this.#take(machine, 'prepared', 'kubelet');
      },
      configure: (machine: any) => {
        need(facts(machine).containerdActive);
        facts(machine).kubeletActive = false;
        if (!roster.isEstablished(record)) facts(machine).hasEtcdManifest = false;
        this.#take(machine, 'configured');
      },
      foundEtcd: () => {
        for (const member of roster.etcdMembersOf(record)) {
          need(facts(member).stamps.configured && (facts(member).hasEtcdData = true));
          this.members.add(member.name);
        }
        this.foundings++;
        record.etcd.formed = true;
      },
      releaseEtcd: (machine: any) => need(record.etcd.formed && (facts(machine).hasEtcdManifest = true)),
      startComponents: async (machine: any, { signal }: any) => {
        need(facts(machine).stamps.configured && (facts(machine).kubeletActive = true));
        while (!this.apiIsUp()) await tick().then(() => signal.throwIfAborted());
      },
      initialize: () => {
        need(this.apiIsUp() && (record.initialized = configuredStamp(record)));
        if (!roster.isEstablished(record)) record.core = coreStamp(record);
      },
      installCore: (addon: string) => need(this.apiIsUp() && this.installed.add(addon)),
      join: (machine: any) => {
        need(
          record.initialized === configuredStamp(record) && facts(machine).containerdActive,
          'a configuration to join with',
        );
        Object.assign(facts(machine), { kubeletActive: true, hasKubeletCredentials: true });
        this.nodes.set(machine.name, { metadata: {} });
      },
      register: (machine: any) => {
        need(this.apiIsUp() && facts(machine).kubeletActive);
        const api: any = { patch: (_path: string, patched: object) => this.nodes.set(machine.name, patched) };
        const wanted = { spec: record.cluster.spec, role: machine.role, group: roster.groupOf(record, machine) };
        return registerNode(
          api,
          { metadata: { name: machine.name } },
          { ...wanted, groupName: machine.group, version: record.version },
          AbortSignal.timeout(1000),
        );
      },
    };
  }

  #changing() {
    const { record, facts } = this;
    const commit = (machine: any) =>
      machine.role === 'control-plane' && record.upgrade && (record.upgrade.committed = true);
    return {
      admit: (machine: any) => {
        need(facts(machine).stamps.configured && this.hasQuorum());
        if (roster.isEtcdMember(record, machine)) {
          need(
            [...this.members].every((name) => this.machines.has(name)),
            'no stale member',
          );
          this.members.add(machine.name);
          Object.assign(facts(machine), { hasEtcdData: true, hasEtcdManifest: true });
        }
        facts(machine).kubeletActive = true;
        commit(machine);
      },
      settle: (machine: any) => {
        need(facts(machine).kubeletActive);
        delete machine.joining;
        machine.version = record.version;
      },
      retire: (machine: any) => {
        need(machine.leaving);
        this.members.delete(machine.name);
        this.machines.delete(machine.name);
        this.nodes.delete(machine.name);
        need(this.apiIsUp(), 'an API after the removal');
        record.machines = record.machines.filter((each: any) => each !== machine);
      },
      fetchHop: () => undefined,
      stage: (machine: any) => need(facts(machine)),
      beginHop: (hop: any) => {
        need(!record.upgrade && minorOf(hop.version) - minorOf(record.version) <= 1, 'one minor at a time');
        this.snapshots.push(hop.etcdTag ?? hop.version);
        const from = { version: record.version, etcdTag: record.etcdTag };
        Object.assign(record, { etcdTag: undefined, ...hop, upgrade: { from, committed: false } });
      },
      finishHop: () => delete record.upgrade,
      renewCore: () => (record.core = coreStamp(record)),
      roll: async (machine: any) => {
        need(record.machines.includes(machine), "the record's own machine");
        const others = [...this.machines.values()].filter(
          ({ out, role }) => out && (role !== 'worker' || machine.role !== 'worker'),
        );
        expect(others, 'one server at a time').toEqual([]);
        facts(machine).out = true;
        this.watch();
        await tick();
        facts(machine).out = false;
        this.#take(machine, 'prepared', 'kubelet', 'configured');
        Object.assign(facts(machine), { drift: [], interrupted: false, kubeletActive: true });
        machine.version = record.version;
        commit(machine);
      },
      planAgain: () => {
        record.machines = reviseRoster(record);
        const again = (id: string) => `${this.#rounds}/${id}`;
        this.#rounds++;
        need(this.#rounds < 50, 'an end to the rounds');
        return this.plan().map((step) => ({ ...step, id: again(step.id), needs: step.needs?.map(again) }));
      },
    };
  }

  #rounds = 0;

  work(): any {
    const failing =
      (name: string, effect: any) =>
      async (...args: unknown[]) => {
        const fails = this.budget-- <= 0;
        const result = !fails || this.failsAfterEffect ? await effect(...args) : undefined;
        if (roster.isEstablished(this.record)) this.#checkSkew();
        this.watch();
        if (fails) throw new Error('killed');
        return name === 'planAgain' ? result : undefined;
      };
    const effects = Object.entries({ ...this.#creating(), ...this.#changing() });
    return Object.fromEntries(effects.map(([name, effect]) => [name, failing(name, effect)]));
  }

  hazards = (more = {}) => hazards(this.record, this.observe(), { isStored: true, repairs: true, ...more });

  plan(orders = { changes: true }) {
    if (roster.isEstablished(this.record)) this.record.machines = repairRoster(this.record, this.observe());
    return planSteps(this.record, this.observe(), this.work(), orders);
  }

  /** Without a spec it reads the stored one again, as each run does. Returns the findings. */
  async edit(spec?: object, request: object = {}) {
    const file = spec && { cluster: clusterOf(spec), directory: '/', warnings: [], locate: () => undefined };
    const context = { cacheDirectory: '/nonexistent', env: {} };
    const { record, findings } = await desiredRecord(context as any, { spec: file, ...request } as any, this.record);
    this.record = record;
    return findings;
  }

  async apply(spec?: object, request?: object): Promise<void> {
    refuseOnErrors(await this.edit(spec, request));
    refuseOnErrors(this.hazards());
    await runSteps(this.plan(), { signal: AbortSignal.timeout(5000), emit: () => undefined });
    this.record.phase = 'created';
    for (const machine of this.record.machines) machine.proven = true;
  }

  /** Applies once for each moment, dying there, and then once to the end. */
  async applyThrough(moments: [number, boolean][], spec?: object, request?: object): Promise<void> {
    for (const [budget, failsAfterEffect] of moments) {
      await Object.assign(this, { budget, failsAfterEffect })
        .apply(spec, request)
        .catch((error) => error.message === 'killed' || Promise.reject(error));
    }
    await Object.assign(this, { budget: Infinity }).apply(spec, request);
  }
}
