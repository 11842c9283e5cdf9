import type { KubeObject } from '../../../kube/objects.ts';

/** What the controller and the driver need to reach vCenter, but for the login. */
export interface Connection {
  readonly host: string;
  readonly port: number;
  readonly datacenter: string;
  /** As govmomi compares it: upper case, with colons. */
  readonly thumbprint: string | undefined;
  readonly ca: string | undefined;
  readonly insecure: boolean;
}

export const CONFIG_FOLDER = '/etc/cloud';
export const CA_KEY = 'ca.pem';
export const CONTROL_PLANE = 'node-role.kubernetes.io/control-plane';
export const READ = 'get list watch';

/** An API group, and lists of resources and of verbs that are set apart by spaces. */
export type Rule = readonly [group: string, resources: string, verbs: string];

const RBAC = 'rbac.authorization.k8s.io';

export function binding(
  name: string,
  account: { name: string; namespace: string },
  role: { kind: string; name: string },
): KubeObject {
  return {
    apiVersion: `${RBAC}/v1`,
    kind: `${role.kind}Binding`,
    metadata: { name, ...(role.kind === 'Role' && { namespace: account.namespace }) },
    roleRef: { apiGroup: RBAC, ...role },
    subjects: [{ kind: 'ServiceAccount', ...account }],
  };
}

/** A service account with what it may do everywhere, and in its own namespace. */
export function account(
  name: string,
  namespace: string,
  rules: Record<'ClusterRole' | 'Role', readonly Rule[]>,
): KubeObject[] {
  const roles = Object.entries(rules).flatMap(([kind, list]) => [
    {
      apiVersion: `${RBAC}/v1`,
      kind,
      metadata: { name, ...(kind === 'Role' && { namespace }) },
      rules: list.map(([group, resources, verbs]) => ({
        apiGroups: [group],
        resources: resources.split(' '),
        verbs: verbs.split(' '),
      })),
    },
    binding(name, { name, namespace }, { kind, name }),
  ]);
  return [{ apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name, namespace } }, ...roles];
}

/** Its pods run under the service account of the same name. */
export function workload(
  kind: 'DaemonSet' | 'Deployment',
  name: string,
  namespace: string,
  pod: object,
  more: object = {},
): KubeObject {
  const labels = { app: name };
  const template = { metadata: { labels }, spec: { serviceAccountName: name, ...pod } };
  return {
    apiVersion: 'apps/v1',
    kind,
    metadata: { name, namespace, labels },
    spec: { ...more, selector: { matchLabels: labels }, template },
  };
}

export function secret(
  name: string,
  namespace: string,
  texts: Readonly<Record<string, string | undefined>>,
): KubeObject {
  const entries = Object.entries(texts).flatMap(([key, text]) =>
    text === undefined ? [] : [[key, Buffer.from(text).toString('base64')]],
  );
  return {
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { name, namespace },
    type: 'Opaque',
    data: Object.fromEntries(entries),
  };
}
