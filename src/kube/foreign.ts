import type { RequestOptions } from 'node:https';
import { dirname, resolve } from 'node:path';
import type { KubeConfig } from '@kubernetes/client-node';
import { parseDocument } from 'yaml';
import { messageOf, type SlipwayError } from '../model/error.ts';
import { decodeText, fileError, readBounded } from '../util/text.ts';
import type { Connection } from './connection.ts';

const MAX_BYTES = 16 * 2 ** 20;

const bad = (file: string, message: string, fix: string, line?: number): SlipwayError =>
  fileError('KUBECONFIG_INVALID', { file, line }, `${file} ${message}`, fix);

/** A connection from anybody's kubeconfig: certificates, tokens, OIDC or an exec plugin. */
export async function connectionFromKubeconfig(file: string, context?: string): Promise<Connection> {
  const config = await load(file);
  const names = config.getContexts().map(({ name }) => name);
  const name = context ?? (config.getCurrentContext() || (names.length === 1 ? names[0] : undefined));
  if (name === undefined || !names.includes(name)) {
    const problem = name === undefined ? 'has no current context.' : `has no context "${name}".`;
    throw bad(file, problem, names.length > 0 ? `Choose one of: ${names.join(', ')}.` : 'Name a kubeconfig file.');
  }
  config.setCurrentContext(name);
  const cluster = config.getCurrentCluster();
  const user = config.getContextObject(name)?.user;
  if (!cluster) throw bad(file, `lacks the cluster of context "${name}".`, 'Add it under `clusters`.');
  if (user && !config.getCurrentUser()) throw bad(file, `lacks the user "${user}".`, 'Add it under `users`.');
  if (!URL.canParse(cluster.server) || new URL(cluster.server).protocol !== 'https:') {
    throw bad(file, `gives cluster "${cluster.name}" a server that is not an https:// URL.`, 'Correct `server`.');
  }
  if (cluster.proxyUrl) {
    const fix = 'Remove `proxy-url`, and run Slipway where the server can be reached directly.';
    throw bad(file, `reaches cluster "${cluster.name}" through a proxy, which Slipway cannot do.`, fix);
  }

  const credentials = async (): Promise<RequestOptions> => {
    const options: RequestOptions = { headers: {} };
    try {
      await config.applyToHTTPSOptions(options);
    } catch (error) {
      // A plugin's unparsable output would be quoted in the error, token and all.
      const reason = error instanceof SyntaxError ? 'its plugin did not print JSON' : messageOf(error).trim();
      const fix = 'Check that `kubectl get nodes` works with this file; you may have to log in again.';
      throw bad(file, `gives no credentials for context "${name}": ${reason}`, fix);
    }
    return options;
  };
  const { ca, cert, key } = await credentials();
  // Requests that overlap share one run of a plugin.
  let pending: Promise<RequestOptions> | undefined;
  return {
    url: cluster.server,
    serverName: cluster.tlsServerName,
    skipTlsVerify: cluster.skipTLSVerify,
    namespace: config.getContextObject(name)?.namespace,
    ca: ca?.toString(),
    cert: cert?.toString(),
    key: key?.toString(),
    authorize: async () => {
      const { headers, auth } = await (pending ??= credentials().finally(() => (pending = undefined)));
      const basic = auth ? { Authorization: `Basic ${Buffer.from(auth).toString('base64')}` } : undefined;
      return { ...basic, ...(headers as Record<string, string>) };
    },
  };
}

export const currentContextOf = async (file: string): Promise<string | undefined> =>
  (await load(file)).getCurrentContext() || undefined;

async function load(file: string): Promise<KubeConfig> {
  const text = decodeText(await readBounded(file, MAX_BYTES), file);
  const { KubeConfig } = await import('@kubernetes/client-node');
  const document = parseDocument(text);
  const [flaw] = document.errors;
  // The parser's own message quotes the line, which may hold a key.
  if (flaw) throw bad(file, `is not valid YAML (${flaw.code}).`, 'Correct that line.', flaw.linePos?.[0].line);
  const config = new KubeConfig();
  try {
    config.loadFromString(JSON.stringify(document.toJS() ?? {}));
  } catch (error) {
    throw bad(file, `is not a kubeconfig: ${messageOf(error)}`, 'Compare it with `kubectl config view`.');
  }
  config.makePathsAbsolute(dirname(resolve(file)));
  return config;
}
