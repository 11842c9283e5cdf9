import { type Command, InvalidArgumentError, Option } from 'commander';
import { add, type Dispatch, timeout } from './definitions.ts';

const repeated = (value: string, earlier: readonly string[] = []): string[] => [...earlier, value];

function port(text: string): number {
  if (/^\d{1,5}$/.test(text) && Number(text) >= 1 && Number(text) <= 65_535) return Number(text);
  throw new InvalidArgumentError('Write a number from 1 to 65535.');
}

export function addAdoptCommand(program: Command, dispatch: Dispatch): void {
  add(
    program,
    'adopt',
    'Take over a running kubeadm cluster, or rebuild a lost state; nothing restarts',
    'slipway adopt prod --host 192.0.2.11 --user ops --dry-run',
    'slipway adopt prod --host 192.0.2.11 --jump ops@bastion.example.com',
    'slipway adopt -f kubeone.yaml -t tf.json',
    'slipway adopt dev',
  )
    .argument('[NAME]', 'the name that the cluster is to have, or had; with no host, a local cluster')
    .option('-f, --file <FILE>', 'a cluster file that lists the hosts; it is compared with what runs')
    .option(
      '--host <ADDRESS>',
      'a control plane; repeat it for machines that SSH cannot reach by their Node address',
      repeated,
    )
    .option('--user <USER>', 'the user to log in as: root, or one who may use sudo')
    .option('--key-file <FILE>', 'the private key')
    .option('--port <PORT>', 'the SSH port', port)
    .option('--jump <[USER@]HOST[:PORT]>', 'a jump host; repeat it for a chain', repeated)
    .option('--passphrase-env <VARIABLE>', "the environment variable that holds the key's passphrase")
    .option('--sudo-password-env <VARIABLE>', 'the environment variable that holds the password for sudo')
    .option('--known-hosts <FILE>', 'the known hosts to read instead of ~/.ssh/known_hosts')
    .addOption(
      new Option('--host-key-policy <POLICY>', 'what to do with an unknown host key').choices([
        'accept-new',
        'strict',
        'insecure',
      ]),
    )
    .option('--leave-out <NODE>', 'a worker that stays in the cluster unmanaged; may be repeated', repeated)
    .addOption(new Option('--release-source <SOURCE>', 'where Kubernetes comes from').choices(['packages', 'upstream']))
    .option('--take-over', 'go on although another manager is active')
    .option('--out <FILE>', 'where to write the spec; by default NAME.yaml, or a free name beside it')
    .option('--dry-run', 'print the spec and the findings, and write nothing')
    .option('-y, --yes', 'agree to the warnings without being asked')
    .addOption(timeout())
    .action((name, options) =>
      dispatch(async (session) => (await import('./commands/adopt.ts')).adopt(session, name, options)),
    );
}
