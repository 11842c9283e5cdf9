import { existsSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { stringify } from 'yaml';
import { STAND_IN_FLAGS } from '../../bed/backed/cluster.ts';
import { PUBLIC_PREFIX } from '../../bed/backed/index.ts';
import { MACHINE } from '../../bed/openstack/index.ts';
import { addPort, attachRouter, MAKE } from '../../bed/openstack/neutron.ts';
import { addServiceAndClaim } from '../../bed/openstack/services.ts';
import { startSite } from '../../bed/openstack/site.ts';

const MANIFEST = '../shared/corpus/kubeone/v1beta2-init-openstack.yaml';
const RANGE = '192.168.1.0/24';
const ENDPOINT = `${PUBLIC_PREFIX}10`;
/** Their images cannot be pulled here. */
const WITHOUT_BUNDLED = stringify({ features: { nodeLocalDNS: { deploy: false }, metricsServer: { enable: false } } });

type Site = Awaited<ReturnType<typeof startSite>>;

/** Makes what KubeOne's Terraform example makes, and returns its output for a number of dynamic workers. */
async function terraform({ fake, backing, cluster: { name } }: Site) {
  const { state } = fake;
  const network = MAKE.network!(state, { name: 'terraform' });
  const subnet = MAKE.subnet!(state, { name: 'terraform', network_id: network.id, cidr: RANGE, hidden: true });
  attachRouter(state, state.rows.routers[0]!, subnet);
  const group = MAKE.security_group!(state, { name: 'terraform' });
  await state.hypervisor!.rewire();

  const host = async (short: string) => {
    const server = state.add('servers', {
      name: `${name}-${short}`,
      status: 'ACTIVE',
      tags: [],
      flavor: { vcpus: 2, ram: 4096 },
    });
    const port = addPort(state, {
      network_id: network.id,
      device_id: server.id,
      device_owner: 'compute:nova',
      security_groups: [group.id],
    });
    return {
      name: server.name,
      ...(await backing.startHost({ name: server.name, address: port.fixed_ips[0].ip_address, network: RANGE })),
    };
  };
  const [bastion, planes, workers] = await Promise.all([
    backing.startJumpHost(),
    Promise.all(['cp-0', 'cp-1', 'cp-2'].map(host)),
    Promise.all(['worker-0', 'worker-1'].map(host)),
  ]);
  await backing.balance(
    { address: ENDPOINT, port: 6443 },
    planes.map(({ address }) => ({ address, port: 6443 })),
  );
  fake.settle();

  const listed = (hosts: typeof planes) => ({
    private_address: hosts.map(({ address }) => address),
    hostnames: hosts.map((each) => each.name),
    ssh_hosts_keys: hosts.map(({ hostKey }) => hostKey.split(' ')[1]),
    ssh_user: hosts[0]!.user,
    ssh_private_key_file: hosts[0]!.keyFile,
    bastion: bastion.address,
    bastion_user: bastion.user,
    bastion_private_key_file: bastion.keyFile,
    bastion_host_key: bastion.hostKey.split(' ')[1],
  });
  const cloudProviderSpec = {
    image: MACHINE.image,
    flavor: MACHINE.size,
    securityGroups: [group.name],
    network: network.name,
    subnet: subnet.name,
    configDrive: true,
    tags: { team: 'shop' },
  };
  return (replicas: number) =>
    JSON.stringify({
      kubeone_api: { value: { endpoint: ENDPOINT } },
      kubeone_hosts: {
        value: { control_plane: { cluster_name: name, cloud_provider: 'openstack', ...listed(planes) } },
      },
      kubeone_static_workers: { value: { workers: listed(workers) } },
      kubeone_workers: {
        value: { [`${name}-pool`]: { replicas, providerSpec: { operatingSystem: 'ubuntu', cloudProviderSpec } } },
      },
    });
}

test("KubeOne's mix: Terraform's hosts and a worker of Slipway's, scaled both ways and deleted", async ({ skip }) => {
  skip(!existsSync(MANIFEST), `${MANIFEST} is absent`);
  const site = await startSite('os-k1');
  const { fake, cluster } = site;
  const output = await terraform(site);
  const credentials = cluster.put(
    'credentials.yaml',
    stringify({ OS_AUTH_URL: fake.settings().authUrl, OS_DOMAIN_NAME: 'Default' }),
  );
  cluster.cli.env.OS_CACERT = cluster.put('ca.pem', fake.tls.ca);
  const servers = () => fake.inventory().filter((line) => line.startsWith('servers')).length;
  const converge = async (what: string, replicas: number) => {
    const flags = [...STAND_IN_FLAGS, '-t', cluster.put('tf.json', output(replicas)), '-c', credentials];
    cluster.writeForeign(`${readFileSync(MANIFEST, 'utf8')}\n${WITHOUT_BUNDLED}`, flags);
    await cluster.converge(what, { nodes: 5 + replicas, vms: replicas });
    expect(servers()).toBe(replicas);
  };

  await converge('create', 1);
  expect(cluster.initialized).toHaveLength(6);
  await converge('scale up', 2);
  await converge('scale down', 1);
  expect(fake.inventory().filter((line) => line.startsWith('ports'))).toHaveLength(1);

  addServiceAndClaim(fake.state, `${cluster.name}-${cluster.state.state.id}`, 'terraform');
  await cluster.delete();
  expect(fake.inventory()).toEqual(['volumes pvc-orders']);
  expect(fake.state.rows.servers).toHaveLength(5);
  expect(await cluster.inside('cp-0', 'ls /etc/kubernetes/manifests 2>/dev/null || true')).toBe('');
});
