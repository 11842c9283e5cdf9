import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { entryObject, INVENTORY_DEFINITION, listEntries, markProven } from '../../../src/capi/inventory.ts';
import { customKinds } from '../../../src/capi/kinds.ts';
import { CORE } from '../../../src/capi/providers.ts';
import { startApiServer } from '../../bed/api-server.ts';
import { CAPI_CORPUS, looseDefinition, writeRelease } from '../../bed/capi.ts';
import { Cli } from '../../bed/cli.ts';
import { put } from '../../bed/fleet.ts';

const signal = new AbortController().signal;

test("a real API server accepts a real provider's components, init waits for its pod, and delete removes them", async ({
  skip,
}) => {
  skip(!existsSync(CAPI_CORPUS), '../shared/corpus/capi is absent');
  const server = await startApiServer();
  const cli = new Cli({ KUBECONFIG: server.kubeconfig });
  onTestFinished(async () => {
    await server.stop();
    rmSync(cli.directory, { recursive: true });
  });
  const core = { ...CORE, version: 'v1.11.0', namespace: 'default' };
  const certManager = ['Issuer', 'Certificate'].map((kind) =>
    looseDefinition('cert-manager.io', kind, { version: 'v1' }),
  );
  await put(server, [...certManager, INVENTORY_DEFINITION, entryObject(core)]);
  await markProven(server.api, core, signal);
  const components = readFileSync(join(CAPI_CORPUS, 'components/cloud-director/infrastructure-components.yaml'));
  const url = writeRelease(cli.directory, 'infrastructure-vcd', 'v1.3.0', { 'components.yaml': components });
  const config = join(cli.directory, 'clusterctl.yaml');
  writeFileSync(config, JSON.stringify({ providers: [{ name: 'vcd', type: 'InfrastructureProvider', url }] }));

  const init = cli.start('clusterctl', 'init', '-i', 'vcd', '-n', 'elsewhere', '--config', config);
  await init.saw(/waiting for its pods and webhooks.*Deployment elsewhere\/capvcd-controller-manager/);
  init.child.kill('SIGINT');
  expect((await init.done).code).toBe(130);
  expect(await listEntries(server.api, signal)).toContainEqual(
    expect.objectContaining({ name: 'vcd', namespace: 'elsewhere', proven: false }),
  );

  await cli.ok('clusterctl', 'delete', '-i', 'vcd', '--include-crd', '--timeout', '3m');
  expect((await customKinds(server.api, signal)).map(({ kind }) => kind).sort()).toEqual([
    'Certificate',
    'Issuer',
    'Provider',
  ]);
  expect(await listEntries(server.api, signal)).toMatchObject([CORE]);
  for (const path of [
    'rbac.authorization.k8s.io/v1/clusterroles',
    'apps/v1/deployments',
    'cert-manager.io/v1/certificates',
  ]) {
    expect(await server.api.list(`/apis/${path}?labelSelector=cluster.x-k8s.io/provider`, signal)).toEqual([]);
  }
});
