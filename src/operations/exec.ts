import type { Terminal } from '../host/host.ts';
import type { Context } from './context.ts';
import { inspecting } from './lookup.ts';
import { findMachine } from './roster.ts';

/** Runs a command, or a shell, as root on a machine. */
export function execOnMachine(
  context: Context,
  name: string,
  machineName: string,
  command: readonly string[],
  terminal: Terminal,
): Promise<number> {
  return inspecting(context, name, (session) =>
    session.host(findMachine(session.record, machineName)).attach(command, terminal, context.signal),
  );
}
