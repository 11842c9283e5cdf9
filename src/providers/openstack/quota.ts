import { codeOf, messageOf } from '../../model/error.ts';
import { clusterSubject, type Finding } from '../../model/finding.ts';
import { type Cloud, owned } from './cloud.ts';
import { machineOfPort } from './instances.ts';
import { fault, warning } from './names.ts';
import {
  BALANCERS,
  FLOATING_IPS,
  NETWORKS,
  PORTS,
  ROUTERS,
  RULES,
  SECURITY_GROUPS,
  type Service,
  SUBNETS,
} from './resources.ts';
import { openingsOf } from './security.ts';
import { type Kin, policyOf, serverGroupName, type Shape } from './shape.ts';
import type { Site } from './site.ts';
import { ownServerGroups } from './teardown.ts';

/** The servers of one group that are still to be made. */
export interface Batch {
  readonly kin: Kin;
  readonly names: readonly string[];
  /** Unless a name in it leads nowhere. */
  readonly shape: Shape | undefined;
  readonly isPublic: boolean;
}

interface Demand {
  readonly what: string;
  readonly needed: number;
  /** Unknown, or negative for none. */
  readonly limit: number | null | undefined;
  readonly used: number | undefined;
}

/** A new security group comes with a rule for what leaves, in each IP family. */
const DEFAULT_RULES = 2;

const total = (batches: readonly Batch[], each: (batch: Batch) => number): number =>
  batches.reduce((sum, batch) => sum + batch.names.length * each(batch), 0);

async function ask<T>({ api, signal }: Cloud, service: Service, path: string): Promise<T> {
  return (await api.send({ service, path, purpose: `show the ${service} quota` }, signal)).json<T>();
}

const limitsOf = async (cloud: Cloud, service: Service): Promise<Record<string, number | undefined>> =>
  (await ask<{ limits: { absolute: Record<string, number> } }>(cloud, service, 'limits')).limits.absolute;

async function compute(cloud: Cloud, batches: readonly Batch[]): Promise<Demand[]> {
  if (batches.length === 0) return [];
  const [limits, groups] = await Promise.all([limitsOf(cloud, 'compute'), ownServerGroups(cloud)]);
  const spread = batches
    .filter(({ kin }) => policyOf(kin))
    .map((batch) => ({ ...batch, existing: groups.find(({ name }) => name === serverGroupName(cloud, batch.kin)) }));
  // prettier-ignore
  return [
    { what: 'instances', needed: total(batches, () => 1), limit: limits.maxTotalInstances, used: limits.totalInstancesUsed },
    { what: 'cores', needed: total(batches, ({ shape }) => shape?.flavor.vcpus ?? 0), limit: limits.maxTotalCores, used: limits.totalCoresUsed },
    { what: 'RAM (MiB)', needed: total(batches, ({ shape }) => shape?.flavor.ram ?? 0), limit: limits.maxTotalRAMSize, used: limits.totalRAMUsed },
    { what: 'server groups', needed: spread.filter(({ existing }) => !existing).length, limit: limits.maxServerGroups, used: limits.totalServerGroupsUsed },
    ...spread.map(({ kin, names, existing }) => (
      { what: `members of the server group of ${kin.name}`, needed: names.length, limit: limits.maxServerGroupMembers, used: existing?.members.length })),
  ];
}

async function storage(cloud: Cloud, batches: readonly Batch[]): Promise<Demand[]> {
  const sizes = ({ kin: { machine } }: Batch): number[] =>
    [machine.diskGiB, ...(machine.dataDisks ?? []).map(({ sizeGiB }) => sizeGiB)].filter((size) => size !== undefined);
  const volumes = total(batches, (batch) => sizes(batch).length);
  if (volumes === 0 || !(await cloud.api.has('block-storage', cloud.signal))) return [];
  const limits = await limitsOf(cloud, 'block-storage');
  const gigabytes = total(batches, (batch) => sizes(batch).reduce((sum, size) => sum + size, 0));
  return [
    { what: 'volumes', needed: volumes, limit: limits.maxTotalVolumes, used: limits.totalVolumesUsed },
    {
      what: 'volume space (GiB)',
      needed: gigabytes,
      limit: limits.maxTotalVolumeGigabytes,
      used: limits.totalGigabytesUsed,
    },
  ];
}

async function network(cloud: Cloud, batches: readonly Batch[], site: Site): Promise<Demand[]> {
  const { project } = await cloud.api.session(cloud.signal);
  type Details = { quota: Record<string, { limit: number; used: number; reserved: number } | undefined> };
  const [{ quota }, networks, subnets, routers, groups, rules, ports, floatingIps] = await Promise.all([
    ask<Details>(cloud, 'network', `quotas/${project.id}/details`),
    owned(cloud, NETWORKS),
    owned(cloud, SUBNETS),
    owned(cloud, ROUTERS),
    owned(cloud, SECURITY_GROUPS),
    owned(cloud, RULES),
    owned(cloud, PORTS),
    owned(cloud, FLOATING_IPS),
  ]);
  const { front, borrowed, router } = site;
  const own = borrowed ? 0 : 1;
  const openings = openingsOf(cloud, site);
  const newGroups = Math.max(openings.size - groups.length, 0);
  const names = batches.flatMap((batch) => batch.names);
  const waiting = ports.filter((port) => names.includes(machineOfPort(port) ?? '')).length;
  const isNew = groups.length + ports.length === 0;
  const machinePorts = new Set(ports.filter(machineOfPort).map(({ id }) => id));
  const hasPublished = floatingIps.some(({ port_id }) => !machinePorts.has(port_id ?? ''));
  const needs: [key: string, what: string, needed: number][] = [
    ['network', 'networks', own - networks.length],
    ['subnet', 'subnets', own - subnets.length],
    ['router', 'routers', router ? 0 : own - routers.length],
    ['security_group', 'security groups', newGroups],
    [
      'security_group_rule',
      'security group rules',
      [...openings.values()].flat().length - rules.length + newGroups * DEFAULT_RULES,
    ],
    // The router's interface and the API's address take one each.
    [
      'port',
      'ports',
      total(batches, ({ kin }) => kin.machine.networks?.length || 1) -
        waiting +
        (isNew ? own + Number(Boolean(front)) : 0),
    ],
    [
      'floatingip',
      'floating IPs',
      total(batches, (batch) => Number(batch.isPublic)) +
        Number(Boolean(front?.isPublic && !front.brought && !hasPublished)),
    ],
  ];
  return needs.map(([key, what, needed]) => {
    const { limit, used = 0, reserved = 0 } = quota[key] ?? {};
    return { what, needed, limit, used: used + reserved };
  });
}

async function balancers(cloud: Cloud, { front }: Site): Promise<Demand[]> {
  const { api, signal } = cloud;
  if (front?.kind !== 'balancer' || (await owned(cloud, BALANCERS)).length > 0) return [];
  const { project } = await api.session(signal);
  const { quota } = await ask<{ quota: Record<string, number | null> }>(cloud, 'load-balancer', `quotas/${project.id}`);
  const used = (await api.list(BALANCERS, { project_id: project.id }, signal)).length;
  return [{ what: 'load balancers', needed: 1, limit: quota.load_balancer ?? quota.loadbalancer, used }];
}

/** Holds what is still to be made against what the project has left. */
export async function quotaFindings(
  cloud: Cloud,
  batches: readonly Batch[],
  site: Site | undefined,
): Promise<Finding[]> {
  const subject = clusterSubject(cloud.marks.cluster);
  const judge = ({ what, needed, limit, used = 0 }: Demand): Finding[] => {
    if (needed <= 0 || typeof limit !== 'number' || limit < 0 || used + needed <= limit) return [];
    const message = `The project's quota of ${what} is too small: ${needed} more ${needed === 1 ? 'is' : 'are'} needed, and ${used} of ${limit} are in use.`;
    return [
      fault(
        'QUOTA_EXCEEDED',
        message,
        `Free some, ask for less, or have the quota raised to ${used + needed}.`,
        subject,
      ),
    ];
  };
  const unchecked = (error: unknown): Finding[] => {
    if (!['PROVIDER_FORBIDDEN', 'PROVIDER_REFUSED'].includes(codeOf(error) ?? '')) throw error;
    return [warning('QUOTA_UNCHECKED', messageOf(error), 'See for yourself that the project has room.', subject)];
  };
  const asked = [
    compute(cloud, batches),
    storage(cloud, batches),
    ...(site ? [network(cloud, batches, site), balancers(cloud, site)] : []),
  ];
  return (await Promise.all(asked.map((demands) => demands.then((all) => all.flatMap(judge), unchecked)))).flat();
}
