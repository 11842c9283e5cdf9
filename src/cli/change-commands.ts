import { type Command, Option } from 'commander';
import type { Session } from './session.ts';

/** What all commands are built from. */
export interface Parts {
  dispatch(work: (session: Session) => Promise<void>): Promise<void>;
  add(parent: Command, word: string, description: string, ...examples: string[]): Command;
  yes(): Option;
  timeout(): Option;
}

/** 1 and 2 stand for failure and bad input everywhere. */
export const EXIT_CHANGES = 3;

const abandonUnreachable = (): Option =>
  new Option('--abandon-unreachable', 'remove hosts that cannot be reached; they keep what runs on them');

const consents = (): Option[] => [
  new Option('--drop-groups', 'also remove worker groups that have left the spec'),
  abandonUnreachable(),
  new Option('--allow-removed-apis', 'upgrade although clients have used APIs that the new version lacks'),
];

/** Gives `plan`, `apply` and `delete` their options for consent and for pipelines. */
export function addPipelineOptions({ commands }: Command): void {
  const planned = ['releaseSource', 'pruneData', ...consents().map((option) => option.attributeName())];
  const own: Record<string, Option[]> = {
    delete: [new Option('--ignore-protection', 'delete it although the spec has deletionProtection')],
    plan: [
      ...consents(),
      new Option('--out <FILE>', 'save the plan for apply --plan'),
      new Option('--detailed-exitcode', `exit with ${EXIT_CHANGES} when there are changes`),
    ],
    apply: [
      ...consents(),
      new Option('--trace <FILE>', 'write a timeline of the steps, which Perfetto opens'),
      new Option('--self-managed', 'then install the manager, and move the cluster into itself'),
      new Option('--plan <FILE>', 'make the changes of a saved plan without asking, unless it is stale').conflicts(
        planned,
      ),
    ],
  };
  for (const command of commands) {
    for (const option of own[command.name()] ?? []) command.addOption(option);
  }
}

export function addMachineCommands(program: Command, { dispatch, add, yes, timeout }: Parts): void {
  const machine = add(program, 'machine', 'Reboot, replace or patch machines', 'slipway machine reboot prod --all');
  const define = (action: 'reboot' | 'replace' | 'patch', description: string, ...examples: string[]): Command =>
    add(machine, action, description, `slipway machine ${action} prod prod-general-1`, ...examples)
      .usage('[options] [NAME] <MACHINE... | --all>')
      .argument('[NAME]', 'the cluster; may be left out when there is only one')
      .argument('[MACHINE...]', 'the machines, as status names them; several need NAME')
      .option('--all', 'roll over every machine')
      .addOption(yes())
      .addOption(timeout())
      .action((first, rest, options) =>
        dispatch(async (session) =>
          (await import('./commands/machine.ts')).machine(session, action, [first, rest], options),
        ),
      );
  define('reboot', 'Drain a machine, reboot it and wait until it is back', 'slipway machine reboot prod --all --yes');
  define('replace', 'Put a new machine in the place of one').addOption(abandonUnreachable());
  define(
    'patch',
    "Drain a machine and install its operating system's updates",
    'slipway machine patch prod --all --command /usr/local/sbin/site-update',
  )
    .option('--command <COMMAND>', 'a shell command to run as root instead of the updates')
    .addOption(
      new Option('--reboot <WHEN>', 'whether to reboot afterwards; auto does if the machine asks for it')
        .choices(['auto', 'always', 'never'])
        .default('auto'),
    );
}
