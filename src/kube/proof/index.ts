import type { Task } from '../../engine/step.ts';
import { messageOf } from '../../model/error.ts';
import type { Finding } from '../../model/finding.ts';
import type { Check, Proof } from '../../model/results.ts';
import type { DaemonSet, Named } from '../objects.ts';
import { checkApiServers, checkEndpoint, checkEtcd, checkEtcdThroughApi, findServers } from './control-plane.ts';
import type { Server } from './control-plane.ts';
import { NAMESPACE, sweepProbes } from './leftovers.ts';
import { checkNodes } from './nodes.ts';
import { type Haste, isGood, once, Run } from './run.ts';
import type { ProofTarget } from './target.ts';
import { checkAggregatedApis, checkHooks, type HookFilter } from './webhooks.ts';

export { PROOF_LABEL } from './leftovers.ts';
export type { HookOwner } from './hooks.ts';
export type { ApiServer, EtcdServer, ProofTarget } from './target.ts';
export type { HookFilter };

export interface ProofOptions extends Haste {
  /** How long a check is repeated before its failure counts. */
  readonly patienceMs: number;
  /** The nodes to check and to put probes on. All of them unless given. */
  readonly only?: readonly string[];
}

const PUBLIC_PROBE_IMAGE = 'docker.io/library/busybox:1.37.0';
const BUILTIN_NETWORK = `/apis/apps/v1/namespaces/${NAMESPACE}/daemonsets/slipway-network`;

/** Proves by real traffic that the cluster works. A broken cluster is a result; only an interrupt throws. */
export async function prove(target: ProofTarget, options: ProofOptions, task: Task): Promise<Proof> {
  const run = new Run(target, options.patienceMs, task, options);
  const network = once(() => run.call((signal) => target.endpoint.find<DaemonSet>(BUILTIN_NETWORK, signal)));
  const image = async (): Promise<string> =>
    target.probeImage ?? (await network())?.spec.template.spec.containers[0]?.image ?? PUBLIC_PROBE_IMAGE;
  const extra = async (): Promise<Check[]> => {
    try {
      return (await target.extraChecks?.({ signal: run.signal, progress: (detail) => task.progress(detail) })) ?? [];
    } catch (error) {
      return [{ name: 'add-ons', status: 'unknown', detail: messageOf(error) }];
    }
  };
  const warnings: Finding[] = [];
  try {
    const [groups, policies] = await Promise.all([
      Promise.all([
        checkEndpoint(run),
        onServers(run, (servers) => [
          checkApiServers(run, servers),
          ...(target.etcd ? [] : [checkEtcdThroughApi(run, servers)]),
          checkHooks(run, servers),
          checkAggregatedApis(run, servers),
        ]),
        target.etcd ? checkEtcd(run, target.etcd) : [],
        checkNodes(run, image, options.only),
        extra(),
      ]),
      // Neither is a check: when the API does not answer them, the checks say why.
      run.unlessEnough(warnOfPolicies(run, network).catch(() => [])),
      run.unlessEnough(run.call((signal) => sweepProbes(target.endpoint, signal)).catch(() => [])),
    ]);
    task.signal.throwIfAborted();
    const checks = groups.flat();
    warnings.push(...(policies ?? []));
    return { ok: checks.every(isGood), checks, warnings };
  } finally {
    const [reason] = await run.close();
    if (reason !== undefined) warnings.push(leftBehind(run, reason));
  }
}

export interface HookOptions {
  readonly patienceMs: number;
  readonly filter?: HookFilter;
  /** Gives up on a silent webhook after this long, even if its own timeout is longer. */
  readonly answerSeconds?: number;
}

/** Waits until admission webhooks, conversion webhooks and aggregated APIs answer every API server. */
export async function checkWebhooks(
  target: ProofTarget,
  { patienceMs, filter, answerSeconds }: HookOptions,
  task: Task,
): Promise<Check[]> {
  const run = new Run(target, patienceMs, task);
  try {
    return await onServers(run, (servers) => [
      checkHooks(run, servers, filter, answerSeconds),
      checkAggregatedApis(run, servers, filter),
    ]);
  } finally {
    await run.close();
  }
}

const onServers = (run: Run, checks: (servers: readonly Server[]) => Promise<Check[]>[]): Promise<Check[]> =>
  run.family(
    'api-server',
    () => findServers(run),
    async (servers) => (await Promise.all(checks(servers))).flat(),
  );

async function warnOfPolicies(run: Run, network: () => Promise<DaemonSet | undefined>): Promise<Finding[]> {
  if (run.target.networkEnforcesPolicy ?? !(await network())) return [];
  const policies = await run.list<Named>('/apis/networking.k8s.io/v1/networkpolicies');
  return policies.slice(0, 1).map(({ metadata: { name, namespace } }) => ({
    code: 'NETWORK_POLICY_NOT_ENFORCED',
    severity: 'warning',
    subject: { kind: 'NetworkPolicy', name, namespace },
    message: `The pod network does not enforce NetworkPolicy, so ${namespace}/${name}${
      policies.length > 1 ? ` and ${policies.length - 1} more have` : ' has'
    } no effect.`,
    fix: 'Use a pod network that enforces policies, such as cilium or calico.',
  }));
}

const leftBehind = (run: Run, reason: string): Finding => ({
  code: 'PROBES_LEFT',
  severity: 'warning',
  subject: { kind: 'Job', name: `slipway-probe-${run.id}`, namespace: NAMESPACE },
  message: `The proof could not remove its probes: ${reason}`,
  fix: `They expire within ${run.lifetimeSeconds} s, and a later proof removes what is left.`,
});
