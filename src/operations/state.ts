import { constants, cp, readdir } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { codeOf, SlipwayError } from '../model/error.ts';
import { clusterSubject, type Finding } from '../model/finding.ts';
import { isS3Url } from '../s3/url.ts';
import { lockedError, unusable } from '../state/errors.ts';
import { describeHolder, type Holder, livenessOf } from '../state/holder.ts';
import type { ClusterRecord } from '../state/record.ts';
import type { Lock, Store } from '../state/store.ts';
import { fingerprint } from '../util/fingerprint.ts';
import type { Context } from './context.ts';
import { kubeconfigOf } from './kubeconfig.ts';
import { chooseName, readCluster, withLock } from './lookup.ts';

/** The stores' own files, and what is being written. */
const STAYS_BEHIND = /^(\.|lock$|state\.json$|journal[.\d]*jsonl$|kubeconfig$)/;

export interface Moved {
  readonly name: string;
  readonly from: string;
  readonly to: string;
  readonly kubeconfigPath?: string;
  readonly warnings: readonly Finding[];
}

/** Snapshots, support bundles and the backup key stay on this computer, but in the new store's folder. */
export async function carryFiles(from: Lock<ClusterRecord>, to: Lock<ClusterRecord>): Promise<void> {
  const [source, target] = [dirname(from.pathOf('kubeconfig')), dirname(to.pathOf('kubeconfig'))];
  for (const entry of await readdir(source, { withFileTypes: true })) {
    if (STAYS_BEHIND.test(entry.name)) continue;
    await cp(join(source, entry.name), join(target, entry.name), { recursive: true, mode: constants.COPYFILE_FICLONE });
  }
}

function localFiles({ cluster }: ClusterRecord): Finding[] {
  const text = JSON.stringify(cluster.spec);
  const paths = [...text.matchAll(/"(?:keyFile|file|configFile|knownHostsFile)":("(?:[^"\\]|\\.)*")/g)];
  if (paths.length === 0) return [];
  return [
    {
      code: 'STATE_NAMES_FILES',
      severity: 'warning',
      subject: clusterSubject(cluster.metadata.name),
      message: `The state names files on this computer and does not hold them: ${[...new Set(paths.map(([, path]) => path))].join(', ')}.`,
      fix: 'On another computer, set SLIPWAY_SSH_KEY_FILE to the SSH key. Give the other credentials as {env: NAME} in the spec.',
    },
  ];
}

/** Copies a cluster's state, reads it back, and only then removes the original. Both are locked all the while. */
export async function moveState(
  outer: Context,
  given: string | undefined,
  target: Store<ClusterRecord>,
): Promise<Moved> {
  const name = await chooseName(outer, given);
  const places = { from: outer.store.location, to: target.location };
  const refusal = (code: Uppercase<string>, message: string, fix: string): SlipwayError =>
    new SlipwayError(message, { code, subject: clusterSubject(name), fix, badInput: true });
  if (places.from === places.to) {
    throw refusal(
      'STATE_ALREADY_THERE',
      `The state is in ${places.to} already.`,
      'SLIPWAY_STATE says where it is, and --to where it goes.',
    );
  }
  return withLock(outer, name, 'state move', async (context, from) => {
    const { value: record } = await readCluster(context, name);
    return withLock({ ...context, store: target }, name, 'state move', async (_, to) => {
      const isThere = async (): Promise<boolean | undefined> => {
        const found = await target.read(name);
        return found && fingerprint(found.value) === fingerprint(record);
      };
      // The same state is there already if an earlier move was cut short.
      if ((await isThere()) === undefined) await to.write(record, undefined);
      if (!(await isThere())) {
        throw refusal(
          'STATE_EXISTS',
          `${places.to} holds another state of a cluster named "${name}". Nothing was changed.`,
          'Choose another place. If it is the same cluster, keep the copy that `slipway plan` does not call stale, and remove the other.',
        );
      }
      await carryFiles(from, to).catch(unusable(dirname(to.pathOf('kubeconfig'))));
      const kubeconfigPath = record.infrastructure && (await to.publish('kubeconfig', kubeconfigOf(record)));
      await from.remove();
      return { name, ...places, kubeconfigPath, warnings: isS3Url(places.to) ? localFiles(record) : [] };
    });
  });
}

/** Takes the store's lock from a command that has died. Should it live after all, it stops when it next looks. */
export async function unlockState(context: Context, given?: string): Promise<{ name: string; holder: Holder | null }> {
  const name = await chooseName(context, given);
  const subject = clusterSubject(name);
  // A state that is damaged, or whose key is not here, can be unlocked. How a later Slipway locks is not known.
  await context.store.read(name).catch((error: unknown) => {
    if (codeOf(error) === 'STATE_TOO_NEW') throw error;
  });
  const holder = await context.store.breakLock(name, async (found) => {
    if ((await livenessOf(found)) === 'alive') throw lockedError(name, found);
    const reason = `its lock, held by ${describeHolder(found)}`;
    const changes = [{ action: 'remove', subject, disruption: 'none', reason }] as const;
    if (await context.confirm(`Take the lock on "${name}" from that command?`, changes)) return;
    throw new SlipwayError('The lock stays.', { code: 'DECLINED', subject, fix: 'Repeat the command and answer yes.' });
  });
  return { name, holder: holder ?? null };
}
