import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import { createServer } from 'node:net';
import { networkInterfaces } from 'node:os';
import type { ClusterSpec } from '../../spec/schema.ts';
import { familyOf, nthAddress, overlaps } from '../../util/cidr.ts';

const BALANCER_INDEX = 2;
export const FIRST_MACHINE_INDEX = 10;

/** The addresses at one index of the cluster's subnets, for the families of its pods and in their order. */
function addressesAt(spec: ClusterSpec, subnets: readonly string[], index: number): string[] {
  return spec.network.pods.flatMap((range) =>
    subnets.filter((subnet) => familyOf(subnet) === familyOf(range)).map((subnet) => nthAddress(subnet, index)),
  );
}

export const balancerAddresses = (spec: ClusterSpec, subnets: readonly string[]): string[] =>
  addressesAt(spec, subnets, BALANCER_INDEX);

/** Fixed addresses, since certificates and etcd's membership must outlive a restart. */
export const machineAddresses = (spec: ClusterSpec, subnets: readonly string[], ordinal: number): string[] =>
  addressesAt(spec, subnets, FIRST_MACHINE_INDEX + ordinal);

/** The IPv4 routes in the text of /proc/net/route, less those so wide that they stand for "everything else". */
export function parseRoutes(text: string): string[] {
  return text
    .split('\n')
    .slice(1)
    .flatMap((line) => {
      const [, destination, , , , , , mask] = line.trim().split(/\s+/);
      if (!destination || !mask) return [];
      const prefix = Number.parseInt(mask, 16).toString(2).replaceAll('0', '').length;
      return prefix < 8 ? [] : [`${Buffer.from(destination, 'hex').toReversed().join('.')}/${prefix}`];
    });
}

/** The networks that this computer is on or has routes to, a VPN's among them. */
export async function hostRanges(): Promise<string[]> {
  const own = Object.values(networkInterfaces()).flatMap((list) => list ?? []);
  const routes = await readFile('/proc/net/route', 'utf8').catch(() => '');
  return [...own.flatMap(({ cidr, internal }) => (cidr && !internal ? [cidr] : [])), ...parseRoutes(routes)];
}

export function freeSubnet(taken: readonly string[]): string | undefined {
  for (const prefix of ['10.77', '172.29', '192.168']) {
    for (let third = prefix === '192.168' ? 128 : 0; third < 256; third++) {
      const subnet = `${prefix}.${third}.0/24`;
      if (!taken.some((range) => overlaps(range, subnet))) return subnet;
    }
  }
  return undefined;
}

/** A unique local IPv6 subnet that follows from the cluster's id. */
export const ipv6Subnet = (clusterId: string): string => {
  const hex = clusterId.replaceAll('-', '');
  return `${nthAddress(`fd${hex.slice(0, 2)}:${hex.slice(2, 6)}:${hex.slice(6, 10)}::/64`, 0)}/64`;
};

export async function isPortFree(port: number, host: string = '127.0.0.1'): Promise<boolean> {
  const server = createServer().listen(port, host);
  try {
    await once(server, 'listening');
  } catch {
    return false;
  }
  await once(server.close(), 'close');
  return true;
}

/**
 * A port to publish on, which is added to `taken`. It lies below the ranges of outgoing connections and of NodePorts, so
 * it is still free when a container starts again. One that the engine picks is not: any connection may take it.
 */
export async function freePort(taken: Set<number>): Promise<number> {
  for (;;) {
    const port = randomInt(20_000, 30_000);
    if (taken.has(port)) continue;
    taken.add(port);
    if (await isPortFree(port)) return port;
  }
}
