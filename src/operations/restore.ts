import { rm } from 'node:fs/promises';
import { runSteps } from '../engine/run.ts';
import type { Step, Task } from '../engine/step.ts';
import { DAY_MS, expiryOf, issueAdmin } from '../kubeadm/pki.ts';
import { findingOf, refuseOnErrors, SlipwayError } from '../model/error.ts';
import { clusterSubject, machineSubject } from '../model/finding.ts';
import type { Change, Proof } from '../model/results.ts';
import { floatingAddress } from '../node/system/needs.ts';
import { attachFiles } from '../spec/attachments.ts';
import type { LoadedSpec } from '../spec/load.ts';
import { encode } from '../state/format.ts';
import { type ClusterRecord, type MachineRecord, RECORD_FORMAT } from '../state/record.ts';
import type { Lock, Stored } from '../state/store.ts';
import type { AgeKey } from '../util/age.ts';
import { obstaclesOf } from './admission.ts';
import { converge } from './apply.ts';
import { publishBackupKey } from './backup-key.ts';
import { atPlace, ofScheduledPlace, placeInSpec } from './backup-place.ts';
import { type Context, contextFor } from './context.ts';
import { nameFor } from './desired.ts';
import { claimCluster } from './generation.ts';
import { kubeconfigOf, serverOf } from './kubeconfig.ts';
import { withLock } from './lookup.ts';
import { type Observation, observe } from './observe.ts';
import { asStep, requireConsent } from './plan.ts';
import { after, change, describeRole, MINUTE } from './planner/work.ts';
import { type Checked, checkRestore } from './restore/checks.ts';
import { holdsClusters } from './restore/pause.ts';
import { restoredRecord } from './restore/record.ts';
import { inFull } from './restore/roster.ts';
import { type Fetched, fetchBackup } from './restore/source.ts';
import { type Attempt, dismissalSteps, haltingSteps, rebuildingSteps } from './restore/steps.ts';
import { withSchedule } from './schedule/index.ts';
import { Session } from './session.ts';
import { specInForce } from './spec-in-force.ts';
import { explaining } from './steps/explain.ts';

const SNAPSHOT = 'restore-snapshot.db';

export interface RestoreRequest {
  readonly name: string;
  /** An absolute path or an s3:// URL. By default the backup of an unfinished restore, or else the spec's place. */
  readonly from?: string | undefined;
  /** Besides the one in the state. */
  readonly keys?: readonly AgeKey[] | undefined;
  /** Lists the machines to restore onto. */
  readonly spec?: LoadedSpec | undefined;
  /** Names or addresses of machines that are gone for good or powered off. */
  readonly gone?: readonly string[] | undefined;
  /** The same for every machine that does not answer. */
  readonly abandonUnreachable?: boolean | undefined;
}

export interface RestoreResult {
  readonly name: string;
  readonly version: string;
  readonly backup: { readonly location: string; readonly createdAt: string };
  readonly changes: readonly Change[];
  /** Where the data that was replaced is. */
  readonly kept: readonly { readonly machine: string; readonly path: string }[];
  readonly proof: Proof;
  readonly endpoint: string;
  readonly kubeconfigPath: string;
  readonly durationMs: number;
}

interface Run {
  /** The machines that the user has named as gone, in this attempt and earlier ones. */
  readonly gone: readonly string[];
  readonly lock: Lock<ClusterRecord>;
  readonly stored: Stored<ClusterRecord> | undefined;
  readonly backup: Fetched;
}

const step = <T>(context: Context, name: string, title: string, run: (task: Task) => Promise<T>): Promise<T> =>
  asStep(
    context,
    { id: title.replaceAll(' ', '-'), title, subject: clusterSubject(name), timeoutMs: 120 * MINUTE },
    run,
  );

function changesFor({ record, name }: Session, { machines, fates, seen }: Checked, { backup }: Run): Change[] {
  const isOurs = (machine: MachineRecord): boolean =>
    seen.facts.get(machine.name)?.stamps.cluster === record.id || (machine.host === undefined && !!machine.identity);
  const made = `the backup of ${backup.description.createdAt} (Kubernetes ${record.version})`;
  return [
    ...[...fates].flatMap(([machine, fate]) =>
      fate === 'kept' || fate === 'renewed'
        ? []
        : change(
            'remove',
            machineSubject(machine.name),
            fate === 'lost' ? 'it no longer exists' : 'go on without it',
            'outage',
          ),
    ),
    ...machines.map((machine) => {
      const subject = machineSubject(machine.name);
      if (!isOurs(machine)) return change('create', subject, describeRole(machine));
      return machine.role === 'worker'
        ? change('join', subject, 'restart its kubelet', 'restart')
        : change('configure', subject, 'stop its servers, put their data aside, and start them anew', 'outage');
    }),
    change('update', clusterSubject(name), `replace all its objects with those of ${made}`, 'data-loss'),
  ];
}

/** From here on the state says that a restore is under way, and every older copy of it is stale. */
async function begin(session: Session, { fates }: Checked, { gone, lock, stored, backup }: Run): Promise<Attempt> {
  const { record, context } = session;
  const time = new Date();
  // It has the encryption keys of the data that is put aside.
  if (stored && !stored.value.restore)
    await lock.publish(`before-restore-${time.getTime()}.json`, encode(RECORD_FORMAT, stored.value));
  const silent = [...fates].flatMap(([machine, fate]) => (fate === 'abandoned' ? [machine.host ?? machine.name] : []));
  record.restore = { from: backup.location, gone: [...new Set([...gone, ...silent])] };
  // The machines that do not answer may have counted further than any that do. None has counted as fast as the clock.
  record.generation = Math.max(record.generation + 1, Math.floor(time.getTime() / 1000));
  if (expiryOf(record.pki.admin) < time.getTime() + 30 * DAY_MS) record.pki.admin = await issueAdmin(record.pki.ca);
  await claimCluster(session, context.signal, {
    store: () => session.persist(lock, stored?.revision),
    takeOver: 'idle',
  });
  await publishBackupKey(record, lock);
  const backedUp = {
    nodes: backup.record.machines.map(({ name }) => name),
    endpoint: backup.record.infrastructure?.endpoint,
  };
  const floats = [record, backup.record, stored?.value].some((each) => each && floatingAddress(specInForce(each)));
  const snapshotPath = lock.pathOf(SNAPSHOT);
  const isManager = await holdsClusters(snapshotPath);
  return { time, generation: record.generation, snapshotPath, isManager, backedUp, floats, kept: [] };
}

/** What the provider made and the cluster went on without stays on record, for `apply` to remove with the user's consent. */
function finishStep(session: Session, { fates }: Checked): Step {
  const leaving = { reason: 'the cluster was restored without it', final: true };
  const former = [...fates]
    .filter(([machine, fate]) => machine.host === undefined && (fate === 'abandoned' || fate === 'dismissed'))
    .map(([machine]): MachineRecord => ({ ...machine, leaving, condemned: 'named' }));
  return {
    id: 'finish',
    title: 'recording the restore',
    subject: clusterSubject(session.name),
    run: () =>
      session.update((record) =>
        Object.assign(record, { machines: [...record.machines, ...former], restore: undefined }),
      ),
  };
}

/** New control planes need the timer for backups. The cluster is restored by now, so what fails here only warns. */
async function resumeSchedule(session: Session, { facts }: Observation): Promise<void> {
  const { context, name } = session;
  try {
    const { findings, steps } = await withSchedule(session, facts, [], context.signal);
    refuseOnErrors(findings);
    for (const finding of findings) context.emit({ type: 'finding', finding });
    await runSteps(steps, context);
  } catch (error) {
    context.signal.throwIfAborted();
    const finding = findingOf(error);
    const fix = `${finding.fix} Scheduled backups resume only after \`slipway apply ${name}\`.`;
    context.emit({ type: 'finding', finding: { ...finding, severity: 'warning', fix } });
  }
}

async function carryOutRestore(
  session: Session,
  checked: Checked,
  run: Run,
): Promise<Pick<RestoreResult, 'proof' | 'kept'>> {
  const { context, record, provider, name } = session;
  const look = (): Promise<Observation> => {
    session.forgetFacts();
    return step(context, name, 'looking at the machines', ({ signal }) => observe(session, signal));
  };
  // Whatever has to be downloaded is here before anything is stopped.
  await step(context, name, `getting Kubernetes ${record.version}`, async (task) => {
    await provider.prepareImage?.(task);
    for (const architecture of checked.architectures) await session.release(architecture, task);
  });
  const attempt = await begin(session, checked, run);
  await runSteps(dismissalSteps(session, checked.fates, attempt), context);
  await session.update(() => (record.machines = checked.machines));
  await runSteps(haltingSteps(session, await look(), attempt), context);
  const seen = await look();
  const steps = rebuildingSteps(session, seen, attempt);
  const all = [...steps, after(steps, finishStep(session, checked))];
  const proof = await explaining({ session }, { ...context, lock: run.lock }, () => converge(session, all));
  await resumeSchedule(session, record.cluster.spec.backups?.schedule ? await look() : seen);
  return { proof, kept: attempt.kept };
}

async function restoreLocked(
  outer: Context,
  lock: Lock<ClusterRecord>,
  request: RestoreRequest,
): Promise<Omit<RestoreResult, 'durationMs'>> {
  const { name, spec } = request;
  const stored = await outer.store.read(name);
  const known = stored?.value;
  const file = spec && { ...(await attachFiles(spec)), locate: spec.locate };
  const context = known ? await contextFor(outer, { ...known, ...(file && { cluster: file.cluster }) }, spec) : outer;
  const [named, newest] = [request.from ?? known?.restore?.from, file ?? known];
  const from = named ?? placeInSpec(newest);
  if (from === undefined) {
    const fix = 'Add --from with a file, a directory or s3://BUCKET/PREFIX.';
    throw new SlipwayError('No backup was named.', { code: 'BACKUP_PLACE_NEEDED', fix, badInput: true });
  }
  if (named === undefined && newest)
    for (const finding of ofScheduledPlace(newest)) context.emit({ type: 'finding', finding });
  const { recipient = '', identity } = known?.backupKey ?? {};
  const keys = [...(request.keys ?? []), ...(identity ? [{ recipient, identity }] : [])];
  const wanted = { name, stored: known, keys, snapshotPath: lock.pathOf(SNAPSHOT) };
  const backup = await step(context, name, 'reading the backup', ({ signal }) =>
    atPlace(from, newest, context, (place) => fetchBackup(place, wanted, signal)),
  );
  const restored = restoredRecord({ backedUp: backup.record, stored: known, file, keys });
  refuseOnErrors(restored.findings);

  return Session.over(await contextFor(outer, restored.record, spec), restored.record, async (session) => {
    const { record } = session;
    const machines = [...backup.record.machines, ...record.machines];
    const earlier = record.restore?.gone ?? [];
    const gone = [...earlier, ...inFull(request.gone ?? [], name, [...earlier, ...machines.map((each) => each.name)])];
    const basis = {
      restored,
      isStored: stored !== undefined,
      declared: { gone, all: request.abandonUnreachable ?? false },
      known: machines,
      snapshotBytes: backup.snapshot.size,
    };
    const checked = await step(context, name, 'checking', (task) => checkRestore(session, basis, task));
    const findings = [...restored.findings, ...checked.findings];
    refuseOnErrors(findings);
    for (const finding of findings) context.emit({ type: 'finding', finding });
    const run = { gone, lock, stored, backup };
    const changes = changesFor(session, checked, run);
    await requireConsent(session, changes);
    return {
      name,
      version: record.version,
      backup: { location: backup.location, createdAt: backup.description.createdAt },
      changes,
      ...(await carryOutRestore(session, checked, run)),
      endpoint: serverOf(record),
      kubeconfigPath: await lock.publish('kubeconfig', kubeconfigOf(record)),
    };
  });
}

/** Brings a cluster back to what a backup holds, on whichever of its machines are left and on new ones; and proves it. */
export async function restore(outer: Context, request: RestoreRequest): Promise<RestoreResult> {
  const started = Date.now();
  const { name, spec } = request;
  if (spec) await nameFor(outer, { name, spec });
  refuseOnErrors(await obstaclesOf(outer, { spec }));
  return withLock(outer, name, 'restore', async (context, lock) => {
    try {
      return { ...(await restoreLocked(context, lock, request)), durationMs: Date.now() - started };
    } finally {
      await rm(lock.pathOf(SNAPSHOT), { force: true });
    }
  });
}
