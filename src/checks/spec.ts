import type { Finding } from '../model/finding.ts';
import { awaitsCloudController, groupsOf } from '../spec/groups.ts';
import type { ClusterSpec, Group, SecretRef } from '../spec/schema.ts';

const CONTROLLER_NAME = /cloud-?(controller|provider)|\b(ccm|cpi)\b/i;
const CONTROLLER_CONTENT = /cloud-controller-manager/;

/** `files` are the texts that the spec refers to, its add-ons' manifests among them. */
export function cloudController(spec: ClusterSpec, files: () => readonly string[]): Finding[] {
  const waiting = groupsOf(spec).filter(
    ({ role, size, group }) =>
      role !== 'etcd' &&
      size > 0 &&
      { ...spec.kubernetes.kubelet.extraArgs, ...group.kubelet.extraArgs }['cloud-provider'] === 'external',
  );
  if (waiting.length === 0 || awaitsCloudController(spec)) return [];
  const addons = spec.addons.filter(({ enabled }) => enabled);
  const names = addons.flatMap(({ name, manifest, kustomize, chart }) => [name, manifest ?? kustomize ?? chart ?? '']);
  if (names.some((name) => CONTROLLER_NAME.test(name)) || files().some((text) => CONTROLLER_CONTENT.test(text)))
    return [];
  return waiting.map(({ name }) => ({
    code: 'CLOUD_CONTROLLER_MISSING',
    severity: 'error',
    subject: { kind: 'Group', name },
    message: `The kubelets of ${name} have cloud-provider=external, and no add-on is a cloud controller. Their nodes would keep the taint node.cloudprovider.kubernetes.io/uninitialized.`,
    fix: 'Add the controller as an add-on with "cloud-controller" in its name, or remove that kubelet argument.',
  }));
}

/** The credentials that preparing machines of these groups will read, each once. */
export function credentialsFor({ proxy, registry }: ClusterSpec, groups: readonly Group[]): SecretRef[] {
  if (groups.length === 0) return [];
  const logins = [...(proxy ? [proxy] : []), ...registry.mirrors].flatMap(({ username, password }) => [
    username,
    password,
  ]);
  const all = [...logins, ...groups.flatMap(({ files }) => files.map(({ secret }) => secret))];
  return [
    ...new Map(
      all.flatMap((reference) => (reference ? [[JSON.stringify(reference), reference] as const] : [])),
    ).values(),
  ];
}
