import * as z from 'zod';
import { line } from '../fields.ts';
import { sshSettings } from '../login.ts';

export const ssh = z.strictObject({
  ...sshSettings.shape,
  configFile: line.optional().describe('The SSH configuration to read instead of `~/.ssh/config`.'),
  knownHostsFile: line.optional().describe('The known hosts to read instead of `~/.ssh/known_hosts`.'),
  hostKeyPolicy: z
    .enum(['accept-new', 'strict', 'insecure'])
    .default('accept-new')
    .describe('`accept-new` pins an unknown host key on first use, `strict` refuses it, `insecure` checks nothing.'),
});

/** The same settings, as the field of another provider. */
export const sshLogin = ssh.meta({ id: 'SshLogin' });
