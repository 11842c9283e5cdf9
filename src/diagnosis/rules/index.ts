import type { Diagnosis } from '../../model/cause.ts';
import { messageOf } from '../../model/error.ts';
import type { Snapshot } from '../snapshot.ts';
import { conflicts, floatingAddress, nodeAddresses, overlaps } from './addressing.ts';
import { authorities, validity } from './certificates.ts';
import { checks, unreadLogs } from './checks.ts';
import { controlPlane } from './control-plane.ts';
import { clusterDns, resolvers } from './dns.ts';
import { etcd } from './etcd.ts';
import type { Fault } from './fault.ts';
import { firewalls } from './firewall.ts';
import { fold } from './fold.ts';
import { prerequisites, processes, resources } from './hosts.ts';
import { kubelets } from './kubelet.ts';
import { addresses, clocks, cloudInit, identities, power } from './machines.ts';
import { nodes, registration } from './nodes.ts';
import { aggregatedApis, claims, deletions } from './objects.ts';
import { deadRoutes, paths } from './paths.ts';
import { podNetwork } from './pod-network.ts';
import { pods } from './pods.ts';
import { proxies } from './proxies.ts';
import { runtimes } from './runtime.ts';
import { policies, services } from './services.ts';
import { unchecked } from './unchecked.ts';
import { View } from './view.ts';
import { webhooks } from './webhooks.ts';
import { clip } from './words.ts';
import { budgets, workloads } from './workloads.ts';

type Rule = (view: View) => Iterable<Fault>;

const RULES: Readonly<Record<string, readonly Rule[]>> = {
  machines: [power, addresses, cloudInit, identities, clocks],
  hosts: [resources, prerequisites, processes, validity, authorities],
  runtimes: [runtimes],
  network: [overlaps, nodeAddresses, conflicts, floatingAddress, paths, firewalls, deadRoutes, proxies],
  'control plane': [etcd, controlPlane],
  nodes: [kubelets, nodes, registration],
  'pod network': [podNetwork, resolvers, clusterDns],
  workloads: [pods, workloads, budgets, claims, deletions],
  services: [services, policies, webhooks, aggregatedApis],
  checks: [checks, unreadLogs],
};

const unreadable = (what: string, error: unknown): string =>
  clip(`${what}: the snapshot holds something that the rules cannot read (${messageOf(error)})`);

/** Names the root causes in a snapshot. A bundle can hold anything, so what a rule cannot read is left unchecked. */
export function diagnose(snapshot: Snapshot): Diagnosis {
  try {
    const view = new View(snapshot);
    const faults: Fault[] = [];
    const missed = unchecked(view);
    for (const [area, rules] of Object.entries(RULES)) {
      for (const rule of rules) {
        try {
          for (const fault of rule(view)) faults.push(fault);
        } catch (error) {
          missed.push(unreadable(area, error));
        }
      }
    }
    const causes = fold(view, faults);
    return { healthy: causes.length === 0 && missed.length === 0, causes, unchecked: missed };
  } catch (error) {
    return { healthy: false, causes: [], unchecked: [unreadable('everything', error)] };
  }
}
