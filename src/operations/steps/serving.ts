import { setTimeout as sleep } from 'node:timers/promises';
import {
  approve,
  isPending,
  type KnownMachine,
  listServingRequests,
  objectionTo,
  requesterOf,
  servingRequestsOf,
} from '../../kubeadm/serving-requests.ts';
import { SlipwayError } from '../../model/error.ts';
import { machineSubject } from '../../model/finding.ts';
import { awaitsCloudController } from '../../spec/groups.ts';
import type { MachineRecord } from '../../state/record.ts';
import { isAddress } from '../../util/cidr.ts';
import { within } from '../../util/deadline.ts';
import type { Session } from '../session.ts';

const LOOK_EVERY_MS = 4000;

/** A cloud controller also gives a host the floating address that it is dialled at. No kubelet may claim the API's. */
export function knownAs(
  { record }: Session,
  { name, host, addresses = [], aliases = [] }: MachineRecord,
): KnownMachine {
  const { spec } = record.cluster;
  const isOwn = host !== undefined && isAddress(host) && ![spec.endpoint?.host, ...addresses].includes(host);
  return { name, addresses, aliases: isOwn && awaitsCloudController(spec) ? [...aliases, host] : aliases };
}

/** Approves the machine's pending requests for a serving certificate. Returns whether it has asked at all. */
export async function approveServing(session: Session, machine: MachineRecord, signal: AbortSignal): Promise<boolean> {
  const api = await session.clients.endpoint();
  const requests = await servingRequestsOf(api, machine.name, signal);
  const known = knownAs(session, machine);
  const judged = requests.map((request) => ({ request, objection: objectionTo(request, known) }));
  for (const { request, objection } of judged)
    if (!objection && isPending(request)) await approve(api, request, signal);
  const [refused] = judged;
  if (!refused || judged.some(({ objection }) => !objection)) return refused !== undefined;
  throw new SlipwayError(
    `The request of ${machine.name} for a serving certificate was not approved: ${refused.objection}.`,
    {
      code: 'SERVING_CERTIFICATE_REFUSED',
      subject: machineSubject(machine.name),
      fix: `Find out what made it, then run \`kubectl delete csr ${refused.request.metadata.name}\` and repeat the command.`,
    },
  );
}

async function approveLate(session: Session, names: readonly string[], signal: AbortSignal): Promise<void> {
  const requests = await listServingRequests(await session.clients.endpoint(), signal);
  const asking = new Set(requests.filter(isPending).map(requesterOf));
  const machines = session.record.machines.filter(({ name }) => asking.has(name) && names.includes(name));
  await Promise.allSettled(machines.map((machine) => approveServing(session, machine, signal)));
}

/**
 * A kubelet that restarts before it has fetched its certificate asks again with a new key, which may be after its first
 * request was approved. What cannot be approved here shows in the proof.
 */
export async function whileApproving<T>(
  session: Session,
  names: readonly string[],
  work: () => Promise<T>,
): Promise<T> {
  const over = new AbortController();
  const { signal } = over;
  const approving = async (): Promise<void> => {
    while (await sleep(LOOK_EVERY_MS, true, { signal }).catch(() => false)) {
      await approveLate(session, names, within(signal, 10_000)).catch(() => undefined);
    }
  };
  const [result] = await Promise.all([work().finally(() => over.abort()), approving()]);
  return result;
}
