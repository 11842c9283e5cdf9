import * as z from 'zod';
import { line, oneCa } from '../fields.ts';
import type { MachineField } from '../machine.ts';
import { cloud, credential, text, tls } from './common.ts';

const place = {
  computeCluster: text('The compute cluster.'),
  resourcePool: text('The resource pool.'),
  datastore: text('The datastore or datastore cluster.'),
  folder: text('The folder of the VMs.'),
  network: text('The network or port group.'),
};

export const vsphere = z
  .strictObject({
    server: text('The vCenter, as host or host:port. By default `$VSPHERE_SERVER`.'),
    username: credential('The user.', 'VSPHERE_USERNAME'),
    password: credential('The password.', 'VSPHERE_PASSWORD'),
    thumbprint: text("The SHA-1 or SHA-256 thumbprint of the vCenter's certificate."),
    ...tls,
    datacenter: text('The datacenter.'),
    ...place,
    contentLibrary: text('The content library that images are imported to.'),
    zones: z
      .array(z.strictObject({ name: line.describe("The name, for a group's `zones`."), ...place }))
      .optional()
      .describe('Failure domains. What one leaves out is as above.'),
    ...cloud,
  })
  .superRefine(oneCa);

export const vsphereMachine: readonly MachineField[] = [
  'image', 'imageChecksum', 'cpus', 'coresPerSocket', 'memoryMiB', 'diskGiB', 'diskType', 'dataDisks', 'networks', 'placement', 'antiAffinity', 'datastore', 'resourcePool', 'folder', 'cloneMode', 'tags',
];
