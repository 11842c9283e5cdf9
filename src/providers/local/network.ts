import { SlipwayError } from '../../model/error.ts';
import { familyOf } from '../../util/cidr.ts';
import type { ProviderContext } from '../provider.ts';
import { freeSubnet, hostRanges, ipv6Subnet } from './addressing.ts';
import type { Engine } from './engine.ts';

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
