import { type Command, Option } from 'commander';
import { add, type Dispatch, name, timeout } from './definitions.ts';

const commands = (): Promise<typeof import('./commands/backups.ts')> => import('./commands/backups.ts');

const repeated = (value: string, earlier: readonly string[] = []): string[] => [...earlier, value];

export function addBackupCommands(program: Command, dispatch: Dispatch): void {
  program.commandsGroup('Back it up and bring it back:');
  add(
    program,
    'backup',
    "Save etcd's data, the keys and the spec in one encrypted, verified archive",
    'slipway backup --to ./backups',
    'slipway backup prod --to s3://backups/prod --key ~/prod.key',
  )
    .addArgument(name())
    .option('--to <PLACE>', 'a new file, a directory or s3://BUCKET/PREFIX; by default spec.backups.to')
    .option('--recipient <KEY>', "encrypt for this age public key instead of the spec's; may be repeated", repeated)
    .option('--key <FILE>', "encrypt for the keys in this age key file instead of the spec's")
    .addOption(new Option('--no-encrypt', "leave the cluster's keys and Secrets readable to whoever has the file"))
    .addOption(timeout())
    .action((cluster, options) => dispatch(async (session) => (await commands()).backup(session, cluster, options)));

  add(
    program,
    'restore',
    'Bring a cluster back from a backup, on the same machines or on new ones',
    'slipway restore prod --from ./backups',
    'slipway restore prod --from s3://backups/prod --key ~/prod.key',
    'slipway restore prod --from prod.tar.gz.age --key ~/prod.key -f new-hosts.yaml --gone cp-1,cp-2,cp-3',
  )
    .argument('<NAME>', 'the cluster; it needs no state')
    .option('--from <PLACE>', "a backup, or a directory or s3://BUCKET/PREFIX from which to take the cluster's newest")
    .option('--key <FILE>', 'the age key file that opens the backup; by default the key in the state')
    .option('-f, --file <FILE>', 'a cluster file with the hosts and the endpoint to restore onto')
    .option(
      '--gone <MACHINE>',
      'go on without this machine, which is destroyed or powered off; may be repeated or list several',
      (value: string, earlier: readonly string[] = []) => [...earlier, ...value.split(',').filter(Boolean)],
    )
    .option('--abandon-unreachable', 'the same for every machine that does not answer')
    .option('-y, --yes', 'agree to the listed changes without being asked')
    .addOption(timeout())
    .action((cluster, options) => dispatch(async (session) => (await commands()).restore(session, cluster, options)));
}
