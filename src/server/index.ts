import { lookup } from 'node:dns/promises';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { createSecureContext } from 'node:tls';
import ipaddr from 'ipaddr.js';
import { directoriesOf } from '../cli/directories.ts';
import { messageOf, SlipwayError } from '../model/error.ts';
import { hostPort } from '../util/address.ts';
import { isInside } from '../util/confined.ts';
import type { Environment } from '../util/process.ts';
import { decodeText, readBounded } from '../util/text.ts';
import { createApp, type Tls } from './app.ts';
import { Audit } from './audit.ts';
import type { Config, TenantConfig } from './config.ts';
import { Oidc } from './oidc.ts';
import type { Route, Workspace } from './route.ts';
import { CLUSTER_ROUTES } from './routes/clusters.ts';
import { GENERAL_ROUTES } from './routes/general.ts';
import { OPERATION_ROUTES } from './routes/operations.ts';
import { SIGN_IN_ROUTES } from './routes/sign-in.ts';
import { SPEC_ROUTES } from './routes/specs.ts';
import { Runs } from './runs.ts';
import { Tenant } from './tenant.ts';
import { Uploads } from './uploads.ts';

export const ROUTES: readonly Route[] = [
  ...SIGN_IN_ROUTES,
  ...GENERAL_ROUTES,
  ...CLUSTER_ROUTES,
  ...SPEC_ROUTES,
  ...OPERATION_ROUTES,
];

export interface ServerOptions {
  readonly config: Config;
  /** Where that was read from. */
  readonly configFile?: string | undefined;
  readonly env: Environment;
  readonly host: string;
  readonly port: number;
  readonly tls?: { readonly certFile: string; readonly keyFile: string } | undefined;
  /** Something in front of the server ends TLS. */
  readonly allowHttp?: boolean | undefined;
  report(error: unknown): void;
}

export interface Server {
  readonly url: string;
  /** Interrupts the operations, which their requests resume later. */
  close(): Promise<void>;
}

const unusable = (code: Uppercase<string>, message: string, fix: string): SlipwayError =>
  new SlipwayError(message, { code, fix, badInput: true });

async function readTls({ certFile, keyFile }: NonNullable<ServerOptions['tls']>): Promise<Tls> {
  const read = async (file: string): Promise<string> => decodeText(await readBounded(file, 2 ** 20), file);
  const tls = { cert: await read(certFile), key: await read(keyFile) };
  try {
    createSecureContext(tls);
    return tls;
  } catch (error) {
    const message = `${certFile} and ${keyFile} are not a certificate and its key: ${messageOf(error)}.`;
    throw unusable('TLS_INVALID', message, 'Give both as PEM, the key without a passphrase.');
  }
}

const filesAmong = (secrets: readonly (TenantConfig['variables'][string] | undefined)[]): string[] =>
  secrets.flatMap((value) => (typeof value === 'object' && 'file' in value ? value.file : []));

/** A tenant may read all that is in its folder. */
function refuseSharedFiles({ config, configFile, tls }: ServerOptions, home: string): void {
  const { tenants, oidc, auditLog } = config;
  const servers = [home, configFile, tls?.keyFile, auditLog, ...filesAmong([oidc?.clientSecret])];
  for (const { name, files } of tenants) {
    if (!files) continue;
    const others = tenants
      .filter((other) => other.name !== name)
      .flatMap((other) => [...filesAmong(Object.values(other.variables)), other.files]);
    const held = [...servers, ...others].find((path) => path && isInside([files], path));
    if (!held && !isInside([home], files)) continue;
    throw unusable(
      'SERVER_CONFIG_INVALID',
      `The files of the tenant ${name} would include ${held ?? `a part of the state directory ${home}`}.`,
      "Give each tenant a folder of its own, apart from the server's files.",
    );
  }
}

async function openWorkspace(
  settings: TenantConfig,
  audit: Audit,
  { config, env, report }: ServerOptions,
): Promise<Workspace> {
  const tenant = new Tenant(settings, env);
  // A missing credential shows now, and not at the tenant's first request.
  await tenant.context();
  const runs = new Runs({
    directory: tenant.operations,
    limit: config.limits.operations,
    report,
    ended: ({ id, user, cluster, kind, state }) =>
      audit.record({
        user,
        tenant: tenant.name,
        address: null,
        action: 'operation-ended',
        outcome: state,
        cluster,
        operation: id,
        detail: kind,
      }),
  });
  await runs.load();
  return { tenant, runs, uploads: new Uploads(tenant) };
}

export async function startServer(options: ServerOptions): Promise<Server> {
  const { config, env, host, port, report } = options;
  const cannotListen = (error: unknown): never => {
    const message = `The server cannot listen on ${hostPort(host, port)}: ${messageOf(error)}.`;
    throw new SlipwayError(message, { code: 'LISTEN_FAILED', fix: 'Choose another --host or --port.' });
  };
  const { address } = await lookup(host).catch(cannotListen);
  const range = ipaddr.process(address).range();
  if (range !== 'loopback' && !options.tls && !options.allowHttp) {
    const fix = 'Add --tls-cert and --tls-key, or --allow-http behind a proxy that ends TLS.';
    throw unusable('TLS_REQUIRED', `On ${host}, tokens and kubeconfigs would cross the network in the clear.`, fix);
  }
  const tls = options.tls && (await readTls(options.tls));
  const { home } = directoriesOf(env);
  refuseSharedFiles(options, home);
  const audit = new Audit(config.auditLog ?? join(home, 'server', 'audit.jsonl'));
  await audit.check();
  const opened = await Promise.all(config.tenants.map((tenant) => openWorkspace(tenant, audit, options)));
  const workspaces = new Map(opened.map((workspace) => [workspace.tenant.name, workspace]));
  const oidc = config.oidc && (await Oidc.open(config.oidc, env));

  const app = await createApp({ config, audit, oidc, workspaces, routes: ROUTES, report }, tls);
  await app.listen({ host: address, port }).catch(cannotListen);
  const bound = (app.server.address() as AddressInfo).port;
  return {
    url: `${tls ? 'https' : 'http'}://${hostPort(range === 'unspecified' ? 'localhost' : host, bound)}`,
    async close() {
      await Promise.all(opened.map(({ runs }) => runs.stop()));
      await app.close();
      await oidc?.close();
    },
  };
}
