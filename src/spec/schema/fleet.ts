import * as z from 'zod';
import { complaint, dnsLabel, duration, line, secretRef } from './fields.ts';

export const gitops = z.strictObject({
  repository: line
    .refine(
      (value) => !/^(https?:\/\/[^/]*@|[a-z]+:\/\/[^/:@]*:[^/]*@)/i.test(value),
      complaint('has credentials in the URL', 'Take them out, and set token: {env: NAME} or privateKey: {file: PATH}.'),
    )
    .describe('The git repository, as an `https://` or `ssh://` URL.'),
  branch: line.optional().describe('The branch. By default `main`.'),
  path: line.optional().describe('The folder in the repository. By default `clusters/NAME`.'),
  namespace: dnsLabel.optional().describe("Flux's namespace. By default `flux-system`."),
  token: secretRef.optional().describe('The token for HTTPS. By default `$GITHUB_TOKEN`.'),
  privateKey: secretRef.optional().describe('The private key for SSH.'),
  passphrase: secretRef.optional().describe('The passphrase of that key.'),
  knownHostsFile: line.optional().describe('The known hosts to read instead of `~/.ssh/known_hosts`.'),
});

export const repair = z.strictObject({
  enabled: z.boolean().default(true).describe('Replace machines that have failed.'),
  unhealthyTimeout: duration.optional().describe('How long a node may be not Ready. By default `5m`.'),
  startupTimeout: duration.optional().describe('How long a new machine may take to become a node. By default `10m`.'),
  maxUnhealthy: z
    .string()
    .regex(/^(\d+|(100|\d\d?)%)$/, complaint('is not a number or a percentage', 'Write a value such as 2 or 40%.'))
    .optional()
    .describe('With more failed machines than this in a group, none is replaced. By default `40%`, rounded up.'),
});
