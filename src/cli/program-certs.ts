import { type Command, Option } from 'commander';
import { add, type Dispatch, name, timeout } from './definitions.ts';

const commands = (): Promise<typeof import('./commands/certs.ts')> => import('./commands/certs.ts');

const changing = (command: Command): Command =>
  command
    .addArgument(name())
    .option('-y, --yes', 'agree to the listed changes without being asked')
    .addOption(timeout());

/** What turns `kubeconfig` into another person's access. */
const accessOptions = (): Option[] => [
  new Option('--user <USER>', 'make short-lived access for this person instead; it cannot be revoked').conflicts(
    'merge',
  ),
  new Option('--group <GROUP>', 'with --user: a group that they are in; may be repeated').argParser(
    (value: string, earlier: readonly string[] = []) => [...earlier, value],
  ),
  new Option('--ttl <DURATION>', 'with --user: how long it lasts, such as 30m or 7d; 8h unless given, and at most 30d'),
];

export function addCertificateCommands(program: Command, dispatch: Dispatch): void {
  const kubeconfig = program.commands.find((command) => command.name() === 'kubeconfig');
  for (const option of accessOptions()) kubeconfig?.addOption(option);

  program.commandsGroup('Keep its certificates and keys fresh:');
  const certs = add(
    program,
    'certs',
    'Check or renew the certificates',
    'slipway certs check',
    'slipway certs renew prod',
  );
  add(
    certs,
    'check',
    'Show when each certificate expires, and exit with 1 if one has or soon will',
    'slipway certs check',
    'slipway certs check prod --days 60 -o json',
  )
    .addArgument(name())
    .option('--days <DAYS>', 'how many days ahead count as soon', '30')
    .addOption(timeout())
    .action((cluster, options) => dispatch(async (session) => (await commands()).check(session, cluster, options)));
  changing(
    add(
      certs,
      'renew',
      'Renew the certificates one machine at a time, also after they have expired',
      'slipway certs renew',
      'slipway certs renew prod --yes',
    ),
  ).action((cluster, options) => dispatch(async (session) => (await commands()).renew(session, cluster, options)));

  const rotate = add(
    program,
    'rotate',
    'Replace the SSH key, the credentials or the encryption key',
    'slipway rotate encryption-key prod',
  );
  changing(
    add(
      rotate,
      'ssh-key',
      'Put a new SSH key on every host, prove it, and remove the old one',
      'slipway rotate ssh-key prod',
      'slipway rotate ssh-key prod --key ~/.ssh/prod-2 --yes',
    ),
  )
    .option('--key <FILE>', 'the new private key; without it, one is made in ~/.ssh')
    .option('--passphrase-env <NAME>', 'with --key: the environment variable that holds its passphrase')
    .action((cluster, options) => dispatch(async (session) => (await commands()).sshKey(session, cluster, options)));
  changing(
    add(
      rotate,
      'credentials',
      "Read the spec's credentials anew, try them, and update the cluster's copies",
      'slipway rotate credentials prod',
    ),
  ).action((cluster, options) =>
    dispatch(async (session) => (await commands()).credentials(session, cluster, options)),
  );
  changing(
    add(
      rotate,
      'encryption-key',
      'Encrypt all Secrets with a new key, and drop the old one',
      'slipway rotate encryption-key prod --yes',
    ),
  ).action((cluster, options) =>
    dispatch(async (session) => (await commands()).encryptionKey(session, cluster, options)),
  );
}
