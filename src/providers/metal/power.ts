import type { Task } from '../../engine/step.ts';
import { waitUntil } from '../../engine/wait.ts';
import type { Host } from '../../host/host.ts';
import { SlipwayError } from '../../model/error.ts';
import { machineSubject } from '../../model/finding.ts';
import { within } from '../../util/deadline.ts';
import type { Bmc } from './bmc/bmc.ts';
import { reachesPower } from './bmc/power.ts';
import type { Claim } from './claims.ts';
import { answers, type Site, SSH_PORT } from './site.ts';

const SHUTDOWN_MS = 180_000;
const ASKING_MS = 10_000;

export const addressOf = ({ server, installed }: Claim): string | undefined => server.address ?? installed?.address;

/** The server's BMC, unless its address has come to lead to another machine. Asked before the power is cut. */
export async function verifiedBmc(site: Site, claim: Claim, signal: AbortSignal): Promise<Bmc | undefined> {
  const bmc = await site.bmcOf(claim, signal);
  const { uuid } = (await bmc?.inspect(signal)) ?? {};
  if (!uuid || !claim.uuid || uuid === claim.uuid) return bmc;
  throw new SlipwayError(`The BMC that the inventory gives for ${claim.server.name} is that of another machine.`, {
    code: 'BMC_MISMATCH',
    subject: machineSubject(claim.machine),
    evidence: [{ source: 'Redfish', text: `The system's UUID is ${uuid}, and was ${claim.uuid}.` }],
    fix: "Correct the BMC's address. If the board was exchanged, list the machine without a BMC until it is replaced.",
  });
}

/** A BMC that does not answer must not make a cluster unusable, so without one the last known state counts. */
export async function isRunning(site: Site, claim: Claim, outer: AbortSignal): Promise<boolean> {
  if (!claim.installed) return false;
  if (await answers(addressOf(claim), SSH_PORT, outer)) return true;
  const signal = within(outer, ASKING_MS);
  const ask = async (): Promise<string | undefined> => (await site.bmcOf(claim, signal))?.power(signal);
  const power = await ask().catch(() => outer.throwIfAborted());
  return power ? power === 'on' : !claim.isOff;
}

export async function powerOn(site: Site, claim: Claim, task: Task): Promise<void> {
  if (!(await isRunning(site, claim, task.signal))) {
    const bmc = await site.bmcOf(claim, task.signal);
    if (bmc) await bmc.setPower('on', task);
    else site.context.notify(`Power ${claim.server.name} on now.`);
  }
  if (claim.isOff) await site.claims.save({ ...claim, isOff: false });
}

/** Has the system power itself off. Returns whether it took the order. */
export async function powerOffFromWithin(host: Host | undefined, { signal }: Task): Promise<boolean> {
  // The delay lets the answer get out.
  const order = ['systemd-run', '--on-active=1', '--timer-property=AccuracySec=100ms', 'systemctl', 'poweroff'];
  const output = await host?.exec(order, { signal: within(signal, ASKING_MS) }).catch(() => signal.throwIfAborted());
  return output?.exitCode === 0;
}

/** Shuts the system down, and cuts the power if it does not go. */
export async function shutDown(site: Site, claim: Claim, host: Host | undefined, task: Task): Promise<void> {
  const { name } = claim.server;
  const bmc = await verifiedBmc(site, claim, task.signal);
  if (bmc && (await bmc.power(task.signal)) === 'on') {
    const isAsked = await bmc.shutDown(task).then(
      () => true,
      () => powerOffFromWithin(host, task),
    );
    if (!isAsked || !(await reachesPower(bmc, 'off', SHUTDOWN_MS, task))) await bmc.setPower('off', task);
  } else if (!bmc) {
    if (!(await powerOffFromWithin(host, task))) site.context.notify(`Shut ${name} down now.`);
    await waitUntil(task, async () =>
      (await answers(addressOf(claim), SSH_PORT, task.signal)) ? `waiting for ${name} to go off` : undefined,
    );
  }
  await site.claims.save({ ...claim, isOff: true });
}
