import { refuseOnErrors, SlipwayError } from '../model/error.ts';
import { clusterSubject } from '../model/finding.ts';
import type { ClusterRecord } from '../state/record.ts';
import type { Lock, Stored } from '../state/store.ts';
import { didYouMean } from '../util/suggest.ts';
import type { Context } from './context.ts';
import { unfinishedRestore } from './restore/unfinished.ts';
import { Session } from './session.ts';

/** The name that was given, or the only cluster's. */
export async function chooseName({ store }: Context, name: string | undefined): Promise<string> {
  if (name !== undefined) return name;
  const [only, ...others] = await store.list();
  if (only !== undefined && others.length === 0) return only;
  if (only === undefined) {
    throw new SlipwayError(`There is no cluster in ${store.location}.`, {
      code: 'CLUSTER_NOT_FOUND',
      fix: 'Create one with `slipway apply`, or set SLIPWAY_HOME or SLIPWAY_STATE to where its state is.',
      badInput: true,
    });
  }
  throw new SlipwayError(`There are several clusters: ${[only, ...others].join(', ')}.`, {
    code: 'NAME_REQUIRED',
    fix: 'Name the one that you mean.',
    badInput: true,
  });
}

export async function readCluster(context: Context, given: string | undefined): Promise<Stored<ClusterRecord>> {
  const name = await chooseName(context, given);
  const stored = await context.store.read(name);
  if (stored) return stored;
  throw new SlipwayError(`There is no cluster named "${name}" in ${context.store.location}.`, {
    code: 'CLUSTER_NOT_FOUND',
    subject: clusterSubject(name),
    fix: /\.(ya?ml|json)$/.test(name)
      ? 'Give the name of a cluster. To plan or apply a file, put -f before it.'
      : `${didYouMean(name, await context.store.list())}\`slipway list\` shows the clusters.`,
    badInput: true,
  });
}

/** Runs `use` under the cluster's lock, with a context that journals its events and aborts if the lock is lost. */
export async function withLock<T>(
  outer: Context,
  name: string,
  operation: string,
  use: (context: Context, lock: Lock<ClusterRecord>) => Promise<T>,
): Promise<T> {
  const lock = await outer.store.lock(name, operation);
  const context: Context = {
    ...outer,
    signal: AbortSignal.any([outer.signal, lock.lost]),
    locked: { operation, copy: lock.copy },
    emit(event) {
      lock.journal({ ...event, time: Date.now() });
      outer.emit(event);
    },
  };
  try {
    return await use(context, lock);
  } finally {
    await lock.release();
  }
}

/** A session that only looks, and so takes no lock. */
export async function inspecting<T>(
  context: Context,
  name: string | undefined,
  use: (session: Session) => Promise<T>,
): Promise<T> {
  return Session.over(context, (await readCluster(context, name)).value, async (session) => {
    await session.observe(context.signal);
    return use(session);
  });
}

/** A session that changes an existing cluster. */
export async function changing<T>(
  outer: Context,
  given: string | undefined,
  operation: string,
  use: (session: Session, lock: Lock<ClusterRecord>) => Promise<T>,
): Promise<T> {
  const name = await chooseName(outer, given);
  return withLock(outer, name, operation, async (context, lock) => {
    const { value, revision } = await readCluster(context, name);
    if (operation !== 'delete') refuseOnErrors(unfinishedRestore(value));
    return Session.over(context, value, async (session) => {
      await session.persist(lock, revision);
      return use(session, lock);
    });
  });
}
