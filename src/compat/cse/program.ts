import { type Command, Option } from 'commander';
import { add, type DefineTool, timeout, withExamples } from '../../cli/definitions.ts';
import { addOptions, liftOptions } from '../../cli/import-options.ts';
import type { Session } from '../../cli/session.ts';

const commands = (): Promise<typeof import('./commands.ts')> => import('./commands.ts');

/** `vcd cse` narrows a search with these. In `apply`, -o is the sample's file. */
const scoped = (command: Command): Command =>
  command
    .option('-o, --org <ORG>', 'only clusters of this organization')
    .option('-v, --vdc <VDC>', 'only clusters of this virtual data center');

const named = (command: Command): Command =>
  scoped(command)
    .argument('[NAME]', 'the cluster')
    .option('--id <ID>', 'the cluster by its id, as `list` shows it')
    .option('-k, --k8-runtime <RUNTIME>', 'accepted: a name belongs to one cluster here')
    .addOption(timeout());

export const defineCse: DefineTool = (program, dispatch) => {
  withExamples(program, ['slipway cse cluster apply cluster.yaml']).option('-j, --json', 'print results as JSON');
  const run = (work: (all: Awaited<ReturnType<typeof commands>>, session: Session) => Promise<void>): Promise<void> =>
    dispatch(async (session) => {
      session.json = program.opts().json === true;
      await work(await commands(), session);
    });
  const cluster = add(program, 'cluster', 'Manage clusters as `vcd cse cluster` does', 'slipway cse cluster list');

  const apply = add(
    cluster,
    'apply',
    'Create or update the cluster of a CSE spec',
    'slipway cse cluster apply cluster.yaml',
    'slipway cse cluster apply --sample --tkg -o cluster.yaml',
  )
    .argument('[FILE]', 'the spec, as YAML or JSON')
    .option('-s, --sample', 'print a sample spec instead')
    .addOption(new Option('-n, --native', 'with --sample: of a native cluster').conflicts('tkg'))
    .option('-t, --tkg', 'with --sample: of a TKGm cluster')
    .option('-o, --output <FILE>', 'with --sample: write it to this file')
    .option('--org <ORG>', "the organization, which must be the spec's")
    .option('--id <ID>', 'update only the cluster with this id')
    .addOption(timeout())
    .action((file, options) => run((all, session) => all.apply(session, file, options)));
  addOptions(apply, liftOptions());

  scoped(add(cluster, 'list', 'List the clusters', 'slipway cse cluster list --org acme'))
    .option('-A, --all', 'accepted: the list is never paged')
    .action((options) => run((all, session) => all.list(session, options)));
  named(add(cluster, 'info', 'Show a cluster and its nodes', 'slipway cse cluster info prod')).action((name, options) =>
    run((all, session) => all.info(session, name, options)),
  );
  named(
    add(cluster, 'config', "Print a cluster's kubeconfig", 'slipway cse cluster config prod > prod.kubeconfig'),
  ).action((name, options) => run((all, session) => all.config(session, name, options)));
  named(
    add(cluster, 'upgrade-plan', 'List the versions that a cluster can go to', 'slipway cse cluster upgrade-plan prod'),
  ).action((name, options) => run((all, session) => all.upgradePlan(session, name, options)));
  named(add(cluster, 'delete', 'Remove a cluster and all its data', 'slipway cse cluster delete prod --yes'))
    .option('-f, --force', 'go on without machines that cannot be reached')
    .option('-y, --yes', 'do not ask')
    .action((name, options) => run((all, session) => all.remove(session, name, options)));
};
