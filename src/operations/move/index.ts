import { join, resolve } from 'node:path';
import { asStep } from '../../engine/as-step.ts';
import type { Task } from '../../engine/step.ts';
import { waitUntil } from '../../engine/wait.ts';
import { codeOf, messageOf, SlipwayError } from '../../model/error.ts';
import { clusterSubject } from '../../model/finding.ts';
import type { ClusterRecord } from '../../state/record.ts';
import type { Lock, Store } from '../../state/store.ts';
import { keyFileOf } from '../../util/age.ts';
import { fingerprint } from '../../util/fingerprint.ts';
import { backup } from '../backup.ts';
import type { Context } from '../context.ts';
import { kubeconfig, kubeconfigOf } from '../kubeconfig.ts';
import { chooseName } from '../lookup.ts';
import { type End, handOver } from './handover.ts';
import type { Hub } from './hub.ts';
import { pack } from './parcel.ts';
import type { Address, Pointer } from './pointers.ts';
import { type Routes, routesOf } from './routes.ts';
import { allowedBy } from './trust.ts';

export { abandon } from './abandon.ts';

const STEP_MS = 120_000;
const LOCK_MS = 1_800_000;

export interface MoveRequest {
  readonly name?: string | undefined;
  /** One of Slipway's clusters, or any by its kubeconfig. With neither, this computer's own store. */
  readonly to?: string | undefined;
  readonly kubeconfig?: string | undefined;
  readonly kubeContext?: string | undefined;
  readonly namespace?: string | undefined;
  /** Where the backup goes that a move into the cluster itself leaves: an absolute path or an s3:// URL. */
  readonly recovery?: string | undefined;
  /** Lets the spec that is kept there use this computer's files and variables. */
  readonly trusted?: boolean | undefined;
}

export interface Recovery {
  readonly location: string;
  readonly keyFile?: string | undefined;
}

export interface Managed {
  readonly name: string;
  readonly to: string;
  readonly self: boolean;
  readonly kubeconfigPath?: string | undefined;
  readonly recovery?: Recovery | undefined;
}

async function addressOf(context: Context, name: string, request: MoveRequest): Promise<Address | undefined> {
  const { to, namespace = 'default' } = request;
  if (request.kubeconfig !== undefined) {
    const file = resolve(request.kubeconfig);
    // The file's current context may be another tomorrow.
    const { currentContextOf } = await import('../../kube/foreign.ts');
    return { kubeconfig: file, context: request.kubeContext ?? (await currentContextOf(file)), namespace };
  }
  if (to === undefined) return undefined;
  const { content } = await kubeconfig(context, to);
  // A namesake of the management cluster must not take the place of the one that others still point at.
  const file = to === name ? name : `${to}.${fingerprint((await context.store.read(to))?.value.id).slice(0, 8)}`;
  return { kubeconfig: await routesOf(context).pointers.keep(`${file}.kubeconfig`, content), namespace, hub: to };
}

/** A controller that is at work is left to finish. */
async function patiently(store: Store<ClusterRecord>, name: string, task: Task): Promise<Lock<ClusterRecord>> {
  const locks: Lock<ClusterRecord>[] = [];
  const attempt = async (): Promise<string | undefined> => {
    try {
      return void locks.push(await store.lock(name, 'move'));
    } catch (error) {
      if (codeOf(error) === 'CLUSTER_LOCKED') return messageOf(error);
      throw error;
    }
  };
  await waitUntil(task, attempt, 500);
  return locks[0] as Lock<ClusterRecord>;
}

/** A backup with its key, for the day when the cluster that holds its own state does not come up. */
async function leaveRecovery(context: Context, name: string, place: string | undefined): Promise<void> {
  const routes = routesOf(context);
  await backup(context, { name, to: place ?? `${join(routes.around.home, 'recovery')}/` });
}

/** From the state, so that a move which is resumed names it too. */
async function recoveryOf(
  routes: Routes,
  { cluster, lastBackup, backupKey }: ClusterRecord,
): Promise<Recovery | undefined> {
  const { recipient = '', identity } = backupKey ?? {};
  const file = `${cluster.metadata.name}.${fingerprint(recipient).slice(0, 8)}.key`;
  const keyFile = identity && (await routes.pointers.keep(file, keyFileOf({ recipient, identity })));
  return lastBackup && { location: lastBackup.location, keyFile };
}

/** Carries a cluster's management from where it is to where the request says. Repeating it finishes an attempt. */
export async function move(context: Context, request: MoveRequest): Promise<Managed> {
  const routes = routesOf(context);
  const name = await chooseName(context, request.name);
  const subject = clusterSubject(name);
  const pointer = await routes.locate(name);
  // Once a copy is in the shared state, the team's note no longer counts, and a repeat must still find the source.
  if (pointer.shared && pointer.at) await routes.pointers.write(name, { at: pointer.at });
  const wanted = await addressOf(context, name, request);
  const { trusted } = request;
  const noted = (pointer.leaving ?? pointer).at;
  const former = noted && { ...noted, trusted: trusted ?? noted.trusted };
  const hubs: Hub[] = [];
  const locks: Lock<ClusterRecord>[] = [];
  const open = async (address: Address | undefined): Promise<Omit<End, 'lock'>> => {
    const hub = address && (await routes.open(address, name));
    if (hub) hubs.push(hub);
    return { hub, store: hub?.store ?? routes.own, identity: (await hub?.identity()) ?? routes.own.location };
  };
  const step = <T>(id: string, title: string, run: (task: Task) => Promise<T>, timeoutMs = STEP_MS): Promise<T> =>
    asStep(context, { id, title, subject, timeoutMs }, run);
  try {
    const [from, to] = await step(
      'reach',
      'reaching both places',
      async () => [await open(former), await open(wanted)] as const,
    );
    const before = (await from.store.read(name))?.value;
    const record = before ?? (await to.store.read(name))?.value;
    const self = Boolean(record && (await to.hub?.isClusterOf(record)));
    // The kubeconfig that was named may be the one beside the state, which goes with the move.
    const own = self && record && (await routes.pointers.keep(`${name}.kubeconfig`, kubeconfigOf(record)));
    const place = wanted && own ? { kubeconfig: own, namespace: wanted.namespace, self } : wanted;
    const allowed = before && !from.hub ? allowedBy(before.cluster.spec) : (pointer.at ?? pointer.shared)?.allowed;
    const at = place && { ...place, allowed, trusted };
    const note = (leaving?: Pointer['leaving']): Promise<void> =>
      routes.note(name, { at, leaving }, { location: to.store.location, identity: to.identity });
    const result = { name, to: to.store.location, self };
    if (pointer.leaving && (await open(pointer.at)).identity !== to.identity) {
      const fix = 'Repeat that `slipway move` first.';
      throw new SlipwayError(`An earlier move of "${name}" is unfinished.`, { code: 'MOVE_UNFINISHED', subject, fix });
    }
    if (from.identity === to.identity) {
      if (!record) await kubeconfig(context, name);
      await note();
      return result;
    }
    if (before && !before.handover && to.hub) {
      refuseUnsettled(before);
      await to.hub.admit(before.id);
      if (self && !from.hub) await pack(before, context.env, {});
    }
    if (self && before && !before.handover) await leaveRecovery(context, name, request.recovery);
    const latest = self ? ((await from.store.read(name))?.value ?? record) : undefined;
    const recovery = latest && (await recoveryOf(routes, latest));
    const ends = await step(
      'lock',
      'locking both places',
      async (task) => {
        const lock = async (store: Store<ClusterRecord>): Promise<Lock<ClusterRecord>> =>
          locks[locks.push(await patiently(store, name, task)) - 1] as Lock<ClusterRecord>;
        return { from: { ...from, lock: await lock(from.store) }, to: { ...to, lock: await lock(to.store) } };
      },
      LOCK_MS,
    );
    const kubeconfigPath = await handOver({
      name,
      ...ends,
      env: context.env,
      step,
      warn: (finding) => context.emit({ type: 'finding', finding }),
      arrived: () => note({ at: former }),
    });
    await note();
    return { ...result, kubeconfigPath, recovery };
  } finally {
    await Promise.allSettled(locks.map((lock) => lock.release()));
    for (const hub of hubs) hub.close();
  }
}

/** A controller applies what it is given at once, which would start a stopped cluster or revive one half deleted. */
function refuseUnsettled({ phase, restore, cluster }: ClusterRecord): void {
  if (phase === 'created' && !restore) return;
  const { name } = cluster.metadata;
  throw new SlipwayError(
    `"${name}" is ${restore ? 'being restored' : phase}, and only a running cluster is handed over.`,
    {
      code: 'CLUSTER_NOT_CREATED',
      subject: clusterSubject(name),
      fix: 'Finish that operation or start the cluster, then repeat the command.',
    },
  );
}

/** Whether a move into the cluster itself has been finished. */
export async function managesItself(context: Context, name: string): Promise<boolean> {
  const { at, leaving } = await routesOf(context).locate(name);
  return Boolean(at?.self) && !leaving;
}
