import { randomUUID } from 'node:crypto';
import type { Step } from '../engine/step.ts';
import { readKeeper } from '../node/lease.ts';
import type { MachineRecord } from '../state/record.ts';
import { within } from '../util/deadline.ts';
import { Claim, type ClaimOptions, isSilence } from './claim.ts';
import { heldError } from './ownership.ts';
import { controlPlanesOf } from './roster.ts';
import type { Session } from './session.ts';

export { heldError, staleState } from './ownership.ts';

const LOOK_MS = 10_000;

const claims = new WeakMap<Session, Claim>();

/** One that is being wiped must not be written to. */
const keepersOf = ({ record }: Session): MachineRecord[] =>
  controlPlanesOf(record).filter(({ leaving }) => !leaving?.final);

const runningKeepersOf = (session: Session): MachineRecord[] =>
  keepersOf(session).filter((machine) => session.outage(machine) === undefined);

function claimOf(session: Session): Claim {
  const known = claims.get(session);
  if (known) return known;
  const { context, record } = session;
  const claim = new Claim({
    record,
    store: context.store.location,
    ...(context.locked ?? { operation: 'a command', copy: randomUUID() }),
    keepers: () => ({
      hosts: runningKeepersOf(session).map((machine) => session.host(machine)),
      unseen: keepersOf(session).filter((machine) => session.machine(machine)?.state === 'unreachable').length,
    }),
    update: (change) => session.update(change),
    warn: (finding) => context.emit({ type: 'finding', finding }),
    lose: (reason) => session.abort(reason),
  });
  claims.set(session, claim);
  session.atEnd(() => claim.release());
  return claim;
}

/**
 * For before a command's first change, once the machines have been observed. It takes the lock on the control planes
 * and keeps it until the session ends, or refuses if another copy of the state holds it or has acted.
 */
export const claimCluster = (session: Session, signal: AbortSignal, options?: ClaimOptions): Promise<void> =>
  claimOf(session).hold(signal, options);

/** For just before a disruptive act. */
export const confirmGeneration = (session: Session, signal: AbortSignal): Promise<void> =>
  claimCluster(session, signal);

/** For after a command's last change. */
export const advanceGeneration = (session: Session, signal: AbortSignal): Promise<void> =>
  claimOf(session).advance(signal);

/** For a command that takes the control planes away. The other copies of the state are shut out, and no lease stays. */
export async function claimAndLeave(session: Session, signal: AbortSignal): Promise<void> {
  await claimCluster(session, signal).catch((error: unknown) => {
    // A machine too broken to answer must not keep its cluster from being stopped or deleted.
    if (signal.aborted || !isSilence(error)) throw error;
  });
  await claimOf(session).release();
}

/** The same steps, of which each that disrupts first makes sure of the lock. */
export const guarded = (session: Session, steps: readonly Step[]): Step[] =>
  steps.map((step) => ({
    ...step,
    async run(task) {
      if (step.change && step.change.disruption !== 'none') await confirmGeneration(session, task.signal);
      const more = await step.run(task);
      return more ? guarded(session, more) : undefined;
    },
  }));

/** Refuses while another copy of the state holds the cluster. Unless the facts show a lease, no machine is asked. */
export async function refuseIfHeld(session: Session): Promise<void> {
  const { context, record } = session;
  const signal = within(context.signal, LOOK_MS);
  const leases = await Promise.all(
    runningKeepersOf(session).map(async (machine) => {
      // Only facts that were gathered before are wanted: a machine that hung then is not waited for again.
      const { stamps } = (await session.facts(machine, AbortSignal.abort()).catch(() => undefined)) ?? {};
      if (stamps?.cluster !== record.id || stamps.lease === undefined) return undefined;
      return (await readKeeper(session.host(machine), signal).catch(() => undefined))?.lease;
    }),
  );
  const lease = leases.find((each) => each && each.copy !== context.locked?.copy);
  if (lease) throw heldError(session.name, lease);
}
