import { type Command, Option } from 'commander';
import { add, type DefineTool, timeout, withExamples } from '../../cli/definitions.ts';
import { addOptions, liftOptions } from '../../cli/import-options.ts';
import type { Session } from '../../cli/session.ts';
import { ownVersion } from '../../cli/version.ts';
import { IdleFlags } from '../idle-flags.ts';
import * as idle from './idle-flags.ts';

type Commands = typeof import('./commands.ts');
type Run = (work: (all: Commands, session: Session) => Promise<void> | void) => Promise<void>;

// EKS Anywhere reads each flag from the variable of its name too.
const filename = (): Option => new Option('-f, --filename <FILE>', 'the EKS Anywhere spec').env('FILENAME');

const lifted = (command: Command): Command => addOptions(command.addOption(timeout()), liftOptions());

const planned = (command: Command): Command =>
  lifted(command)
    .addOption(filename().makeOptionMandatory())
    .addOption(new Option('-z, --hardware-csv <FILE>', 'the machines of a bare-metal cluster').env('HARDWARE_CSV'))
    .addOption(
      new Option('--release-source <SOURCE>', 'where Kubernetes comes from').choices(['packages', 'upstream']),
    );

const revised = (command: Command): Command =>
  planned(command)
    .argument('[NAME]', "the cluster, which must be the file's")
    .option('--drop-groups', 'also remove worker groups that have left the spec')
    .option('--abandon-unreachable', 'remove machines that cannot be reached; they keep what runs on them')
    .option('--allow-removed-apis', 'upgrade although clients have used APIs that the new version lacks');

/** A verb and its one or more objects, which share their first example. */
function verb(parent: Command, word: string, summary: string, example: string): Command {
  return add(parent, word, summary, `slipway eksa ${example}`);
}

function addChanges(root: Command, run: Run, flags: IdleFlags): void {
  const changing = [...idle.MANAGEMENT, ...idle.CHANGE, ...idle.BMC_RPC];
  const creating = 'create cluster -f cluster.yaml';
  const create = verb(
    verb(root, 'create', 'Create a cluster', creating),
    'cluster',
    'Create a cluster, or resume that',
    creating,
  );
  flags
    .accept(planned(create), [...changing, ...idle.CREATE])
    .addOption(
      new Option('--tinkerbell-bootstrap-ip <ADDRESS>', 'the address of this computer that the machines boot from').env(
        'TINKERBELL_BOOTSTRAP_IP',
      ),
    )
    .action((options) => run((all, session) => all.create(session, options)));

  const upgrading = 'upgrade cluster -f cluster.yaml';
  const upgrade = verb(root, 'upgrade', 'Change a cluster, or show what would change', upgrading);
  flags
    .accept(revised(verb(upgrade, 'cluster', 'Bring a cluster in line with its file, without asking', upgrading)), [
      ...changing,
      idle.WORKLOAD_KUBECONFIG,
    ])
    .action((name, options) => run((all, session) => all.upgrade(session, name, options)));

  const planning = 'upgrade plan cluster -f cluster.yaml -o json';
  const plan = verb(upgrade, 'plan', 'Show what an upgrade would change', planning);
  flags
    .accept(revised(verb(plan, 'cluster', 'Show what an upgrade would change', planning)), idle.MANAGEMENT)
    .action((name, options) => run((all, session) => all.upgradePlan(session, name, options)));

  const deleting = 'delete cluster prod';
  const remove = verb(
    verb(root, 'delete', 'Remove a cluster', deleting),
    'cluster',
    'Remove a cluster and all its data. With its kubeconfig in NAME/, it does not ask',
    deleting,
  );
  flags
    .accept(lifted(remove), [...idle.MANAGEMENT, idle.WORKLOAD_KUBECONFIG, idle.FORCE_CLEANUP, ...idle.BMC_RPC])
    .argument('[NAME]', 'the cluster; or give its file')
    .option('-y, --yes', 'do not ask, wherever the kubeconfig is')
    .addOption(filename())
    .option('--abandon-unreachable', 'go on without machines that cannot be reached')
    .action((name, options) => run((all, session) => all.remove(session, name, options)));
}

function addOthers(root: Command, run: Run, flags: IdleFlags): void {
  const sampling = 'generate clusterconfig dev --provider docker > dev.yaml';
  const generate = verb(root, 'generate', 'Make a spec or a support bundle', sampling);
  verb(generate, 'clusterconfig', 'Print an EKS Anywhere spec to start from', sampling)
    .argument('<NAME>', 'the name of the new cluster')
    .addOption(
      new Option('-p, --provider <PROVIDER>', 'docker, vsphere or tinkerbell').env('PROVIDER').makeOptionMandatory(),
    )
    .action((name, { provider }) => run((all, session) => all.clusterConfig(session, name, provider)));

  const bundle = verb(
    generate,
    'support-bundle',
    "Save a cluster's objects and logs, with secrets hidden",
    'generate support-bundle -f cluster.yaml',
  );
  flags
    .accept(lifted(bundle), idle.BUNDLE)
    .addOption(filename().makeOptionMandatory())
    .option('-w, --w-config <FILE>', "collect from the cluster in this kubeconfig, which need not be one of Slipway's")
    .action((options) => run((all, session) => all.supportBundle(session, options)));

  verb(root, 'version', "Print Slipway's version", 'version').action(() =>
    run((_, session) => session.result({ version: ownVersion() }, () => `Version: ${ownVersion()} (Slipway)`)),
  );
}

export const defineEksa: DefineTool = (program, dispatch) => {
  const flags = new IdleFlags('eksa', idle.BMC_RPC);
  flags
    .accept(withExamples(program, ['slipway eksa create cluster -f cluster.yaml']), [idle.VERBOSITY])
    .addOption(new Option('-o, --output <FORMAT>', 'the form of results and errors').choices(['text', 'json']))
    .configureHelp({ showGlobalOptions: true, subcommandTerm: (command) => command.name() });
  const run: Run = (work) =>
    dispatch(async (session) => {
      session.warn(flags.notes);
      await work(await import('./commands.ts'), session);
    });
  const anywhere = verb(
    program,
    'anywhere',
    'The same commands, for an alias of eksctl',
    'anywhere create cluster -f cluster.yaml',
  );
  for (const root of [program, anywhere]) {
    addChanges(root, run, flags);
    addOthers(root, run, flags);
  }
};
