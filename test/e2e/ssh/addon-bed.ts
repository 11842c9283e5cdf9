import { rmSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { afterAll, beforeAll } from 'vitest';
import type { AddonCluster } from '../../../src/addons/cluster.ts';
import { renderCollection } from '../../../src/addons/collection.ts';
import type { Addons } from '../../../src/addons/survey.ts';
import { refuseOnErrors } from '../../../src/model/error.ts';
import { rendererFor } from '../../../src/operations/addons.ts';
import { hostArchitecture } from '../../../src/release/index.ts';
import { parseCluster } from '../../../src/spec/load.ts';
import { freePort, startApiServer, type ThrowawayApi } from '../../bed/api-server.ts';
import { CACHE, Cli, launch, succeeding } from '../../bed/cli.ts';
import { cachedRelease } from '../../bed/cluster.ts';

export const FIXTURES = fileURLToPath(new URL('../../fixtures/addons', import.meta.url));
export const PATIENT = { timeout: 90_000, interval: 200 };
export const IMAGE = 'slipway.test/web:1';

export const signal = new AbortController().signal;
export const task = { signal, progress: () => undefined };
export const cli = new Cli();
const release = {
  source: 'packages',
  version: '1.34.3',
  architecture: hostArchitecture(),
  nodeBase: false,
} as const;
const renderer = rendererFor({ cacheDirectory: CACHE, env: cli.env }, release, task);
export let server: ThrowawayApi;
export let cluster: AddonCluster;

export const read = (path: string) => server.api.find<any>(path, signal);
export const configMap = (namespace: string, name: string) =>
  read(`/api/v1/namespaces/${namespace}/configmaps/${name}`);
export const namespace = (name: string) => read(`/api/v1/namespaces/${name}`);
export const installing = (...args: string[]) =>
  cli.start('install', ...args, '--kubeconfig', server.kubeconfig, '-o', 'json');
export const install = (...args: string[]) => installing(...args).done;

export async function helm(...args: string[]) {
  const env = { ...cli.env, KUBECONFIG: server.kubeconfig };
  return succeeding(launch((await cachedRelease()).tools.helm.path, args, env).done);
}
export const releases = async (within: string) =>
  (await helm('list', '--all', '-n', within, '-o', 'json')).json.map(({ name, status }: any) => `${name} ${status}`);

export function manifest(name: string, ...objects: object[]): string {
  const file = join(cli.directory, `${name}.yaml`);
  writeFileSync(file, objects.map((object) => JSON.stringify(object)).join('\n---\n'));
  return file;
}
export const settings = (name: string, data: object = {}) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name },
  data,
});

export async function render(addons: object[] | undefined, previous: Addons['wanted'] = []) {
  if (!addons) return previous;
  const { spec } = parseCluster({ metadata: { name: 'test' }, spec: { addons } });
  const basis = { spec, source: 'packages', kubernetes: '1.34.3', directory: FIXTURES, previous } as const;
  const { renderings, findings } = await renderCollection({ ...renderer, ...basis });
  refuseOnErrors(findings);
  return renderings.map(({ addon }) => addon);
}

/** A real API server with no node, for the tests of one file. */
export function useApiServer(): void {
  beforeAll(async () => {
    server = await startApiServer();
    // As over SSH: the URL names a port that is closed, and only `dial` leads to the server.
    const dial = async () => connect(Number(new URL(server.connection.url).port), '127.0.0.1');
    const connection = { ...server.connection, url: `https://127.0.0.1:${await freePort()}`, dial };
    cluster = { target: { endpoint: server.api }, connection, tools: renderer.tools };
  });
  afterAll(async () => {
    await server?.stop();
    rmSync(cli.directory, { recursive: true, force: true });
  });
}
