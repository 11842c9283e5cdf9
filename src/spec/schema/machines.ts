import * as z from 'zod';
import { familyOf, isAddress, isCidr } from '../../util/cidr.ts';
import { DURATION_FIX, durationOf } from '../../util/duration.ts';
import {
  absolutePath,
  address,
  complaint,
  component,
  dnsLabel,
  dnsName,
  host,
  labelKey,
  labels,
  labelValue,
  line,
  oneOf,
  port,
  secretRef,
} from './fields.ts';

export const MAX_GROUP_SIZE = 5000;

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
    hostKey,
    ...sshSettings.shape,
  })
  .meta({ id: 'Host' });

export const hostEntry = z.preprocess((value) => (typeof value === 'string' ? { address: value } : value), hostFields);

export const taint = z.strictObject({
  key: labelKey.describe('The key of the taint.'),
  value: labelValue.optional().describe('The value of the taint.'),
  effect: z.enum(['NoSchedule', 'PreferNoSchedule', 'NoExecute']).describe('What happens to pods that lack a toleration.'),
});

const machine = z.strictObject({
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
});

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
  drainTimeout: z
    .string()
    .refine((text) => durationOf(text) !== undefined, complaint('is not a duration', DURATION_FIX))
    .optional()
    .describe('How long the pods of one machine may take to leave. By default `10m`.'),
});

const groupFields = {
  count: z.int().min(0).max(MAX_GROUP_SIZE).optional().describe('How many machines: by default one, or one per host.'),
  hosts: z.array(hostEntry).optional().describe('Existing machines. A plain string is an address.'),
  machine: machine.prefault({}).describe('Settings of the machines that provider `local` makes.'),
  os: z
    .strictObject({
      family: z.enum(['debian', 'ubuntu', 'rhel', 'rocky', 'alma']).optional().describe('The expected distribution.'),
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
  kubelet: component.describe("Kubelet settings for this group, on top of the cluster's."),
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

export const UNAVAILABLE_PROVIDERS: readonly string[] = ['vsphere', 'metal', 'openstack', 'azure', 'cloudDirector'];

const local = z.strictObject({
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

const ssh = z.strictObject({
  ...sshSettings.shape,
  configFile: line.optional().describe('The SSH configuration to read instead of `~/.ssh/config`.'),
  knownHostsFile: line.optional().describe('The known hosts to read instead of `~/.ssh/known_hosts`.'),
  hostKeyPolicy: z
    .enum(['accept-new', 'strict', 'insecure'])
    .default('accept-new')
    .describe('`accept-new` pins an unknown host key on first use, `strict` refuses it, `insecure` checks nothing.'),
});

/** `local:` with nothing after it chooses that provider. */
const nullAsEmpty = (value: unknown): unknown => (value === null ? {} : value);

export const provider = z
  .strictObject({
    local: z.preprocess(nullAsEmpty, local).optional().describe('Containers on this computer.'),
    ssh: z.preprocess(nullAsEmpty, ssh).optional().describe('Existing hosts. Each host may override the login.'),
  })
  .superRefine(oneOf(['local', 'ssh']));

export const endpoint = z.strictObject({
  host: host.describe('An IP address or a DNS name.'),
  port: port.default(6443).describe('The port.'),
  type: z
    .enum(['floating', 'external'])
    .optional()
    .describe(
      '`floating`: the control planes hold the address (the default for an IP address). ' +
        '`external`: your own load balancer (the default for a DNS name).',
    ),
  interface: z
    .string()
    .regex(/^\w[-\w.]{0,14}$/, complaint('is not the name of a network interface', 'Write a name such as eth0.'))
    .optional()
    .describe('The network interface that holds a floating address.'),
});
