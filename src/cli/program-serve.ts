import { type Command, InvalidArgumentError, Option } from 'commander';
import { add, type Dispatch } from './definitions.ts';

const commands = (): Promise<typeof import('./commands/serve.ts')> => import('./commands/serve.ts');

function parsePort(text: string): number {
  if (/^\d{1,5}$/.test(text) && Number(text) < 2 ** 16) return Number(text);
  throw new InvalidArgumentError('Give a number up to 65535.');
}

export function addServeCommand(program: Command, dispatch: Dispatch): void {
  add(
    program,
    'serve',
    'Serve the REST API and the web console',
    'slipway serve',
    'slipway serve --new-token',
    'slipway serve --config server.yaml --host 0.0.0.0 --tls-cert cert.pem --tls-key key.pem',
  )
    .option('--config <FILE>', 'the tenants, tokens, OIDC and limits; by default one tenant and one token')
    .option('--host <ADDRESS>', 'the address to listen on', '127.0.0.1')
    .option('--port <PORT>', 'the port to listen on; 0 takes a free one', parsePort, 8470)
    .option('--tls-cert <FILE>', 'the certificate and its chain, as PEM')
    .option('--tls-key <FILE>', 'its private key')
    .option('--allow-http', 'listen beyond loopback without TLS, behind a proxy that has it')
    .addOption(
      new Option('--trusted', "let specs use this computer's files, variables and SSH agent").conflicts('config'),
    )
    .option('--new-token', 'only print a new token, and its digest for the configuration')
    .action((options) => dispatch(async (session) => (await commands()).serve(session, options)));
}
