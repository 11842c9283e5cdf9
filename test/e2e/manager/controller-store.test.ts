import { mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { parse } from 'yaml';
import { codeOf } from '../../../src/model/error.ts';
import { clusterDefinition } from '../../../src/state/secrets-definition.ts';
import { type ClusterResource, clustersPath } from '../../../src/state/secrets-resource.ts';
import { SecretStore } from '../../../src/state/secrets.ts';
import { startApiServer, type ThrowawayApi } from '../../bed/api-server.ts';
import { COUNTER, storeContract } from '../../bed/store-contract.ts';

const home = mkdtempSync(join(tmpdir(), 'slipway-secrets-'));
const { signal } = new AbortController();
const namespaces = Array.from({ length: 12 }, (_, index) => `store-${index}`);
let server: ThrowawayApi;

beforeAll(async () => {
  server = await startApiServer();
  for (const name of namespaces) await server.api.create('/api/v1/namespaces', { metadata: { name } }, signal);
});
afterAll(async () => {
  await server?.stop();
  rmSync(home, { recursive: true });
});

describe('Secrets', () => {
  storeContract(() => {
    const namespace = namespaces.pop()!;
    return (format = COUNTER, lockExpiryMs) => new SecretStore(server.api, namespace, format, { home, lockExpiryMs });
  });
});

test('a Lease that is older than its term, and has been free, still keeps others out', async () => {
  const store = new SecretStore(server.api, 'default', COUNTER, { home, lockExpiryMs: 10_000 });
  for (const name of ['used', 'stripped']) {
    const lock = await store.lock(name, 'first');
    await lock.write({ count: 1 }, undefined).finally(() => lock.release());
  }
  const stripped = '/apis/coordination.k8s.io/v1/namespaces/default/leases/slipway-lock-stripped';
  await server.api.patch(stripped, { metadata: { managedFields: [{}] } }, 'merge', signal);
  await sleep(12_000);

  // The holder's clock counts only where the server has kept no time.
  vi.useFakeTimers({ toFake: ['Date'], now: Date.now() - 3_600_000 });
  const late = await store.lock('used', 'second').finally(() => vi.useRealTimers());
  const punctual = await store.lock('stripped', 'second');
  const verdictOn = (name: string) => store.lock(name, 'third').then((lock) => lock.release(), codeOf);
  const verdicts = await Promise.all(['used', 'stripped'].map(verdictOn));
  await Promise.all([late.release(), punctual.release()]);
  expect(verdicts).toEqual(['CLUSTER_LOCKED', 'CLUSTER_LOCKED']);
});

test('the definition keeps every field of the examples, and refuses one that does not exist', async () => {
  const { api } = server;
  await api.apply(clusterDefinition(), signal);
  await vi.waitFor(() => api.list(clustersPath(), signal), 30_000);
  const path = `${clustersPath('default')}?dryRun=All&fieldValidation=Strict`;
  const examples = readdirSync('examples').filter((name) => name.endsWith('.yaml'));
  expect(examples.length).toBeGreaterThan(4);
  for (const name of examples) {
    const example = parse(readFileSync(join('examples', name), 'utf8'));
    expect((await api.create<ClusterResource>(path, example, signal)).spec, name).toEqual(example.spec);
  }
  const typo = { apiVersion: 'slipway.dev/v1', kind: 'Cluster', metadata: { name: 'a' }, spec: { wokers: [] } };
  await expect(api.create(path, typo, signal)).rejects.toThrow('spec.wokers');
});
