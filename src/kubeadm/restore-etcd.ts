import { createReadStream } from 'node:fs';
import type { Task } from '../engine/step.ts';
import type { Host } from '../host/host.ts';
import { quote, quoteAll } from '../host/quote.ts';
import { HOST_PATH, parseReport, runScript, succeeded } from '../host/script.ts';
import { readAsset } from '../util/assets.ts';
import { type Founder, REMOVE_FOUNDER } from './founding.ts';

/** More than etcd can write. */
const REVISIONS_PER_MS = 10;
const UPLOAD = `set -eu; export PATH=${HOST_PATH}; umask 077
mkdir -p /var/lib/etcd; cd /var/lib/etcd; rm -f snapshot.slipway; cat >snapshot.slipway`;

export interface Restoration {
  /** On this computer. */
  readonly snapshotPath: string;
  readonly image: string;
  readonly members: readonly Founder[];
  /** etcd works out the ids of the cluster and its members from it, and hears no member of another cluster. */
  readonly token: string;
  /** Names the folder for the data that is replaced. */
  readonly tag: string;
  readonly revision: number;
}

/**
 * The revision at which a restored etcd goes on. Clients hold on to the last one that they saw, so it must be above
 * that. A fixed step from the snapshot's would not be when one backup is restored twice, and the clock always is.
 */
export const revisionAt = (time: Date): number => time.getTime() * REVISIONS_PER_MS;

/** Gives a stopped member the snapshot as its data. Returns where its earlier data is kept, if it had any. */
export async function restoreMember(
  host: Host,
  self: Founder,
  { snapshotPath, image, members, token, tag, revision }: Restoration,
  task: Task,
): Promise<string | undefined> {
  const { signal } = task;
  task.progress('uploading the snapshot');
  const uploaded = await host.exec(['sh', '-c', UPLOAD], { signal, input: createReadStream(snapshotPath) });
  succeeded(host, { purpose: 'store the snapshot', fix: 'Free some disk space, then repeat the command.' }, uploaded);

  task.progress("making etcd's data from it");
  const flags = [
    `--name=${self.name}`,
    `--initial-advertise-peer-urls=${self.peerUrl}`,
    `--initial-cluster=${members.map(({ name, peerUrl }) => `${name}=${peerUrl}`).join(',')}`,
    `--initial-cluster-token=${token}`,
  ];
  const text = `IMAGE=${quote(image)} TAG=${quote(tag)} REVISION=${revision}
set -- ${quoteAll(flags)}
${REMOVE_FOUNDER}
${readAsset('kubeadm/restore-etcd.sh')}`;
  return parseReport(await runScript(host, { purpose: 'restore the snapshot', lock: 'etcd', text }, signal))('kept')[0];
}

/** The bytes that are free where etcd's data is or will be. */
export async function roomForEtcd(host: Host, signal: AbortSignal): Promise<number> {
  const text = `for path in /var/lib/etcd /var/lib; do [ ! -d $path ] || break; done
df -Pk $path | awk 'NR == 2 { print $4 }'`;
  return Number(await runScript(host, { purpose: 'tell its free space', text }, signal)) * 1024;
}
