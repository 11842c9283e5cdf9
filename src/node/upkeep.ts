import type { Task } from '../engine/step.ts';
import { waitUntil } from '../engine/wait.ts';
import type { Host } from '../host/host.ts';
import { quote } from '../host/quote.ts';
import { runScript, tryScript } from '../host/script.ts';
import { messageOf, SlipwayError } from '../model/error.ts';
import { readAsset } from '../util/assets.ts';
import { within } from '../util/deadline.ts';
import { formatDuration } from '../util/duration.ts';
import { userEnvironment } from './prepare.ts';
import type { NodeSettings } from './settings.ts';

/** /run is empty after a boot. A container's boot id, in contrast, is its computer's. */
const MARKER = '/run/slipway-before-reboot';
const LOOK_DEADLINE_MS = 15_000;

/** Debian says it with a file, or only by a newer kernel in /boot; Red Hat with an exit code. */
const ASK_FOR_REBOOT = `newest=$(ls -v /boot/vmlinuz-[1-9]* 2>/dev/null | tail -n 1)
if [ -e /run/reboot-required ] || [ "\${newest:-/boot/vmlinuz-$(uname -r)}" != "/boot/vmlinuz-$(uname -r)" ] ||
  { command -v needs-restarting >/dev/null && ! needs-restarting -r >&2; }; then echo reboot; fi`;

/** Runs the user's command, or the system's updates. Returns whether the system then asks for a reboot. */
export async function patchHost(
  host: Host,
  settings: NodeSettings,
  command: string | undefined,
  signal: AbortSignal,
): Promise<boolean> {
  const patch = `sh -c ${quote(command ?? readAsset('node/patch.sh'))} 9>&- >&2`;
  const text = [await userEnvironment(settings), patch, ASK_FOR_REBOOT].join('\n');
  const purpose = command === undefined ? 'install its updates' : 'run the command';
  return (await runScript(host, { purpose, lock: 'node', text }, signal)).includes('reboot');
}

/** Returns once the host has been down and takes commands again. */
export async function rebootHost(host: Host, patienceMs: number, task: Task): Promise<void> {
  // From a unit of its own, so that this command can end first.
  const text = `: >${MARKER}\nsystemd-run --quiet --on-active=1 --timer-property=AccuracySec=100ms systemctl reboot`;
  await runScript(host, { purpose: 'reboot', text }, task.signal);
  const look = { purpose: 'say whether it has rebooted', text: `[ ! -e ${MARKER} ]` };
  const deadline = Date.now() + patienceMs;
  const missing = async (): Promise<string | undefined> => {
    // On its way down and up, a host refuses logins in many ways.
    const reason = await tryScript(host, look, within(task.signal, LOOK_DEADLINE_MS)).then(
      ({ exitCode }) => (exitCode === 0 ? undefined : 'waiting for it to go down'),
      (error: unknown) => `waiting for it to come back: ${messageOf(error)}`,
    );
    if (reason === undefined || Date.now() < deadline) return reason;
    throw new SlipwayError(`${host.name} has not rebooted within ${formatDuration(patienceMs)}: ${reason}`, {
      code: 'MACHINE_NOT_BACK',
      fix: 'Look at its console. Once it runs, `slipway apply` takes it back into service.',
    });
  };
  await waitUntil(task, missing, 2000);
}
