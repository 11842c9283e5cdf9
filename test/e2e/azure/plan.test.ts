import { existsSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { startSite } from '../../bed/azure/site.ts';
import { addIdentity, templateVariables } from '../../bed/azure/tenants.ts';

const CORPUS = '../shared/corpus/capi';

async function planned(file: (cluster: any) => Promise<string> | string) {
  const { azure, cluster: open } = await startSite('none');
  await addIdentity(azure, 'capz-ci', 'cloud-provider-user-identity');
  const cluster = open('az-plan', {});
  await cluster.stopCloudController();
  Object.assign(cluster.cli.env, templateVariables(azure, cluster));
  cluster.writeForeign(await file(cluster), ['--release-source=packages']);
  const { code, findings, changes } = await cluster.plan();
  expect(findings.filter(({ severity }) => severity === 'error')).toEqual([]);
  expect([code, azure.manager.writes]).toEqual([0, []]);
  const of = (kind: string) => changes.filter(({ subject }) => subject.kind === kind);
  return {
    addons: of('Addon').map(({ subject }) => subject.name),
    machines: of('Machine')
      .filter(({ action }) => action === 'create')
      .map(({ reason }) => reason),
  };
}

test('the starter plans as it stands, with the cloud controller and the disk driver', async () => {
  const { addons, machines } = await planned(async ({ cli }) => {
    const file = `${cli.directory}/starter.yaml`;
    await cli.ok('init', 'shop', '--provider', 'azure', '-f', file);
    return readFileSync(file, 'utf8');
  });
  expect(addons).toEqual(expect.arrayContaining(['cloud-controller', 'csi']));
  expect(machines).toHaveLength(5);
  expect(machines.at(-1)).toContain('a Standard_D4s_v5 in the scale set shop-general-z123');
});

test.for(['azure.yaml', 'azure-machinepool.yaml'])("Cluster API's %s plans as it stands", async (name, { skip }) => {
  skip(!existsSync(CORPUS), `${CORPUS} is absent`);
  const { addons, machines } = await planned(() => readFileSync(`${CORPUS}/${name}`, 'utf8'));
  expect(addons).toEqual(expect.arrayContaining(['cloud-controller', 'csi']));
  expect(machines).toHaveLength(3);
});

test('a saved plan of a new cluster comes out the same each time, as apply needs it to', async () => {
  const { azure, cluster: open } = await startSite('none');
  const cluster = open('az-saved', {});
  await cluster.stopCloudController();
  const { cli } = cluster;
  const [file, out] = [`${cli.directory}/starter.yaml`, `${cli.directory}/saved.plan`];
  Object.assign(cli.env, templateVariables(azure, cluster));
  await cli.ok('init', 'shop', '--provider', 'azure', '-f', file);
  const save = async () => {
    await cli.ok('plan', '-f', file, '--release-source=packages', '--out', out);
    return readFileSync(out, 'utf8');
  };
  const first = await save();
  expect(first).toContain('cloud-controller');
  expect(await save()).toBe(first);
});
