import * as z from 'zod';
import { familyOf, isAddress } from '../../util/cidr.ts';
import { address, complaint, dnsName, labels, line, port, secretRef, taint } from './fields.ts';

const sshAddress = z
  .string()
  .refine(
    (value) => isAddress(value) || (/^\w[-\w.]{0,252}$/.test(value) && !/^[\d.]+$/.test(value)),
    complaint(
      'is not an IP address, a DNS name or an SSH alias',
      'Write the address alone. A user and a port have their own fields: {address: 192.0.2.10, user: ops, port: 2222}.',
    ),
  )
  .describe('What SSH dials: an IP address, a DNS name or an alias from the SSH configuration.');

const hostKey = z
  .string()
  .trim()
  .regex(
    /^(SHA256:[A-Za-z0-9+/]{43}=?|(ssh|ecdsa|sk)-[-\w@.]+ +AAAA[A-Za-z0-9+/]+=*( .*)?)$/,
    complaint(
      'is not an OpenSSH public key or a SHA256 fingerprint',
      "Copy the line from the host's /etc/ssh/ssh_host_ed25519_key.pub, or the SHA256:... that ssh-keygen -lf prints.",
    ),
  )
  .optional()
  .describe('The expected host key: an OpenSSH public key line or a `SHA256:` fingerprint.');

const login = {
  user: line.optional().describe('The user to log in as: root, or one who may use sudo.'),
  port: port.optional().describe('The SSH port.'),
  keyFile: z
    .string()
    .regex(
      /^(?!.*PRIVATE KEY)[^\r\n]+$/,
      complaint('must be the path of a key file', 'Keep the key in a file and write its path here.'),
    )
    .optional()
    .describe('The path of a private key.'),
  passphrase: secretRef.optional().describe('The passphrase of the private key.'),
};

export const sshSettings = z.strictObject({
  ...login,
  sudoPassword: secretRef.optional().describe('The password that sudo asks for.'),
  jump: z
    .array(z.strictObject({ address: sshAddress, ...login, hostKey }).meta({ id: 'JumpHost' }))
    .optional()
    .describe('Jump hosts, in the order in which they are passed.'),
});

const hostFields = z
  .strictObject({
    address: sshAddress,
    name: dnsName.optional().describe('The name of the node.'),
    nodeAddresses: z
      .array(address)
      .refine(
        (list) => new Set(list.map(familyOf)).size === list.length,
        complaint('has two addresses of one family', 'Keep at most one IPv4 and one IPv6 address.'),
      )
      .optional()
      .describe('What other nodes reach this one by: at most one IP address per family.'),
    labels: labels.optional().describe("Labels of this node, on top of its group's."),
    taints: z.array(taint).optional().describe("Taints of this node, instead of its group's."),
    hostKey,
    ...sshSettings.shape,
  })
  .meta({ id: 'Host' });

export const hostEntry = z.preprocess((value) => (typeof value === 'string' ? { address: value } : value), hostFields);

