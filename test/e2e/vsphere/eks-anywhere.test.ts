import { expect, test } from 'vitest';
import { EKSA_LOGIN, eksaFile } from '../../bed/vsphere/eksa.ts';
import { TestSite } from '../../bed/vsphere/site.ts';

const site = new TestSite('nodes');

test(
  'an EKS Anywhere file with 3 + 2 + 2 machines is created, scaled, has a machine replaced, and is deleted',
  { timeout: 1_200_000 },
  async () => {
    const { vcenter } = site;
    const before = await vcenter.inventory();
    const cluster = site.cluster('eksa', {}, EKSA_LOGIN);
    const names = (...shorts: string[]): string => `[${shorts.map((short) => cluster.machine(short)).join(' ')}]`;
    const rules = async (): Promise<string[]> => (await vcenter.state()).rules.filter((rule) => rule.includes('apart'));

    cluster.writeForeign(eksaFile(vcenter, { name: cluster.name, workers: 2 }));
    await cluster.converge('create 3 + 2 + 2', { nodes: 4, vms: 7 });
    expect(await cluster.members('etcd-1')).toEqual(['etcd-1', 'etcd-2', 'etcd-3']);
    const vms = await vcenter.vms();
    expect(vms.at(-1)).toMatchObject({ linked: true, cpus: 2, memoryMiB: 16_384, networks: ['VM Network'] });
    expect(await vcenter.tagsOf(vms[0]!)).toEqual([cluster.name]);
    expect(await rules()).toEqual([
      `DC0_C0 apart ${names('cp-1', 'cp-2')}`,
      `DC0_C0 apart ${names('etcd-1', 'etcd-2', 'etcd-3')}`,
    ]);
    await cluster.seed();

    cluster.writeForeign(eksaFile(vcenter, { name: cluster.name, workers: 3 }));
    await cluster.converge('add a worker', { nodes: 5, vms: 8 });
    cluster.writeForeign(eksaFile(vcenter, { name: cluster.name, workers: 1 }));
    await cluster.converge('remove two workers', { nodes: 3, vms: 6 });

    await cluster.replace('cp-1');
    await cluster.expectSize({ nodes: 3, vms: 6 });
    expect(await rules()).toContain(`DC0_C0 apart ${names('cp-2', 'cp-3')}`);
    await cluster.expectData();

    await cluster.delete();
    expect(await vcenter.inventory()).toEqual(before);
  },
);
