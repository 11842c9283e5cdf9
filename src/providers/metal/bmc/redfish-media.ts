import type { Task } from '../../../engine/step.ts';
import { waitUntil } from '../../../engine/wait.ts';
import { bmcError } from './errors.ts';
import { type Manager, pathOf, type System, type VirtualMedia } from './redfish-resources.ts';
import { faultOf, type RedfishSession } from './redfish-session.ts';

const MOUNT_DEADLINE_MS = 90_000;

/** The paths of the virtual CD drives, which are under the system or under one of its managers. */
export async function findDrives(session: RedfishSession, system: System, signal: AbortSignal): Promise<string[]> {
  const managers = (system.Links?.ManagedBy ?? []).flatMap((link) => pathOf(link) ?? []);
  for (const manager of [undefined, ...managers]) {
    const { VirtualMedia: drives } = manager ? await session.get<Manager>(manager, signal) : system;
    const paths: string[] = [];
    for (const path of await session.members(pathOf(drives), signal)) {
      const { MediaTypes } = await session.get<VirtualMedia>(path, signal);
      if (MediaTypes?.some((type) => type === 'CD' || type === 'DVD')) paths.push(path);
    }
    if (paths.length > 0) return paths;
  }
  return [];
}

/** Some BMCs answer before they have done it. */
function awaitDrive(session: RedfishSession, path: string, inserted: boolean, task: Task): Promise<void> {
  const deadline = Date.now() + MOUNT_DEADLINE_MS;
  const what = inserted ? 'mount the ISO' : 'eject the ISO';
  const missing = async (): Promise<string | undefined> => {
    if (Boolean((await session.get<VirtualMedia>(path, task.signal)).Inserted) === inserted) return undefined;
    if (Date.now() < deadline) return `waiting for the BMC to ${what}`;
    throw bmcError(session.settings, `agreed to ${what}, but has not done it.`, {
      code: 'BMC_MEDIA_FAILED',
      fix: 'Check that the BMC can reach this computer at provider.metal.boot.address, and look in its event log.',
    });
  };
  return waitUntil(task, missing, 1000);
}

export async function eject(session: RedfishSession, path: string, task: Task): Promise<void> {
  const { Inserted, Actions } = await session.get<VirtualMedia>(path, task.signal);
  if (!Inserted) return;
  const target = Actions?.['#VirtualMedia.EjectMedia']?.target;
  // iLO refuses an action that has no body.
  const reply = await (target
    ? session.post(target, {}, task)
    : session.patch(path, { Image: null, Inserted: false }, task));
  session.require(reply, 'eject the virtual CD');
  await awaitDrive(session, path, false, task);
}

/** What some BMCs demand and others refuse, so each is sent only once a refusal has named it. */
const onDemand = (url: string): Record<string, string> => ({
  TransferProtocolType: new URL(url).protocol.slice(0, -1).toUpperCase(),
  TransferMethod: 'Stream',
  UserName: 'none',
  Password: 'none',
});

export async function insert(session: RedfishSession, path: string, url: string, task: Task): Promise<void> {
  await eject(session, path, task);
  const target = (await session.get<VirtualMedia>(path, task.signal)).Actions?.['#VirtualMedia.InsertMedia']?.target;
  const body: Record<string, unknown> = target ? { Image: url } : { Image: url, Inserted: true };
  for (;;) {
    const reply = await (target ? session.post(target, body, task) : session.patch(path, body, task));
    const fault = reply.ok ? '' : faultOf(reply);
    const demanded = Object.entries(onDemand(url)).filter(([key]) => !(key in body) && fault.includes(key));
    if (demanded.length === 0) {
      session.require(reply, 'mount the ISO');
      return awaitDrive(session, path, true, task);
    }
    Object.assign(body, Object.fromEntries(demanded));
  }
}
