import * as z from 'zod';
import { familyOf, isCidr } from '../../../util/cidr.ts';
import { complaint, port } from '../fields.ts';

export const local = z.strictObject({
  engine: z.enum(['podman', 'docker']).optional().describe('The container engine. By default, the one that is found.'),
  subnet: z
    .string()
    .refine(
      (value) => isCidr(value) && familyOf(value) === 'ipv4',
      complaint('is not an IPv4 range', 'Write a range such as 172.30.0.0/24.'),
    )
    .optional()
    .describe("The IPv4 range of the machines' network. By default, a free one."),
  apiPort: port.optional().describe('The loopback port on which the API is published. By default, a free one.'),
});

