import * as z from 'zod';
import { isAddress } from '../../util/cidr.ts';
import { absolutePath, address, complaint, labels, line, lines, port, textMap } from './fields.ts';

const amount = z.int().min(1).optional();

const addressOrSpan = z
  .string()
  .refine(
    (value) => value.split('-').length <= 2 && value.split('-').every(isAddress),
    complaint('is not an address or a span of addresses', 'Write 192.0.2.10, or 192.0.2.10-192.0.2.20.'),
  );

/** What a fixed address needs besides itself. */
export const addressing = {
  prefixLength: z.int().min(1).max(128).optional().describe('The length of the subnet prefix, as 24 for 255.255.255.0.'),
  gateway: address.optional().describe('The default gateway.'),
  nameservers: lines.describe('The DNS servers.'),
};

const network = z.strictObject({
  name: line.optional().describe("The name or id of the network. By default the provider's."),
  subnet: line.optional().describe('The name or id of a subnet in it.'),
  addresses: z
    .array(addressOrSpan)
    .optional()
    .describe('Fixed addresses to hand out, singly or as `FIRST-LAST`. Without them the network assigns one.'),
  ...addressing,
});

const dataDisk = z.strictObject({
  name: line.optional().describe('The name of the disk.'),
  sizeGiB: z.int().min(1).describe('The size.'),
  type: line.optional().describe('As `diskType`.'),
});

export const machine = z.strictObject({
  mounts: z
    .array(
      z.strictObject({
        hostPath: line.describe('The path on this computer.'),
        path: absolutePath.describe('The path in the machine.'),
        readOnly: z.boolean().default(false).describe('Forbid writing.'),
      }),
    )
    .default([])
    .describe('Directories of this computer to show in each machine.'),
  ports: z
    .array(
      z.strictObject({
        port: port.describe('The port on the machine.'),
        hostPort: port.describe('The port on this computer.'),
        hostAddress: address.default('127.0.0.1').describe('The address on this computer to listen on.'),
        protocol: z.enum(['tcp', 'udp']).default('tcp').describe('The protocol.'),
      }),
    )
    .default([])
    .describe('Ports to publish on this computer. Only for a group of one machine.'),

  image: line
    .optional()
    .describe('The system image: a template or image by name or id, a URL, or on Azure `publisher:offer:sku:version`.'),
  imageChecksum: z
    .string()
    .regex(
      /^(sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128})$/i,
      complaint('is not a checksum', 'Write sha256: or sha512:, and then the hexadecimal digits.'),
    )
    .optional()
    .describe('The checksum of an image that is given as a URL, as `sha256:...`.'),
  catalog: line.optional().describe('The catalog that holds the image.'),
  size: line.optional().describe('A named size: a flavor, a VM size or a sizing policy.'),
  cpus: amount.describe('The number of virtual CPUs.'),
  coresPerSocket: amount.describe('How many of the CPUs share a socket.'),
  memoryMiB: amount.describe('The memory.'),
  diskGiB: amount.describe('The size of the system disk. On OpenStack it makes the machine boot from a volume.'),
  diskType: line.optional().describe('A storage policy, storage profile, volume type or disk SKU.'),
  dataDisks: z.array(dataDisk).optional().describe('More disks, attached empty.'),
  networks: z.array(network).optional().describe("The network interfaces. By default one, on the provider's network."),
  publicAddress: z.boolean().optional().describe('Give each machine a public or floating address.'),
  securityGroups: lines.describe('Existing security groups to add.'),
  placement: line.optional().describe('An existing VM group, placement policy, server group or availability set.'),
  antiAffinity: z
    .enum(['none', 'preferred', 'required'])
    .optional()
    .describe("Whether the group's machines are kept on different hypervisors."),
  datastore: line.optional().describe("A datastore or datastore cluster, instead of the provider's."),
  resourcePool: line.optional().describe("A resource pool, instead of the provider's."),
  folder: line.optional().describe("A folder, instead of the provider's."),
  cloneMode: z.enum(['full', 'linked']).optional().describe('How the template is cloned. By default linked, if it can be.'),
  configDrive: z.boolean().optional().describe('Deliver the user data on a config drive.'),
  identity: line.optional().describe('A managed identity: `system`, or the resource id of one of your own.'),
  spot: z
    .strictObject({
      maxPrice: z
        .string()
        .regex(/^\d+(\.\d+)?$/, complaint('is not a price', 'Write a decimal number such as "0.05".'))
        .optional()
        .describe('The most to pay, in US dollars an hour. By default the regular price.'),
    })
    .optional()
    .describe('Use spot machines, which the cloud may take away. `spot: {}` is enough.'),
  tags: lines.describe('Tags to attach.'),
  metadata: textMap.describe('Keys and values to put on each machine. On Azure these are its tags.'),
  selector: labels.optional().describe('The labels that a machine of the inventory must have.'),
});

export type MachineField = keyof typeof machine.shape;
