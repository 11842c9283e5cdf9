import { didYouMean } from '../../util/suggest.ts';
import type { Path } from '../../util/yaml.ts';
import { type Fault, repeats } from '../fault.ts';
import { type Addon, type ClusterSpec, NAMED_ADDONS } from '../schema.ts';

const ADDONS: Path = ['spec', 'addons'];

export function* checkAddons({ addons, network }: ClusterSpec): Generator<Fault> {
  const byName = new Map(addons.map((addon) => [addon.name, addon]));
  for (const [i, { name }] of repeats([...addons.entries()], ([, addon]) => addon.name)) {
    yield {
      code: 'SPEC_DUPLICATE',
      path: [...ADDONS, i, 'name'],
      says: `repeats "${name}"`,
      fix: 'Give each add-on its own name.',
    };
  }
  for (const [i, addon] of addons.entries()) {
    yield* checkSource(addon, [...ADDONS, i], network.plugin);
    for (const [j, name] of addon.dependsOn.entries()) {
      const [code, path] = ['ADDON_DEPENDENCY' as const, [...ADDONS, i, 'dependsOn', j]];
      const needed = byName.get(name);
      if (!needed) {
        // Comparing each name with every other takes too long in a huge list.
        const hint = byName.size <= 100 ? didYouMean(name, byName.keys()) : '';
        const fix = `${hint}Name an add-on from spec.addons.`;
        yield { code, path, reads: [ADDONS], says: `is "${name}", which is not among the add-ons`, fix };
      } else if (addon.enabled && !needed.enabled) {
        yield { code, path, says: `is "${name}", which is disabled`, fix: 'Enable it, or remove the dependency.' };
      }
    }
  }
  for (const cycle of cycles(byName)) {
    const path = [...ADDONS, addons.findIndex(({ name }) => name === cycle[0]), 'dependsOn'];
    yield {
      code: 'ADDON_CYCLE',
      path,
      says: `goes in a circle: ${cycle.join(' -> ')}`,
      fix: 'Remove one of these dependencies.',
    };
  }
}

function* checkSource(addon: Addon, path: Path, plugin: string): Generator<Fault> {
  // An entry under the pod network's name gives that its version and values.
  const named = [...NAMED_ADDONS, ...(['builtin', 'none'].includes(plugin) ? [] : [plugin])];
  const plain = addon.manifest ?? addon.content ?? addon.kustomize;
  if (plain === undefined && addon.chart === undefined && !named.includes(addon.name)) {
    yield {
      code: 'ADDON_UNKNOWN',
      path,
      reads: [path],
      says: `has no manifest, kustomize or chart, and "${addon.name}" is not a named add-on`,
      fix: `${didYouMean(addon.name, NAMED_ADDONS)}Say where it comes from, or use one of: ${NAMED_ADDONS.join(', ')}.`,
    };
  }
  for (const field of ['recursive', 'template'] as const) {
    if (addon[field] === undefined || addon.manifest !== undefined) continue;
    yield { code: 'SPEC_INVALID', path: [...path, field], says: 'goes with manifest only', fix: 'Remove it.' };
  }
  if (plain === undefined) return;
  const forCharts = {
    repository: addon.repository,
    values: Object.keys(addon.values).length,
    valuesFiles: addon.valuesFiles.length,
    secretValues: addon.secretValues,
  };
  for (const [field] of Object.entries(forCharts).filter(([, given]) => given)) {
    yield { code: 'SPEC_INVALID', path: [...path, field], says: 'is for charts only', fix: 'Remove it, or use chart.' };
  }
}

/** Walks with its own stack, since a chain of add-ons may be as long as the file allows. */
function* cycles(byName: ReadonlyMap<string, Addon>): Generator<string[]> {
  const pending = new Map([...byName].map(([name, { dependsOn }]) => [name, [...dependsOn]]));
  for (const start of byName.keys()) {
    const trail = [start];
    for (let name = trail.at(-1); name !== undefined; name = trail.at(-1)) {
      const next = pending.get(name)?.pop();
      if (next === undefined) trail.pop();
      else if (!trail.includes(next)) trail.push(next);
      else {
        yield [...trail.slice(trail.indexOf(next)), next];
        for (const member of trail) pending.delete(member);
      }
    }
  }
}
