import { CONTROL_PLANE_TAINT } from '../../kube/objects.ts';
import type { Draft } from '../draft.ts';
import type { Field } from '../field.ts';
import type { Project } from './project.ts';

/** Undefined if they are left out, which is not the same as none. */
export function taintsOf({ manifest }: Project, taints: Field): Draft[] | undefined {
  if (!taints.present) return undefined;
  const minor = Number(manifest.at('versions.kubernetes').peek()?.split('.')[1]);
  const seen = new Set<string>();
  return taints.items().flatMap((taint) => {
    const key = taint.get('key');
    const isOld = key.peek() === 'node-role.kubernetes.io/master';
    if (isOld && minor >= 25)
      key.refuse('is a taint that is forbidden for Kubernetes 1.25 and later', `Use ${CONTROL_PLANE_TAINT.key}.`);
    else if (isOld)
      key.note(`becomes ${CONTROL_PLANE_TAINT.key}, as in newer Kubernetes`, 'Update the tolerations of your pods.');
    const [name, effect] = [isOld ? CONTROL_PLANE_TAINT.key : key.peek(), taint.get('effect').text()];
    key.settle();
    if (seen.size === seen.add(`${name}:${effect}`).size) return [];
    return taint.as({ key: name, value: taint.get('value'), effect });
  });
}

/** A key that ends in "-" asks KubeOne to remove that label, which leaving it out does here. */
export function labelsOf(labels: Field): Record<string, Draft> {
  const entries = labels.entries().flatMap(([key, field]) => {
    const value = field.text();
    if (!key.endsWith('-')) return [[key, field.as(value ?? '')]];
    if (value)
      field.refuse('is a key to remove, which cannot have a value', 'Leave the value empty, or remove the "-".');
    return [];
  });
  return Object.fromEntries(entries);
}

const FAMILIES: Readonly<Record<string, string>> = { rockylinux: 'rocky', amzn: 'amazon', amzn2: 'amazon' };

export function familyOf(field: Field): string | undefined {
  const name = field.text();
  const known = ['ubuntu', 'debian', 'centos', 'rhel', 'flatcar', ...Object.keys(FAMILIES)];
  if (name === undefined || known.includes(name)) return name && (FAMILIES[name] ?? name);
  if (!/^<<.*>>$/.test(name)) field.refuse('is an invalid operating system', `Use one of: ${known.join(', ')}.`);
  return undefined;
}

/** The manifest's names, which are the KubeletConfiguration's too, and Terraform's. */
const KUBELET: Readonly<Record<string, string>> = {
  systemReserved: 'system_reserved',
  kubeReserved: 'kube_reserved',
  evictionHard: 'eviction_hard',
  maxPods: 'max_pods',
  imageGCHighThresholdPercent: 'image_gc_high_threshold_percent',
  imageGCLowThresholdPercent: 'image_gc_low_threshold_percent',
  imageMinimumGCAge: 'image_minimum_gc_age',
  imageMaximumGCAge: 'image_maximum_gc_age',
  podPidsLimit: 'podPidsLimit',
};

export type KubeletConfig = Record<string, string | number | Record<string, string>>;

/** Terraform and annotations write a mapping as "cpu=200m,memory=1Gi" or "memory.available<100Mi". */
function pairsOf(field: Field): Record<string, string> | undefined {
  if (field.node?.kind !== 'scalar') return field.filled ? field.textMap() : undefined;
  const pairs = (field.text()?.split(',') ?? []).flatMap((pair) => {
    const [, key, value] = /^\s*([^=<]+?)\s*[=<]\s*(.*?)\s*$/.exec(pair) ?? [];
    if (key === undefined && pair.trim())
      field.note('has a part with no "=" or "<", which is left out', 'Write KEY=VALUE.');
    return key === undefined ? [] : [[key, value]];
  });
  return pairs.length > 0 ? Object.fromEntries(pairs) : undefined;
}

function kubeletValue(name: string, field: Field): KubeletConfig[string] | undefined {
  if (/Reserved|eviction/.test(name)) return pairsOf(field);
  if (name.endsWith('Age')) return /^0s?$/.test(field.text() ?? '0') ? undefined : field.text();
  const value = field.integer();
  if (value === undefined) return undefined;
  if (name === 'maxPods' && value <= 0) field.refuse('must be a positive number', 'Raise it, or remove it.');
  if (name.endsWith('Percent') && (value < 0 || value > 100)) field.refuse('must be between 0 and 100', 'Correct it.');
  return value;
}

/** `prefix` stands before each name, as in a MachineDeployment's annotations. */
export function kubeletOf(settings: Field, prefix: string = ''): KubeletConfig {
  const entries = Object.entries(KUBELET).flatMap(([name, other]) => {
    const value = kubeletValue(name, settings.get(prefix + name).or(settings.get(prefix + other)));
    return value === undefined ? [] : [[name, value]];
  });
  return Object.fromEntries(entries);
}
