import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse, stringify } from 'yaml';
import type { ThrowawayApi } from './api-server.ts';
import { Cli, launch, type Running, succeeding } from './cli.ts';
import { TKG_TEMPLATE } from './cloud-director/site.ts';
import { cachedRelease } from './cluster.ts';

export type Kubectl = (args: string[], input?: object | object[]) => Promise<string>;

export const kubectlFor =
  (kubeconfig: string): Kubectl =>
  async (args, input) => {
    const text = input && JSON.stringify({ apiVersion: 'v1', kind: 'List', items: [input].flat() });
    const { path } = (await cachedRelease()).tools.kubectl;
    const flags = [`--kubeconfig=${kubeconfig}`, `--cache-dir=${kubeconfig}.cache`];
    return (await succeeding(launch(path, [...flags, ...args], {}, text).done)).stdout.trim();
  };

export const clusterResource = (name: string, spec: object, metadata: object = {}) => ({
  apiVersion: 'slipway.dev/v1',
  kind: 'Cluster',
  metadata: { name, ...metadata },
  spec,
});

export const secret = (name: string, stringData: object, namespace?: string) => ({
  apiVersion: 'v1',
  kind: 'Secret',
  metadata: { name, namespace },
  stringData,
});

/** One control plane on the fake Cloud Director, with no add-on that needs a registry. */
export function smallSpec(provider: object, workers = 0) {
  const machine = { image: TKG_TEMPLATE };
  return {
    kubernetes: { version: '1.34.3' },
    release: { source: 'packages' },
    provider: { cloudDirector: { ...provider, cloudController: false, csi: { enabled: false } } },
    controlPlane: { machine },
    workers: workers > 0 ? [{ name: 'general', count: workers, machine }] : [],
  };
}

/** A manager on an API server with no nodes. Its replicas are processes, with the rights of its own account. */
export async function installManagerOn(server: ThrowawayApi, ...flags: string[]) {
  const cli = new Cli({ CONTROLLERS_OWN: 'not for any spec' });
  const kubectl = kubectlFor(server.kubeconfig);
  await cli.ok('manager', 'install', `--kubeconfig=${server.kubeconfig}`, '--image=unused', '--replicas=0', ...flags);
  const token = await kubectl(['-n', 'slipway-system', 'create', 'token', 'slipway-manager']);
  const config = parse(readFileSync(server.kubeconfig, 'utf8'));
  config.users[0].user = { token };
  const account = join(cli.directory, 'account.yaml');
  writeFileSync(account, stringify(config));
  const replicas: Running[] = [];
  return {
    cli,
    kubectl,
    /** The kubeconfig of the manager's account. */
    account,
    startReplica(...more: string[]): Running {
      replicas.push(cli.start('manager', 'run', `--kubeconfig=${account}`, ...more));
      return replicas.at(-1)!;
    },
    async stop(): Promise<void> {
      await Promise.all(replicas.map(({ child, done }) => (child.kill('SIGKILL'), done)));
      rmSync(cli.directory, { recursive: true, force: true });
    },
  };
}
