import { once } from 'node:events';
import { findingOf, usageError } from '../../model/error.ts';
import { defaultConfig, readConfig } from '../../server/config.ts';
import { digestOf, newToken } from '../../server/identity.ts';
import type { Session } from '../session.ts';
import { printable } from '../text.ts';

export interface ServeOptions {
  readonly config?: string;
  readonly host: string;
  readonly port: number;
  readonly tlsCert?: string;
  readonly tlsKey?: string;
  readonly allowHttp?: boolean;
  readonly trusted?: boolean;
  readonly newToken?: boolean;
}

export async function serve(session: Session, options: ServeOptions): Promise<void> {
  if (options.newToken) return printToken(session);
  const { env, stdout, stderr } = session.terminal;
  const { host, port, tlsCert: certFile, tlsKey: keyFile, allowHttp, trusted = false } = options;
  if (!certFile !== !keyFile)
    throw usageError('TLS needs a certificate and its key.', 'Give both --tls-cert and --tls-key.');
  if (host.trim() === '') throw usageError('The host is empty.', 'Give an address, such as 127.0.0.1.');
  const own = env['SLIPWAY_TOKEN'] || undefined;
  if (options.config === undefined && own !== undefined && !/^[!-~]{16,}$/.test(own))
    throw usageError(
      'SLIPWAY_TOKEN is not 16 or more characters of ASCII with no blank.',
      'Take one from `slipway serve --new-token`.',
    );
  const secret = own ?? newToken();
  const config =
    options.config === undefined ? defaultConfig(digestOf(secret), trusted) : await readConfig(options.config);

  const { startServer } = await import('../../server/index.ts');
  const tls = certFile && keyFile ? { certFile, keyFile } : undefined;
  const report = (error: unknown): void => session.warn([findingOf(error)]);
  const server = await startServer({ config, configFile: options.config, env, host, port, tls, allowHttp, report });
  const { url } = server;
  // A token that the user has set stays out of the log.
  const token = options.config === undefined && own === undefined ? secret : null;
  const page = `${new URL('/', config.url ?? url).href}${token ? `#token=${token}` : ''}`;
  const lines = [`Console: ${page}`, `API:     ${url}/api/v1`, ...(token ? [`Token:   ${token}`] : [])];
  stdout.write(`${session.json ? JSON.stringify({ url, token, console: page }) : lines.map(printable).join('\n')}\n`);
  if (options.config === undefined && !trusted)
    stderr.write("Specs cannot use this computer's files, variables or SSH agent. To let them, add --trusted.\n");

  if (!session.interrupt.aborted) await once(session.interrupt, 'abort');
  stderr.write('Stopping. Operations that are interrupted carry on when their requests are repeated.\n');
  await server.close();
}

function printToken(session: Session): void {
  const token = newToken();
  const sha256 = digestOf(token);
  session.result({ token, sha256 }, () => `token:  ${token}\nsha256: ${sha256}`);
}
