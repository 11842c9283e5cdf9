import type { Task } from '../../engine/step.ts';
import { SlipwayError } from '../../model/error.ts';
import { clusterSubject, type Finding } from '../../model/finding.ts';
import { parseCluster } from '../../spec/load.ts';
import { unfinishedMove } from '../../state/errors.ts';
import type { ClusterRecord } from '../../state/record.ts';
import { ANNOTATIONS } from '../../state/secrets-resource.ts';
import type { Lock, Store } from '../../state/store.ts';
import { fingerprint } from '../../util/fingerprint.ts';
import type { Environment } from '../../util/process.ts';
import { kubeconfigOf } from '../kubeconfig.ts';
import { carryFiles } from '../state.ts';
import type { Hub } from './hub.ts';
import { isImplied, pack, variablesIn } from './parcel.ts';
import { portable } from './portable.ts';
import { confinementOf } from './trust.ts';

/** One end of a move, locked. With no `hub` it is this computer's own store. */
export interface End {
  readonly identity: string;
  readonly store: Store<ClusterRecord>;
  readonly lock: Lock<ClusterRecord>;
  readonly hub: Hub | undefined;
}

export interface Handover {
  readonly name: string;
  readonly from: End;
  readonly to: End;
  readonly env: Environment;
  step<T>(id: string, title: string, run: (task: Task) => Promise<T>): Promise<T>;
  warn(finding: Finding): void;
  /** Called once the target acts for the cluster, and before the source is cleared. */
  arrived(): Promise<void>;
}

const refusal = (name: string, code: Uppercase<string>, message: string, fix: string): SlipwayError =>
  new SlipwayError(message, { code, subject: clusterSubject(name), fix });

const markOf = (role: 'incoming' | 'outgoing', peer: End): NonNullable<ClusterRecord['handover']> => ({
  role,
  peer: peer.identity,
  location: peer.store.location,
});

async function warnOfUnapplied({ name, from, warn }: Handover, record: ClusterRecord): Promise<void> {
  const resource = await from.hub?.resource();
  if (!resource || (resource.status?.appliedGeneration ?? 1) === resource.metadata.generation) return;
  const stored = fingerprint(portable(record).spec);
  const asked = await Promise.resolve()
    .then(() => fingerprint(parseCluster({ metadata: { name }, spec: resource.spec }).spec))
    .catch(() => undefined);
  if (asked === stored) return;
  const message = 'The last edit of the resource has not been applied, and does not move along.';
  warn({ code: 'MOVE_EDIT_LEFT', severity: 'warning', subject: clusterSubject(name), message, fix: 'Make it again.' });
}

/** Leaves a copy that may not act, and reads it back. The source is still the owner, so this can be done over. */
async function stage(move: Handover, source: ClusterRecord): Promise<void> {
  const { name, from, to, env } = move;
  const warn = (code: Uppercase<string>, message: string, fix: string): void =>
    move.warn({ code, severity: 'warning', subject: clusterSubject(name), message, fix });
  const there = await to.store.read(name);
  // A restore brings back an older state inside the cluster, and pauses it.
  const isOutdated = async ({ generation }: ClusterRecord): Promise<boolean> =>
    generation < source.generation && ANNOTATIONS.paused in ((await to.hub?.resource())?.metadata.annotations ?? {});
  if (there && !(there.value.id === source.id && (there.value.handover || (await isOutdated(there.value))))) {
    const message = `There is another state of a cluster named "${name}" in ${to.store.location}. Nothing was changed.`;
    throw refusal(name, 'STATE_EXISTS', message, 'Choose another place.');
  }
  await warnOfUnapplied(move, source);
  const kept = (await from.hub?.credentials()) ?? {};
  let record = (await from.hub?.localized(source, kept)) ?? source;
  const untrusted = from.hub?.address.trusted ? undefined : from.hub;
  if (untrusted)
    confinementOf({ address: untrusted.address, credentials: kept, folder: untrusted.localFolder }, record);
  if (to.hub) {
    await to.hub.admit(record.id);
    const parcel = await pack(record, untrusted ? {} : env, kept);
    for (const finding of parcel.warnings) move.warn(finding);
    await to.hub.putResource(parcel.spec, {}, true);
    await to.hub.putCredentials(parcel.credentials);
    record = parcel.recordIn(to.hub.folder);
    if (!(await to.hub.hasController()))
      warn(
        'MANAGER_MISSING',
        `No controller is installed in ${to.hub.api.url}.`,
        'Run `slipway manager install` on it.',
      );
  } else if (from.hub) {
    const { folder, variables } = await from.hub.saveCredentials();
    const unset = variables.flatMap(([each]) => (env[each] ? [] : each)).join(', ');
    const had = new Map(variables);
    const others = Object.keys(env)
      .filter((each) => variablesIn(record.cluster.spec).includes(each) || isImplied(record.cluster.spec, each))
      .filter((each) => env[each] && env[each] !== had.get(each)?.replace(/\r?\n$/, ''));
    if (others.length > 0)
      warn(
        'CREDENTIAL_DIFFERS',
        `From now on the spec reads variables of yours whose values the manager did not have: ${others.join(', ')}.`,
        'Before the next command, check that the servers in the spec are meant to get them.',
      );
    if (unset)
      warn(
        'CREDENTIAL_MISSING',
        `The manager had variables that are not set here: ${unset}.`,
        `Export them. Their values are in ${folder}.`,
      );
  }
  const written = await to.lock.write({ ...record, handover: markOf('incoming', from) }, there?.revision);
  if ((await to.store.read(name))?.revision === written) return;
  const message = `The state did not read back from ${to.store.location} as it was written.`;
  throw refusal(name, 'STATE_CONFLICT', message, 'Repeat the command.');
}

async function activate({ name, from, to }: Handover, id: string): Promise<void> {
  const there = await to.store.read(name);
  const { handover } = there?.value ?? {};
  if (there?.value.id !== id || (handover?.role === 'incoming' && handover.peer !== from.identity)) {
    const message = `"${name}" was handed to ${to.store.location}, and is no longer there.`;
    const fix = `If nothing else manages it now, take it back with \`slipway move ${name} --abandon\`.`;
    throw refusal(name, 'STATE_MISSING', message, fix);
  }
  if (handover?.role !== 'incoming') return;
  const paused = (await from.hub?.resource())?.metadata.annotations?.[ANNOTATIONS.paused] ?? null;
  await to.hub?.putResource(portable(there.value).spec, { [ANNOTATIONS.id]: id, [ANNOTATIONS.paused]: paused });
  await to.lock.write({ ...there.value, handover: undefined }, there.revision);
}

/**
 * One write changes the owner: the one that marks the source as outgoing. Before it the target's copy is marked as
 * incoming, and no marked copy may act. Whatever is cut short, the same call finishes it. Returns the kubeconfig's path.
 */
export async function handOver(move: Handover): Promise<string | undefined> {
  const { name, from, to, step } = move;
  const source = await from.store.read(name);
  const { handover, id = '' } = source?.value ?? {};
  if (handover && (handover.role === 'incoming' || handover.peer !== to.identity)) throw unfinishedMove(name, handover);
  if (source && !handover) {
    await step('copy', 'copying the state', () => stage(move, source.value));
    await step('hand-over', 'handing over', () =>
      from.lock.write({ ...source.value, handover: markOf('outgoing', to) }, source.revision),
    );
  }
  if (source) await step('take-over', 'taking over', () => activate(move, id));
  const record = (await to.store.read(name))?.value;
  if (!record) {
    const message = `There is no cluster named "${name}" in ${from.store.location} or in ${to.store.location}.`;
    throw refusal(name, 'CLUSTER_NOT_FOUND', message, '`slipway list` shows the clusters.');
  }
  if (!source && record.handover) throw unfinishedMove(name, record.handover);
  return step('clear', 'clearing the former place', async () => {
    await move.arrived();
    if (source) {
      await carryFiles(from.lock, to.lock);
      await from.hub?.withdraw(id);
      await from.lock.remove();
    }
    return record.infrastructure && to.lock.publish('kubeconfig', kubeconfigOf(record));
  });
}
