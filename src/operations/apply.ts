import { runSteps } from '../engine/run.ts';
import type { Step } from '../engine/step.ts';
import { DAY_MS, expiryOf, issueAdmin } from '../kubeadm/pki.ts';
import { refuseOnErrors } from '../model/error.ts';
import { clusterSubject } from '../model/finding.ts';
import type { Change, Proof } from '../model/results.ts';
import { findRelease, hostArchitecture } from '../release/index.ts';
import { unfinishedMove } from '../state/errors.ts';
import type { ClusterRecord } from '../state/record.ts';
import { obstaclesOf } from './admission.ts';
import { type Context, contextFor } from './context.ts';
import { desiredRecord, nameFor, type Request } from './desired.ts';
import { advanceGeneration, claimCluster, guarded, refuseIfHeld } from './generation.ts';
import { kubeconfigOf, serverOf } from './kubeconfig.ts';
import { withLock } from './lookup.ts';
import { changesOf, checkAndPlan, requireConsent } from './plan.ts';
import type { Orders } from './planner/index.ts';
import { proveCluster, refuseUnproven } from './proof.ts';
import { releaseRequest } from './release-request.ts';
import { isEstablished, isSettled, nodesOf } from './roster.ts';
import { refuseOtherChanges, refuseStaleState } from './saved-plan.ts';
import { Session } from './session.ts';
import { explained, explaining } from './steps/explain.ts';
import { whileApproving } from './steps/serving.ts';

const PROOF_PATIENCE_MS = 180_000;
/** With nothing changed there is nothing to wait for, beyond a leader's election. */
const UNCHANGED_PATIENCE_MS = 45_000;

export interface Applied {
  readonly name: string;
  readonly version: string;
  /** This run took the cluster to its first proof. */
  readonly created: boolean;
  readonly changes: readonly Change[];
  readonly proof: Proof;
  readonly endpoint: string;
  readonly kubeconfigPath: string;
  /** The release's own kubectl, while the release is cached. */
  readonly kubectlPath?: string;
  readonly durationMs: number;
}

/** The nodes that were changed or never proven, and one peer; with none of those, two. */
function nodesToProve({ record }: Session, steps: readonly Step[]): string[] {
  const touched = new Set(steps.map(({ subject }) => subject.name));
  const nodes = nodesOf(record).filter(isSettled);
  const changed = nodes.filter(({ name, proven }) => !proven || touched.has(name));
  const peers = nodes.filter((node) => !changed.includes(node)).slice(0, changed.length > 0 ? 1 : 2);
  return [...changed, ...peers].map(({ name }) => name);
}

/** Runs the steps and then the proof. Only a proof that passes makes the cluster count as created. */
export async function converge(session: Session, steps: readonly Step[]): Promise<Proof> {
  const { context, record } = session;
  let proof: Proof = { ok: false, checks: [], warnings: [] };
  const proving: Step = {
    id: 'proof',
    title: 'proving that it works',
    subject: clusterSubject(session.name),
    needs: steps.map(({ id }) => id),
    async run(task) {
      const patienceMs = steps.length > 0 ? PROOF_PATIENCE_MS : UNCHANGED_PATIENCE_MS;
      const only = nodesToProve(session, steps);
      const prove = (): Promise<Proof> => proveCluster(session, { patienceMs, only }, task);
      proof = await (steps.length > 0 ? whileApproving(session, only, prove) : prove());
      refuseUnproven(session.name, proof);
    },
  };
  const recording: Step = {
    ...proving,
    id: 'generation',
    title: 'recording the change',
    timeoutMs: 60_000,
    run: ({ signal }) => advanceGeneration(session, signal),
  };
  // A run that was cut short after its last change has left newcomers that may know of no generation.
  const records = steps.length > 0 || record.machines.some((machine) => isSettled(machine) && !machine.proven);
  await runSteps(
    [...guarded(session, steps), proving, ...(records ? [recording] : [])],
    explained({ session }, context),
  );
  for (const finding of proof.warnings) context.emit({ type: 'finding', finding });
  await session.update(() => {
    record.phase = 'created';
    for (const machine of record.machines.filter(isSettled)) machine.proven = true;
  });
  return proof;
}

export interface Application {
  /** What others are told of the lock. */
  readonly operation: string;
  readonly request: Request;
  /** May mark machines in the record. Returns what the planner is to do. */
  order(record: ClusterRecord): Orders;
}

/** Checks, plans, asks, acts and proves, under the cluster's lock. */
export function carryOut(outer: Context, name: string, { operation, request, order }: Application): Promise<Applied> {
  const started = Date.now();
  return withLock(outer, name, operation, async (context, lock) => {
    const stored = await context.store.read(name);
    if (stored?.value.handover) throw unfinishedMove(name, stored.value.handover);
    refuseStaleState(request.savedPlan, stored);
    const { record, findings: ofSpec, changes: edits } = await desiredRecord(context, request, stored?.value);
    refuseOnErrors(ofSpec);
    const orders = order(record);
    return Session.over(await contextFor(context, record, request.spec), record, async (session) => {
      if (!stored)
        context.emit({
          type: 'note',
          message: `Creating "${name}": Kubernetes ${record.version} from the ${record.releaseSource} release.`,
        });
      const { findings, steps } = await checkAndPlan(session, stored !== undefined, request, orders);
      await refuseIfHeld(session);
      refuseOnErrors([...findings, ...ofSpec]);
      for (const finding of [...ofSpec, ...findings]) context.emit({ type: 'finding', finding });

      const changes = [...edits, ...changesOf(steps)];
      refuseOtherChanges(request.savedPlan, record, changes);
      await requireConsent(session, changes);
      const created = !isEstablished(record);
      if (expiryOf(record.pki.admin) < Date.now() + 30 * DAY_MS) record.pki.admin = await issueAdmin(record.pki.ca);
      const store = (): Promise<void> => session.persist(lock, stored?.revision);
      await (steps.length > 0 ? claimCluster(session, context.signal, { store }) : store());
      const proof = await explaining({ session }, { ...session.context, lock }, () => converge(session, steps));

      const release = await findRelease(context, { ...releaseRequest(record, hostArchitecture()), nodeBase: false });
      return {
        name,
        version: record.version,
        created,
        changes: [...changes, ...session.laterChanges],
        proof,
        endpoint: serverOf(record),
        kubeconfigPath: await lock.publish('kubeconfig', kubeconfigOf(record)),
        kubectlPath: release?.tools.kubectl.path,
        durationMs: Date.now() - started,
      };
    });
  });
}

/** Creates the cluster, resumes its creation, or brings it in line with its spec; and proves that it works. */
export async function apply(context: Context, request: Request = {}): Promise<Applied> {
  refuseOnErrors(await obstaclesOf(context, request));
  const application = { operation: 'apply', request, order: () => ({ changes: true }) };
  return carryOut(context, await nameFor(context, request), application);
}
