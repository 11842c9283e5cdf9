import { type Command, Option } from 'commander';
import { add, type DefineTool, timeout, withExamples } from '../../cli/definitions.ts';
import { addOptions, liftOptions } from '../../cli/import-options.ts';
import type { Session } from '../../cli/session.ts';
import { parseDuration } from '../../cli/usage.ts';
import { ownVersion } from '../../cli/version.ts';
import { acceptValues, type Idle, IdleFlags } from '../idle-flags.ts';
import type { Options } from './commands.ts';

type Commands = typeof import('./commands.ts');
type Action = (name: keyof Commands) => (own: unknown, command: Command) => Promise<void>;

const LOGGING: readonly Idle[] = [
  ['-v, --verbose', 'progress has one level'],
  ['-d, --debug', 'errors name their cause', 'SLIPWAY_DEBUG=1 adds stack traces.'],
  ['-l, --log-format <FORMAT>', 'progress is plain text', 'Use -o json for the result.'],
];

const REPAIRS = 'whatever is missing or out of date is put right in any case';

const APPLY: readonly Idle[] = [
  ['-b, --backup <FILE>', "NO archive is written, since the keys are in Slipway's state", 'Use `slipway backup`.'],
  ['--force-install', REPAIRS],
  ['--force-upgrade', REPAIRS],
  ['--upgrade-machine-deployments', 'all workers are upgraded with the cluster'],
  ['--prune-images', 'the kubelet removes unused images when the disk fills'],
];

const RESET: readonly Idle[] = [['--remove-binaries', 'what Slipway installed is always removed']];

function addSwitch(command: Command, flags: string, description: string): Command {
  const option = new Option(flags, description);
  acceptValues(command.addOption(option), option, (value) => command.setOptionValue(option.attributeName(), value));
  return command;
}

const collect = (value: string, earlier: readonly string[] = []): string[] => [...earlier, value];

function verb(parent: Command, word: string, summary: string, example: string): Command {
  return add(parent, word, summary, `slipway kubeone ${example}`);
}

const changing = (command: Command): Command =>
  addSwitch(command, '-y, --auto-approve', 'do not ask')
    .option('--yes', 'as --auto-approve, and also agree to reset hosts that have left the files')
    .option('--abandon-unreachable', 'go on without hosts that cannot be reached; they keep what runs on them')
    .addOption(timeout());

function addChanges(program: Command, action: Action, idle: IdleFlags): void {
  const apply = changing(
    verb(
      program,
      'apply',
      'Create, repair or upgrade the cluster, and write NAME-kubeconfig',
      'apply -m kubeone.yaml -t tf.json -y',
    ),
  )
    .addOption(new Option('--release-source <SOURCE>', 'where Kubernetes comes from').choices(['packages', 'upstream']))
    .option('--drop-groups', 'also remove worker groups that have left the manifest')
    .option('--prune-data', 'also remove CRDs, namespaces and volumes that have left the add-ons')
    .option('--allow-removed-apis', 'upgrade although clients have used APIs that the new version lacks');
  addSwitch(apply, '--rotate-encryption-key', 'encrypt all Secrets with a new key, and change nothing else');
  addSwitch(apply, '--create-machine-deployments', 'make the dynamic workers; =false is refused if there are any');
  addSwitch(apply, '--no-init', 'refused, since Slipway does not stop half-way');
  idle.accept(apply, APPLY).action(action('apply'));

  const reset = changing(
    verb(program, 'reset', 'Remove the cluster, with all its data', 'reset -m kubeone.yaml -t tf.json'),
  );
  addSwitch(reset, '--destroy-workers', 'remove the dynamic workers; =false is refused if there are any');
  for (const what of ['volumes', 'lb-services']) addSwitch(reset, `--remove-${what}`, 'accepted, with no effect');
  idle.accept(reset, RESET).action(action('reset'));
}

function addViews(program: Command, action: Action): void {
  verb(program, 'status', "Show the control planes' health", 'status -m kubeone.yaml -t .')
    .addOption(timeout())
    .action(action('status'));
  const kubeconfig = verb(
    program,
    'kubeconfig',
    "Print the administrator's kubeconfig",
    'kubeconfig -m kubeone.yaml > kubeconfig',
  );
  kubeconfig.action(action('kubeconfig'));
  const generate = verb(
    kubeconfig,
    'generate',
    'Print a kubeconfig with a new, short-lived certificate',
    'kubeconfig generate --cn ada --on developers --ttl 8h',
  )
    .option('--cn <USER>', 'the user; by default $USER')
    .option('--on <GROUPS>', 'its groups; may be repeated', collect)
    .addOption(new Option('--ttl <DURATION>', 'how long it is valid; by default 1h').argParser(parseDuration));
  addSwitch(generate, '-s, --super-admin', 'add the group system:masters').action(action('generate'));
}

export const defineKubeone: DefineTool = (program, dispatch) => {
  const idle = new IdleFlags('kubeone');
  withExamples(program, ['slipway kubeone apply -m kubeone.yaml -t tf.json -c credentials.yaml'])
    .option('-m, --manifest <FILE>', 'the KubeOneCluster manifest', './kubeone.yaml')
    .option('-t, --tfjson <SOURCE>', "Terraform's output: a file, - for standard input, or Terraform's folder")
    .option('-c, --credentials <FILE>', 'the credentials file')
    .option('--include <FILE>', 'a file of MachineDeployments; may be repeated', collect)
    .addOption(new Option('-o, --output <FORMAT>', 'the form of results and errors').choices(['text', 'json']))
    .configureHelp({ showGlobalOptions: true, subcommandTerm: (command) => command.name() });
  addOptions(idle.accept(program, LOGGING), liftOptions());

  const action: Action = (name) => (_, command) =>
    dispatch(async (session: Session) => {
      session.warn(idle.notes);
      await (await import('./commands.ts'))[name](session, command.optsWithGlobals<Options>());
    });
  addChanges(program, action, idle);
  addViews(program, action);
  verb(program, 'version', "Print Slipway's version", 'version').action(() =>
    dispatch(async (session) => session.result({ version: ownVersion() }, () => `Slipway ${ownVersion()}`)),
  );
};
