import { expect, test } from 'vitest';
import { STAND_IN_FLAGS } from '../../bed/backed/cluster.ts';
import { vmsOf } from '../../bed/cloud-director/site.ts';
import { measured } from '../../bed/cluster.ts';
import { startTenant } from './bed.ts';

test(
  'a TKGm spec of CSE is created, scaled, has a machine replaced, and is deleted',
  { timeout: 1_200_000 },
  async () => {
    const { site, cluster, vmNames, writeCse, expectAsBefore } = await startTenant('tkgm', 'nodes', { closed: true });
    // TKGm's later images take the OVF datasource.
    site.templates.at(-1)!.datasource = 'OVF';
    const cse = (...args: string[]) => cluster.cli.ok('cse', '--json', 'cluster', ...args);
    async function apply(what: string, count: number): Promise<void> {
      const workers = { count, cpu: 4, memory: 8192, storageProfile: 'silver' };
      const network = {
        expose: true,
        pods: { cidrBlocks: ['100.96.0.0/11'] },
        services: { cidrBlocks: ['100.64.0.0/13'] },
      };
      writeCse({ settings: { network, cni: { name: 'antrea' } }, topology: { workers } });
      const { json, seconds } = await cse('apply', cluster.file, ...STAND_IN_FLAGS, '--timeout=8m');
      measured(what, seconds);
      expect(json.proof.ok).toBe(true);
      await cluster.expectSize({ nodes: count + 1 });
    }

    await apply('create 1 + 2', 2);
    expect(vmsOf(site).filter(({ name }) => name.includes('workers'))).toMatchObject(
      Array.from({ length: 2 }, () => ({ profile: 'silver', hardware: { cpus: 4, memoryMb: 8192 } })),
    );
    expect((await cse('list', '--org', 'acme')).json).toMatchObject([
      { Name: cluster.name, VDC: 'acme-vdc', Status: 'CREATE:SUCCEEDED' },
    ]);
    expect((await cse('info', cluster.name)).json.status).toMatchObject({
      healthy: true,
      externalIp: '203.0.113.12',
      nodes: { workers: [{}, {}] },
    });
    await cluster.expectSettled();

    await apply('scale to 1 + 3', 3);
    await apply('scale to 1 + 1', 1);
    await cluster.seed();
    await cluster.replace('cp-1');
    await cluster.expectData();
    await cluster.expectSize({ nodes: 2 });
    expect(vmNames()).toEqual(['cp-2', 'workers-1']);
    // The rule that was there, the API's, and one for each machine.
    expect(site.rules).toHaveLength(4);

    measured('delete', (await cse('delete', cluster.name, '--yes')).seconds);
    expectAsBefore();
  },
);
