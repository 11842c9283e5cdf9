import * as z from 'zod';
import { address, cidr, oneCa, secretRef } from '../fields.ts';
import { machine, type MachineField } from '../machine.ts';
import { cloud, credential, flag, text, tls } from './common.ts';

const nfsMachine = machine.pick({ size: true, cpus: true, memoryMiB: true, diskGiB: true, diskType: true });

export const cloudDirector = z
  .strictObject({
    server: text('The site, as a host or a URL. By default `$VCD_URL`.'),
    username: credential('The user.', 'VCD_USER'),
    password: credential('The password.', 'VCD_PASSWORD'),
    apiToken: secretRef.optional().describe('An API token, instead of those two. By default `$VCD_API_TOKEN`.'),
    ...tls,
    org: text('The organization. By default `$VCD_ORG`.'),
    vdc: text('The virtual data center. By default `$VCD_VDC`.'),
    network: text('The network of the virtual data center.'),
    vApp: text("The vApp. By default one with the cluster's name."),
    expose: flag('Make the API reachable from outside the network, through the edge gateway.'),
    externalAddress: address
      .optional()
      .describe("The edge gateway's address to use for that. By default a free one of its ranges."),
    forwardSsh: flag(
      "Reach each machine's SSH through a port of the edge gateway. By default so with `expose` and no `ssh.jump`.",
    ),
    loadBalancer: z
      .strictObject({
        subnet: cidr.optional().describe("The gateway's range that the address is taken from."),
        oneArm: flag('Put the virtual service on an inner address, behind a DNAT rule.'),
      })
      .optional()
      .describe("Put the edge gateway's load balancer in front of the API. `loadBalancer: {}` is enough."),
    nfs: z
      .strictObject({
        count: z.int().min(0).max(200).describe('How many.'),
        machine: nfsMachine.optional().describe("Their size. The image is the control planes'."),
      })
      .optional()
      .describe('NFS servers beside the cluster. They are not nodes.'),
    ...cloud,
  })
  .superRefine(oneCa);

export const cloudDirectorMachine: readonly MachineField[] = [
  'image', 'imageChecksum', 'catalog', 'size', 'cpus', 'coresPerSocket', 'memoryMiB', 'diskGiB', 'diskType', 'networks', 'placement', 'metadata',
];
