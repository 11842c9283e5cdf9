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
