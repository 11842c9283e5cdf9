import { expect, test } from 'vitest';
import { edited, load, object, PASSWORD } from '../../../../test/fixtures/capi/edit.ts';
import type { LoadOptions } from '../../../operations/load-spec.ts';

const INFRA = 'infrastructure.cluster.x-k8s.io/v1beta1';
const base64 = (text: string) => Buffer.from(text).toString('base64');

/** The fixture on another provider. Its objects are found by kind and name, so only those need to change. */
async function on(kind: string, cluster: object, machine: object, more: object[] = [], options: LoadOptions = {}) {
  const changes = {
    'VSphereCluster.spec': cluster,
    'VSphereMachineTemplate.spec.template.spec': machine,
    'KubeadmControlPlane.spec.kubeadmConfigSpec.files': undefined,
  };
  const loaded = await load(edited(changes, ...more).replaceAll('kind: VSphere', `kind: ${kind}`), options);
  expect(JSON.stringify(loaded)).not.toContain(PASSWORD);
  return { ...loaded.cluster.spec, codes: loaded.blockers?.map(({ code }) => code) };
}

test('vSphere: an address pool and zones', async () => {
  const pool = { addresses: ['192.0.2.64/28', '192.0.2.99'], prefix: 24, gateway: '192.0.2.1' };
  const devices = [{ addressesFromPools: [{ kind: 'InClusterIPPool', name: 'a' }] }];
  const spec = await on('VSphere', { failureDomainSelector: {} }, { network: { devices } }, [
    object('ipam.cluster.x-k8s.io/v1alpha2', 'InClusterIPPool', 'a', { spec: pool }),
    object(INFRA, 'VSphereDeploymentZone', 'left', { spec: { failureDomain: 'rack' } }),
    object(INFRA, 'VSphereFailureDomain', 'rack', { spec: { topology: { computeCluster: 'one' } } }),
  ]);
  expect(spec).toMatchObject({
    provider: { vsphere: { zones: [{ name: 'left', computeCluster: 'one' }] } },
    controlPlane: {
      zones: ['left'],
      machine: { networks: [{ addresses: ['192.0.2.65-192.0.2.78', '192.0.2.99'], prefixLength: 24 }] },
    },
    codes: [],
  });
});

test('Azure: a service principal, a private endpoint, and a pool of spot machines', async () => {
  const template = { vmSize: 'D4', spotVMOptions: {}, sshPublicKey: base64('ssh-ed25519 AAAAexample') };
  const machine = {
    clusterName: 'shop',
    bootstrap: { configRef: { kind: 'KubeadmConfigTemplate', name: 'shop' } },
    infrastructureRef: { kind: 'AzureMachinePool', name: 'spot' },
  };
  const spec = await on(
    'Azure',
    {
      location: 'north',
      identityRef: { name: 'id' },
      networkSpec: { apiServerLB: { type: 'Internal', frontendIPs: [{ privateIP: '192.0.2.9' }] } },
    },
    { vmSize: 'D2', image: { marketplace: { publisher: 'p', offer: 'o', sku: 's', version: 'latest' } } },
    [
      object(INFRA, 'AzureClusterIdentity', 'id', { spec: { tenantID: 't', clientSecret: { name: 'principal' } } }),
      object('v1', 'Secret', 'principal', { data: { clientSecret: base64(PASSWORD) } }),
      object(INFRA, 'AzureMachinePool', 'spot', { spec: { identity: 'SystemAssigned', template } }),
      object('cluster.x-k8s.io/v1beta1', 'MachinePool', 'spot', {
        spec: { clusterName: 'shop', replicas: 2, failureDomains: ['1', '2'], template: { spec: machine } },
      }),
    ],
  );
  expect(spec).toMatchObject({
    provider: {
      azure: { tenantId: 't', clientSecret: { env: 'AZURE_CLIENT_SECRET' }, loadBalancer: { internal: true } },
    },
    endpoint: { host: '192.0.2.9', type: 'provider' },
    controlPlane: { machine: { image: 'p:o:s:latest' } },
    workers: [
      {},
      {
        pool: true,
        count: 2,
        zones: ['1', '2'],
        machine: { size: 'D4', spot: {}, identity: 'system' },
        os: { users: [{ name: 'capi' }] },
      },
    ],
    codes: [],
  });
});

test('Azure: a disk key and security rules are not lost in silence', async () => {
  const subnets = [{ role: 'node', securityGroup: { securityRules: [{ name: 'a' }] } }];
  const osDisk = { managedDisk: { diskEncryptionSet: { id: 'a' } } };
  const { codes } = await on('Azure', { location: 'north', networkSpec: { subnets } }, { osDisk });
  expect(codes).toEqual(['LOSS_OF_SECURITY', 'LOSS_OF_SECURITY']);
});

test.each([
  [
    'v1alpha6',
    {
      cloudName: 'lab',
      nodeCidr: '10.6.0.0/24',
      externalNetworkId: 'out',
      apiServerLoadBalancer: { enabled: true, allowedCidrs: ['192.0.2.1'] },
    },
    { flavor: 'm1', image: 'base', rootVolume: { diskSize: 40 }, serverMetadata: { a: 'b' } },
  ],
  [
    'v1beta2',
    {
      identityRef: { cloudName: 'lab' },
      managedSubnets: [{ cidr: '10.6.0.0/24' }],
      externalNetwork: { id: 'out' },
      apiServer: { managedLoadBalancer: { allowedCIDRs: ['192.0.2.1/32'] } },
    },
    {
      flavor: { filter: { name: 'm1' } },
      image: { id: 'base' },
      rootVolume: { sizeGiB: 40 },
      serverMetadata: [{ key: 'a', value: 'b' }],
    },
  ],
])('OpenStack: the fields of %s', async (_, cluster, machine) => {
  expect(await on('OpenStack', cluster, machine)).toMatchObject({
    provider: {
      openstack: {
        cloud: 'lab',
        subnetRange: '10.6.0.0/24',
        externalNetwork: 'out',
        loadBalancer: { enabled: true },
        allowedRanges: { api: ['192.0.2.1/32'] },
      },
    },
    controlPlane: { machine: { size: 'm1', image: 'base', diskGiB: 40, metadata: { a: 'b' } } },
    codes: [],
  });
});

test('OpenStack: machines that are closed to one another are not opened in silence', async () => {
  const { codes } = await on('OpenStack', { managedSecurityGroups: { allowAllInClusterTraffic: false } }, {});
  expect(codes).toEqual(['LOSS_OF_SECURITY']);
});

test('Cloud Director: a password in the cluster itself, a proxy and a further network', async () => {
  const cluster = {
    site: 'vcd.example.com',
    org: 'acme',
    userContext: { username: 'ops', password: PASSWORD },
    proxyConfigSpec: { httpProxy: 'http://proxy:3128', noProxy: 'a, b' },
  };
  expect(await on('VCD', cluster, { diskSize: '30720Mi', extraOvdcNetworks: ['storage'] })).toMatchObject({
    provider: { cloudDirector: { org: 'acme', password: { env: 'VCD_PASSWORD' } } },
    proxy: { http: 'http://proxy:3128', noProxy: ['a', 'b'] },
    controlPlane: { machine: { diskGiB: 30, networks: [{}, { name: 'storage' }] } },
    codes: [],
  });
});

test('Tinkerbell: the inventory comes from Hardware objects or a CSV, and is asked for otherwise', async () => {
  const cluster = { imageLookupFormat: 'http://192.0.2.2/{{.OSDistro}}-{{.KubernetesVersion}}.gz' };
  const machine = { hardwareAffinity: { required: [{ labelSelector: { matchLabels: { type: 'cp' } } }] } };
  const dhcp = { mac: '52:54:00:00:00:01', ip: { address: '192.0.2.5', netmask: '255.255.255.0' } };
  const hardware = object('tinkerbell.org/v1alpha1', 'Hardware', 'one', { spec: { interfaces: [{ dhcp }] } });
  const bytes = `hostname,mac,ip_address,netmask,gateway,nameservers,disk,labels,bmc_ip,bmc_username,bmc_password
one,${dhcp.mac},192.0.2.5,255.255.255.0,192.0.2.1,192.0.2.1,/dev/sda,type=cp,192.0.2.105,root,${PASSWORD}`;
  const expected = {
    provider: { metal: { machines: [{ name: 'one', mac: dhcp.mac, address: '192.0.2.5', prefixLength: 24 }] } },
    controlPlane: { machine: { image: 'http://192.0.2.2/ubuntu-v1.34.1.gz', selector: { type: 'cp' } } },
    codes: [],
  };
  expect(await on('Tinkerbell', cluster, machine, [hardware])).toMatchObject(expected);
  expect(await on('Tinkerbell', cluster, machine, [], { hardwareCsv: { file: 'a.csv', bytes } })).toMatchObject(
    expected,
  );
  expect((await on('Tinkerbell', cluster, machine)).codes).toEqual(['HARDWARE_MISSING']);

  const templateOverride = `tasks:
  - worker: "{{.device_1}}"
    actions:
      - image: image2disk
        environment:
          IMG_URL: http://192.0.2.2/own.gz
          DEST_DISK: {{ index .Hardware.Disks 0 }}
      - image: writefile
        environment: {DEST_PATH: /etc/motd, CONTENTS: Welcome}
      - {name: last, image: kexec}`;
  const withTemplate = (text: string) => on('Tinkerbell', cluster, { ...machine, templateOverride: text }, [hardware]);
  expect(await withTemplate(templateOverride)).toMatchObject({
    controlPlane: { machine: { image: 'http://192.0.2.2/own.gz' }, files: [{ path: '/etc/motd', content: 'Welcome' }] },
    codes: [],
  });
  expect((await withTemplate(templateOverride.replace('kexec', 'cexec'))).codes).toHaveLength(1);
  expect((await withTemplate(`{{ if .a }}\n${templateOverride}`)).codes).toHaveLength(1);
});

test('a provider that Slipway lacks is named, and can still be rehearsed', async () => {
  expect((await on('AWS', {}, {})).codes).toContain('PROVIDER_UNSUPPORTED');
  expect(await on('AWS', {}, {}, [], { provider: 'local' })).toMatchObject({ controlPlane: { count: 3 }, codes: [] });
});
