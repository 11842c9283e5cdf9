import { randomUUID } from 'node:crypto';
import type { Task } from '../../engine/step.ts';
import type { Host } from '../../host/host.ts';
import { codeOf, isTransient, SlipwayError } from '../../model/error.ts';
import { machineSubject } from '../../model/finding.ts';
import { resetNode } from '../../node/reset.ts';
import { within } from '../../util/deadline.ts';
import type { MachineRequest, Removal } from '../provider.ts';
import { type Claim, clusterIdIn, isClaimOn } from './claims.ts';
import { wipe } from './install.ts';
import type { Server } from './inventory.ts';
import { powerOffFromWithin, verifiedBmc } from './power.ts';
import type { Site } from './site.ts';
import { holderAmong } from './survey.ts';

const RESET_MS = 120_000;
/** All zeros or all ones is what a board says that has none. */
const isRealUuid = (uuid: string): boolean => !/^([-0]+|[-f]+)$/.test(uuid);

export const taken = (name: string, why: string): SlipwayError =>
  new SlipwayError(`${name} ${why}, so it was not touched.`, {
    code: 'HARDWARE_TAKEN',
    subject: machineSubject(name),
    fix: 'Repeat the command, which plans with the machines that are free now.',
  });

/**
 * Takes a server for a machine, or takes it anew as the inventory has it now. The claim is stored first and the others'
 * are read afterwards, so of two clusters that reach for one server at once, at least one sees the other and lets go.
 */
export async function take(site: Site, request: MachineRequest, server: Server, task: Task): Promise<Claim> {
  const { claims, context } = site;
  const earlier = claims.of(request);
  const others = claims.all().filter(({ id }) => id !== earlier?.id);
  if (others.some((claim) => isClaimOn(claim, server))) throw taken(server.name, 'is still a machine of this cluster');
  const names = [...context.requests().map(({ name }) => name), ...others.map(({ machine }) => machine)];
  const machine = names.includes(server.name) ? request.name : server.name;
  const claim = await claims.save({ id: randomUUID(), server, machine, requestedAs: request.name }, earlier);
  const giveUp = async (why: string): Promise<never> => {
    await claims.drop(claim);
    throw taken(server.name, why);
  };
  const holder = holderAmong(await context.neighbours(), server);
  if (holder) await giveUp(`has meanwhile been claimed by the cluster "${holder.name}"`);

  const bmc = await site.bmcs.of(server, task.signal);
  // A tag of the site's own is left alone, and some BMCs let nobody write it.
  if ((await bmc?.tag?.(task.signal)) === '') {
    await bmc?.setTag?.(site.tag, task).catch((error: unknown) => {
      if (isTransient(error) || task.signal.aborted) throw error;
    });
  }
  const owner = clusterIdIn(await bmc?.tag?.(task.signal)) ?? context.clusterId;
  if (owner !== context.clusterId) await giveUp(`has meanwhile been claimed by the cluster ${owner}`);
  const { uuid = '0' } = (await bmc?.inspect(task.signal)) ?? {};
  return isRealUuid(uuid) ? claims.save({ ...claim, uuid }) : claim;
}

/** Returns whether the BMC did it. */
async function switchOffAndUntag(site: Site, claim: Claim, task: Task): Promise<boolean> {
  const bmc = await verifiedBmc(site, claim, task.signal);
  await bmc?.setPower('off', task);
  if ((await bmc?.tag?.(task.signal)) === site.tag) await bmc?.setTag?.('', task);
  return bmc !== undefined;
}

/** Whether the server has become another cluster's, as when its tag was cleared by hand. It is then not ours to touch. */
async function isLost(site: Site, claim: Claim, signal: AbortSignal): Promise<boolean> {
  const ask = async (): Promise<string | undefined> => (await site.bmcOf(claim, signal))?.tag?.(signal);
  const owner = clusterIdIn(await ask().catch(() => undefined));
  if (owner) return owner !== site.context.clusterId;
  return !claim.installed && holderAmong(await site.context.neighbours(), claim.server) !== undefined;
}

/** Powers the server off and gives it back. One whose BMC has died with it can still leave. */
export async function release(site: Site, claim: Claim, removal: Removal, task: Task, host?: Host): Promise<void> {
  const { clusterId, notify } = site.context;
  if (await isLost(site, claim, task.signal)) return site.claims.drop(claim);
  const isWiped = removal.wipe && claim.installed !== undefined;
  if (isWiped) await wipe(site, claim, task);
  else if (host) {
    // Or it would come back as a node, with the cluster's keys and address, when somebody next powers it on.
    const signal = within(task.signal, RESET_MS);
    await resetNode(host, { clusterId }, { ...task, signal }).catch(() => task.signal.throwIfAborted());
    await host.exec(['sync'], { signal }).catch(() => task.signal.throwIfAborted());
  }
  const isOff = await switchOffAndUntag(site, claim, task).catch((error: unknown) => {
    if (codeOf(error) !== 'BMC_UNREACHABLE') throw error;
    notify(`${(error as SlipwayError).message} If its asset tag is ${site.tag}, clear that once it does.`);
    return false;
  });
  if (!isOff && !isWiped && !(await powerOffFromWithin(host, task)))
    notify(`Power ${claim.server.name} off, if it is on.`);
  await site.claims.drop(claim);
}
