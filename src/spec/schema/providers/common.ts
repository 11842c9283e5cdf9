import * as z from 'zod';
import { caFields, cidr, dnsName, line, secretRef } from '../fields.ts';
import { sshLogin } from './ssh.ts';

// What a provider needs is optional here, since other tools' files leave much to the environment. `plan` names what is missing.

export const text = (meaning: string): z.ZodOptional<z.ZodString> => line.optional().describe(meaning);
export const flag = (meaning: string): z.ZodOptional<z.ZodBoolean> => z.boolean().optional().describe(meaning);
export const credential = (meaning: string, variable: string): z.ZodOptional<typeof secretRef> =>
  secretRef.optional().describe(`${meaning} By default \`$${variable}\`.`);

export const tls = {
  ...caFields("The CA that signed the service's certificate."),
  insecureSkipVerify: flag("Do not verify the service's certificate."),
};

export const login = {
  ssh: sshLogin.optional().describe("How to reach the groups' `hosts`, and the jump hosts for all machines."),
};

export const csi = z
  .strictObject({
    enabled: z.boolean().default(true).describe('Install the driver.'),
    defaultClass: flag('Make a default StorageClass. By default one is made.'),
    className: dnsName.optional().describe('The name of that class.'),
    diskType: text('The storage policy, storage profile, volume type or disk SKU of its volumes.'),
    filesystem: z.enum(['ext4', 'xfs']).optional().describe('The file system of its volumes. By default `ext4`.'),
    reclaimPolicy: z.enum(['Delete', 'Retain']).optional().describe('What becomes of a released volume.'),
  })
  .meta({ id: 'Csi' });

/** For the providers that make virtual machines. */
export const cloud = {
  ...login,
  cloudController: z
    .literal([true, false, 'external'])
    .optional()
    .describe(
      "Install the provider's cloud controller, as is the default. With `external`, nodes wait for one that you run; " +
        'with `false`, they do without.',
    ),
  cloudConfig: secretRef.optional().describe("The cloud controller's configuration, instead of the one that is derived."),
  csi: csi.optional().describe("The provider's storage driver. By default it is installed."),
  rollbackOnFailure: flag('Remove a machine that fails to come up, after collecting the evidence. By default it is kept.'),
};

const ranges = z.array(cidr).optional();

export const allowedRanges = z
  .strictObject({
    api: ranges.describe('The ranges that may reach the API. By default all.'),
    ssh: ranges.describe('The ranges that may reach SSH. By default all.'),
  })
  .optional()
  .describe('Who may reach the two ports that are open.');

export const bastion = z
  .strictObject({
    size: text("Its size. By default the control planes'."),
    image: text("Its image. By default the control planes'."),
  })
  .optional()
  .describe('Make a jump host. `bastion: {}` is enough.');
