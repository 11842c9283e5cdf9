import { codeOf, diskFull, isDiskFull, messageOf, SlipwayError } from '../model/error.ts';
import { clusterSubject, type Evidence } from '../model/finding.ts';
import { describeHolder, expiryWords, type Holder } from './holder.ts';

export const SAFE_NAME = /^[a-z0-9][a-z0-9._-]{0,127}$/i;

export function checkName(cluster: string): string {
  if (SAFE_NAME.test(cluster)) return cluster;
  throw new SlipwayError(`${JSON.stringify(cluster.slice(0, 140))} cannot be the name of a cluster.`, {
    code: 'INVALID_NAME',
    fix: 'Give the name that `slipway list` shows: lower-case letters, digits and hyphens.',
    badInput: true,
  });
}

export const conflictError = (cluster: string, file: string): SlipwayError =>
  new SlipwayError(`The state of cluster ${cluster} has changed since this command read it.`, {
    code: 'STATE_CONFLICT',
    subject: clusterSubject(cluster),
    location: { file },
    fix: 'Make sure that nothing else writes to the state, then repeat the command.',
  });

/** With no time given, the holder is a process that is seen to run. */
export function lockedError(cluster: string, holder: Holder, expiresInMs?: number): SlipwayError {
  const end = expiresInMs === undefined ? 'The lock ends with that process.' : expiryWords(expiresInMs);
  const ifDead =
    expiresInMs === undefined ? '' : ` If it has died, \`slipway state unlock ${cluster}\` saves the wait.`;
  return new SlipwayError(`Cluster ${cluster} is locked by ${describeHolder(holder)}. ${end}`, {
    code: 'CLUSTER_LOCKED',
    subject: clusterSubject(cluster),
    fix: `Wait for it to finish or stop it, then repeat the command.${ifDead}`,
  });
}

export const unfinishedMove = (cluster: string, { role, location }: { role: string; location: string }): SlipwayError =>
  new SlipwayError(
    role === 'outgoing'
      ? `Cluster ${cluster} has been handed over to ${location}, so this copy of its state may change nothing.`
      : `Cluster ${cluster} has not finished moving here from ${location}, so this copy of its state may change nothing.`,
    { code: 'MOVE_UNFINISHED', subject: clusterSubject(cluster), fix: 'Repeat the `slipway move` that was cut short.' },
  );

export const contestedError = (cluster: string): SlipwayError =>
  new SlipwayError(`Other commands keep taking the lock on cluster ${cluster}.`, {
    code: 'CLUSTER_LOCKED',
    subject: clusterSubject(cluster),
    fix: 'Wait for them to finish, then repeat the command.',
  });

export const lostError = (cluster: string, evidence: Evidence): SlipwayError =>
  new SlipwayError(
    `The lock on cluster ${cluster} expired, or was taken over or removed, while this command held it.`,
    {
      code: 'LOCK_LOST',
      subject: clusterSubject(cluster),
      evidence: [evidence],
      fix: 'Make sure that nobody else is changing the cluster, then repeat the command.',
    },
  );

/** For `.catch`: gives a file system's error a fix. */
export const unusable =
  (path: string) =>
  (cause: unknown): never => {
    if (cause instanceof SlipwayError || codeOf(cause) === undefined) throw cause;
    if (isDiskFull(cause)) throw diskFull(path, cause);
    throw new SlipwayError(`Cannot use ${path} for Slipway's state.`, {
      code: 'STATE_INACCESSIBLE',
      evidence: [{ source: 'file system', text: messageOf(cause) }],
      fix: 'Check its owner and permissions, or set SLIPWAY_HOME to a directory that you can write to.',
      cause,
    });
  };
