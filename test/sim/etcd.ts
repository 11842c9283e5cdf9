// etcd: its founding, its quorum, and the calls of its JSON gateway.
import { Refusal } from './objects.ts';
import { type EtcdStore, Fault, hostOf, type Member, type SimMachine, type World } from './world.ts';

const CLIENT_PORT = 2379;

export function isRunning(world: World, store: EtcdStore, member: Member): boolean {
  const machine = world.machines[hostOf(member.peerUrl)];
  const holdsIt = machine?.etcdData?.store === store.id && machine.etcdData.member === member.id;
  return holdsIt && (machine.founder === true || 'etcd' in machine.pods);
}

const votersOf = (store: EtcdStore) => store.members.filter(({ isLearner }) => !isLearner);

/** Nothing without a quorum. A leader stays for as long as it runs. */
export function leaderOf(world: World, store: EtcdStore): string | undefined {
  const running = votersOf(store).filter((member) => isRunning(world, store, member));
  if (running.length * 2 <= votersOf(store).length) return undefined;
  if (!running.some(({ id }) => id === store.leader)) store.leader = running[0]!.id;
  return store.leader;
}

/** The member that takes clients on this machine. The founding container takes none, and a removed member exits. */
export function memberOn(
  world: World,
  machine: SimMachine | undefined,
): { store: EtcdStore; member: Member } | undefined {
  if (!machine?.etcdData || !('etcd' in machine.pods)) return undefined;
  const store = world.stores[machine.etcdData.store]!;
  const member = store.members.find(({ id }) => id === machine.etcdData!.member);
  return member && { store, member };
}

/** Starts etcd with the flags that found or join a cluster. Returns why it exits, if it does. */
export function startFounder(world: World, machine: SimMachine, flag: (name: string) => string): string | undefined {
  if (!machine.etcdData) {
    const listed = flag('initial-cluster')
      .split(',')
      .map((entry) => entry.split('=')[1]!);
    const joins = flag('initial-cluster-state') === 'existing';
    const token = flag('initial-cluster-token');
    const held = listed.map((url) => world.stores[world.machines[hostOf(url)]?.etcdData?.store ?? '']);
    let store = held.find((each) => each && (joins || each.token === token));
    if (!store && joins) return 'cannot fetch cluster info from peer urls';
    if (!store) {
      const members = listed.map((peerUrl) => ({ id: `${++world.serial}`, name: '', peerUrl, isLearner: false }));
      store = { id: `${++world.serial}`, token, members, revision: 0, objects: {} };
      world.stores[store.id] = store;
      world.foundings++;
    }
    if (store.members.length !== listed.length) return 'member count is unequal';
    const member = store.members.find(({ peerUrl }) => peerUrl === flag('initial-advertise-peer-urls'));
    if (!member) return 'unmatched member while checking PeerURLs';
    if (member.name) return `member ${member.id} has already been bootstrapped`;
    member.name = flag('name');
    machine.etcdData = { store: store.id, member: member.id };
  }
  machine.founder = true;
  return undefined;
}

export interface EtcdRequest {
  readonly world: World;
  readonly machine: SimMachine;
  readonly store: EtcdStore;
  readonly member: Member;
  readonly body: any;
}

const refusal = (status: number, text: string) => new Refusal(status, `etcdserver: ${text}`);

export function requireQuorum({ world, store, member }: EtcdRequest): void {
  if (member.isLearner) throw refusal(503, 'rpc not supported for learner');
  if (!leaderOf(world, store)) throw refusal(503, 'no leader');
}

function memberOf(request: EtcdRequest, id: string): Member {
  requireQuorum(request);
  const member = request.store.members.find((each) => each.id === id);
  if (!member) throw refusal(404, 'member not found');
  return member;
}

const described = ({ id, name, peerUrl, isLearner }: Member) => ({
  ID: id,
  peerURLs: [peerUrl],
  ...(name && { name, clientURLs: [`https://${hostOf(peerUrl)}:${CLIENT_PORT}`] }),
  ...(isLearner && { isLearner }),
});

/** By the path after /v3/. */
export const ETCD: Record<string, (request: EtcdRequest) => object | string> = {
  'maintenance/status': ({ world, machine, store, member }) => ({
    header: { member_id: member.id, cluster_id: store.id },
    leader: leaderOf(world, store) ?? '0',
    dbSize: `${2 ** 21}`,
    version: /:v?([\d.]+)[^:]*$/.exec(JSON.parse(machine.pods['etcd']!).image)![1],
  }),
  'maintenance/alarm': (request) => (requireQuorum(request), {}),
  'kv/range': (request) => (requireQuorum(request), {}),
  'cluster/member/list': ({ store }) => ({ members: store.members.map(described) }),

  'cluster/member/add'(request) {
    const { world, store, body } = request;
    requireQuorum(request);
    if (store.members.some(({ peerUrl }) => peerUrl === body.peerURLs[0]))
      throw refusal(400, 'Peer URLs already exists');
    if (!votersOf(store).every((each) => isRunning(world, store, each))) throw refusal(503, 'unhealthy cluster');
    if (body.isLearner && store.members.some(({ isLearner }) => isLearner))
      throw refusal(400, 'too many learner members in cluster');
    const member = { id: `${++world.serial}`, name: '', peerUrl: body.peerURLs[0], isLearner: body.isLearner === true };
    store.members.push(member);
    return { member: described(member), members: store.members.map(described) };
  },

  'cluster/member/promote'(request) {
    const member = memberOf(request, request.body.ID);
    if (!member.isLearner) throw refusal(400, 'can only promote a learner member');
    if (!isRunning(request.world, request.store, member))
      throw refusal(400, 'can only promote a learner member which is in sync with leader');
    member.isLearner = false;
    return {};
  },

  'cluster/member/remove'(request) {
    const { world, store, body } = request;
    const member = memberOf(request, body.ID);
    const rest = votersOf(store).filter((each) => each !== member);
    if (rest.filter((each) => isRunning(world, store, each)).length * 2 <= rest.length)
      throw refusal(503, 'unhealthy cluster');
    store.members = store.members.filter((each) => each !== member);
    return {};
  },

  'maintenance/transfer-leadership'(request) {
    const { world, store, member, body } = request;
    if (leaderOf(world, store) !== member.id) throw refusal(400, 'not leader');
    const next = memberOf(request, body.targetID);
    if (next.isLearner || !isRunning(world, store, next)) throw refusal(400, 'bad leader transferee');
    store.leader = next.id;
    return {};
  },
};

export function answerEtcd(world: World, machine: SimMachine, path: string, body: unknown): object | string {
  const handler = ETCD[path.replace(/^\/v3\//, '')];
  if (!handler) throw new Fault(`The simulated etcd does not know ${path}.`);
  return handler({ world, machine, body, ...memberOn(world, machine)! });
}
