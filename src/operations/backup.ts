import { rm } from 'node:fs/promises';
import { describeBackup, fileNameOf } from '../backup/format.ts';
import { type Place, unusable } from '../backup/place.ts';
import { readBackup } from '../backup/read.ts';
import { type Contents, packBackup } from '../backup/write.ts';
import type { Task } from '../engine/step.ts';
import type { EtcdClient } from '../kube/etcd.ts';
import { saveSnapshot } from '../kube/etcd-snapshot.ts';
import { codeOf, refuseOnErrors, SlipwayError } from '../model/error.ts';
import { clusterSubject } from '../model/finding.ts';
import { type AgeKey, checkRecipients, generateKey } from '../util/age.ts';
import { within } from '../util/deadline.ts';
import { fileError } from '../util/text.ts';
import { type Recipients, recipientsFor } from './backup-key.ts';
import { atPlace, placeInSpec } from './backup-place.ts';
import type { Context } from './context.ts';
import { staleState } from './generation.ts';
import { changing } from './lookup.ts';
import { asStep } from './plan.ts';
import { MINUTE } from './planner/work.ts';
import { controlPlanesOf, etcdMembersOf, isSettled } from './roster.ts';
import type { Session } from './session.ts';
import { refreshCarried } from './steps/adopted.ts';
import { healthyVoters } from './steps/quorum.ts';

const ANSWER_DEADLINE_MS = 10_000;

export interface BackupRequest {
  readonly name?: string | undefined;
  /** An absolute path or an s3:// URL. By default the spec's. */
  readonly to?: string | undefined;
  /** In place of the spec's. An empty list turns encryption off. */
  readonly recipients?: readonly string[] | undefined;
}

export interface BackedUp extends Recipients {
  readonly name: string;
  readonly location: string;
  readonly createdAt: string;
  /** In bytes. */
  readonly size: number;
  readonly encrypted: boolean;
}

const briefly = (signal: AbortSignal): AbortSignal => within(signal, ANSWER_DEADLINE_MS);

/** An older copy of the state may lack the key that the Secrets in the snapshot are encrypted with. */
async function check(session: Session, { signal }: Task): Promise<void> {
  const { record, name } = session;
  if (!record.initialized) {
    throw new SlipwayError(`The creation of "${name}" has not finished, so there is nothing to back up.`, {
      code: 'CLUSTER_NOT_CREATED',
      subject: clusterSubject(name),
      fix: `Run \`slipway apply ${name}\` first.`,
    });
  }
  await session.observe(signal);
  const facts = controlPlanesOf(record).map((machine) => session.facts(machine, briefly(signal)).catch(() => []));
  refuseOnErrors(staleState(record, (await Promise.all(facts)).flat()));
  await refreshCarried(session, signal);
}

/** A member of the quorum. With none, the one that has got furthest: its data is the newest that can still be saved. */
async function sourceMember(session: Session, signal: AbortSignal): Promise<EtcdClient> {
  const [voter] = await healthyVoters(session, signal);
  if (voter) return voter.client;
  const subject = clusterSubject(session.name);
  const answers = await Promise.allSettled(
    etcdMembersOf(session.record)
      .filter(isSettled)
      .map(async (machine) => {
        const client = await session.clients.etcd(machine);
        const status = await client.call<{ raftAppliedIndex?: string }>('maintenance/status', {}, briefly(signal));
        return { machine, client, applied: Number(status.raftAppliedIndex ?? 0) };
      }),
  );
  const [best] = answers
    .flatMap((answer) => (answer.status === 'fulfilled' ? [answer.value] : []))
    .toSorted((a, b) => b.applied - a.applied);
  if (!best) {
    const fix = `Run \`slipway doctor ${session.name}\`. If etcd is lost, \`slipway restore\` an earlier backup.`;
    throw new SlipwayError('No member of etcd answers.', { code: 'ETCD_UNREACHABLE', subject, fix });
  }
  const message = `etcd has no quorum. The backup holds what ${best.machine.name} has, which may lack the last writes.`;
  const fix = `If the other members cannot be brought back, run \`slipway restore ${session.name}\` with this backup.`;
  session.context.emit({
    type: 'finding',
    finding: { code: 'BACKUP_WITHOUT_QUORUM', severity: 'warning', subject, message, fix },
  });
  return best.client;
}

async function* counted(bytes: AsyncIterable<Uint8Array>, total: { size: number }, task: Task): typeof bytes {
  total.size = 0;
  for await (const piece of bytes) {
    task.signal.throwIfAborted();
    const before = total.size;
    total.size += piece.length;
    if (Math.floor(before / 2 ** 24) < Math.floor(total.size / 2 ** 24))
      task.progress(`${Math.round(total.size / 2 ** 20)} MiB written`);
    yield piece;
  }
}

/** Reads the backup from where it now is, as a restore would. One that fails must not pass for the newest. */
async function verify(place: Place, file: string, keys: AgeKey[], contents: Contents, { signal }: Task): Promise<void> {
  const location = place.locate(file);
  const found = await readBackup(place.read(file, signal), { file: location, keys }).catch((error: unknown) =>
    /^(BACKUP_|NOT_A_BACKUP)/.test(codeOf(error) ?? '') ? undefined : Promise.reject(error),
  );
  if (found?.snapshot.sha256 === contents.snapshot.sha256) return;
  await place.remove(file, signal);
  throw new SlipwayError(`${location} did not read back as it was written, and has been removed.`, {
    code: 'BACKUP_UNVERIFIED',
    subject: { kind: 'File', name: location },
    fix: 'Check that storage, or choose another place, then repeat the command.',
  });
}

async function backUpTo(session: Session, place: Place, request: BackupRequest): Promise<BackedUp> {
  const { context, record, name } = session;
  const step = <T>(id: string, title: string, run: (task: Task) => Promise<T>): Promise<T> =>
    asStep(context, { id, title, subject: clusterSubject(name), timeoutMs: 120 * MINUTE }, run);
  const path = session.pathOf('backup-snapshot.db');

  await step('check', 'checking', async (task) => {
    if (place.file !== undefined && (await place.has(place.file, task.signal))) {
      const file = place.locate(place.file);
      throw fileError('FILE_EXISTS', { file }, `${file} exists.`, 'Give a new name, or a directory for all backups.');
    }
    await check(session, task);
  });
  const { recipients, keyFile }: Recipients = request.recipients
    ? { recipients: request.recipients }
    : await recipientsFor(session);
  checkRecipients(recipients);
  try {
    const description = describeBackup(record, new Date());
    const snapshot = await step('snapshot', 'taking a snapshot of etcd', async (task) =>
      saveSnapshot(await sourceMember(session, task.signal), path, task).catch((error: unknown) =>
        Promise.reject(unusable(path, error)),
      ),
    );
    const contents = { description, record, snapshot: { ...snapshot, path } };
    const encrypted = recipients.length > 0;
    // The recipients' keys are not here, so the backup is also encrypted for one that lives only as long as this run.
    const own = encrypted ? [await generateKey()] : [];
    const readers = [...recipients, ...own.map(({ recipient }) => recipient)];
    const file = place.file ?? fileNameOf(description, encrypted);
    const total = { size: 0 };
    await step('write', 'writing the backup', (task) =>
      place.write(file, counted(packBackup(contents, readers), total, task), task.signal),
    );
    await step('verify', 'reading it back', (task) => verify(place, file, own, contents, task));

    const made = { createdAt: description.createdAt, location: place.locate(file) };
    await session.update(() => (record.lastBackup = made));
    return { name, ...made, ...total, encrypted, recipients, keyFile };
  } finally {
    await rm(path, { force: true });
  }
}

/** Saves etcd's data and the cluster's record in one archive, and reads that back. */
export function backup(outer: Context, request: BackupRequest): Promise<BackedUp> {
  return changing(outer, request.name, 'backup', (session) => {
    const where = request.to ?? placeInSpec(session.record);
    if (where !== undefined)
      return atPlace(where, session.record, session.context, (place) => backUpTo(session, place, request));
    throw new SlipwayError('There is no place for the backup.', {
      code: 'BACKUP_PLACE_NEEDED',
      fix: 'Add --to with a file, a directory or s3://BUCKET/PREFIX, or set spec.backups.to.',
      badInput: true,
    });
  });
}
