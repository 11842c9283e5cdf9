import { randomUUID } from 'node:crypto';
import { amend } from '../../engine/execution.ts';
import type { Task } from '../../engine/step.ts';
import type { Host } from '../../host/host.ts';
import { codeOf, findingOf, isTransient, messageOf, SlipwayError } from '../../model/error.ts';
import { machineSubject } from '../../model/finding.ts';
import { resetNode } from '../../node/reset.ts';
import { mapLimit } from '../../util/concurrency.ts';
import { within } from '../../util/deadline.ts';
import type { MachineRequest, Removal } from '../provider.ts';
import type { Bmc } from './bmc/bmc.ts';
import { type Claim, clusterIdIn, isClaimOn } from './claims.ts';
import { wipe } from './install.ts';
import type { Server } from './inventory.ts';
import { addressOf, powerOffFromWithin, verifiedBmc } from './power.ts';
import { answers, BMCS_AT_ONCE, type Site, SSH_PORT } from './site.ts';
import { holderAmong } from './survey.ts';

const RESET_MS = 120_000;
const SWEEP_MS = 30_000;
/** All zeros or all ones is what a board says that has none. */
const isRealUuid = (uuid: string): boolean => !/^([-0]+|[-f]+)$/.test(uuid);

const taken = (name: string, why: string): SlipwayError =>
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

async function switchOffAndUntag(site: Site, bmc: Bmc, task: Task): Promise<void> {
  await bmc.setPower('off', task);
  if ((await bmc.tag?.(task.signal)) === site.tag) await bmc.setTag?.('', task);
}

/** A server that has died together with its BMC must still be able to leave. */
async function bmcUnlessDead(site: Site, claim: Claim, { signal }: Task): Promise<Bmc | undefined> {
  try {
    return await verifiedBmc(site, claim, signal);
  } catch (error) {
    if (codeOf(error) !== 'BMC_UNREACHABLE') throw error;
    const fix = `${findingOf(error).fix} If the BMC is broken, list the machine without one.`;
    if (await answers(addressOf(claim), SSH_PORT, signal)) throw amend(error as SlipwayError, { fix });
    site.context.notify(`${messageOf(error)} If its asset tag is ${site.tag}, clear that before it is used again.`);
    return undefined;
  }
}

/** Whether the server has become another cluster's, as when its tag was cleared by hand. It is then not ours to touch. */
async function isLost(site: Site, claim: Claim, bmc: Bmc | undefined, signal: AbortSignal): Promise<boolean> {
  const owner = clusterIdIn(await bmc?.tag?.(signal));
  if (owner) return owner !== site.context.clusterId;
  return !claim.installed && holderAmong(await site.context.neighbours(), claim.server) !== undefined;
}

/** Powers the server off and gives it back. */
export async function release(site: Site, claim: Claim, removal: Removal, task: Task, host?: Host): Promise<void> {
  const { clusterId, notify } = site.context;
  const bmc = await bmcUnlessDead(site, claim, task);
  if (await isLost(site, claim, bmc, task.signal)) return site.claims.drop(claim);
  const isWiped = removal.wipe && claim.installed !== undefined;
  if (isWiped) await wipe(site, claim, task);
  else if (host) {
    // Or it would come back as a node, with the cluster's keys and address, when somebody next powers it on.
    const signal = within(task.signal, RESET_MS);
    await resetNode(host, { clusterId }, { ...task, signal }).catch(() => task.signal.throwIfAborted());
    await host.exec(['sync'], { signal }).catch(() => task.signal.throwIfAborted());
  }
  if (bmc) await switchOffAndUntag(site, bmc, task);
  else if (!isWiped && !(await powerOffFromWithin(host, task))) notify(`Power ${claim.server.name} off, if it is on.`);
  await site.claims.drop(claim);
}

/** For a state that is older than a claim: lets go of the servers that still carry this cluster's tag. */
export async function releaseTagged(site: Site, servers: readonly Server[], task: Task): Promise<void> {
  const neighbours = await site.context.neighbours();
  const unclaimed = servers.filter((server) => !holderAmong(neighbours, server));
  await mapLimit(unclaimed, BMCS_AT_ONCE, async (server) => {
    const signal = within(task.signal, SWEEP_MS);
    const ours = async (): Promise<Bmc | undefined> => {
      const bmc = await site.bmcs.of(server, signal);
      return (await bmc?.tag?.(signal)) === site.tag ? bmc : undefined;
    };
    // A spare whose BMC is out of order must not keep a cluster from being deleted.
    const bmc = await ours().catch(() => task.signal.throwIfAborted());
    if (bmc) await switchOffAndUntag(site, bmc, task);
  });
}
