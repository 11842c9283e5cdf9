// What must hold at every moment of every run, disturbed or not.
import { everyKeyOf } from '../../src/kubeadm/encryption.ts';
import { minorOf } from '../../src/spec/versions.ts';
import { leaderOf } from '../sim/etcd.ts';
import { canRead, keysOf } from '../sim/keys.ts';
import { kubeletOf, machineAt, storeBehind } from '../sim/kubernetes.ts';
import { all, find } from '../sim/objects.ts';
import type { Call } from '../sim/simulator.ts';
import type { EtcdStore, SimMachine } from '../sim/world.ts';
import { recordIn, type Site } from './site.ts';

export const NAME = 'c';
export const NEIGHBOUR = 'other';
/** Marks a host that is nobody's, and stands where one of the cluster's did. */
export const STRANGER = '/etc/stranger';

/** What an operation is there to do, and so may. */
export interface Licence {
  readonly founds?: boolean;
  /** Takes the API or the quorum away, or begins without them. */
  readonly interrupts?: boolean;
  /** The state is not at home all the while. */
  readonly travels?: boolean;
}

const neighbourIn = ({ world }: Site) => Object.entries(world.clusters).find(([, { name }]) => name === NEIGHBOUR);

export function machinesOf(site: Site, whose: 'own' | 'others'): SimMachine[] {
  const neighbour = neighbourIn(site)?.[0];
  const isOthers = ({ stamps, files }: SimMachine) =>
    STRANGER in files || (!!neighbour && stamps['cluster'] === neighbour);
  return Object.values(site.world.machines).filter((machine) => isOthers(machine) === (whose === 'others'));
}

/** Those that were made or claimed for the cluster. */
export const heldMachines = (site: Site): SimMachine[] =>
  machinesOf(site, 'own').filter(({ cluster, stamps }) => cluster ?? stamps['cluster']);

/** The etcd clusters that the cluster's machines have data of. */
export const storesOf = (site: Site): EtcdStore[] =>
  [...new Set(machinesOf(site, 'own').flatMap(({ etcdData }) => etcdData?.store ?? []))].map(
    (id) => site.world.stores[id]!,
  );

const nodesOut = (site: Site): string[] =>
  storesOf(site).flatMap((store) =>
    all(store, 'nodes').flatMap(({ metadata: { name }, spec }) =>
      spec.unschedulable || !kubeletOf({ world: site.world, store }, name) ? [name] : [],
    ),
  );

function othersOf(site: Site): string {
  const machines = machinesOf(site, 'others');
  const stores = machines.flatMap(({ etcdData }) => site.world.stores[etcdData?.store ?? ''] ?? []);
  return JSON.stringify([machines, neighbourIn(site), stores, site.states[`home/${NEIGHBOUR}`]]);
}

export class Invariants {
  readonly #licence: Licence;
  readonly #start: { foundings: number; others: string; out: string[]; endpoint: string | undefined };
  #stored: { text?: string | undefined; record?: ReturnType<typeof recordIn> } = {};

  constructor(start: Site, licence: Licence) {
    const endpoint = recordIn(start, `home/${NAME}`)?.infrastructure?.endpoint.host;
    this.#licence = licence;
    this.#start = { foundings: start.world.foundings, others: othersOf(start), out: nodesOut(start), endpoint };
  }

  /** For just before a call. */
  *objectionsTo({ label, machine: name = '' }: Call, site: Site): Iterable<string> {
    if (this.#licence.interrupts || this.#start.out.includes(name)) return;
    if (!/^(removeMachine|stopMachine|be reset|reboot|put its new programs in place)$/.test(label)) return;
    const node = find(storesOf(site)[0]!, 'nodes', name);
    const isWorker = node && !('node-role.kubernetes.io/control-plane' in node.metadata.labels);
    const isBusy = find(storesOf(site)[0]!, 'pods', `workload-${name}`, 'default');
    const runs = machinesOf(site, 'own').some((machine) => machine.name === name && machine.containerd);
    if (isWorker && runs && (!node.spec.unschedulable || isBusy)) yield `${name} is taken away undrained`;
  }

  /** For after each call. */
  *breaches(site: Site): Iterable<string> {
    const text = site.states[`home/${NAME}`];
    if (text !== this.#stored.text) this.#stored = { text, record: recordIn(site, `home/${NAME}`) };
    const own = machinesOf(site, 'own');
    if (site.world.foundings > this.#start.foundings + Number(this.#licence.founds ?? false))
      yield 'etcd is founded again';
    if (!this.#licence.travels) yield* this.#ofRecord(site, own);
    if (!this.#licence.interrupts) yield* this.#ofService(site);
    yield* this.#ofServers(site, own);
  }

  /** For after each command. */
  *trespasses(site: Site): Iterable<string> {
    if (othersOf(site) !== this.#start.others) yield 'what is not its own has been touched';
  }

  /** Were the user to give up here, `delete` must find everything. */
  *#ofRecord(site: Site, own: SimMachine[]): Iterable<string> {
    const { record } = this.#stored;
    for (const [id, { name }] of Object.entries(site.world.clusters))
      if (name === NAME && id !== record?.id) yield 'a load balancer is on no record';
    const held = heldMachines(site);
    for (const { name } of held)
      if (!record?.machines.some((each) => each.name === name)) yield `${name} is on no record`;
    if (new Set(held.map(({ name }) => name)).size < held.length) yield 'two machines have one name';
    if (own.some(({ founder }) => founder) && !record?.etcd.founders.length)
      yield 'etcd is started with no list of founders on record';
    if (own.some(({ pods }) => pods['etcd']) && !record?.etcd.formed)
      yield 'etcd takes writes, and its founding is not on record';
  }

  *#ofService(site: Site): Iterable<string> {
    const { world } = site;
    const { endpoint, out } = this.#start;
    if (!storesOf(site).some((store) => leaderOf(world, store))) yield 'etcd has lost its quorum';
    if (endpoint && !storeBehind(world, machineAt(world, endpoint))) yield 'no API server answers at the endpoint';
    const gone = nodesOut(site).filter((name) => !out.includes(name));
    if (gone.length > 1) yield `${gone.join(' and ')} are out of service together`;
  }

  *#ofServers(site: Site, own: SimMachine[]): Iterable<string> {
    const serving = own.filter((machine) => storeBehind(site.world, machine));
    const stores = [...new Set(serving.map((machine) => storeBehind(site.world, machine)!))];
    if (stores.length > 1) yield 'two clusters answer as one';
    if (!stores[0] || this.#stored.record?.restore) return;

    const minors = serving.map(({ pods }) => minorOf(/:v([\d.]+)/.exec(pods['kube-apiserver']!)![1]!));
    const oldest = Math.min(...minors);
    if (Math.max(...minors) > oldest + 1) yield 'the API servers are more than a minor apart';
    for (const { name, kubelet, stamps } of own)
      if (kubelet && !stamps['configured'] && minorOf(kubelet.version) > oldest)
        yield `${name} is ahead of an API server`;

    const written = [
      ...all(stores[0], 'secrets').flatMap((secret) => secret.encryptedWith ?? []),
      ...serving.map((each) => keysOf(each)[0]!),
    ];
    const readers = serving.map((machine) => [machine.name, keysOf(machine)] as const);
    if (this.#stored.record) readers.push(['the state', everyKeyOf(this.#stored.record.pki)]);
    for (const [name, keys] of readers)
      if (!written.every((key) => canRead(keys, key))) yield `${name} cannot read every Secret`;
  }
}
