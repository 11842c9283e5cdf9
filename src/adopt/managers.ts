import type { Named, Node } from '../kube/objects.ts';
import type { Finding } from '../model/finding.ts';

export interface Deployment extends Named {
  readonly spec?: { readonly replicas?: number };
}

/** Controllers that make, replace or upgrade a cluster's machines, by the name of their Deployment. */
const CONTROLLERS: readonly (readonly [name: RegExp, manager: string])[] = [
  [/^capi-(kubeadm-control-plane-)?controller-manager$/, 'Cluster API'],
  [/^machine-controller$/, "Kubermatic's machine-controller"],
  [/^eksa-controller-manager$/, "EKS Anywhere's controller"],
];

/** Cluster API leaves this on each Node that it has made. Its controllers may run in another cluster. */
const CAPI_MACHINE = 'cluster.x-k8s.io/machine';

/** The other managers that would undo Slipway's work. With `takeOver` they are only warnings. */
export function otherManagers(
  deployments: readonly Deployment[],
  nodes: readonly Node[],
  takeOver: boolean,
): Finding[] {
  const common = { code: 'OTHER_MANAGER', severity: takeOver ? 'warning' : 'error' } as const;
  const then = takeOver ? 'Slipway does not stop it.' : 'Or add --take-over to go on as it is.';
  const running = deployments.flatMap(({ metadata: { name, namespace }, spec }): Finding[] => {
    const manager = CONTROLLERS.find(([pattern]) => pattern.test(name))?.[1];
    if (!manager || spec?.replicas === 0) return [];
    const stop = `kubectl -n ${namespace} scale deployment ${name} --replicas 0`;
    const message = `${manager} is active in the cluster, as ${namespace}/${name}. It may replace machines that Slipway manages.`;
    return [
      { ...common, subject: { kind: 'Deployment', name, namespace }, message, fix: `Stop it: \`${stop}\`. ${then}` },
    ];
  });
  const made = nodes.filter(({ metadata }) => metadata.annotations?.[CAPI_MACHINE] !== undefined);
  const [first] = made;
  if (!first) return running;
  const { name, annotations = {} } = first.metadata;
  const owner = ['namespace', 'name'].map((part) => annotations[`cluster.x-k8s.io/cluster-${part}`] ?? '?').join('/');
  const ofNodes: Finding = {
    ...common,
    subject: { kind: 'Node', name },
    message: `Cluster API made ${name}${made.length > 1 ? ` and ${made.length - 1} more` : ''} for its Cluster ${owner}, and may still manage it from another cluster.`,
    fix: `Set spec.paused on that Cluster, and never delete it: that destroys the machines. ${takeOver ? then : 'Then add --take-over.'}`,
  };
  return [...running, ofNodes];
}
