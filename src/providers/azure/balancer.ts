import type { LoadBalancer, NetworkInterface } from '@azure/arm-network';
import type { Task } from '../../engine/step.ts';
import type { Backend } from '../../guest/driver.ts';
import type { Address } from '../provider.ts';
import { type Arm, POLLING } from './arm.ts';
import { API_PART, API_PORT, FRONTEND, type Layout, named, same, TAG } from './layout.ts';
import { balancerIn, frontAddress, type Site } from './site.ts';

const IDLE_MINUTES = 30;

const portOf = (layout: Layout): number => layout.context.cluster.spec.endpoint?.port ?? API_PORT;

/** Keeps what others have put in `present`. */
export function balancerModel(layout: Layout, site: Site, present: LoadBalancer | undefined): LoadBalancer {
  const { endpoint, kubernetes } = layout.context.cluster.spec;
  const front = layout.internal
    ? {
        subnet: { id: layout.subnetId(layout.controlPlaneSubnet.name) },
        privateIPAllocationMethod: endpoint ? 'Static' : 'Dynamic',
        privateIPAddress: endpoint?.host,
      }
    : { publicIPAddress: { id: frontAddress(layout, site)?.id } };
  // A probe has no credentials.
  const asks = kubernetes.apiServer.extraArgs['anonymous-auth'] !== 'false';
  const probe = { ...(asks ? { protocol: 'Https', requestPath: '/readyz' } : { protocol: 'Tcp' }), port: API_PORT };
  const rule = {
    protocol: 'Tcp',
    frontendIPConfiguration: { id: layout.balancerPart(`frontendIPConfigurations/${FRONTEND}`) },
    frontendPort: portOf(layout),
    backendAddressPool: { id: layout.balancerPart(`backendAddressPools/${API_PART}`) },
    backendPort: API_PORT,
    probe: { id: layout.balancerPart(`probes/${API_PART}`) },
    disableOutboundSnat: !layout.internal,
    enableTcpReset: true,
    idleTimeoutInMinutes: IDLE_MINUTES,
  };
  const including = <T extends { name?: string }>(parts: T[] = [], name: string, part: T): T[] =>
    named(parts, name) ? parts : [...parts, { ...part, name }];
  return {
    ...present,
    ...layout.envelope(present?.tags),
    sku: { name: 'Standard' },
    frontendIPConfigurations: including(present?.frontendIPConfigurations, FRONTEND, front),
    ...(layout.balancesApi && {
      backendAddressPools: including(present?.backendAddressPools, API_PART, {}),
      probes: including(present?.probes, API_PART, { ...probe, intervalInSeconds: 5, probeThreshold: 1 }),
      loadBalancingRules: including(present?.loadBalancingRules, API_PART, rule),
    }),
  };
}

export const isComplete = (layout: Layout, balancer: LoadBalancer): boolean =>
  !!named(balancer.frontendIPConfigurations, FRONTEND) &&
  (!layout.balancesApi || !!named(balancer.loadBalancingRules, API_PART));

export function endpointOf(layout: Layout, site: Site): Address | undefined {
  if (!layout.balancesApi) return undefined;
  const own = layout.internal
    ? named(balancerIn(layout, site)?.frontendIPConfigurations, FRONTEND)?.privateIPAddress
    : frontAddress(layout, site)?.ipAddress;
  const host = layout.context.cluster.spec.endpoint?.host ?? own;
  return host ? { host, port: portOf(layout) } : undefined;
}

/** A machine is in the pool by way of its first interface. New ones join before any leaves. */
export async function setBackends(arm: Arm, layout: Layout, backends: readonly Backend[], task: Task): Promise<void> {
  if (!layout.balancesApi) return;
  const { group } = arm.settings;
  const pool = layout.balancerPart(`backendAddressPools/${API_PART}`);
  const isWanted = ({ tags, ipConfigurations }: NetworkInterface): boolean =>
    backends.some(
      ({ name, address }) => name === tags?.[TAG.machine] && address === ipConfigurations?.[0]?.privateIPAddress,
    );
  const isMember = ({ ipConfigurations }: NetworkInterface): boolean =>
    !!ipConfigurations?.[0]?.loadBalancerBackendAddressPools?.some(({ id }) => same(id, pool));
  const all = await arm.list('the network interfaces', task.signal, (sdk) => sdk.network.networkInterfaces.list(group));
  const wrong = all.filter((each) => layout.owns(each) && isWanted(each) !== isMember(each));
  for (const card of [...wrong.filter(isWanted), ...wrong.filter(isMember)]) {
    const { name = '' } = card;
    const doing = isWanted(card) ? `add ${name} to the load balancer` : `take ${name} off the load balancer`;
    await arm.change(doing, task, async (sdk) => {
      const now = await sdk.network.networkInterfaces.get(group, name);
      const [first, ...rest] = now.ipConfigurations ?? [];
      const others = first?.loadBalancerBackendAddressPools?.filter(({ id }) => !same(id, pool)) ?? [];
      const loadBalancerBackendAddressPools = isWanted(card) ? [...others, { id: pool }] : others;
      const ipConfigurations = [{ ...first, loadBalancerBackendAddressPools }, ...rest];
      await sdk.network.networkInterfaces.beginCreateOrUpdateAndWait(
        group,
        name,
        { ...now, ipConfigurations },
        POLLING,
      );
    });
  }
}
