import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, vi } from 'vitest';
import { pack } from '../../src/addons/objects.ts';
import { createContext } from '../../src/cli/context.ts';
import { clusterDefinition } from '../../src/state/secrets-definition.ts';
import { desiredRecord } from '../../src/operations/desired.ts';
import { parseSpec } from '../../src/spec/load.ts';
import { DirectoryStore } from '../../src/state/directory.ts';
import { RECORD_FORMAT } from '../../src/state/record.ts';
import { clustersPath } from '../../src/state/secrets-resource.ts';
import { SecretStore } from '../../src/state/secrets.ts';
import type { Store } from '../../src/state/store.ts';
import { startApiServer, type ThrowawayApi } from './api-server.ts';
import { Cli } from './cli.ts';

/** A state directory and two real API servers with the definition of Cluster, for the length of a test file. */
export async function placesToMove() {
  const cli = new Cli({ SUDO: 'hunter2', MINE: 'not for any namespace', SSH_AUTH_SOCK: '/no/agent' });
  const { signal } = new AbortController();
  const context = createContext({ env: cli.env, confirm: async () => true });
  const directory = new DirectoryStore(cli.home, RECORD_FORMAT);
  mkdirSync(join(cli.directory, 'keys'));
  writeFileSync(join(cli.directory, 'keys/id'), 'the key');
  writeFileSync(join(cli.directory, 'motd'), 'hello');
  const [a, b] = await Promise.all([startApiServer(), startApiServer()]);
  afterAll(async () => {
    await Promise.all([a.stop(), b.stop()]);
    rmSync(cli.directory, { recursive: true });
  });
  beforeAll(async () => {
    for (const { api } of [a, b]) {
      await api.apply(clusterDefinition(), signal);
      await vi.waitFor(() => api.list(clustersPath(), signal), 30_000);
    }
  });

  const storeOn = ({ api }: ThrowawayApi) => new SecretStore(api, 'default', RECORD_FORMAT, { home: cli.home });
  const resourceOn = ({ api }: ThrowawayApi, name: string) => api.find<any>(clustersPath('default', name), signal);
  const credentialsOn = ({ api }: ThrowawayApi, name: string) =>
    api.find<any>(`/api/v1/namespaces/default/secrets/${name}-credentials`, signal);
  const copies = (name: string) =>
    Promise.all([directory, storeOn(a), storeOn(b)].map(async (store) => (await store.read(name))?.value));
  const roles = async (name: string) => (await copies(name)).map((each) => each && (each.handover?.role ?? 'owner'));

  /** The state of a finished cluster. No move dials its host. */
  async function seed(name: string, more: object = {}, store: Store<any> = directory) {
    const spec = {
      release: { source: 'packages' },
      provider: { ssh: { keyFile: 'keys/id', sudoPassword: { env: 'SUDO' } } },
      controlPlane: { hosts: ['127.0.0.9'], files: [{ path: '/etc/motd', source: './motd' }] },
      addons: [{ name: 'mine', manifest: 'far/away.yaml' }],
      ...more,
    };
    const text = JSON.stringify({ apiVersion: 'slipway.dev/v1', kind: 'Cluster', metadata: { name }, spec });
    const { record } = await desiredRecord(
      context,
      { spec: parseSpec(text, join(cli.directory, 'c.yaml')) },
      undefined,
    );
    const objects = pack([{ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'mine' } }]);
    record.addons.wanted = [{ name: 'mine', namespace: 'default', dependsOn: [], digest: 'd', objects }];
    const lock = await store.lock(name, 'seed');
    await lock.write({ ...record, phase: 'created' }, undefined).finally(() => lock.release());
    return record;
  }

  /** A cluster of Slipway's whose API is the first server's. */
  async function seedHub(store: Store<any>): Promise<void> {
    const { url, ca, cert, key } = a.connection;
    const hub = await seed('hub', {}, store);
    const endpoint = { host: '127.0.0.1', port: Number(new URL(url).port) };
    const lock = await store.lock('hub', 'seed');
    const pki = { ...hub.pki, ca: { ...hub.pki.ca, certificate: ca! }, admin: { certificate: cert!, key: key! } };
    const record = { ...hub, pki, infrastructure: { endpoint, routesPodTraffic: false } };
    await lock.write(record, (await store.read('hub'))!.revision).finally(() => lock.release());
  }

  return { cli, signal, context, directory, a, b, storeOn, resourceOn, credentialsOn, copies, roles, seed, seedHub };
}
