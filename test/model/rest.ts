// What must hold once a command has done its work. Disturbed runs are compared with a quiet one, which this judges.
import { isDeepStrictEqual } from 'node:util';
import { plan } from '../../src/operations/plan.ts';
import type { ClusterRecord, MachineRecord } from '../../src/state/record.ts';
import { all, find } from '../sim/objects.ts';
import { type Action, carryOut } from './command.ts';
import { heldMachines, NAME, storesOf } from './invariants.ts';
import { isFleeting } from './outcome.ts';
import { recordIn, type Site } from './site.ts';

function* mismatch(what: string, found: readonly string[], recorded: readonly MachineRecord[]): Iterable<string> {
  const [have, wanted] = [found.toSorted(), recorded.map(({ name }) => name).sort()];
  if (!isDeepStrictEqual(have, wanted)) yield `the ${what} are [${have}], and the record has [${wanted}]`;
}

function* ofMachines(site: Site, { machines }: Pick<ClusterRecord, 'machines'>): Iterable<string> {
  const held = heldMachines(site);
  const names = held.map(({ name }) => name);
  yield* mismatch('machines', names, machines);
  for (const { name, files, programs, stamps, founder } of held) {
    const left = Object.keys({ ...files, ...programs }).filter((path) => /\.slipway$|\/previous$/.test(path));
    for (const each of [...left, stamps['lease'] && 'a lease', founder && 'the founder of etcd'])
      if (each) yield `${each} is left on ${name}`;
  }
}

function* ofCluster(site: Site, record: ClusterRecord): Iterable<string> {
  const [store, { machines, cluster }] = [storesOf(site)[0]!, record];
  const having = (...roles: string[]) => machines.filter(({ role }) => roles.includes(role));
  const voters = store.members.map(({ name, isLearner }) => (isLearner ? 'a learner' : name));
  yield* mismatch('members of etcd', voters, having(cluster.spec.etcd ? 'etcd' : 'control-plane'));
  const nodes = all(store, 'nodes').map(
    ({ metadata, spec }) => metadata.name + (spec.unschedulable ? ' cordoned' : ''),
  );
  yield* mismatch('Nodes', nodes, having('control-plane', 'worker'));
  const balancer = site.world.clusters[record.id];
  if (balancer) yield* mismatch('backends', balancer.backends, having('control-plane'));
  for (const { kind, metadata } of Object.values(store.objects).flatMap(Object.values).filter(isFleeting))
    yield `the ${kind} ${metadata.name} is left to expire`;
  if (record.upgrade ?? record.restore ?? record.rotations ?? machines.find((each) => each.joining ?? each.leaving))
    yield 'the record has unfinished work';
}

export const hasSecret = (site: Site, name: string): boolean =>
  storesOf(site).some((store) => find(store, 'secrets', name, 'default'));

export async function looseEnds(site: Site, start: Site): Promise<string[]> {
  const key = Object.keys(site.states).find((each) => each.endsWith(`/${NAME}`));
  const record = recordIn(site, key ?? '');
  if (!key || !record) return [...ofMachines(site, { machines: [] })];
  const ends = [...ofMachines(site, record), ...ofCluster(site, record)];
  if (hasSecret(start, 'precious') && !hasSecret(site, 'precious')) ends.push("the user's Secret is lost");
  if (record.phase === 'stopped') return ends;

  const planning: Action = async (_, { at }) => {
    const { changes, findings } = await plan(at(key.split('/')[0]!), { name: NAME });
    ends.push(...changes.map(({ subject, reason }) => `plan still has for ${subject.name}: ${reason}`));
    ends.push(...findings.flatMap(({ severity, message }) => (severity === 'error' ? message : [])));
  };
  const { error } = await carryOut(structuredClone(site), planning, { seed: 0, proves: false });
  if (error) throw error;
  return ends;
}
