import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { pack } from '../../../src/addons/objects.ts';
import { createContext } from '../../../src/cli/context.ts';
import { storeOf } from '../../../src/cli/store.ts';
import { KubeClient } from '../../../src/kube/client.ts';
import { clusterDefinition } from '../../../src/state/secrets-definition.ts';
import { loadConfined } from '../../../src/operations/confine.ts';
import { contextFor } from '../../../src/operations/context.ts';
import { desiredRecord } from '../../../src/operations/desired.ts';
import { changing, inspecting } from '../../../src/operations/lookup.ts';
import { abandon, move, type MoveRequest } from '../../../src/operations/move/index.ts';
import { pauseClusters } from '../../../src/operations/restore/pause.ts';
import { loadSpec } from '../../../src/operations/load-spec.ts';
import { readSecret } from '../../../src/operations/secrets.ts';
import type { Session } from '../../../src/operations/session.ts';
import { parseSpec } from '../../../src/spec/load.ts';
import { DirectoryStore } from '../../../src/state/directory.ts';
import { RECORD_FORMAT } from '../../../src/state/record.ts';
import { ANNOTATIONS, clustersPath } from '../../../src/state/secrets-resource.ts';
import { SecretStore } from '../../../src/state/secrets.ts';
import type { Store } from '../../../src/state/store.ts';
import { generateKey } from '../../../src/util/age.ts';
import { startApiServer, type ThrowawayApi } from '../../bed/api-server.ts';
import { Cli } from '../../bed/cli.ts';
import { startS3 } from '../../bed/s3.ts';

const cli = new Cli({ SUDO: 'hunter2', MINE: 'not for any namespace', SSH_AUTH_SOCK: '/no/agent' });
const { signal } = new AbortController();
const context = createContext({ env: cli.env, confirm: async () => true });
const directory = new DirectoryStore(cli.home, RECORD_FORMAT);
let [a, b]: ThrowawayApi[] = [];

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
  const { record } = await desiredRecord(context, { spec: parseSpec(text, join(cli.directory, 'c.yaml')) }, undefined);
  const objects = pack([{ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'mine' } }]);
  record.addons.wanted = [{ name: 'mine', namespace: 'default', dependsOn: [], digest: 'd', objects }];
  const lock = await store.lock(name, 'seed');
  await lock.write({ ...record, phase: 'created' }, undefined).finally(() => lock.release());
  return record;
}

beforeAll(async () => {
  mkdirSync(join(cli.directory, 'keys'));
  writeFileSync(join(cli.directory, 'keys/id'), 'the key');
  writeFileSync(join(cli.directory, 'motd'), 'hello');
  [a, b] = await Promise.all([startApiServer(), startApiServer()]);
  for (const { api } of [a, b]) {
    await api.apply(clusterDefinition(), signal);
    await vi.waitFor(() => api.list(clustersPath(), signal), 30_000);
  }
});
afterEach(() => vi.restoreAllMocks());
afterAll(async () => {
  await Promise.all([a?.stop(), b?.stop()]);
  rmSync(cli.directory, { recursive: true });
});

/** Lets so many writes to an API server through, and fails the next one before or after it has been made. */
function cutAfter(count: number): void {
  let left = count;
  for (const method of ['create', 'replace', 'patch', 'delete'] as const) {
    const real: any = KubeClient.prototype[method];
    vi.spyOn(KubeClient.prototype, method).mockImplementation(async function (this: KubeClient, ...args: any[]) {
      if (args[0].includes('/leases')) return real.apply(this, args);
      if (left-- <= 0) throw new Error('cut');
      const result = await real.apply(this, args);
      if (left-- <= 0) throw new Error('cut');
      return result;
    });
  }
}

test('in, across and out: cut short around every write, no two copies may act, and repeating finishes it', async () => {
  const { pki } = await seed('cut');
  const legs: [MoveRequest, unknown[]][] = [
    [{ kubeconfig: a.kubeconfig }, [undefined, 'owner', undefined]],
    [{ kubeconfig: b.kubeconfig }, [undefined, undefined, 'owner']],
    [{}, ['owner', undefined, undefined]],
  ];
  const seen = new Set<string>();
  for (let count = 0, cuts = 1; cuts > 0; count++) {
    cuts = 0;
    for (const [to, end] of legs) {
      cutAfter(count);
      await move(context, { name: 'cut', ...to }).catch((error) =>
        /cut/.test(error.message) ? cuts++ : Promise.reject(error),
      );
      vi.restoreAllMocks();
      const now = (await roles('cut')).filter(Boolean).sort().join();
      seen.add(now);
      const outcome = await changing(context, 'cut', 'test', async () => 'acted').catch((error) => error.finding.code);
      expect(outcome === 'acted' ? now : outcome).toMatch(/owner|MOVE_UNFINISHED/);
      await move(context, { name: 'cut', ...to });
      expect(await roles('cut')).toEqual(end);
      const resources = await Promise.all([a, b].map(async (each) => (await resourceOn(each, 'cut')) && 'owner'));
      expect(resources).toEqual(end.slice(1));
    }
  }
  expect([...seen].sort()).toEqual(['incoming,outgoing', 'incoming,owner', 'outgoing,owner', 'owner']);
  const [record] = await copies('cut');
  expect(record!.pki).toEqual(pki);
  expect(readFileSync(record!.cluster.spec.provider.ssh!.keyFile!, 'utf8')).toBe('the key');
  expect([await credentialsOn(a, 'cut'), await credentialsOn(b, 'cut')]).toEqual([undefined, undefined]);
}, 400_000);

test('a killed command is resumed, and a controller gets all that it needs', async () => {
  const { id } = await seed('killed');
  const args = ['move', 'killed', '--kubeconfig', a.kubeconfig];
  const first = cli.start(...args);
  await first.saw(/handing over/);
  first.child.kill('SIGKILL');
  await first.done;
  await cli.ok(...args);
  expect(await roles('killed')).toEqual([undefined, 'owner', undefined]);
  expect((await cli.ok('list')).stdout).toMatch(/killed +ssh/);

  const [resource, { data }] = await Promise.all([resourceOn(a, 'killed'), credentialsOn(a, 'killed')]);
  expect(resource.metadata.annotations).toEqual({ [ANNOTATIONS.id]: id });
  expect(data).toMatchObject({ id: btoa('the key'), motd: btoa('hello'), SUDO: btoa('hunter2') });
  expect(atob(data['addon-mine.yaml'])).toContain('ConfigMap');
  const folder = join(cli.directory, 'pod');
  mkdirSync(folder);
  for (const [key, value] of Object.entries<string>(data)) writeFileSync(join(folder, key), atob(value));
  const bytes = JSON.stringify({ ...resource, status: undefined, metadata: { name: 'killed' } });
  const bounds = { folders: [folder], variables: {}, providers: ['ssh'] };
  const spec = await loadConfined({ file: join(folder, 'c.yaml'), bytes }, bounds);
  const [, stored] = await copies('killed');
  const { findings, record } = await desiredRecord(context, { spec }, stored);
  expect([findings, record.attachments]).toEqual([[], { './motd': btoa('hello') }]);
});

test("the CLI's edit reaches the resource, and its removal takes the resource along", async () => {
  await seed('edited');
  await move(context, { name: 'edited', kubeconfig: a.kubeconfig });
  await changing(context, 'edited', 'apply', async (session) => {
    expect(readFileSync(session.record.cluster.spec.provider.ssh!.keyFile!, 'utf8')).toBe('the key');
    await expect(storeOn(a).lock('edited', 'controller')).rejects.toThrow('locked');
    await session.update(({ cluster }) => (cluster.spec.deletionProtection = true));
  });
  expect((await resourceOn(a, 'edited')).spec).toMatchObject({
    deletionProtection: true,
    provider: { ssh: { keyFile: 'id' } },
  });
  expect((await copies('edited'))[1]!.cluster.spec.provider.ssh!.keyFile).toBe(
    '/var/lib/slipway/files/default/edited/id',
  );
  await changing(context, 'edited', 'delete', (_, lock) => lock.remove());
  expect([await resourceOn(a, 'edited'), await credentialsOn(a, 'edited')]).toEqual([undefined, undefined]);
  expect(await context.store.list()).not.toContain('edited');
});

test('what a controller could not carry on with is refused, and stays where it is', async () => {
  const refusals: [string, object, string][] = [
    ['agent', { provider: { ssh: {} } }, 'No keyFile'],
    ['unset', { provider: { ssh: { keyFile: 'keys/id', sudoPassword: { env: 'UNSET' } } } }, 'UNSET'],
    ['deep', { controlPlane: { hosts: ['127.0.0.9'], files: [{ path: '/a', source: 'keys/id' }] } }, 'cannot have'],
  ];
  for (const [name, spec, message] of refusals) {
    await seed(name, spec);
    await expect(move(context, { name, kubeconfig: a.kubeconfig })).rejects.toThrow(message);
    expect(await roles(name)).toEqual(['owner', undefined, undefined]);
  }
});

test('a namesake is left alone, a restored resource stays paused, and a lost hub can be abandoned', async () => {
  await seed('twin');
  await move(context, { name: 'twin', kubeconfig: a.kubeconfig });
  await pauseClusters(a.api, signal);
  await move(context, { name: 'twin', kubeconfig: b.kubeconfig });
  expect((await resourceOn(b, 'twin')).metadata.annotations[ANNOTATIONS.paused]).toContain('restored');
  expect(await abandon(context, 'twin')).toEqual({ name: 'twin', hasState: false });
  await move(context, { name: 'twin', kubeconfig: b.kubeconfig });
  expect(await context.store.list()).toContain('twin');
  await abandon(context, 'twin');
  await seed('twin');
  await expect(move(context, { name: 'twin', kubeconfig: b.kubeconfig })).rejects.toThrow('Another Cluster');
  expect(await roles('twin')).toEqual(['owner', undefined, 'owner']);
});

/** Edits the state in the namespace, as whoever can write its Secrets can. */
async function rewrite(name: string, change: (record: any) => unknown): Promise<void> {
  const lock = await storeOn(a).lock(name, 'edit');
  const { value, revision } = (await storeOn(a).read(name))!;
  change(value);
  await lock.write(value, revision).finally(() => lock.release());
}

test("a managed spec has its Secret's files and variables, and of this computer's only what the user's file names", async () => {
  const name = 'theirs';
  const { cluster: original } = await seed(name);
  await move(context, { name, kubeconfig: a.kubeconfig });
  const inSession = <T>(use: (session: Session) => T) =>
    changing(context, name, 'test', async (session) => use(session));
  const valueOf = (env: string) => inSession((session) => readSecret({ env }, session.context.env));
  await a.api.patch(
    `/api/v1/namespaces/default/secrets/${name}-credentials`,
    { stringData: { SUDO: 'new' } },
    'merge',
    signal,
  );
  expect(await valueOf('SUDO')).toBe('new');
  await expect(valueOf('MINE')).rejects.toThrow('MINE is not set');
  expect(await inSession((session) => session.context.env.SSH_AUTH_SOCK)).toBeUndefined();

  // Neither an edit nor a move carries a variable that the spec names into a namespace.
  const { provider } = (await storeOn(a).read(name))!.value.cluster.spec;
  await rewrite(name, ({ cluster }) => (cluster.spec.provider.ssh.sudoPassword = { env: 'MINE' }));
  const edit = inSession((session) => session.update(({ cluster }) => (cluster.spec.deletionProtection = true)));
  await expect(edit).rejects.toThrow('MINE is not set');
  await expect(move(context, { name, kubeconfig: b.kubeconfig })).rejects.toThrow('MINE is not set');

  const own = join(cli.directory, 'own');
  writeFileSync(own, 'a file of this computer');
  for (const spec of [
    { provider: { ssh: { keyFile: own } } },
    { provider: { local: {} }, controlPlane: {} },
    { provider, release: { mirrors: { kubernetes: 'https://mirror.invalid' } } },
  ]) {
    await rewrite(name, ({ cluster }) => (cluster.spec = { ...original.spec, ...spec }));
    const { json } = await cli.run('status', name, '-o', 'json');
    expect(json.error).toMatchObject({ code: 'SPEC_CONFINED', fix: expect.stringContaining('--trusted') });
    await expect(move(context, { name })).rejects.toMatchObject({ code: 'SPEC_CONFINED' });
  }
  await rewrite(name, (record) => {
    record.cluster.spec = { ...original.spec, provider };
    record.machines[0].formerHost = { address: '127.0.0.9', keyFile: own };
    record.rotations = { sshKey: { keyFile: own } };
  });
  expect(await inSession(({ record }) => JSON.stringify(record))).not.toContain(own);
  await rewrite(name, ({ cluster }) => (cluster.metadata.name = 'cut'));
  await expect(inspecting(context, name, async () => undefined)).rejects.toMatchObject({ code: 'STATE_DAMAGED' });
  await rewrite(name, ({ cluster }) => (cluster.metadata.name = name));

  const ssh = { keyFile: 'keys/id', sudoPassword: { env: 'MINE' } };
  const bytes = JSON.stringify({ ...original, spec: { ...original.spec, provider: { ssh } } });
  const spec = await loadSpec({ file: join(cli.directory, 'c.yaml'), bytes });
  const { record } = await desiredRecord(context, { spec }, (await context.store.read(name))!.value);
  const { env } = await contextFor(context, record, spec);
  expect([env.MINE, env.SLIPWAY_HOME]).toEqual([cli.env.MINE, undefined]);

  await cli.ok('move', name, '--kubeconfig', a.kubeconfig, '--trusted');
  expect(await valueOf('MINE')).toBe(cli.env.MINE);
  await move(context, { name, kubeconfig: a.kubeconfig });
  await expect(valueOf('MINE')).rejects.toThrow('MINE is not set');
  expect((await cli.ok('move', name, '--here')).stderr).toMatch(/manager did not have: SUDO/);
});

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

test('a colleague who shares the bucket follows a moved cluster, or is told where it went', async () => {
  const s3 = await startS3();
  const shared = {
    ...s3.env,
    SLIPWAY_STATE: `s3://${s3.bucket}/team`,
    SLIPWAY_STATE_KEY: (await generateKey()).identity,
  };
  const people = [new Cli({ ...shared, SUDO: 'hunter2' }), new Cli(shared)];
  onTestFinished(async () => {
    await s3.stop();
    for (const each of people) rmSync(each.directory, { recursive: true });
  });
  const [ann, bob] = people.map(({ env }) => createContext({ env }));
  const bucket = storeOf(people[0]!.env, RECORD_FORMAT);
  await seedHub(bucket);
  const [near, far] = [await seed('near', {}, bucket), await seed('far', {}, bucket)];
  await move(ann!, { name: 'near', to: 'hub' });
  await move(ann!, { name: 'far', kubeconfig: b.kubeconfig });
  expect([await bucket.list(), await bob!.store.list()]).toEqual([['hub'], ['far', 'hub', 'near']]);
  expect(await changing(bob!, 'near', 'test', async ({ record }) => record.id)).toBe(near.id);
  await expect(bob!.store.lock('hub', 'delete')).rejects.toMatchObject({ code: 'CLUSTER_IS_MANAGER' });

  const file = join(people[1]!.directory, 'far.yaml');
  writeFileSync(file, JSON.stringify({ ...far.cluster, spec: { release: { source: 'packages' } } }));
  const { error } = (await people[1]!.run('plan', '-f', file, '-o', 'json')).json;
  expect(error).toMatchObject({ code: 'CLUSTER_MOVED', message: expect.stringContaining(b.api.url) });
  await move(bob!, { name: 'far', kubeconfig: b.kubeconfig });
  await changing(bob!, 'far', 'delete', (_, lock) => lock.remove());
  await move(bob!, { name: 'near' });
  expect([await bucket.list(), await bob!.store.list()]).toEqual([
    ['hub', 'near'],
    ['hub', 'near'],
  ]);
  expect(await ann!.store.list()).toEqual(['hub', 'near']);
  expect((await ann!.store.read('near'))?.value.id).toBe(near.id);
});

test('a cluster that manages another is not deleted, and --self-managed refuses early', async () => {
  await seedHub(directory);
  await seed('spoke');
  await move(context, { name: 'spoke', to: 'hub' });
  expect(await roles('spoke')).toEqual([undefined, 'owner', undefined]);
  await expect(context.store.lock('hub', 'delete')).rejects.toThrow('holds its only state');

  await seed('keyless', { provider: { ssh: {} } });
  expect((await cli.run('apply', 'keyless', '--self-managed')).stderr).toContain('No keyFile');
});
