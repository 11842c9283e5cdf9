import type { Finding } from '../../model/finding.ts';
import type { Rule, Site } from '../site.ts';
import { clocks, duplicates } from './identity.ts';
import { inotify, modules, settings } from './kernel.ts';
import { endpoint, inheritedProxy, podNetwork, ranges, resolvers } from './network.ts';
import { cgroups, programs, size, system } from './platform.ts';
import { otherCluster, ports, runtime } from './remains.ts';
import { fsync, mounts, space } from './storage.ts';

const RULES: readonly Rule[] = [
  system,
  otherCluster,
  programs,
  size,
  cgroups,
  space,
  mounts,
  fsync,
  settings,
  modules,
  inotify,
  runtime,
  ports,
  ranges,
  podNetwork,
  endpoint,
  resolvers,
  inheritedProxy,
];

/** All that follows from the surveys alone. */
export function judge(site: Site): Finding[] {
  const fresh = site.machines.filter((machine) => machine.fresh);
  const own = fresh.flatMap((machine) => RULES.flatMap((rule) => [...rule(machine, site)]));
  return [...duplicates(site), ...clocks(site), ...own];
}
