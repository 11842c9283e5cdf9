import { pointerSteps } from '../../spec/secret-key.ts';
import { isMapping } from '../../util/mapping.ts';
import { parseYaml, type Path, plainValue, type YamlNode } from '../../util/yaml.ts';
import { Field } from '../field.ts';
import type { Ledger } from '../ledger.ts';
import { renderYaml } from './go-template.ts';
import { kindOf, nameOf, settleRecords } from './objects.ts';
import type { Variables } from './variables.ts';

/** What a template is used for, in the words of a patch's `matchResources`. */
export type Use =
  | { readonly as: 'controlPlane' | 'infrastructureCluster' }
  | { readonly as: 'machineDeploymentClass' | 'machinePoolClass'; readonly name: string };

function matches(selector: Field, template: Field, use: Use): boolean {
  if (['apiVersion', 'kind'].some((key) => selector.get(key).peek() !== template.get(key).peek())) return false;
  const match = selector.get('matchResources').get(use.as);
  if (!('name' in use)) return match.boolean() === true;
  const fits = (name: string): boolean =>
    name === use.name ||
    (name.startsWith('*') && use.name.endsWith(name.slice(1))) ||
    (name.endsWith('*') && use.name.startsWith(name.slice(0, -1)));
  return match.get('names').texts().some(fits);
}

function valueOf(patch: Field, variables: Variables): YamlNode | undefined {
  const [template, variable] = [patch.at('valueFrom.template'), patch.at('valueFrom.variable')];
  if (template.filled) return renderYaml(template, variables);
  if (!variable.filled) return patch.get('value').node;
  const value = (variable.peek() ?? '')
    .split(/[.[\]]+/)
    .filter(Boolean)
    .reduce<unknown>(
      (parent, step) => (isMapping(parent) ? parent[step] : Array.isArray(parent) ? parent[Number(step)] : undefined),
      variables,
    );
  if (value !== undefined) return parseYaml(JSON.stringify(value), variable.location.file)[0]?.root;
  variable.refuse(
    `is "${variable.peek()}", which is not set`,
    "Set it in the Cluster's topology, or give the patch an enabledIf.",
  );
  return undefined;
}

/**
 * One operation of RFC 6902; with no value, a removal. Missing parents are made, since on an API server a default
 * may have made them.
 */
function edited(
  node: YamlNode | undefined,
  [step, ...rest]: string[],
  value: YamlNode | undefined,
  inserts: boolean,
): YamlNode | undefined {
  if (step === undefined) return value;
  const offset = node?.offset ?? value?.offset ?? 0;
  if (node?.kind === 'list' || (node?.kind !== 'map' && /^(-|0)$/.test(step))) {
    const items = node?.kind === 'list' ? node.items : [];
    const index = step === '-' ? items.length : Number(step);
    const item = edited(items[index], rest, value, inserts);
    const replaced = inserts && rest.length === 0 ? 0 : 1;
    return { kind: 'list', offset, items: items.toSpliced(index, replaced, ...(item ? [item] : [])) };
  }
  const entries = new Map(node?.kind === 'map' ? node.entries : []);
  const child = edited(entries.get(step)?.node, rest, value, inserts);
  if (child) entries.set(step, { offset: child.offset, node: child });
  else entries.delete(step);
  return { kind: 'map', offset, entries };
}

/** Makes the objects of a topology from the templates of its ClusterClass. Each value keeps the line that it came from. */
export class Patcher {
  /** Nothing else knows of these, so their unread fields are the caller's to report. */
  readonly results: Field[] = [];
  readonly #patches: readonly Field[];
  readonly #ledger: Ledger;
  /** In a patched tree, a node's offset is an index of this list. */
  readonly #origins: Field[] = [];

  constructor(patches: Field, ledger: Ledger) {
    this.#patches = patches.settle().items();
    this.#ledger = ledger;
    for (const patch of this.#patches) patch.get('external').lose('shape', 'Slipway calls no runtime extension');
  }

  apply(template: Field, use: Use, variables: Variables): Field {
    if (!template.node) return template;
    let root = this.#traced(template.node, template.settle());
    for (const operation of this.#operations(template, use, variables)) {
      const op = operation.get('op').peek();
      const value = op === 'remove' ? undefined : valueOf(operation, variables);
      if (op !== 'remove' && !value) continue;
      const origin = operation.get('value').present ? operation.get('value') : operation;
      const steps = pointerSteps(operation.get('path').peek() ?? '');
      root = edited(root, steps, value && this.#traced(value, origin), op === 'add') ?? root;
    }
    const locate = (path: Path): Field['location'] => (this.#origins[offsetAt(root, path)] ?? template).location;
    const document = { root, value: plainValue(root), locate };
    const title = `${kindOf(template)}/${nameOf(template)}`;
    const result = new Field({ document, ledger: this.#ledger, title, settled: new Set() }, [], root);
    settleRecords(result);
    this.results.push(result);
    return result;
  }

  #operations(template: Field, use: Use, variables: Variables): Field[] {
    return this.#patches.flatMap((patch) => {
      const definitions = patch
        .get('definitions')
        .items()
        .filter((each) => matches(each.get('selector'), template, use));
      const condition = patch.get('enabledIf');
      if (definitions.length > 0 && condition.filled) {
        const answer = renderYaml(condition, variables);
        if (!answer || plainValue(answer) !== true) return [];
      }
      return definitions.flatMap((definition) => definition.get('jsonPatches').items());
    });
  }

  #traced(node: YamlNode, origin: Field): YamlNode {
    const offset = this.#origins.push(origin) - 1;
    const isOwn = origin.node === node;
    if (node.kind === 'scalar') return { ...node, offset };
    if (node.kind === 'list') {
      const fields = isOwn ? origin.items() : [];
      return { ...node, offset, items: node.items.map((item, i) => this.#traced(item, fields[i] ?? origin)) };
    }
    const entries = [...node.entries].map(([key, entry]) => {
      const child = this.#traced(entry.node, isOwn ? origin.get(key) : origin);
      return [key, { offset: child.offset, node: child }] as const;
    });
    return { ...node, offset, entries: new Map(entries) };
  }
}

function offsetAt(node: YamlNode, [step, ...rest]: Path): number {
  if (step === undefined || node.kind === 'scalar') return node.offset;
  const child = node.kind === 'list' ? node.items[Number(step)] : node.entries.get(String(step))?.node;
  return child ? offsetAt(child, rest) : node.offset;
}
