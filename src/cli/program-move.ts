import { type Command, Option } from 'commander';
import { add, type Dispatch, name, timeout } from './definitions.ts';

export function addMoveCommand(program: Command, dispatch: Dispatch): void {
  const place = (flags: string, text: string, ...others: string[]): Option => new Option(flags, text).conflicts(others);
  add(
    program,
    'move',
    "Hand a cluster's management to a management cluster, or take it back",
    'slipway move prod --to hub',
    'slipway move prod --kubeconfig hub.yaml --namespace team-a',
    'slipway move prod --here',
  )
    .addArgument(name())
    .addOption(
      place('--to <CLUSTER>', "to one of Slipway's clusters, which may be itself", 'kubeconfig', 'here', 'abandon'),
    )
    .addOption(place('--kubeconfig <FILE>', 'to any cluster that has the manager', 'here', 'abandon'))
    .option('--context <NAME>', 'the context in that file')
    .addOption(place('-n, --namespace <NAME>', 'the namespace there; by default `default`', 'here', 'abandon'))
    .addOption(place('--here', 'back into the state directory, or the bucket of SLIPWAY_STATE', 'abandon'))
    .addOption(place('--recovery <PLACE>', 'where a move into the cluster itself leaves its backup', 'here', 'abandon'))
    .option('--trusted', 'let the spec that is kept there use your files, variables and SSH agent')
    .option('--abandon', 'give up a management cluster that is lost for good')
    .option('-y, --yes', 'do not ask')
    .addOption(timeout())
    .action((cluster, options) =>
      dispatch(async (session) => (await import('./commands/move.ts')).move(session, cluster, options)),
    );
}
