import { expect, onTestFinished, test } from 'vitest';
import { BackedCluster } from '../../bed/backed/cluster.ts';
import { BRIDGE, NETWORK, startBacking, TESTER } from '../../bed/backed/index.ts';
import { measured } from '../../bed/cluster.ts';
import { debianMachine, DISK } from '../../bed/metal/qemu-installed.ts';
import { rackServer } from '../../bed/metal/qemu-site.ts';
import { RACK_ENV } from '../../bed/metal/rack.ts';
import { startRedfish } from '../../bed/metal/redfish.ts';

test('a blank emulated server, installed from virtual media, joins a cluster as a Ready worker', async () => {
  const backing = await startBacking('nodes');
  onTestFinished(() => backing.stop());
  const mac = '52:54:00:12:34:58';
  const disks = [{ ...DISK, mebibytes: 24 * 1024 }];
  const server = await rackServer({ firmware: 'bios', mac, disks, memoryMiB: 2560 }, BRIDGE);
  const { address, port, ca, stop } = await startRedfish({ chassis: server, macs: [mac], uuid: server.uuid });
  onTestFinished(stop);
  const host = await backing.startHost({ name: 'plane' });

  const { gateway } = NETWORK;
  const network = { address: gateway.replace(/1$/, '150'), prefixLength: 24, gateway, nameservers: [gateway] };
  const bmc = { address, port, ca, protocol: 'redfish' };
  const spec = {
    kubernetes: { version: '1.34.3' },
    provider: {
      metal: {
        machines: [{ name: 'rack1', mac, ...network, disk: '/dev/nvme0n1', bmc }],
        boot: { method: 'iso', address: TESTER },
      },
    },
    controlPlane: { hosts: [{ name: 'plane', ...host }] },
    workers: [{ name: 'metal', count: 1, machine: await debianMachine() }],
  };
  const cluster = new BackedCluster('metal-join', spec, { backing, env: RACK_ENV });
  onTestFinished(() => cluster.dispose());

  const { json, seconds } = await cluster.apply('--timeout=40m');
  measured('a cluster with an emulated worker, from powered off to proven', seconds);
  expect(json.proof.ok).toBe(true);
  const node = JSON.parse(await cluster.kubectl(['get', 'node', 'rack1', '-o', 'json']));
  expect(node.status.conditions).toContainEqual(expect.objectContaining({ type: 'Ready', status: 'True' }));
  expect(node.status.nodeInfo.systemUUID).toBe(server.uuid);
  expect(server.boots).toEqual(['cd', 'disk']);
}, 2_700_000);
