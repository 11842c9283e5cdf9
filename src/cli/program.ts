import { Argument, Command, Option } from 'commander';
import { TOOLS } from '../compat/index.ts';
import { packagePath } from '../util/assets.ts';
import { addMachineCommands, addPipelineOptions } from './change-commands.ts';
import { add, type Dispatch, name, releaseSource, starter, timeout, withExamples } from './definitions.ts';
import { addImportOptions } from './import-options.ts';
import { addCertificateCommands } from './program-certs.ts';
import { addAdoptCommand } from './program-adopt.ts';
import { addBackupCommands } from './program-backups.ts';
import { addDiagnosisCommands } from './program-diagnosis.ts';
import { addStateCommands } from './program-state.ts';

export { type Dispatch, EXAMPLES } from './definitions.ts';

const specs = (): Promise<typeof import('./commands/spec.ts')> => import('./commands/spec.ts');
const changes = (): Promise<typeof import('./commands/change.ts')> => import('./commands/change.ts');
const inspections = (): Promise<typeof import('./commands/inspect.ts')> => import('./commands/inspect.ts');
const access = (): Promise<typeof import('./commands/access.ts')> => import('./commands/access.ts');
const releases = (): Promise<typeof import('./commands/release.ts')> => import('./commands/release.ts');
const installs = (): Promise<typeof import('./commands/install.ts')> => import('./commands/install.ts');
const shells = (): Promise<typeof import('./commands/shell.ts')> => import('./commands/shell.ts');

const file = (): Option => new Option('-f, --file <FILE>', 'the cluster file; - reads standard input');
const yes = (): Option => new Option('-y, --yes', 'agree to the listed changes without being asked');
const pruneData = (): Option =>
  new Option('--prune-data', 'also delete the CRDs, namespaces and volumes that no add-on has any more');
const repeated = (value: string, earlier: readonly string[] = []): string[] => [...earlier, value];

/** `configure` is applied before the commands are added, so that they inherit what it sets. */
export function createProgram(dispatch: Dispatch, configure: (program: Command) => void = () => undefined): Command {
  const program = new Command('slipway')
    .description('Creates and runs Kubernetes clusters on your own machines, and proves that they work.')
    .addOption(new Option('-o, --output <FORMAT>', 'the form of results and errors').choices(['text', 'json']))
    .option('-V, --version', "print Slipway's version")
    .helpOption('-h, --help', 'show help, with examples')
    .helpCommand('help [COMMAND]', 'show help for a command')
    .configureHelp({ showGlobalOptions: true, subcommandTerm: (command) => command.name() });
  withExamples(program, ['slipway apply', 'slipway init prod --provider ssh', 'slipway apply -f cluster.yaml']);
  program.addHelpText('after', `\nThe manual is in ${packagePath('docs')}`);
  configure(program);
  addFileCommands(program, dispatch);
  addChangeCommands(program, dispatch);
  addPipelineOptions(program);
  addMachineCommands(program, { dispatch, add, yes, timeout });
  addAdoptCommand(program, dispatch);
  addUseCommands(program, dispatch);
  addDiagnosisCommands(program, dispatch);
  addBackupCommands(program, dispatch);
  for (const command of program.commands) {
    if (['validate', 'convert', 'plan', 'apply', 'adopt'].includes(command.name())) addImportOptions(command);
  }
  program.commandsGroup("Other tools' command lines:");
  for (const [word, { summary, example }] of Object.entries(TOOLS)) add(program, word, summary, example);
  addCertificateCommands(program, dispatch);
  addStateCommands(program, dispatch);
  addToolCommands(program, dispatch);
  return program;
}

function addFileCommands(program: Command, dispatch: Dispatch): void {
  program.commandsGroup('Describe a cluster:');
  add(
    program,
    'init',
    'Write a commented starter file',
    'slipway init',
    'slipway init prod --provider ssh -f prod.yaml',
  )
    .argument('[NAME]', 'the name of the new cluster', 'dev')
    .addOption(starter())
    .option('-f, --file <FILE>', 'the file to write, which must not exist; - is standard output', 'cluster.yaml')
    .action((cluster, options) => dispatch(async (session) => (await specs()).init(session, cluster, options)));

  add(program, 'validate', 'Check a cluster file, using no network', 'slipway validate -f cluster.yaml')
    .addOption(file().makeOptionMandatory())
    .action((options) => dispatch(async (session) => (await specs()).validate(session, options)));

  add(program, 'convert', 'Print a cluster file as a native spec', 'slipway convert -f cluster.yaml -o json')
    .addOption(file().makeOptionMandatory())
    .action((options) => dispatch(async (session) => (await specs()).convert(session, options)));
}

function addChangeCommands(program: Command, dispatch: Dispatch): void {
  program.commandsGroup('Make and change it:');
  add(program, 'plan', 'Run the early checks and show what apply would change', 'slipway plan -f cluster.yaml')
    .addArgument(name())
    .addOption(file())
    .addOption(releaseSource())
    .addOption(pruneData())
    .addOption(timeout())
    .action((cluster, options) => dispatch(async (session) => (await changes()).plan(session, cluster, options)));

  add(
    program,
    'apply',
    'Create, resume or change a cluster, and prove that it works. Without a file it uses the stored spec; with no ' +
      'cluster either, it makes a one-node local cluster named dev.',
    'slipway apply',
    'slipway apply -f cluster.yaml',
    'slipway apply prod --yes --timeout 30m',
  )
    .summary('Create, resume or change a cluster, and prove that it works')
    .addArgument(name())
    .addOption(file())
    .addOption(yes())
    .addOption(releaseSource())
    .addOption(pruneData())
    .addOption(timeout())
    .action((cluster, options) => dispatch(async (session) => (await changes()).apply(session, cluster, options)));

  add(
    program,
    'install',
    'Install software, and return once it really answers',
    'slipway install cert-manager',
    'slipway install ./manifests prod',
    'slipway install ./chart --namespace web --values prod.yaml --set replicas=3 --kubeconfig ~/.kube/config',
  )
    .argument('<SOURCE>', 'a manifest, a folder, a kustomization, a chart, a URL or a named add-on')
    .addArgument(name())
    .option('--cluster <NAME>', 'the same as NAME')
    .option('--kubeconfig <FILE>', "install on the cluster in this kubeconfig, which need not be one of Slipway's")
    .option('--context <CONTEXT>', 'the context to use from --kubeconfig')
    .option('--name <NAME>', "the name of the Helm release; by default the source's")
    .option('-n, --namespace <NAMESPACE>', 'for objects that name none; it is created if need be')
    .option('--repo <URL>', 'the Helm repository that has the chart SOURCE')
    .option('--version <VERSION>', 'the version of the chart or named add-on')
    .addOption(new Option('--chart-version <VERSION>').hideHelp())
    .option('--values <FILE>', 'a file of Helm values; may be repeated', repeated)
    .option('--set <KEY=VALUE>', 'a Helm value; may be repeated', repeated)
    .addOption(timeout())
    .action((source, cluster, options) =>
      dispatch(async (session) => (await installs()).install(session, source, cluster, options)),
    );

  add(program, 'stop', "Stop a cluster's machines and keep their data", 'slipway stop dev')
    .addArgument(name())
    .addOption(timeout())
    .action((cluster, options) => dispatch(async (session) => (await changes()).stop(session, cluster, options)));

  add(program, 'start', 'Start a stopped cluster and prove that it works', 'slipway start dev')
    .addArgument(name())
    .addOption(timeout())
    .action((cluster, options) => dispatch(async (session) => (await changes()).start(session, cluster, options)));

  add(program, 'delete', 'Remove a cluster and all its data', 'slipway delete dev', 'slipway delete dev --yes')
    .argument('<NAME>', 'the cluster')
    .option('--abandon-unreachable', 'go on without hosts that cannot be reached; they keep what runs on them')
    .option('--wipe', 'also erase the disks of bare-metal servers, which are otherwise only powered off')
    .addOption(yes())
    .addOption(timeout())
    .action((cluster, options) => dispatch(async (session) => (await changes()).remove(session, cluster, options)));
}

function addUseCommands(program: Command, dispatch: Dispatch): void {
  program.commandsGroup('Use and check it:');
  add(program, 'list', 'List the clusters', 'slipway list', 'slipway list -o json').action(() =>
    dispatch(async (session) => (await inspections()).list(session)),
  );

  add(
    program,
    'status',
    'Show the health of a cluster and its machines',
    'slipway status',
    'slipway status prod -o json',
  )
    .addArgument(name())
    .addOption(timeout())
    .action((cluster, options) => dispatch(async (session) => (await inspections()).status(session, cluster, options)));

  add(
    program,
    'verify',
    'Prove with real traffic that a cluster works',
    'slipway verify',
    'slipway verify --kubeconfig ~/.kube/config --context staging --timeout 90s',
  )
    .addArgument(name())
    .option('--kubeconfig <FILE>', "verify the cluster in this kubeconfig, which need not be one of Slipway's")
    .option('--context <CONTEXT>', 'the context to use from --kubeconfig')
    .option('--probe-image <IMAGE>', 'the image of the probe pods')
    .addOption(timeout('how long a check may take to pass, such as 90s or 5m'))
    .action((cluster, options) => dispatch(async (session) => (await inspections()).verify(session, cluster, options)));

  add(
    program,
    'kubeconfig',
    "Print the administrator's kubeconfig, merge it into yours, or make one for a colleague",
    'slipway kubeconfig prod > prod.kubeconfig',
    'slipway kubeconfig prod --merge --use',
    'slipway kubeconfig prod --user jane --group developers --ttl 8h > jane.kubeconfig',
  )
    .addArgument(name())
    .option('--merge [FILE]', 'add it as slipway-NAME to FILE, or else to $KUBECONFIG or ~/.kube/config')
    .option('--use', 'with --merge: make it the current context even if there is one')
    .action((cluster, options) => dispatch(async (session) => (await access()).kubeconfig(session, cluster, options)));

  add(
    program,
    'exec',
    'Open a root shell on a machine, or run a command there',
    'slipway exec dev dev-cp-1',
    'slipway exec dev dev-cp-1 -- journalctl -u kubelet -n 50',
  )
    .usage('[options] <NAME> <MACHINE> [-- COMMAND...]')
    .argument('<NAME>', 'the cluster')
    .argument('<MACHINE>', 'the machine, as status names it')
    .argument('[COMMAND...]', "a program and its arguments; its exit code becomes Slipway's")
    .addOption(timeout())
    .action((cluster, machine, command, options) =>
      dispatch(async (session) => (await access()).exec(session, { cluster, machine, command }, options)),
    );
}

function addArchiveCommands(release: Command, dispatch: Dispatch): void {
  const architectures = (flags: string): Option => {
    const option = new Option(flags, "the machines' architecture; may be repeated").choices(['amd64', 'arm64']);
    const check = option.parseArg;
    return option.argParser((value: string, earlier: string[] = []) => [...earlier, check?.(value, '') ?? value]);
  };
  add(
    release,
    'export',
    "Write a release, and a cluster's add-ons, to one archive for a closed network",
    'slipway release export -f cluster.yaml --to release.tar',
    'slipway release export 1.34 --to release.tar --architecture amd64 --architecture arm64 --image nginx:1.29',
  )
    .argument('[VERSION]', "the Kubernetes version; by default the file's, or else the newest")
    .requiredOption('--to <FILE>', 'the archive to write')
    .addOption(file())
    .addOption(releaseSource())
    .addOption(architectures('--architecture <ARCH>'))
    .addOption(architectures('--arch <ARCH>').hideHelp())
    .option('--image <IMAGE>', 'a further image; may be repeated', (value, earlier: string[] = []) => [
      ...earlier,
      value,
    ])
    .addOption(timeout())
    .action((version, options) =>
      dispatch(async (session) => (await releases()).exportArchive(session, version, options)),
    );
  add(
    release,
    'import',
    'Check an archive, put it in the cache, and push its images to your registry',
    'slipway release import release.tar',
    'slipway release import release.tar -f cluster.yaml',
    'slipway release import release.tar --push registry.example/k8s --username ci --password-env REGISTRY_PASSWORD',
  )
    .argument('<FILE>', 'the archive')
    .addOption(new Option('-f, --file <FILE>', 'push the images to the mirrors of this cluster file').conflicts('push'))
    .option('--push <REGISTRY>', 'push the images to HOST[:PORT][/PREFIX]')
    .option('--ca-file <FILE>', "the CA that signed the registry's certificate")
    .option('--username <NAME>', 'the user name for the registry')
    .option('--password-env <NAME>', 'the environment variable that holds its password')
    .addOption(timeout())
    .action((archive, options) =>
      dispatch(async (session) => (await releases()).importArchive(session, archive, options)),
    );
}

function addToolCommands(program: Command, dispatch: Dispatch): void {
  program.commandsGroup('Other:');
  const release = add(program, 'release', 'List, build, export and import releases', 'slipway release list');
  add(release, 'list', 'List the releases', 'slipway release list').action(() =>
    dispatch(async (session) => (await releases()).list(session)),
  );
  add(
    release,
    'build',
    'Download or build a release into the cache, ahead of apply',
    'slipway release build 1.34',
    'slipway release build -f cluster.yaml --arch arm64',
  )
    .argument('[VERSION]', "the Kubernetes version; by default the file's, or else the newest")
    .addOption(file())
    .addOption(releaseSource())
    .addOption(new Option('--arch <ARCH>', "the machines' architecture").choices(['amd64', 'arm64']))
    .addOption(timeout())
    .action((version, options) => dispatch(async (session) => (await releases()).build(session, version, options)));
  addArchiveCommands(release, dispatch);

  add(
    program,
    'completion',
    'Print the script that completes commands in a shell',
    'source <(slipway completion bash)',
    'slipway completion zsh > "${fpath[1]}/_slipway"',
    'slipway completion fish > ~/.config/fish/completions/slipway.fish',
  )
    .addArgument(new Argument('<SHELL>', 'the shell').choices(['bash', 'zsh', 'fish']))
    .action((shell) => dispatch(async (session) => (await shells()).script(session, shell)));

  program
    .command('__complete', { hidden: true })
    .argument('[WORDS...]')
    .action((words) => dispatch(async (session) => (await shells()).candidates(session, program, words)));
  program.helpCommand(true);
}
