import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { parse, stringify } from 'yaml';
import { changing } from '../../../src/operations/lookup.ts';
import { refuseIfManager } from '../../../src/operations/managed-states.ts';
import { Hub } from '../../../src/operations/move/hub.ts';
import type { ClusterRecord } from '../../../src/state/record.ts';
import type { Store } from '../../../src/state/store.ts';
import { placesToMove } from '../../bed/moves.ts';

const { cli, signal, context, directory, a, b, storeOn, seed } = await placesToMove();

/** What `delete` says of the hub, whose API is the first server, when it works from the state in `store`. */
const verdictFrom = (store: Store<ClusterRecord>): Promise<string> => {
  const warnings: unknown[] = [];
  return changing({ ...context, store, emit: (event) => warnings.push(event) }, 'hub', 'test', (session) => {
    vi.spyOn(session, 'outage').mockReturnValue(undefined);
    vi.spyOn(session.clients, 'endpoint').mockResolvedValue(a.api);
    return refuseIfManager(session).then(
      () => (expect(warnings).toEqual([]), 'may go'),
      (error) => error.code,
    );
  });
};

async function copyTo(store: Store<ClusterRecord>): Promise<void> {
  const lock = await store.lock('hub', 'seed');
  const revision = (await store.read('hub'))?.revision;
  await lock.write((await directory.read('hub'))!.value, revision).finally(() => lock.release());
}

test("a cluster is not deleted with a namesake's state in it, nor from the state that it holds itself", async () => {
  await seed('hub');
  expect(await verdictFrom(directory)).toBe('may go');
  await seed('hub', {}, storeOn(a));
  expect(await verdictFrom(directory)).toBe('CLUSTER_IS_MANAGER');

  await Promise.all([copyTo(storeOn(a)), copyTo(storeOn(b))]);
  expect(await verdictFrom(storeOn(a))).toBe('OWN_CLUSTER');
  // To these two, the copy in the cluster is one that a restore has brought back.
  expect([await verdictFrom(directory), await verdictFrom(storeOn(b))]).toEqual(['may go', 'may go']);
});

test('a management cluster is known by its API if the kubeconfig does not have its authority', async () => {
  const config = parse(readFileSync(a.kubeconfig, 'utf8'));
  config.clusters[0].cluster = { server: a.api.url, 'insecure-skip-tls-verify': true };
  const kubeconfig = join(cli.directory, 'blind.yaml');
  writeFileSync(kubeconfig, stringify(config));
  const hub = await Hub.open({ kubeconfig, namespace: 'default' }, 'blind', { home: cli.home, signal });
  onTestFinished(() => hub.close());
  const other = await seed('blind');
  const own = { ...other, pki: { ...other.pki, ca: { ...other.pki.ca, certificate: a.connection.ca! } } };
  expect(await hub.isClusterOf(own)).toBe(false);
  // This server lacks the controller that puts it into every namespace.
  const published = { metadata: { name: 'kube-root-ca.crt' }, data: { 'ca.crt': a.connection.ca } };
  await a.api.create('/api/v1/namespaces/default/configmaps', published, signal);
  expect([await hub.isClusterOf(own), await hub.isClusterOf(other)]).toEqual([true, false]);
});
