import { onTestFinished } from 'vitest';
import { BackedCluster } from '../backed/cluster.ts';
import type { FindVm } from '../backed/cloud-controller.ts';
import { FaultyProxy } from '../backed/faulty-proxy.ts';
import { type BackingKind, startBacking } from '../backed/index.ts';
import { type FakeOpenStack, type Options, REGION, startOpenStack } from './index.ts';

/** As the real controller does: by the provider id, or else by the name. */
const finderIn =
  ({ state: { rows } }: FakeOpenStack): FindVm =>
  ({ name, providerId }) => {
    const server = rows.servers.find((each) =>
      providerId ? providerId === `openstack:///${each.id}` : each.name === name,
    );
    const ports = rows.ports.filter(({ device_id }) => device_id === server?.id);
    return (
      server && {
        addresses: ports.map(({ fixed_ips }) => fixed_ips[0].ip_address),
        externalAddresses: rows.floatingips
          .filter(({ port_id }) => port_id === ports[0]?.id)
          .map((ip) => ip.floating_ip_address),
        providerId: `openstack:///${server.id}`,
        instanceType: server.flavor.original_name,
        region: REGION,
        zone: server['OS-EXT-AZ:availability_zone'],
      }
    );
  };

/** A fake cloud behind a proxy, and a user's cluster in it, for the length of one test. */
export async function startSite(name: string, options: Options = {}, kind: BackingKind = 'nodes') {
  const backing = await startBacking(kind);
  const fake = await startOpenStack({ backing, ...options });
  const proxy = new FaultyProxy();
  fake.state.url = await proxy.front(fake.state.url, fake.tls);
  const cluster = new BackedCluster(name, {}, { backing, env: fake.env, findVm: finderIn(fake) });
  onTestFinished(async () => {
    await cluster.dispose();
    await proxy.stop();
    await fake.stop().finally(() => backing.stop());
  });
  return { backing, fake, proxy, cluster };
}
