import { findingOf, SlipwayError } from '../model/error.ts';
import { clusterSubject, type Finding, isError } from '../model/finding.ts';
import { isEstablished } from '../operations/roster.ts';
import type { ClusterRecord } from '../state/record.ts';
import { secretName } from '../state/secrets-object.ts';
import { ANNOTATIONS, clustersPath } from '../state/secrets-resource.ts';
import { attempt, isBusy, type Pass } from './pass.ts';
import { remove, setFinalizer } from './removal.ts';
import { checking, inTenancy, type Tenancy } from './tenancy.ts';
import { keepUp } from './upkeep.ts';

const BUSY_MS = 2000;
const LAST_LOOK_MS = 5000;
const UNWELL_MS = 10_000;

const errorsOf = (error: unknown): readonly Finding[] =>
  error instanceof SlipwayError ? error.findings.filter(isError) : [findingOf(error)];

function refuseOtherState(name: string, id: string, record: ClusterRecord | undefined): void {
  if (id === record?.id) return;
  const what = record ? 'holds the state of another cluster' : 'is missing';
  throw new SlipwayError(`The Secret ${secretName('state', name)} ${what}, so nothing is done.`, {
    code: 'STATE_MISSING',
    subject: clusterSubject(name),
    fix: `Put the Secret back. If this cluster is gone for good, remove the annotation ${ANNOTATIONS.id}.`,
  });
}

/** A move or a deletion may take the state away before an operation has the lock, and `apply` would then start anew. */
function tiedTo(tenancy: Tenancy, name: string, id: string): Tenancy {
  const check = (record?: ClusterRecord): void => refuseOtherState(name, id, record);
  const { context, byStored } = tenancy;
  return { ...tenancy, context: checking(context, name, check), byStored: checking(byStored, name, check) };
}

/** Reads the state, and ties the resource to it, so that a lost state never gives way to a new, empty cluster. */
async function recordOf({ api, resource, signal }: Pass, { context }: Tenancy): Promise<ClusterRecord | undefined> {
  const { name, namespace, uid, annotations } = resource.metadata;
  const record = (await context.store.read(name))?.value;
  const id = annotations?.[ANNOTATIONS.id];
  if (id === undefined && record) {
    const metadata = { uid, annotations: { [ANNOTATIONS.id]: record.id } };
    await api.patch(clustersPath(namespace, name), { metadata }, 'merge', signal);
  }
  if (id !== undefined) refuseOtherState(name, id, record);
  return record;
}

/** Returns what is wrong with a cluster that is as its resource asks. Throws if it could not be made so. */
async function converge(pass: Pass, given: Tenancy): Promise<readonly Finding[]> {
  const { resource, report, operations, signal } = pass;
  const before = await recordOf(pass, given);
  const tenancy = before ? tiedTo(given, resource.metadata.name, before.id) : given;
  const { context, fingerprint } = tenancy;
  const exists = before !== undefined && isEstablished(before);
  if (!exists || report.status.appliedFingerprint !== fingerprint) {
    try {
      await attempt(pass, 'apply', fingerprint, async () => {
        // From here on the stored spec may be this one, even if the edit is taken back.
        report.note({ appliedFingerprint: '' });
        await report.working(exists ? 'Updating' : 'Creating', `Applying generation ${resource.metadata.generation}.`);
        await operations.apply(context, { spec: await tenancy.spec(), ...tenancy.flags(), keepsReplacements: true });
      });
    } catch (error) {
      if (signal.aborted || isBusy(error) || !exists) throw error;
      await report.trouble('Failed', errorsOf(error));
      await keepUp(pass, tenancy, false).catch((other: unknown) => signal.aborted || report.warn(findingOf(other)));
      throw error;
    } finally {
      // The next pass makes up for a failure here.
      if (!before)
        await recordOf({ ...pass, signal: AbortSignal.timeout(LAST_LOOK_MS) }, tenancy).catch(() => undefined);
    }
  }
  report.note({ appliedFingerprint: fingerprint, appliedGeneration: resource.metadata.generation ?? 0 });
  return keepUp(pass, tenancy, true);
}

/** Does what one resource calls for now, and says in how many milliseconds to come back, if at all. */
export async function reconcile(pass: Pass): Promise<number | undefined> {
  const { resource, report, memory, signal, intervalMs } = pass;
  const { deletionTimestamp, annotations } = resource.metadata;
  const pause = annotations?.[ANNOTATIONS.paused];
  try {
    if (deletionTimestamp) return void (await remove(pass));
    if (pause !== undefined) {
      // A machine may recover unseen, so its time counts anew after the pause.
      memory.failingSince = new Map();
      return void (await report.paused(`Paused: ${pause || 'no reason is given'}`));
    }
    const troubles = await inTenancy(pass, resource, { signal, emit: report.emit }, async (tenancy) =>
      (await setFinalizer(pass, true)) ? converge(pass, tenancy) : undefined,
    );
    if (!troubles) return undefined;
    await (troubles.length > 0 ? report.trouble('Degraded', troubles) : report.ready());
    return intervalMs;
  } catch (error) {
    if (signal.aborted) return undefined;
    if (isBusy(error)) {
      report.note({ message: findingOf(error).message.replace(/\. .*/, '.') });
      await report.flush();
      return BUSY_MS;
    }
    await report.trouble(deletionTimestamp ? 'Deleting' : 'Failed', errorsOf(error));
    return report.status.version ? intervalMs : Math.min(UNWELL_MS, intervalMs);
  }
}
