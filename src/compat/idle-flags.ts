import { type Command, Option } from 'commander';
import type { Finding } from '../model/finding.ts';

/** A flag of another tool that has no meaning here, why, and what to do instead. */
export type Idle = readonly [flags: string, why: string, fix?: string];

export const ignoredBy =
  (tool: string) =>
  (flag: string, why: string, fix: string = 'Leave it out.'): Finding => ({
    code: 'FLAG_IGNORED',
    severity: 'warning',
    subject: { kind: 'Command', name: `slipway ${tool}` },
    message: `${flag} has no effect: ${why}.`,
    fix,
  });

/** Go's flags take a switch with a value too, which commander matches only as a flag of that whole name. */
export function acceptValues(command: Command, option: Option, take: (value: boolean) => unknown): void {
  for (const value of [true, false]) {
    command.addOption(new Option(`${option.long}=${value}`).hideHelp());
    command.on(`option:${option.name()}=${value}`, () => take(value));
  }
}

/** Accepts such flags, and keeps a note for each one that is given. */
export class IdleFlags {
  readonly #notes = new Map<string, Finding>();
  readonly #tool: string;
  readonly #hidden: readonly Idle[];

  constructor(tool: string, hidden: readonly Idle[] = []) {
    this.#tool = tool;
    this.#hidden = hidden;
  }

  get notes(): Finding[] {
    return [...this.#notes.values()];
  }

  accept(command: Command, all: readonly Idle[]): Command {
    for (const idle of all) {
      const [flags, why, fix] = idle;
      const option = new Option(flags, why)
        .helpGroup('Accepted, with no effect:')
        .hideHelp(this.#hidden.includes(idle));
      const long = option.long ?? flags;
      const note = (): unknown => this.#notes.set(long, ignoredBy(this.#tool)(long, why, fix));
      command.addOption(option).on(`option:${option.name()}`, note);
      if (!option.required) acceptValues(command, option, (value) => value && note());
    }
    return command;
  }
}
