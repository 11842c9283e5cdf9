import * as z from 'zod';
import { complaint, line, secretRef } from './fields.ts';

const pointer = z.string().regex(/^\/./, complaint('is not a JSON pointer', 'Write the path as /auth/password.'));

/** Secrets by the place in a mapping where each belongs. */
export const placedSecrets = z.record(pointer, secretRef).optional();

export const template = z.strictObject({
  params: z.record(line, z.string()).optional().describe('The texts of `.Params`.'),
  secretParams: z.record(line, secretRef).optional().describe('More of `.Params`, read when the add-on is rendered.'),
  credentialsFile: line.optional().describe("KubeOne's credentials file, for `.Credentials` and `.CustomCredentials`."),
  config: z
    .record(z.string(), z.unknown())
    .optional()
    .describe("Parts of a KubeOne manifest for `.Config`, which already has the cluster's name, version, hosts and networks."),
  secretConfig: placedSecrets.describe('More of `config`, by JSON pointer, read when the add-on is rendered.'),
});
