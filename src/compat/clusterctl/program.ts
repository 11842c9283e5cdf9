import { type Command, Option } from 'commander';
import { add, type DefineTool, type Dispatch, timeout, withExamples } from '../../cli/definitions.ts';
import type { Session } from '../../cli/session.ts';
import { optionsOf, withKubeconfig, withProviders, withSwitches } from './flags.ts';

const providers = (): Promise<typeof import('./providers.ts')> => import('./providers.ts');
const templates = (): Promise<typeof import('./generate.ts')> => import('./generate.ts');
const clusters = (): Promise<typeof import('./clusters.ts')> => import('./clusters.ts');

const NAMESPACE = "otherwise that of the kubeconfig's context";
const WRITE_TO = [
  '--write-to <FILE>',
  'write to this file, readable only by you, in place of standard output',
] as const;

/** `examples` are without the program's name. */
const verb = (parent: Command, word: string, description: string, ...examples: string[]): Command =>
  add(parent, word, description, ...examples.map((example) => `slipway clusterctl ${example}`));

/** The work gets the command's own flags together with the global ones, and then its NAME. */
function performing<Options>(
  command: Command,
  dispatch: Dispatch,
  load: () => Promise<(session: Session, options: Options, name: string) => Promise<void>>,
): void {
  command.action(() =>
    dispatch(async (session) => (await load())(session, optionsOf(command) as Options, command.args[0] ?? '')),
  );
}

export const defineClusterctl: DefineTool = (program, dispatch) => {
  withExamples(program, ['slipway clusterctl init --infrastructure vsphere', "alias clusterctl='slipway clusterctl'"])
    .option(
      '--config <FILE>',
      "clusterctl's configuration, as a path or URL; otherwise cluster-api/clusterctl.yaml in XDG_CONFIG_HOME or ~/.cluster-api",
    )
    .option('-v, --v <LEVEL>', 'has no effect: progress is always shown')
    .addOption(
      new Option('-o, --output <FORMAT>', 'the form of results and errors').choices(['text', 'json', 'yaml', 'short']),
    )
    .addOption(timeout())
    .configureHelp({ showGlobalOptions: true });
  addProviderCommands(program, dispatch);
  addGenerateCommands(program, dispatch);
  addClusterCommands(program, dispatch);
  performing(
    verb(program, 'version', "Print Slipway's version", 'version'),
    dispatch,
    async () => (await providers()).version,
  );
};

function addProviderCommands(program: Command, dispatch: Dispatch): void {
  const init = verb(
    program,
    'init',
    'Install Cluster API and providers, and return once every webhook answers',
    'init --infrastructure azure',
    'init --core cluster-api:v1.11.2 -i vsphere:v1.14.0 --config clusterctl.yaml',
  );
  withProviders(withKubeconfig(init))
    .option('-n, --target-namespace <NAMESPACE>', "where the providers run; otherwise each provider's own namespace")
    .option('--wait-provider-timeout <SECONDS>', 'how long each provider gets to answer (default: 300, or --timeout)');
  withSwitches(init, {
    '--wait-providers': 'has no effect: init always waits',
    '--validate': 'refuse providers whose contracts do not fit; on unless --validate=false',
  });
  performing(init, dispatch, async () => (await providers()).init);
  const images = verb(init, 'list-images', 'List the images that init would need', 'init list-images -i vsphere');
  performing(images, dispatch, async () => (await providers()).listImages);

  const remove = verb(
    program,
    'delete',
    'Remove providers; the clusters that they made keep running',
    'delete --infrastructure vsphere',
    'delete --all --include-crd --include-namespace',
  );
  withSwitches(withProviders(withKubeconfig(remove)), {
    '--all': 'remove every provider',
    '--include-crd': "also delete the providers' CRDs; refused while they have objects",
    '--include-namespace': "also delete the providers' namespaces, with all that is in them",
  });
  performing(remove, dispatch, async () => (await providers()).remove);
}

function addTemplateCommand(parent: Command, dispatch: Dispatch, description: string): void {
  const start = `${parent.name()} cluster prod --kubernetes-version v1.34.1`;
  const command = withKubeconfig(
    verb(
      parent,
      'cluster',
      description,
      `${start} --flavor machinepool`,
      `${start} --from template.yaml --list-variables`,
    ),
  )
    .argument('<NAME>', 'the name of the new cluster')
    .option('-i, --infrastructure <NAME[:VERSION]>', 'the provider whose template is used; otherwise the installed one')
    .option('-f, --flavor <FLAVOR>', 'use cluster-template-FLAVOR.yaml')
    .option('-n, --target-namespace <NAMESPACE>', `where the objects go; ${NAMESPACE}`)
    .option('--kubernetes-version <VERSION>', 'otherwise KUBERNETES_VERSION')
    .option('--control-plane-machine-count <COUNT>', 'otherwise CONTROL_PLANE_MACHINE_COUNT, or 1')
    .option('--worker-machine-count <COUNT>', 'otherwise WORKER_MACHINE_COUNT, or 0')
    .option('--from <FILE>', 'read the template from a file, an https URL, or - for standard input')
    .option('--from-config-map <NAME>', 'read the template from a ConfigMap')
    .option('--from-config-map-namespace <NAMESPACE>', `that of the ConfigMap; ${NAMESPACE}`)
    .option('--from-config-map-key <KEY>', 'the key in the ConfigMap (default: template)')
    .option(...WRITE_TO);
  withSwitches(command, { '--list-variables': "list the template's variables instead" });
  performing(command, dispatch, async () => (await templates()).cluster);
}

function addGenerateCommands(program: Command, dispatch: Dispatch): void {
  const generate = verb(
    program,
    'generate',
    'Fill in a template',
    'generate cluster prod --kubernetes-version v1.34.1',
  );
  addTemplateCommand(generate, dispatch, "Print a workload cluster's objects");
  const provider = withProviders(
    verb(generate, 'provider', 'Print the objects that init would apply', 'generate provider -i vsphere:v1.14.0'),
  )
    .option('-n, --target-namespace <NAMESPACE>', "where it runs; otherwise the provider's own namespace")
    .option(...WRITE_TO);
  withSwitches(provider, {
    '--raw': 'leave the variables as they are',
    '--describe': 'list its variables and images instead',
  });
  performing(provider, dispatch, async () => (await templates()).provider);
  const yaml = verb(generate, 'yaml', 'Fill in the variables of any manifest', 'generate yaml --from identity.yaml');
  yaml.option('--from <FILE>', 'a file, an https URL, or - for standard input', '-');
  withSwitches(yaml, { '--list-variables': 'list its variables instead' });
  performing(yaml, dispatch, async () => (await templates()).yaml);

  const config = verb(program, 'config', 'Show the configuration', 'config repositories');
  addTemplateCommand(config, dispatch, 'The old name of `generate cluster`');
  const repositories = verb(
    config,
    'repositories',
    'List the known providers and where they are released',
    'config repositories',
  );
  performing(repositories, dispatch, async () => (await providers()).repositories);
}

function addClusterCommands(program: Command, dispatch: Dispatch): void {
  const ofCluster = (parent: string, word: string, description: string): Command =>
    withKubeconfig(
      verb(
        verb(program, parent, description, `${parent} ${word} prod`),
        word,
        description,
        `${parent} ${word} prod -n fleet`,
      ),
    )
      .argument('<NAME>', 'the workload cluster')
      .option('-n, --namespace <NAMESPACE>', `that of the Cluster; ${NAMESPACE}`);
  const describe = ofCluster('describe', 'cluster', "Show a workload cluster's objects and their state");
  describe.option(
    '--show-conditions <WHICH>',
    'list every condition of: all, or KIND or KIND/NAME with commas between them',
  );
  withSwitches(describe, {
    '--show-machinesets': 'show MachineSets',
    '--show-resourcesets': 'show ClusterResourceSets',
    '--show-templates': 'show the templates of machines',
    '--echo': "show a Machine's infrastructure and bootstrap objects even when they are ready",
    '--grouping': 'give Machines in the same state one line; on unless --grouping=false',
    '-c, --color': 'colour the output even in a pipe',
  });
  performing(describe, dispatch, async () => (await clusters()).describe);
  performing(
    ofCluster('get', 'kubeconfig', "Print a workload cluster's kubeconfig"),
    dispatch,
    async () => (await clusters()).kubeconfig,
  );

  const move = withKubeconfig(
    verb(
      program,
      'move',
      'Move Cluster API objects to another management cluster; repeat it to carry on',
      'move --to-kubeconfig target.yaml -n fleet',
      'move --to-directory backup',
    ),
  )
    .option('--to-kubeconfig <FILE>', 'that of the target')
    .option('--to-kubeconfig-context <CONTEXT>', 'the context to use in it')
    .option('-n, --namespace <NAMESPACE>', `the namespace to move; ${NAMESPACE}`)
    .addOption(
      new Option('--to-directory <FOLDER>', 'save the objects as files, and leave them in place').conflicts([
        'toKubeconfig',
        'fromDirectory',
      ]),
    )
    .addOption(new Option('--from-directory <FOLDER>', 'create saved objects on the target').conflicts('kubeconfig'))
    .addOption(
      new Option('--abort', 'give up an unfinished move: remove its copies and resume the source').conflicts([
        'toDirectory',
        'fromDirectory',
        'dryRun',
      ]),
    )
    .option('--hide-api-warnings <WHICH>', "has no effect: the API server's warnings are not shown");
  withSwitches(move, { '--dry-run': 'list what would move and run the checks, but move nothing' });
  performing(move, dispatch, async () => (await clusters()).move);
}
