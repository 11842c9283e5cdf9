import type * as z from 'zod';
import type { KubeObject } from '../kube/objects.ts';
import type { csi } from '../spec/schema/providers/common.ts';

export interface StorageDefaults {
  readonly provisioner: string;
  /** Unless the spec names the class. */
  readonly name: string;
  /** The driver's own, such as the one that stands for `diskType`. */
  readonly parameters?: Readonly<Record<string, string | undefined>>;
}

/** The default StorageClass of a storage driver, unless the spec wants none. */
export function storageClass(
  settings: Partial<z.output<typeof csi>> = {},
  { provisioner, name, parameters = {} }: StorageDefaults,
): KubeObject[] {
  const { defaultClass = true, className = name, filesystem = 'ext4', reclaimPolicy = 'Delete' } = settings;
  if (!defaultClass) return [];
  const given = Object.entries(parameters).filter(([, value]) => value !== undefined);
  return [
    {
      apiVersion: 'storage.k8s.io/v1',
      kind: 'StorageClass',
      metadata: { name: className, annotations: { 'storageclass.kubernetes.io/is-default-class': 'true' } },
      provisioner,
      parameters: { 'csi.storage.k8s.io/fstype': filesystem, ...Object.fromEntries(given) },
      reclaimPolicy,
      allowVolumeExpansion: true,
      volumeBindingMode: 'WaitForFirstConsumer',
    },
  ];
}
