import type { Command } from 'commander';
import { add, type Dispatch, name, timeout } from './definitions.ts';
import { addManagerCommands } from './program-manager.ts';
import { addMoveCommand } from './program-move.ts';
import { addServeCommand } from './program-serve.ts';

const commands = (): Promise<typeof import('./commands/state.ts')> => import('./commands/state.ts');

export function addStateCommands(program: Command, dispatch: Dispatch): void {
  program.commandsGroup('Work as a team:');
  const state = add(program, 'state', 'Share the state through S3', 'slipway state move prod --to s3://team/slipway');
  add(state, 'new-key', 'Write a new key that encrypts shared state', 'slipway state new-key ~/team.key')
    .argument('<FILE>', 'the file to write, which must not exist')
    .action((file) => dispatch(async (session) => (await commands()).newKey(session, file)));

  add(
    state,
    'move',
    "Move a cluster's state into a bucket, or back into a directory",
    'SLIPWAY_STATE_KEY_FILE=~/team.key slipway state move prod --to s3://team/slipway',
    'SLIPWAY_STATE=s3://team/slipway slipway state move prod --to ~/.local/state/slipway',
  )
    .addArgument(name())
    .requiredOption('--to <PLACE>', 's3://BUCKET/PATH, or a state directory as SLIPWAY_HOME would name it')
    .addOption(timeout())
    .action((cluster, options) => dispatch(async (session) => (await commands()).move(session, cluster, options)));

  add(state, 'unlock', 'Take the lock from a command that has died on another computer', 'slipway state unlock prod')
    .addArgument(name())
    .option('-y, --yes', 'do not ask')
    .addOption(timeout())
    .action((cluster, options) => dispatch(async (session) => (await commands()).unlock(session, cluster, options)));

  addManagerCommands(program, dispatch);
  addMoveCommand(program, dispatch);
  addServeCommand(program, dispatch);
}
