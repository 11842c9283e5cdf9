import type { Draft } from '../draft.ts';
import type { Field } from '../field.ts';
import type { Input } from '../importer.ts';
import type { KubeletConfig } from './kubelet.ts';
import type { Objects } from './objects.ts';

/** The file, as the parts of the importer see it. */
export interface Reading extends Input {
  readonly objects: Objects;
  /** The Cluster's. */
  readonly spec: Field;
  readonly provider: 'docker' | 'vsphere' | 'tinkerbell' | undefined;
  /** The name of the cluster that manages this one, if that is another. */
  readonly managedBy: string | undefined;
}

export interface SourceGroup {
  readonly role: 'control-plane' | 'etcd' | 'worker';
  readonly field: Field;
  readonly count: number;
}

/** What a machine config adds to a group. */
export interface MachineSettings {
  readonly machine?: Draft;
  readonly zones?: Draft;
  readonly os?: Draft;
  readonly files?: readonly Draft[];
  readonly commands?: Draft;
  readonly kubelet?: KubeletConfig;
}

/** A datacenter and its machine configs. */
export interface Platform {
  readonly provider: Draft;
  readonly endpoint?: Draft;
  readonly machines: ReadonlyMap<SourceGroup, MachineSettings>;
}

export type ReadPlatform = (reading: Reading, datacenter: Field, groups: readonly SourceGroup[]) => Platform;

/** The file is well formed, but its machines cannot be made until this is put right. */
export function block({ ledger }: Reading, code: Uppercase<string>, field: Field, says: string, fix: string): void {
  ledger.need({ code, message: `${field.name} ${says}.`, fix, location: field.location }, true);
}

/** The specs of the groups' machine configs, for the groups whose reference is sound. */
export const machineConfigs = (
  { objects }: Reading,
  groups: readonly SourceGroup[],
  kind: string,
): [SourceGroup, Field][] =>
  groups.flatMap((group): [SourceGroup, Field][] => {
    const config = objects.get(group.field.get('machineGroupRef'), kind);
    return config ? [[group, config.get('spec')]] : [];
  });
