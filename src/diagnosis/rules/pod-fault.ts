import { describeSubject, type Subject } from '../../model/finding.ts';
import type { ApiContainer, ApiPod } from '../snapshot.ts';
import type { Code } from './codes.ts';
import { about, type Details, type Fault, type Part, stack } from './fault.ts';
import { componentOf, partsOf, rolesOf } from './roles.ts';
import { idOf, isMirror, type View } from './view.ts';

/** A pod that is not well, and how to speak of it. */
export interface Patient {
  readonly view: View;
  readonly pod: ApiPod;
  readonly node: string;
  readonly owner: Subject;
  /** The owner's name, or the component's for a static pod. */
  readonly name: string;
  /** Where its settings are: `DaemonSet kube-system/calico-node`. */
  readonly home: string;
  readonly age: number;
}

export function patient(view: View, pod: ApiPod): Patient {
  const owner = view.ownerOf(pod);
  const node = pod.spec.nodeName ?? '';
  const name = isMirror(pod.metadata) ? componentOf(owner.name, node) : owner.name;
  const home = isMirror(pod.metadata) ? `the manifest of ${name} in /etc/kubernetes/manifests` : describeSubject(owner);
  return { view, pod, node, owner, name, home, age: view.age(pod.metadata.creationTimestamp) };
}

export const containerIn = ({ spec }: ApiPod, name: string): ApiContainer | undefined =>
  [...spec.containers, ...(spec.initContainers ?? [])].find((container) => container.name === name);

/** What any pod needs of its node. The pod network's own pods do not need it to be Ready. */
export function ground({ view, pod, node }: Patient): Part[] {
  const own = rolesOf(view, pod).includes(`agent/${node}`) ? [`range/${node}` as const] : [];
  return [
    ...own,
    ...(pod.spec.hostNetwork ? [] : [`node/${node}` as const]),
    `reports/${node}`,
    `silent/${node}`,
    ...stack(node),
  ];
}

/** Replicas with one fault become one cause. */
export function podFault(sick: Patient, code: Code, details: Details): Fault {
  const { view, pod, owner, name, node } = sick;
  return about(owner, code, {
    node: node || undefined,
    breaks: partsOf(view, pod),
    effect: `${name} cannot start`,
    ...details,
    group: `${isMirror(pod.metadata) ? name : idOf(owner)} ${details.group ?? ''}`,
  });
}
