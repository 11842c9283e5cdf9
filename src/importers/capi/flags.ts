import { isManagedFlag, type ManagedComponent } from '../../spec/checks/settings.ts';
import type { Field } from '../field.ts';
import { looksSecret } from '../secret-text.ts';
import { hasJinja, JINJA } from './boilerplate.ts';

/** Flags by name: a mapping up to v1beta1, and then a list of names and values. */
export function flagsIn(field: Field): Map<string, Field> {
  if (field.node?.kind !== 'list') return new Map(field.entries());
  const flags = new Map<string, Field>();
  for (const item of field.items()) {
    const name = item.get('name').text() ?? '';
    flags.get(name)?.lose('shape', `Slipway gives a component only the last value of --${name}`);
    flags.set(name, item.get('value'));
  }
  return flags;
}

/** A provider with a cloud controller sets these itself. */
const OF_CLOUD = /^(cloud-provider|cloud-config|configure-cloud-routes|azure-container-registry-config)$/;
const OF_RUNTIME = /^(cgroup-driver|container-runtime)$/;

/** The flags that Slipway can pass on. */
export function carriedFlags(
  flags: ReadonlyMap<string, Field>,
  component: ManagedComponent,
  hasCloud: boolean,
): Record<string, string> {
  const carried: [string, string][] = [];
  for (const [name, field] of flags) {
    const value = field.text() ?? '';
    if (hasCloud && OF_CLOUD.test(name)) {
      if (name === 'cloud-provider' && value !== 'external')
        field.note(
          'names a cloud provider that Kubernetes no longer has. The external one takes its place',
          'Write external.',
        );
    } else if (name === 'provider-id') {
      if (!hasCloud) field.lose('minor', 'only Cluster API needs that id');
    } else if (isManagedFlag(component, name) || OF_RUNTIME.test(name)) {
      field.lose(
        /-file$|(ca|cert|key)file$/.test(name) ? 'security' : 'minor',
        `Slipway sets --${name} itself`,
        'Remove it.',
      );
    } else if (hasJinja(value)) field.lose('shape', JINJA);
    else if (looksSecret(value)) field.lose('shape', 'it seems to hold a credential, which a spec never does');
    else carried.push([name, value]);
  }
  return Object.fromEntries(carried);
}
