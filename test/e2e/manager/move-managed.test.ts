import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { createContext } from '../../../src/cli/context.ts';
import { storeOf } from '../../../src/cli/store.ts';
import { contextFor } from '../../../src/operations/context.ts';
import { desiredRecord } from '../../../src/operations/desired.ts';
import { changing, inspecting } from '../../../src/operations/lookup.ts';
import { move } from '../../../src/operations/move/index.ts';
import { loadSpec } from '../../../src/operations/load-spec.ts';
import { readSecret } from '../../../src/operations/secrets.ts';
import type { Session } from '../../../src/operations/session.ts';
import { RECORD_FORMAT } from '../../../src/state/record.ts';
import { generateKey } from '../../../src/util/age.ts';
import { Cli } from '../../bed/cli.ts';
import { startS3 } from '../../bed/s3.ts';
import { placesToMove } from '../../bed/moves.ts';

const { cli, signal, context, a, b, storeOn, resourceOn, credentialsOn, copies, seed, seedHub } = await placesToMove();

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
