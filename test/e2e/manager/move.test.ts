import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, expect, test, vi } from 'vitest';
import { KubeClient } from '../../../src/kube/client.ts';
import { loadConfined } from '../../../src/operations/confine.ts';
import { desiredRecord } from '../../../src/operations/desired.ts';
import { changing } from '../../../src/operations/lookup.ts';
import { abandon, move, type MoveRequest } from '../../../src/operations/move/index.ts';
import { pauseClusters } from '../../../src/operations/restore/pause.ts';
import { ANNOTATIONS } from '../../../src/state/secrets-resource.ts';
import { placesToMove } from '../../bed/moves.ts';

const { cli, signal, context, directory, a, b, resourceOn, credentialsOn, copies, roles, seed, seedHub } =
  await placesToMove();

afterEach(() => vi.restoreAllMocks());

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

test('a management cluster that still acts is not abandoned for the copy that a move has left here', async () => {
  await seed('alive');
  await move(context, { name: 'alive', kubeconfig: a.kubeconfig });
  cutAfter(0);
  await expect(move(context, { name: 'alive' })).rejects.toThrow('cut');
  vi.restoreAllMocks();
  await expect(abandon(context, 'alive')).rejects.toThrow('a second owner');
  expect(await roles('alive')).toEqual(['incoming', 'owner', undefined]);

  await a.api.delete('/api/v1/namespaces/default/secrets/slipway-state-alive', signal);
  expect(await abandon(context, 'alive')).toEqual({ name: 'alive', hasState: true });
  expect(await roles('alive')).toEqual(['owner', undefined, undefined]);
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
