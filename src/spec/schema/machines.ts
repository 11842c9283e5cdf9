import * as z from 'zod';
import {
  absolutePath,
  certificates,
  complaint,
  dnsLabel,
  duration,
  host,
  kubelet,
  labels,
  line,
  lines,
  oneOf,
  port,
  secretRef,
  taint,
} from './fields.ts';
import { hostEntry } from './login.ts';
import { machine } from './machine.ts';

export const MAX_GROUP_SIZE = 5000;

const file = z
  .strictObject({
    path: absolutePath.describe('The absolute path on the machine.'),
    content: z.string().optional().describe('The text of the file. Give exactly one of content, source and secret.'),
    source: line.optional().describe('A file to copy, relative to the spec.'),
    secret: secretRef.optional().describe('A secret to write.'),
    // Three digits pass only where they cannot be a decimal mode, as Kubernetes' 420 for 0644 is.
    mode: z
      .string()
      .regex(
        /^([0-7]{4}|0o[0-7]{3}|[67][0-7]{2}|4[04][04])$/,
        complaint('is not a file mode', 'Write four octal digits, such as "0644".'),
      )
      .overwrite((mode) => mode.replace('o', '').padStart(4, '0'))
      .default('0644')
      .describe('The permissions, in octal.'),
    owner: z
      .string()
      .regex(/^\w[-\w.]*(:\w[-\w.]*)?$/, complaint('is not an owner', 'Write user or user:group.'))
      .default('root:root')
      .describe('The user and group that own the file.'),
  })
  .superRefine(oneOf(['content', 'source', 'secret']));

const commands = z.array(z.string()).default([]);

const machineCount = z.int().min(0).max(MAX_GROUP_SIZE).optional();

const rollout = z.strictObject({
  strategy: z
    .enum(['in-place', 'replace'])
    .optional()
    .describe('`in-place`, the default, upgrades each machine. `replace` makes a new one and removes the old.'),
  maxSurge: machineCount.describe('How many extra machines may exist while machines are replaced. By default 1.'),
  maxUnavailable: machineCount.describe('How many machines may be out of service. By default 1, or 0 with `replace`.'),
  drainTimeout: duration.optional()
    .describe('How long the pods of one machine may take to leave. By default `10m`.'),
});

export const SUPPORTED_FAMILIES = ['debian', 'ubuntu', 'rhel', 'rocky', 'alma'] as const;

const user = z.strictObject({
  name: line.optional().describe("The name of the account. By default the image's own user."),
  sshAuthorizedKeys: lines.describe('The public keys that may log in.'),
  sudo: z.boolean().optional().describe('Whether it may use sudo with no password. By default it may.'),
});

const groupFields = {
  count: z.int().min(0).max(MAX_GROUP_SIZE).optional().describe('How many machines: by default one, or one per host.'),
  hosts: z.array(hostEntry).optional().describe('Existing machines. A plain string is an address.'),
  machine: machine.prefault({}).describe('The size and image of the machines that the provider makes.'),
  zones: lines.describe('The zones or failure domains to spread the machines over.'),
  pool: z.boolean().optional().describe("Let the provider keep the machines as one pool: on Azure, a scale set."),
  os: z
    .strictObject({
      family: z
        .enum([...SUPPORTED_FAMILIES, 'bottlerocket', 'flatcar', 'centos', 'amazon', 'photon', 'azurelinux', 'windows'])
        .optional()
        .describe(`The expected distribution. \`plan\` refuses all but ${SUPPORTED_FAMILIES.join(', ')}.`),
      users: z.array(user).optional().describe('Accounts to create on the machines that the provider makes.'),
      ntpServers: lines.describe('The time servers of the machines that the provider makes.'),
      trustedCa: certificates.describe('More CAs, as PEM text, for the machines that the provider makes to trust.'),
      selinux: z
        .enum(['permissive', 'keep'])
        .optional()
        .describe('`permissive`, the default, stops SELinux from enforcing. `keep` leaves it as it is.'),
      firewall: z
        .enum(['open', 'keep'])
        .optional()
        .describe("`open`, the default, opens the cluster's ports in firewalld or ufw. `keep` leaves that to you."),
    })
    .prefault({})
    .describe('The operating system.'),
  labels: labels.default({}).describe('Labels of the nodes.'),
  taints: z.array(taint).optional().describe('Taints of the nodes. An empty list means none, even on control planes.'),
  kubelet: kubelet.describe("Kubelet settings for this group, on top of the cluster's."),
  files: z.array(file).default([]).describe('Files to write on each machine.'),
  commands: z
    .strictObject({
      before: commands.describe('Run before the machine joins the cluster.'),
      after: commands.describe('Run after the machine has joined the cluster.'),
    })
    .prefault({})
    .describe('Shell commands to run as root on each machine.'),
  rollout: rollout.optional().describe('How changes reach the machines.'),
};

export const group = z.strictObject(groupFields).meta({ id: 'Group' });
export const workerGroup = z
  .strictObject({ name: dnsLabel.describe('The name of the group, part of the names of its machines.'), ...groupFields })
  .meta({ id: 'WorkerGroup' });

export const endpoint = z.strictObject({
  host: host.describe('An IP address or a DNS name.'),
  port: port.default(6443).describe('The port.'),
  type: z
    .enum(['floating', 'external', 'provider'])
    .optional()
    .describe(
      '`floating`: the control planes hold the address (the default for an IP address). ' +
        '`external`: your own load balancer (the default for a DNS name). ' +
'`provider`: a load balancer that the provider makes at this address. Leave the endpoint out to let it choose one.',
    ),
  interface: z
    .string()
    .regex(/^\w[-\w.]{0,14}$/, complaint('is not the name of a network interface', 'Write a name such as eth0.'))
    .optional()
    .describe('The network interface that holds a floating address.'),
});
