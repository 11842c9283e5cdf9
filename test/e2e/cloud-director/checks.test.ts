import { expect, test, vi } from 'vitest';
import { INNER, TKG_TEMPLATE, vmsOf } from '../../bed/cloud-director/site.ts';
import { measured } from '../../bed/cluster.ts';
import { startTenant } from './bed.ts';

test('five wrong names are all reported, and nothing is made', async () => {
  const { fake, cluster, writeCse, expectAsBefore } = await startTenant('names', 'none');
  writeCse({
    template: TKG_TEMPLATE.replace('2204', '2240'),
    metadata: { virtualDataCenterName: 'acme-vcd' },
    settings: { ovdcNetwork: 'routed1' },
    topology: { controlPlane: { count: 1, sizingClass: 'meduim' }, workers: { count: 2, storageProfile: 'sliver' } },
  });
  const { code, json, seconds } = await cluster.cli.run(...cluster.applyArgs, '-o', 'json');
  measured('five wrong names', seconds);
  expect(code).toBe(1);
  const errors = json.findings.filter(({ severity }: any) => severity === 'error');
  expect(errors.map(({ fix }: any) => fix).toSorted()).toEqual(
    ['acme-vdc', 'medium', 'routed-1', 'silver', TKG_TEMPLATE].map((name) => `Did you mean "${name}"?`),
  );
  expect(fake.tasks.all).toEqual([]);
  expectAsBefore();
});

// With a static pool such a guest never gets its address, so only Cloud Director can tell what is wrong.
test.each(['DHCP', 'a static pool'])(
  'an image that ignores its user data is reported as that, with %s, and the VM is kept',
  async (addressing) => {
    const { site, cluster, writeCse, expectAsBefore } = await startTenant('deaf', 'light');
    site.templates.at(-1)!.image = 'ignores-user-data';
    if (addressing === 'DHCP')
      Object.assign(site.networks[1]!, { pool: undefined, dhcp: [`${INNER}11`, `${INNER}99`] });
    writeCse({ settings: { rollbackOnFailure: false } });
    const failing = cluster.expectFailure('USER_DATA_IGNORED', ...cluster.applyArgs);
    const address = (): unknown => cluster.backing.guest(vmsOf(site)[0]?.id ?? '')?.addresses[0];
    await Promise.race([failing, vi.waitUntil(address, { timeout: 300_000 })]);
    const addressed = performance.now();
    const { fix, evidence } = await failing;
    measured(`from an address to the report, with ${addressing}`, (performance.now() - addressed) / 1000);
    expect(fix).toContain('is kept');
    expect(evidence).toContainEqual({ source: 'Cloud Director', text: expect.stringContaining('powered on') });
    expect(vmsOf(site)).toMatchObject([{ status: 4 }]);
    await cluster.delete();
    expectAsBefore();
  },
);

test('by default the plan installs the cloud controller and the storage driver', async () => {
  const { fake, cluster } = await startTenant('plan', 'none');
  const controlPlane = { machine: { image: TKG_TEMPLATE } };
  cluster.write({ kubernetes: { version: '1.34.3' }, provider: { cloudDirector: fake.provider }, controlPlane });
  const { code, changes } = await cluster.plan();
  expect(code).toBe(0);
  expect(changes.map(({ subject }) => subject.name)).toEqual(expect.arrayContaining(['cloud-controller', 'csi']));
  expect(fake.tasks.all).toEqual([]);
});
