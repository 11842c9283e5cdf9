import { type Command, InvalidArgumentError, Option } from 'commander';
import { add, type Dispatch, name, timeout } from './definitions.ts';
import { parseDuration } from './usage.ts';

const commands = (): Promise<typeof import('./commands/manager.ts')> => import('./commands/manager.ts');

const gather = (value: string, earlier: readonly string[] = []): string[] => [...earlier, value];

const upTo =
  (most: number) =>
  (text: string): number => {
    if (/^\d+$/.test(text) && Number(text) <= most) return Number(text);
    throw new InvalidArgumentError(`Give a whole number up to ${most}.`);
  };

const withShared = (command: Command): Command =>
  command
    .option('--kubeconfig <FILE>', 'the management cluster')
    .option('--context <NAME>', 'the context in that file')
    .option('--allow-mirror <URL>', 'a mirror or proxy that clusters may name; may be repeated', gather)
    .addOption(
      new Option('--interval <DURATION>', 'how often each cluster is looked at; by default 1m').argParser(
        parseDuration,
      ),
    );

export function addManagerCommands(program: Command, dispatch: Dispatch): void {
  const manager = add(program, 'manager', 'Manage clusters from inside Kubernetes', 'slipway manager install hub');
  const install = add(
    manager,
    'install',
    'Put the Cluster resource and its controller into a cluster',
    'slipway manager install hub --namespace team-a --namespace team-b',
    'slipway manager install --kubeconfig hub.yaml --image registry.example.com/slipway:1',
  );
  withShared(install.addArgument(name()))
    .option('--image <REFERENCE>', 'pull this image, instead of building one and loading it on the control planes')
    .option(
      '-n, --namespace <NAME>',
      'a namespace whose Secrets it may use; may be repeated; by default `default`',
      gather,
    )
    .addOption(new Option('-A, --all-namespaces', 'let it use the Secrets of every namespace').conflicts('namespace'))
    .option('--replicas <COUNT>', 'how many to run; by default 2', upTo(9))
    .option('--cache-claim <NAME>', 'keep releases in this PersistentVolumeClaim of slipway-system')
    .addOption(timeout())
    .action((cluster, options) => dispatch(async (session) => (await commands()).install(session, cluster, options)));

  add(
    manager,
    'image',
    "Write the controller's image as an archive",
    'slipway manager image slipway.tar --tag registry.example.com/slipway:1',
  )
    .argument('<FILE>', 'the OCI archive to write')
    .option('--tag <REFERENCE>', 'the name of the image')
    .action((file, options) => dispatch(async (session) => (await commands()).image(session, file, options)));

  withShared(add(manager, 'run', 'Run the controller, as its pods do', 'slipway manager run --kubeconfig hub.yaml'))
    .option('--home <DIRECTORY>', 'where it keeps its working files; by default `manager` in the state directory')
    .addOption(
      new Option('--allow-provider <PROVIDER...>', 'providers that use this computer itself').choices([
        'local',
        'metal',
      ]),
    )
    .option('--metrics-port <PORT>', 'serve /metrics, /healthz and /readyz on this port', upTo(65_535))
    .action((options) => dispatch(async (session) => (await commands()).run(session, options)));
}
