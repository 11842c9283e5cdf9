import { expect, test } from 'vitest';
import { startSite } from '../../bed/azure/site.ts';

test('a cluster behind an internal load balancer is made through its bastion, and doctor misses its cloud controller', async () => {
  const { azure, spec, cluster: open } = await startSite('nodes');
  const host = '10.0.0.200';
  const cluster = open(
    'az-private',
    spec({ endpoint: { host, type: 'provider' } }, { loadBalancer: { internal: true }, bastion: {} }),
  );
  expect((await cluster.change('create through a bastion')).proof.ok).toBe(true);
  expect(
    azure
      .all('publicIPAddresses')
      .map(({ name }) => name.split('-').at(-1))
      .toSorted(),
  ).toEqual(['egress', 'ip']);
  // Azure would drop what a control plane sends to itself through the load balancer.
  expect(await cluster.inside('cp-1', `ip route get ${host}`)).toMatch(/^local /);

  await cluster.stopCloudController();
  const kubectl = 'kubectl --kubeconfig=/etc/kubernetes/admin.conf';
  await cluster.inside(
    'cp-1',
    `${kubectl} taint nodes --all node.cloudprovider.kubernetes.io/uninitialized=true:NoSchedule`,
  );
  const causes = async () => (await cluster.cli.run('doctor', cluster.name, '-o', 'json')).json.causes;
  await expect.poll(causes, { timeout: 90_000 }).toContainEqual(
    expect.objectContaining({
      code: 'CLOUD_PROVIDER_UNINITIALIZED',
      summary: expect.stringContaining('none is installed'),
    }),
  );

  await cluster.delete();
  expect(azure.inventory()).toEqual([]);
});
