import type { Terminal } from '../host/host.ts';
import { SlipwayError } from '../model/error.ts';
import { machineSubject } from '../model/finding.ts';
import type { Context } from './context.ts';
import { inspecting } from './lookup.ts';

/** Runs a command, or a shell, as root on a machine. The cluster's name may be left off the machine's. */
export function execOnMachine(
  context: Context,
  name: string,
  machineName: string,
  command: readonly string[],
  terminal: Terminal,
): Promise<number> {
  return inspecting(context, name, (session) => {
    const { machines } = session.record;
    const machine =
      machines.find((each) => each.name === machineName) ??
      machines.find((each) => each.name === `${name}-${machineName}`);
    if (machine) return session.host(machine).attach(command, terminal, context.signal);
    throw new SlipwayError(`The cluster "${name}" has no machine named "${machineName}".`, {
      code: 'MACHINE_NOT_FOUND',
      subject: machineSubject(machineName),
      fix: `Name one of ${machines
        .slice(0, 20)
        .map((each) => each.name)
        .join(', ')}.`,
      badInput: true,
    });
  });
}
