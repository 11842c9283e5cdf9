import { amend } from '../../engine/execution.ts';
import type { Task } from '../../engine/step.ts';
import { codeOf, SlipwayError } from '../../model/error.ts';
import { machineSubject } from '../../model/finding.ts';
import { within } from '../../util/deadline.ts';
import { fingerprint } from '../../util/fingerprint.ts';
import type { MachineRequest } from '../provider.ts';
import type { Bmc } from './bmc/bmc.ts';
import type { DiskImage, Job } from './boot/index.ts';
import type { Claim } from './claims.ts';
import type { Server } from './inventory.ts';
import { verifiedBmc } from './power.ts';
import { networkOf, seedFor } from './seed.ts';
import type { Site } from './site.ts';

const TIDYING_MS = 20_000;

export const imageOf = ({ group: { machine } }: MachineRequest): DiskImage => ({
  url: machine.image ?? '',
  checksum: machine.imageChecksum,
});

/** Changes with any edit that makes an installation useless. */
export const recipeOf = (request: MachineRequest, server: Server): string =>
  fingerprint([imageOf(request), server.disk, networkOf(server)]);

/** For a machine whose installer may still be at work, or may have stopped: an ISO left in could be booted again. */
async function tidy(bmc: Bmc | undefined): Promise<void> {
  const task = { signal: within(new AbortController().signal, TIDYING_MS), progress: () => undefined };
  await bmc?.ejectMedia?.(task).catch(() => undefined);
}

/** Starts the server into the installer, and follows the job to its end. */
async function runJob(site: Site, bmc: Bmc | undefined, job: Job, task: Task): Promise<void> {
  const { name, mac } = job.server;
  // First, or a machine that is looping through its boot devices would spend the token and then lose its power.
  await bmc?.setPower('off', task);
  const armed = await (await site.boot()).arm({ ...job, byHand: !bmc }, task);
  try {
    if (bmc) {
      if (armed.isoUrl) await bmc.insertMedia?.(armed.isoUrl, task);
      await bmc.bootOnce(armed.isoUrl ? 'cd' : 'pxe', task);
      await bmc.setPower('on', task);
    } else site.context.notify(`Start or restart ${name} now, and let it boot from the network (${mac}).`);
    await armed.done(task);
  } finally {
    armed.disarm();
    if (armed.isoUrl) await tidy(bmc);
  }
}

/** Erases the server's disk. When this returns, it is restarting into the new system. */
export async function install(
  site: Site,
  held: Claim,
  request: MachineRequest,
  userData: string,
  task: Task,
): Promise<Claim> {
  let claim = held;
  const { server } = claim;
  const bmc = await verifiedBmc(site, claim, task.signal);
  const finish: Job['finish'] = async (outcome) => {
    if (!server.address && !outcome.address) {
      throw new SlipwayError(`${server.name} was installed, but its address is not known.`, {
        code: 'ADDRESS_UNKNOWN',
        subject: machineSubject(server.name),
        fix: 'Give it an address in the inventory.',
      });
    }
    if (site.spec.boot?.method === 'iso') await bmc?.ejectMedia?.(task);
    // Some firmware takes no choice while it runs. The boot service then sends the machine on to its disk.
    await bmc?.bootOnce('disk', { ...task, signal: within(task.signal, TIDYING_MS) }).catch(() => undefined);
    claim = await site.claims.save({ ...claim, installed: { ...outcome, recipe: recipeOf(request, server) } });
  };
  const seed = seedFor(claim, userData);
  await runJob(
    site,
    bmc,
    { kind: 'install', server, image: imageOf(request), seed, expect: { uuid: claim.uuid }, finish },
    task,
  );
  return claim;
}

/**
 * How the disk that was installed on is found again. A name such as /dev/sda can move to a disk with data, so where
 * nothing else is known there is no selector, and only a server with a single disk is wiped.
 */
export function installedDisk({ server: { disk }, installed }: Claim): string | undefined {
  if (installed?.diskSerial) return `serial:${installed.diskSerial}`;
  if (installed?.diskWwn) return `wwn:${installed.diskWwn}`;
  return /^\/dev\/\w+$/.test(disk ?? '') ? undefined : disk;
}

/** Fills the disk that was installed on with zeros. */
export async function wipe(site: Site, claim: Claim, task: Task): Promise<void> {
  const { uuid, serial, diskSerial } = claim.installed ?? {};
  const server = { ...((await site.entryOf(claim)) ?? claim.server), disk: installedDisk(claim) };
  const bmc = await verifiedBmc(site, claim, task.signal);
  try {
    await runJob(site, bmc, { kind: 'wipe', server, expect: { uuid, serial, diskSerial } }, task);
  } catch (error) {
    if (codeOf(error) !== 'DISK_AMBIGUOUS') throw error;
    const fix =
      'Its disk has no serial number or WWN of its own. Repeat the command without --wipe, and erase it yourself.';
    throw amend(error as SlipwayError, { fix });
  }
}
