import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { SlipwayError } from '../../model/error.ts';
import { familyOf } from '../../util/cidr.ts';
import { ignoring } from '../../util/files.ts';
import type { ProviderContext } from '../provider.ts';
import { freeSubnet, hostRanges, ipv6Subnet } from './addressing.ts';
import { CLUSTER_ID_LABEL, type Engine } from './engine.ts';

/** Podman's CNI backend keeps a folder of leases here for each network, and never removes it. */
const CNI_LEASES = '/var/lib/cni/networks';

/** Makes the cluster's network unless it exists, and returns its subnets. */
export async function ensureNetwork(
  engine: Engine,
  name: string,
  { cluster, clusterId, recall }: ProviderContext,
  labels: readonly string[],
  signal: AbortSignal,
): Promise<readonly string[]> {
  const networks = await engine.networks(signal);
  const existing = networks.find((network) => network.name === name);
  if (existing) return existing.subnets;

  const { provider, network } = cluster.spec;
  const fixed =
    recall('subnets')
      ?.split(' ')
      .find((subnet) => familyOf(subnet) === 'ipv4') ?? provider.local?.subnet;
  const taken = [
    ...networks.flatMap(({ subnets }) => subnets),
    ...(await hostRanges()),
    ...network.pods,
    ...network.services,
  ];
  const ipv4 = fixed ?? freeSubnet(taken);
  if (!ipv4) {
    throw new SlipwayError('Every subnet that Slipway would choose is in use on this computer.', {
      code: 'SUBNET_IN_USE',
      fix: 'Set provider.local.subnet to a free range.',
    });
  }
  const wantsIpv6 = network.pods.some((range) => familyOf(range) === 'ipv6');
  const subnets = [ipv4, ...(wantsIpv6 ? [ipv6Subnet(clusterId)] : [])];
  const flags = [...labels, ...(wantsIpv6 ? ['--ipv6'] : []), ...subnets.map((subnet) => `--subnet=${subnet}`)];
  const args = ['network', 'create', ...flags, name];
  const output = await engine.try(args);
  // Another cluster may have taken the subnet a moment ago; the next attempt then picks the one after it.
  if (output.exitCode !== 0) throw engine.failure(args, output, !fixed && /already used|overlaps/.test(output.stderr));
  return subnets;
}

export async function removeNetwork(
  engine: Engine,
  name: string,
  clusterId: string,
  signal: AbortSignal,
): Promise<void> {
  for (const network of await engine.networks(signal)) {
    if (network.labels[CLUSTER_ID_LABEL] === clusterId) await engine.call(['network', 'rm', network.name]);
  }
  if (engine.name === 'podman')
    await rm(join(CNI_LEASES, name), { recursive: true, force: true }).catch(ignoring('EACCES', 'EPERM', 'EROFS'));
}
