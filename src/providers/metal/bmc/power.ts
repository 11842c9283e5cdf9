import type { Task } from '../../../engine/step.ts';
import { waitUntil } from '../../../engine/wait.ts';
import { within } from '../../../util/deadline.ts';
import type { Bmc, BmcSettings, Power } from './bmc.ts';
import { bmcError } from './errors.ts';

const SWITCH_DEADLINE_MS = 120_000;
const POLL_MS = 1000;

/** Whether the machine got into that state in time. */
export async function reachesPower(bmc: Pick<Bmc, 'power'>, state: Power, ms: number, task: Task): Promise<boolean> {
  const signal = within(task.signal, ms);
  const missing = async (): Promise<string | undefined> =>
    (await bmc.power(signal)) === state ? undefined : `waiting for the power to go ${state}`;
  try {
    await waitUntil({ signal, progress: task.progress }, missing, POLL_MS);
    return true;
  } catch (error) {
    task.signal.throwIfAborted();
    if (!signal.aborted) throw error;
    return false;
  }
}

/** Reads first and last, since BMCs refuse to switch to the present state, and agree before they have switched. */
export async function switchPower(
  bmc: Pick<Bmc, 'power'>,
  { settings, state }: { settings: BmcSettings; state: Power },
  command: () => Promise<unknown>,
  task: Task,
): Promise<void> {
  if ((await bmc.power(task.signal)) === state) return;
  task.progress(`powering ${state}`);
  try {
    await command();
  } catch (error) {
    if ((await bmc.power(task.signal)) !== state) throw error;
  }
  if (await reachesPower(bmc, state, SWITCH_DEADLINE_MS, task)) return;
  throw bmcError(settings, `agreed to switch the power ${state}, but has not done it in two minutes.`, {
    code: 'BMC_POWER_STUCK',
    fix: "Look in the BMC's event log for a fault of the power supply, then repeat the command.",
  });
}
