import type { HostFacts } from '../host/facts.ts';
import { SlipwayError } from '../model/error.ts';
import { clusterSubject, type Finding } from '../model/finding.ts';
import { type Keeper, type Lease, type Owner, parseOwner } from '../node/lease.ts';
import { expiryWords } from '../state/holder.ts';
import type { ClusterRecord } from '../state/record.ts';

type Witness = Pick<Keeper, 'cluster' | 'generation' | 'owner'>;

const RUNS_REMEMBERED = 20;

/** Brings the record to a generation, and notes which run did. */
export function enterGeneration(record: ClusterRecord, generation: number, run: string): void {
  record.generation = generation;
  record.runs = [...(record.runs ?? []), { generation, run }].slice(-RUNS_REMEMBERED);
}

export const describeOwner = ({ user, host, store }: Owner): string => `${user} on ${host} (state in ${store})`;

/** A copy of the state that has missed a change does not know of later machines and add-ons, so it must not act. */
export function missedChange(record: ClusterRecord, witnesses: readonly Witness[]): Finding | undefined {
  const ours = witnesses.filter(({ cluster }) => cluster === record.id);
  const newest = Math.max(0, ...ours.map(({ generation }) => generation));
  const owners = ours.flatMap(({ generation, owner }) =>
    generation === newest && owner?.generation === newest ? [owner] : [],
  );
  // A run that was killed between its state and the machines has used up a number that another copy then took.
  const own = record.runs?.find(({ generation }) => generation === newest)?.run;
  const forked = own !== undefined && owners.length > 0 && owners.every(({ run }) => run !== own);
  if (newest <= record.generation && !forked) return undefined;

  const [owner] = owners;
  const counts = forked
    ? `the two have gone separate ways since generation ${newest - 1}`
    : `the machines are at generation ${newest}, and this copy at ${record.generation}`;
  const by = owner
    ? ` The last change was ${owner.operation}, begun at ${owner.since} by ${describeOwner(owner)}.`
    : '';
  return {
    code: 'STATE_STALE',
    severity: 'error',
    subject: clusterSubject(record.cluster.metadata.name),
    message: `The cluster was changed from another copy of its state: ${counts}.${by}`,
    fix: 'Use the newer copy of the state, or share one with `slipway state move`. If it is lost, `slipway adopt` makes a new one.',
  };
}

export function staleState(record: ClusterRecord, facts: Iterable<Pick<HostFacts, 'stamps'>>): Finding[] {
  const witnesses = [...facts].map(({ stamps }) => ({
    cluster: stamps.cluster,
    generation: Number(stamps.generation) || 0,
    owner: parseOwner(stamps.owner),
  }));
  return [missedChange(record, witnesses) ?? []].flat();
}

export function heldError(cluster: string, { holder, leftMs }: Lease): SlipwayError {
  const who = holder
    ? `${describeOwner(holder)}, who has been running ${holder.operation} since ${holder.since}`
    : 'another command';
  return new SlipwayError(`Cluster ${cluster} is locked on its control planes by ${who}. ${expiryWords(leftMs)}`, {
    code: 'CLUSTER_LOCKED',
    subject: clusterSubject(cluster),
    fix: 'Wait for it to finish, then use its copy of the state. To work on one state together, see `slipway state move`.',
  });
}

export const overtakenError = (cluster: string, cause: SlipwayError): SlipwayError =>
  new SlipwayError(`Another command took over cluster ${cluster} while this one was changing it. ${cause.message}`, {
    code: 'LOCK_LOST',
    subject: clusterSubject(cluster),
    fix: cause.finding.fix,
  });
