import type { KubeObject } from '../kube/objects.ts';

// The parts that the providers' cloud controllers and storage drivers are built from. By default they are in kube-system.

const namespace = 'kube-system';
const RBAC = 'rbac.authorization.k8s.io';

/** Resources and verbs are separated by spaces. */
export type Permission = readonly [group: string, resources: string, verbs: string];

export const READ = 'get list watch';
export const EVENTS: Permission = ['', 'events', `${READ} create update patch`];
export const LEASES: Permission = ['coordination.k8s.io', 'leases', `${READ} create update`];

/** A service account with these permissions in the whole cluster, and the `local` ones in its namespace. */
export function account(
  name: string,
  permissions: readonly Permission[],
  { home = namespace, local }: { readonly home?: string; readonly local?: readonly Permission[] } = {},
): KubeObject[] {
  const own = { name, namespace: home };
  const grant = (kind: 'ClusterRole' | 'Role', granted: readonly Permission[]): KubeObject[] => {
    const metadata = kind === 'Role' ? own : { name };
    const rules = granted.map(([group, resources, verbs]) => ({
      apiGroups: [group],
      resources: resources.split(' '),
      verbs: verbs.split(' '),
    }));
    return [
      { apiVersion: `${RBAC}/v1`, kind, metadata, rules },
      {
        apiVersion: `${RBAC}/v1`,
        kind: `${kind}Binding`,
        metadata,
        roleRef: { apiGroup: RBAC, kind, name },
        subjects: [{ kind: 'ServiceAccount', ...own }],
      },
    ];
  };
  return [
    { apiVersion: 'v1', kind: 'ServiceAccount', metadata: own },
    ...grant('ClusterRole', permissions),
    ...(local ? grant('Role', local) : []),
  ];
}

/** Lets a controller that serves HTTPS read how the API server authenticates clients, without which it exits. */
export const authenticationReader = (name: string): KubeObject => ({
  apiVersion: `${RBAC}/v1`,
  kind: 'RoleBinding',
  metadata: { name: `${name}:authentication-reader`, namespace },
  roleRef: { apiGroup: RBAC, kind: 'Role', name: 'extension-apiserver-authentication-reader' },
  subjects: [{ kind: 'ServiceAccount', name, namespace }],
});

/** Its pods run under the account of that name, on the host's network and with its DNS, so they need no other add-on. */
export const workload = (kind: 'DaemonSet' | 'Deployment', name: string, pod: object): KubeObject => ({
  apiVersion: 'apps/v1',
  kind,
  metadata: { name, namespace },
  spec: {
    selector: { matchLabels: { app: name } },
    template: {
      metadata: { labels: { app: name } },
      spec: {
        serviceAccountName: name,
        priorityClassName: 'system-node-critical',
        hostNetwork: true,
        dnsPolicy: 'Default',
        ...pod,
      },
    },
  },
});
