import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { startApiServer } from '../../bed/api-server.ts';
import { startBacking } from '../../bed/backed/index.ts';
import { startCloudDirector } from '../../bed/cloud-director/index.ts';
import { inventoryOf } from '../../bed/cloud-director/site.ts';
import { clusterResource, installManagerOn, kubectlFor, secret, smallSpec } from '../../bed/manager.ts';

const NAME = 'slipway-e2e-managed';

test('kubectl apply makes and scales a proven cluster, and a confirmed kubectl delete leaves nothing', async () => {
  const [server, backing] = await Promise.all([startApiServer(), startBacking('nodes')]);
  const [fake, manager] = await Promise.all([startCloudDirector(backing), installManagerOn(server)]);
  onTestFinished(async () => {
    await manager.stop();
    await Promise.all([server.stop(), fake.stop()]);
    await backing.stop();
  });
  const { kubectl } = manager;
  const before = inventoryOf(fake.site);
  manager.startReplica();
  const objects = [secret(`${NAME}-credentials`, fake.env), clusterResource(NAME, smallSpec(fake.provider))];
  await kubectl(['apply', '-f', '-'], objects);
  const row = (): Promise<string> => kubectl(['get', 'slip', '--no-headers']);
  await vi.waitUntil(async () => / (Ready|Failed) /.test(await row()), { timeout: 300_000, interval: 1000 });
  expect(await row()).toMatch(/Ready +1\.34\.3 +1\/1/);
  await kubectl(['wait', '--for=condition=Ready', `slip/${NAME}`]);
  const expiry = await kubectl(['get', 'slip', NAME, '-o=jsonpath={.status.certificatesExpire}']);
  expect(Date.parse(expiry)).toBeGreaterThan(Date.now());

  const file = join(manager.cli.directory, 'managed.yaml');
  writeFileSync(
    file,
    atob(await kubectl(['get', 'secret', `slipway-kubeconfig-${NAME}`, '-o=jsonpath={.data.kubeconfig}'])),
  );
  await kubectl(['apply', '-f', '-'], clusterResource(NAME, smallSpec(fake.provider, 1)));
  await vi.waitUntil(async () => / (2\/2|Failed) /.test(await row()), { timeout: 300_000, interval: 1000 });
  expect(await kubectlFor(file)(['get', 'nodes']), await row()).toMatch(/-cp-1 +Ready.*\n.*-general-1 +Ready/);

  await kubectl(['delete', 'slip', NAME, '--wait=false']);
  await expect.poll(row, { timeout: 60_000 }).toContain('wait for a confirmation');
  expect(backing.ids()).toHaveLength(2);
  await kubectl(['annotate', 'slip', NAME, 'slipway.dev/on-delete=remove-machines']);
  await expect.poll(row, { timeout: 120_000, interval: 500 }).toBe('');
  expect([inventoryOf(fake.site), backing.ids()]).toEqual([before, []]);
  expect(await kubectl(['get', 'secrets,leases', '-o=name'])).toBe(`secret/${NAME}-credentials`);
});
