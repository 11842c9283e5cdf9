import { yamlOf } from '../lenient-yaml.ts';
import type { Snapshot } from '../snapshot.ts';
import { ValueMatcher } from './matcher.ts';
import { hidePatterns, MASK } from './patterns.ts';
import { isPlaceholder, looksRandom, namesSecret } from './shape.ts';
import { containerValues, credentialsIn, decoded, isCertificate, isCredential } from './values.ts';

/** Fields that name things or states. Rules join on them, and whoever can see the cluster can see them. */
const NAMES = new Set(
  (
    'name namespace nodeName node pod container machine image uid kind type reason phase status state ' +
    'address podIP hostIP clusterIP role group origin outcome code confidence severity'
  ).split(' '),
);
const LABELS = new Set(['labels', 'matchLabels', 'selector', 'nodeSelector']);
/** A copy of the whole object, variables included. */
const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';
/** `reason` is one word on an object, and a sentence elsewhere. */
const isName = (key: string, value: string): boolean => NAMES.has(key) && /^[\w.:/@-]*$/.test(value);

function collectNames(node: unknown, names: Set<string>): Set<string> {
  if (typeof node !== 'object' || node === null) return names;
  for (const key of Object.keys(node)) {
    const value = (node as Record<string, unknown>)[key];
    if (typeof value !== 'string') collectNames(value, names);
    else if (isName(key, value)) names.add(value);
  }
  return names;
}

/** The secrets in the machines' static pods and CNI settings, which the API cannot tell of while it is down. */
function machineValues({ machines = [] }: Snapshot): string[] {
  return machines.flatMap(({ host }) => [
    ...containerValues(Object.values(host?.manifests ?? {}).map(yamlOf)),
    ...(host?.cniConfigs ?? []).flatMap(({ text = '' }) => [...credentialsIn(text)]),
  ]);
}

/** Hides secrets in what was seen of one cluster. */
export class Redactor {
  readonly #all: ValueMatcher;
  readonly #random: ValueMatcher;
  readonly #done = new Map<string, string>();

  /** `known` joins the secrets that the snapshot's own containers hold. */
  constructor(snapshot: Snapshot, known: Iterable<string> = []) {
    // A Secret that holds "kube-system" must not wipe that word from the evidence.
    const names = collectNames(snapshot, new Set());
    const values = [...new Set([...known, ...containerValues(snapshot.api), ...machineValues(snapshot)])].filter(
      (value) => !names.has(value),
    );
    this.#all = new ValueMatcher(values);
    this.#random = new ValueMatcher(values.filter(looksRandom));
  }

  text(text: string): string {
    let result = this.#done.get(text);
    if (result === undefined) this.#done.set(text, (result = hidePatterns(this.#all.hide(text))));
    return result;
  }

  /** A copy of plain JSON, in the same shape. */
  json<T>(value: T): T {
    return this.#copy(value, '', false) as T;
  }

  #copy(node: unknown, key: string, isLabel: boolean): unknown {
    if (typeof node === 'string') return this.#field(key, node, isLabel);
    if (typeof node !== 'object' || node === null) return node;
    if (Array.isArray(node)) return node.map((item) => this.#copy(item, key, isLabel));
    const { name, value } = node as Record<string, unknown>;
    if ((key === 'env' || key === 'httpHeaders') && typeof name === 'string' && typeof value === 'string') {
      return { name, value: namesSecret(name) && !isPlaceholder(value) ? MASK : this.text(value) };
    }
    const copy: Record<string, unknown> = {};
    const ofLabels = LABELS.has(key);
    for (const field of Object.keys(node)) {
      if (field === LAST_APPLIED || field === '__proto__') continue;
      copy[this.#random.hide(field)] = this.#copy((node as Record<string, unknown>)[field], field, ofLabels);
    }
    return copy;
  }

  #field(key: string, value: string, isLabel: boolean): string {
    if (isLabel || key === 'key' || isName(key, value)) return this.#random.hide(value);
    if (key === 'caBundle' && isCertificate(decoded(value) ?? '')) return value;
    return /pass|token|secret|auth|key/i.test(key) && isCredential(key, value) ? MASK : this.text(value);
  }
}
