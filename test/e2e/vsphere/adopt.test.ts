import { join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { measured } from '../../bed/cluster.ts';
import { type HostBed, newKey } from '../../bed/hosts.ts';
import { podman } from '../../bed/hosts/programs.ts';
import {
  awaitPods,
  installPackages,
  kubeadmInit,
  kubeadmJoin,
  KUBECTL,
  PLAIN,
  plainNetwork,
} from '../../bed/plain-kubeadm.ts';
import { Administrator } from '../../bed/vsphere/administrator.ts';
import { EKSA_LOGIN, eksaFile } from '../../bed/vsphere/eksa.ts';
import { TestSite } from '../../bed/vsphere/site.ts';

const site = new TestSite('nodes');
const [PLANE, WORKER, SUCCESSOR] = ['old-7xk2p', 'old-md-0-5f9c-w4t8z', 'successor'];
/** The bed's DHCP gives them out in this order. */
const ADDRESSES = ['10.78.1.11', '10.78.1.12', '10.78.1.13'];
const SOON = { timeout: 60_000, interval: 500 };

/** The VMs as plain hosts, once cloud-init has named them. */
async function hostsOf(): Promise<HostBed> {
  const { backing } = site;
  for (const name of [PLANE, WORKER])
    await expect.poll(() => backing.on(name, 'cat /run/cloud-init/result.json'), SOON).toContain('VMware');
  const running = (await podman.call(['ps', '--format={{.Names}}']))
    .split('\n')
    .filter((each) => each.endsWith(`-${process.pid}`));
  const names = await Promise.all(
    running.map(async (each) => (await podman.call(['exec', each, 'uname', '-n'])).trim()),
  );
  const hosts = [PLANE, WORKER, SUCCESSOR].map((name, index) => ({
    name,
    address: ADDRESSES[index],
    container: running[names.indexOf(name)],
  }));
  const host = (name: string) => hosts.find((each) => each.name === name);
  return { hosts, host, on: (name: string, script: string) => backing.on(name, script) } as unknown as HostBed;
}

test("the VMs of another tool's cluster are bound and tagged, and can then be replaced and deleted", async () => {
  const { vcenter, backing } = site;
  const before = await vcenter.inventory();
  const cluster = site.cluster('old', {}, EKSA_LOGIN);
  const keyFile = join(cluster.cli.directory, 'key');
  const login = { user: 'capv', publicKey: (await newKey(keyFile)).public };
  const administrator = new Administrator(vcenter);
  vcenter.image = 'stock';
  const vms = [await administrator.makeVm(PLANE, login), await administrator.makeVm(WORKER, login)];
  const bed = await hostsOf();
  await installPackages(bed, PLANE, 'control-plane');
  const settings = {
    controlPlaneEndpoint: `${ADDRESSES[0]}:6443`,
    networking: { podSubnet: PLAIN.pods, serviceSubnet: PLAIN.services },
  };
  await Promise.all([kubeadmInit(bed, PLANE, settings), installPackages(bed, WORKER, 'worker')]);
  await kubeadmJoin(bed, WORKER, PLANE);
  for (const { name, uuid } of vms)
    await bed.on(PLANE, `${KUBECTL} patch node ${name} -p '{"spec":{"providerID":"vsphere://${uuid}"}}'`);
  await awaitPods(bed, PLANE);

  const shape = {
    kubernetesVersion: '1.33',
    clusterNetwork: {
      cniConfig: { cilium: {} },
      pods: { cidrBlocks: [PLAIN.pods] },
      services: { cidrBlocks: [PLAIN.services] },
    },
    controlPlaneConfiguration: {
      count: 1,
      endpoint: { host: ADDRESSES[0] },
      machineGroupRef: { kind: 'VSphereMachineConfig', name: `${cluster.name}-cp` },
    },
    externalEtcdConfiguration: undefined,
  };
  const file = cluster.put('eksa.yaml', eksaFile(vcenter, { name: cluster.name, workers: 1, cluster: shape }));
  const access = ['--host', ADDRESSES[0]!, '--user', login.user, '--key-file', keyFile];
  const adoption = [
    'adopt',
    cluster.name,
    '-f',
    file,
    ...access,
    '--out',
    join(cluster.cli.directory, 'adopted.yaml'),
    '--yes',
  ];
  await cluster.cli.ok(...adoption, '--dry-run');
  expect(await vcenter.tagsOf(vms[0]!)).toEqual([]);
  const { json, seconds } = await cluster.cli.ok(...adoption, '-o', 'json');
  measured('adoption of 1 + 1 VMs', seconds);
  expect(json.findings).toContainEqual(expect.objectContaining({ code: 'ADOPT_BINDS_MACHINES' }));
  for (const vm of vms) expect(await vcenter.tagsOf(vm)).toEqual([cluster.name]);
  expect((await cluster.cli.ok('plan', '-f', json.specPath, '-o', 'json')).json.changes).toEqual([]);

  // This image holds Kubernetes 1.34, and the cluster runs 1.33. The test stands in for the cluster's own pod network.
  vcenter.image = 'preloaded';
  const connect = async (): Promise<void> => {
    const id = await vi.waitUntil(() => backing.ids().find((each) => !vms.some((vm) => vm.id === each)), SOON);
    const address = await vi.waitUntil(() => backing.guest(id)?.addresses[0], SOON);
    Object.assign(bed.host(SUCCESSOR), { address });
    const [own, plane] = [plainNetwork(bed, SUCCESSOR), plainNetwork(bed, PLANE)];
    await backing.on(id, `echo '${own.file.content}' | install -D /dev/stdin ${own.file.path}; ${own.routes[0]}`);
    await bed.on(PLANE, plane.routes.join('\n'));
  };
  await Promise.all([cluster.replace(WORKER), connect()]);
  expect((await vcenter.vms()).map(({ name }) => name)).toEqual([PLANE, cluster.machine('md-0-1')]);
  await cluster.expectVersion(PLAIN.version);

  await cluster.delete();
  expect(await vcenter.inventory()).toEqual(before);
});
