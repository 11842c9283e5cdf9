import { launch, succeeding } from '../bed/cli.ts';

/** Does not block, since a command's output is read meanwhile. */
export const tryPodman = (...args: string[]) =>
  launch('podman', ['--cgroup-manager=cgroupfs', ...args], process.env).done;

export const podmanLines = async (...args: string[]) =>
  (await succeeding(tryPodman(...args))).stdout.split('\n').filter(Boolean).toSorted();

/** The names of a cluster's machines, as the engine has them. */
export async function nodesOf(cluster: string, ...filters: string[]): Promise<string[]> {
  const names = await podmanLines('ps', '--all', '--format={{.Names}}', ...filters);
  return names.filter((name) => name.startsWith(`${cluster}-`) && name !== `${cluster}-lb`);
}
