import type { HostFacts } from '../host/facts.ts';
import { type KubeObject, tolerates } from '../kube/objects.ts';
import type { Finding } from '../model/finding.ts';
import { quoted } from '../util/text.ts';
import { few } from '../util/words.ts';
import type { Path } from '../util/yaml.ts';
import { at, listAt } from './objects.ts';
import type { Rendering } from './render.ts';
import { findingAbout, type Flaw } from './validate.ts';
import { containersOf, podSpecOf, podSpecPath } from './workloads.ts';

interface Taint {
  readonly key: string;
  readonly value?: string | undefined;
  readonly effect: string;
}

export interface PlannedNode {
  readonly name: string;
  readonly taints: readonly Taint[];
  /** Left out for a machine that does not exist yet. */
  readonly addresses?: HostFacts['addresses'] | undefined;
}

/** Workloads that would not run on these nodes. */
export function checkPlacement(renderings: readonly Rendering[], nodes: readonly PlannedNode[]): Finding[] {
  return renderings.flatMap(({ addon, objects }) => {
    const siblings = objects.map(({ object }) => object);
    return objects.flatMap((located) =>
      [...taintFlaws(located.object, nodes), ...interfaceFlaws(located.object, siblings, nodes)].map((flaw) =>
        findingAbout(addon, located, flaw),
      ),
    );
  });
}

function* taintFlaws(object: KubeObject, nodes: readonly PlannedNode[]): Generator<Flaw> {
  const [path, pod] = [podSpecPath(object), podSpecOf(object)];
  if (!path || object.kind === 'PodTemplate' || at(object, 'spec', 'replicas') === 0 || at(pod, 'nodeName')) return;
  const obstacles = nodes.map(({ taints }) =>
    taints.find(
      (taint) =>
        taint.effect !== 'PreferNoSchedule' && !listAt(pod, 'tolerations').some((each) => tolerates(each ?? {}, taint)),
    ),
  );
  if (nodes.length === 0 || obstacles.includes(undefined)) return;
  const taints = new Set(
    obstacles.map((taint) => `${taint?.key}${taint?.value ? `=${taint.value}` : ''}:${taint?.effect}`),
  );
  yield {
    code: 'ADDON_UNSCHEDULABLE',
    // Nothing waits for the pods of these two.
    severity: ['DaemonSet', 'CronJob'].includes(object.kind) ? 'warning' : 'error',
    path: [...path, 'tolerations'],
    says: `can run on no node: it does not tolerate ${few([...taints])}`,
    fix: 'Add a worker without that taint, or give the pods the toleration.',
  };
}

interface Choice {
  readonly path: Path;
  /** Any one of them may match. */
  readonly patterns: readonly string[];
  /** Flannel also tries the addresses. */
  readonly orAddress: boolean;
}

const literally = (name: string): string => `^${name.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&')}$`;

/** The settings by which Calico and Flannel choose a host's interface. */
function* choicesOf(object: KubeObject, siblings: readonly KubeObject[]): Generator<Choice> {
  const calico = (path: Path, list: string): Choice => ({ path, patterns: list.split(/\s*,\s*/), orAddress: false });
  for (const family of object.apiVersion.startsWith('operator.tigera.io/') ? ['V4', 'V6'] : []) {
    const path = ['spec', 'calicoNetwork', `nodeAddressAutodetection${family}`, 'interface'];
    if (at(object, ...path)) yield calico(path, String(at(object, ...path)));
  }
  const pod = podSpecOf(object);
  // With a selector it may not be meant for the hosts that lack the interface.
  const selectors = Object.keys(at(pod, 'nodeSelector') ?? {}).filter((key) => !key.endsWith('kubernetes.io/os'));
  if (object.kind !== 'DaemonSet' || at(pod, 'hostNetwork') !== true || selectors.length > 0) return;
  for (const { container, path } of containersOf(object)) {
    const flags = [...listAt(container, 'command'), ...listAt(container, 'args')].map(String);
    for (const [index, entry] of listAt(container, 'env').entries()) {
      const { name, key } = (at(entry, 'valueFrom', 'configMapKeyRef') ?? {}) as { name?: string; key?: string };
      const map = siblings.find(({ kind, metadata }) => kind === 'ConfigMap' && metadata.name === name);
      const [variable, value] = [
        String(at(entry, 'name')),
        String(at(entry, 'value') ?? at(map, 'data', key ?? '') ?? ''),
      ];
      if (/^IP6?_AUTODETECTION_METHOD$/.test(variable) && value.startsWith('interface=')) {
        yield calico([...path, 'env', index], value.slice('interface='.length));
      }
      if (variable.startsWith('FLANNELD_'))
        flags.push(`--${variable.slice(9).toLowerCase().replaceAll('_', '-')}=${value}`);
    }
    const patterns = flags.flatMap((flag) => {
      const [, regex, value] = /^--?iface(-regex)?=(.+)/.exec(flag) ?? [];
      return value === undefined ? [] : [regex ? value : literally(value)];
    });
    const undecidable = flags.some((flag) => /^--?iface(-can-reach=.|.*\$\()/.test(flag));
    if (patterns.length > 0 && !undecidable) yield { path, patterns, orAddress: true };
  }
}

/** Nothing where Go's syntax and JavaScript's differ, since a wrong verdict is worse than none. */
function compile(patterns: readonly string[]): RegExp | undefined {
  const source = patterns.map((pattern) => `(${pattern})`).join('|');
  try {
    return /\[\[:|\\[pPAzQ]|\(\?[^:]/.test(source) ? undefined : new RegExp(source);
  } catch {
    return undefined;
  }
}

function* interfaceFlaws(
  object: KubeObject,
  siblings: readonly KubeObject[],
  nodes: readonly PlannedNode[],
): Generator<Flaw> {
  for (const { path, patterns, orAddress } of choicesOf(object, siblings)) {
    const pattern = compile(patterns);
    const lacking = nodes.flatMap(({ name, addresses = [] }) => {
      const names = [...new Set(addresses.map((address) => address.interface))];
      const candidates = [...names, ...(orAddress ? addresses.map(({ cidr }) => cidr.replace(/\/.*/, '')) : [])];
      const fine = !pattern || names.length === 0 || candidates.some((candidate) => pattern.test(candidate));
      return fine ? [] : [`${name} (it has ${few(names, 6)})`];
    });
    if (lacking.length === 0) continue;
    yield {
      code: 'ADDON_INTERFACE_UNMATCHED',
      path,
      says: `looks for an interface that matches ${patterns.map(quoted).join(' or ')}, and there is none on ${few(lacking)}`,
      fix: "Correct the pattern, or have the pod network use the node's own address.",
    };
  }
}
