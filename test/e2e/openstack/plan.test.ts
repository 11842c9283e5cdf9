import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { stringify } from 'yaml';
import { APPLICATION } from '../../bed/openstack/index.ts';
import { startSite } from '../../bed/openstack/site.ts';

test('the starter file and a clouds.yaml give a plan with both add-ons, and change nothing', async () => {
  const { fake, cluster } = await startSite('os-plan', {}, 'none');
  const { rows } = fake.state;
  fake.state.add('images', { ...rows.images[0], id: '5d0c8f0e-7a3b-4c55-9e21-6b1f4a8d2c70', name: 'ubuntu-24.04' });
  fake.state.add('flavors', { name: 'm1.large', vcpus: 4, ram: 8192, disk: 80 });
  const auth = { auth_url: fake.settings().authUrl, application_credential_id: APPLICATION.id };
  const entry = { auth, auth_type: 'v3applicationcredential', cacert: cluster.put('ca.pem', fake.tls.ca) };
  cluster.cli.env.OS_CLIENT_CONFIG_FILE = cluster.put('clouds.yaml', stringify({ clouds: { openstack: entry } }));
  const file = `${cluster.cli.directory}/starter.yaml`;
  await cluster.cli.ok('init', cluster.name, '--provider', 'openstack', '-f', file);
  cluster.writeForeign(readFileSync(file, 'utf8'), ['--release-source=packages']);

  const { code, findings, changes } = await cluster.plan();
  expect({ code, findings }).toEqual({ code: 0, findings: [] });
  const installed = changes.filter(({ action }) => action === 'install').map(({ subject }) => subject.name);
  expect(installed).toEqual(expect.arrayContaining(['cloud-controller', 'csi']));
  expect(fake.writes).toEqual([]);
});
