import { type Fault, repeats } from '../fault.ts';
import { type ProviderName, providerName } from '../groups.ts';
import type { ClusterSpec } from '../schema.ts';
import type { MachineField } from '../schema/machine.ts';
import { MACHINE_FIELDS, PROVIDERS } from '../schema/providers/index.ts';
import { ENDPOINT, type PlacedGroup, PROVIDER } from './places.ts';

const WITH_ZONES: readonly ProviderName[] = ['vsphere', 'openstack', 'azure', 'cloudDirector'];
const WITH_BALANCER: readonly ProviderName[] = ['openstack', 'azure', 'cloudDirector'];

const isGiven = (value: unknown): boolean => (Array.isArray(value) ? value.length > 0 : value !== undefined);

const onlyFor = (providers: readonly ProviderName[]): string =>
  `is for ${providers.length > 1 ? 'providers' : 'provider'} ${providers.join(', ')} only`;

/** Fields that belong to another provider than the chosen one, and the chosen one's own rules. */
export function* checkProviderFields(spec: ClusterSpec, groups: readonly PlacedGroup[]): Generator<Fault> {
  const name = providerName(spec);
  for (const group of groups) yield* checkGroup(spec, name, group);
  if (name !== 'local' && spec.endpoint?.type === 'provider' && !WITH_BALANCER.includes(name)) {
    const says = `is provider, which ${onlyFor(WITH_BALANCER)}`;
    yield { code: 'PROVIDER_MISMATCH', path: [...ENDPOINT, 'type'], says, fix: 'Use floating or external.' };
  }
  yield* checkInventory(spec);
}

function* checkGroup(spec: ClusterSpec, name: ProviderName, { role, group, path }: PlacedGroup): Generator<Fault> {
  const mismatch = (field: string[], says: string): Fault => ({
    code: 'PROVIDER_MISMATCH',
    path: [...path, ...field],
    says,
    fix: 'Remove it.',
  });
  for (const field of Object.keys(group.machine) as MachineField[]) {
    if (!isGiven(group.machine[field])) continue;
    if (!MACHINE_FIELDS[name].includes(field))
      yield mismatch(['machine', field], onlyFor(PROVIDERS.filter((other) => MACHINE_FIELDS[other].includes(field))));
    else if (group.hosts && name !== 'local')
      yield mismatch(['machine', field], 'cannot be set for hosts, which exist already');
  }
  if (group.pool && name !== 'azure') yield mismatch(['pool'], onlyFor(['azure']));
  else if (group.pool && (role !== 'worker' || group.hosts))
    yield mismatch(['pool'], 'is only for workers that the provider makes');
  if (isGiven(group.zones) && !WITH_ZONES.includes(name)) yield mismatch(['zones'], onlyFor(WITH_ZONES));

  const defined = spec.provider.vsphere?.zones?.map((zone) => zone.name);
  for (const [i, zone] of (group.zones ?? []).entries()) {
    if (!defined || defined.includes(zone)) continue;
    yield {
      code: 'ZONE_UNKNOWN',
      path: [...path, 'zones', i],
      reads: [[...PROVIDER, 'vsphere', 'zones']],
      says: `is "${zone}", which spec.provider.vsphere.zones does not define`,
      fix: `Define it there, or use one of: ${defined.join(', ')}.`,
    };
  }
}

function* checkInventory({ provider }: ClusterSpec): Generator<Fault> {
  const machines = [...(provider.metal?.machines ?? []).entries()];
  for (const field of ['name', 'mac', 'address'] as const) {
    const given = machines.filter(([, machine]) => machine[field] !== undefined);
    for (const [i, machine] of repeats(given, ([, each]) => each[field] ?? '')) {
      yield {
        code: 'SPEC_DUPLICATE',
        path: [...PROVIDER, 'metal', 'machines', i, field],
        says: `repeats "${machine[field]}"`,
        fix: `Give each machine its own ${field}.`,
      };
    }
  }
}
