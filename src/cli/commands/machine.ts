import { usageError } from '../../model/error.ts';
import { plural } from '../../util/words.ts';
import { countChecks, paragraphs, renderChanges } from '../render.ts';
import type { Session } from '../session.ts';
import { oneLine } from '../text.ts';

interface Options {
  readonly all?: boolean;
  readonly command?: string;
  readonly reboot?: 'auto' | 'always' | 'never';
  readonly abandonUnreachable?: boolean;
  readonly yes?: boolean;
  readonly timeout?: number;
}

type Words = readonly [first: string | undefined, rest: readonly string[]];

/** A single word is the cluster with --all, and the machine without. */
function targetOf([first, rest]: Words, all: boolean): { name?: string; machines: string[] | 'all' } {
  if (all && rest.length > 0) throw usageError('Both a machine and --all were given.', 'Keep one of them.');
  if (all) return { name: first, machines: 'all' };
  if (first === undefined) throw usageError('No machine was named.', 'Name one as status shows it, or add --all.');
  return rest.length === 0 ? { machines: [first] } : { name: first, machines: [...rest] };
}

export async function machine(
  session: Session,
  action: 'reboot' | 'replace' | 'patch',
  words: Words,
  options: Options,
): Promise<void> {
  const { all = false, command, reboot, abandonUnreachable } = options;
  if (command?.trim() === '') {
    throw usageError('The --command is empty.', "Give a command, or leave it out for the operating system's updates.");
  }
  const request = { ...targetOf(words, all), action, command, reboot, abandonUnreachable };
  const operation = await import('../../operations/machine.ts');
  const doing = { reboot: 'rebooting', replace: 'replacing', patch: 'patching' }[action];
  const result = await session.operate({ doing, ...options }, (context) => operation.machine(context, request));
  const { name, changes, proof } = result;
  session.result(result, (style) =>
    paragraphs(
      renderChanges(changes, style),
      `${style.green(`Cluster ${oneLine(name)} is ready`)} (${plural(changes.length, 'change')} made). ` +
        `Proof: ${countChecks(proof.checks)}.`,
    ),
  );
}
