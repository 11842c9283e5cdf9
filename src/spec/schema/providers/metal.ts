import * as z from 'zod';
import { address, complaint, dnsName, host, labels, line, lines, oneCa, port } from '../fields.ts';
import { addressing, type MachineField } from '../machine.ts';
import { credential, flag, login, text, tls } from './common.ts';

const mac = z
  .string()
  .regex(/^[0-9a-f]{2}(:[0-9a-f]{2}){5}$/i, complaint('is not a MAC address', 'Write six pairs of digits, as in 52:54:00:12:34:56.'))
  .toLowerCase();

const bmcAccess = {
  port: port.optional().describe("Its port. By default the protocol's own."),
  protocol: z.enum(['redfish', 'ipmi']).optional().describe('By default Redfish, and IPMI if that does not answer.'),
  username: credential('The user, unless `hardwareCsv` gives it.', 'BMC_USERNAME'),
  password: credential('The password, unless `hardwareCsv` gives it.', 'BMC_PASSWORD'),
  cipherSuite: z.int().min(1).max(17).optional().describe("IPMI's cipher suite. By default 17, and 3 if that is refused."),
  legacyBoot: flag('Over IPMI, ask for a BIOS start and not a UEFI one.'),
  ...tls,
};

const bmc = z
  .strictObject({
    address: host.describe('The address or name of the BMC.'),
    ...bmcAccess,
    thumbprint: text("The SHA-256 thumbprint of its certificate, for one that no CA has signed."),
    system: text('The Redfish id of this machine, where one BMC manages several.'),
  })
  .superRefine(oneCa);

const server = z.strictObject({
  name: dnsName.describe('The host name.'),
  mac: mac.describe('The MAC address of the interface that it boots from.'),
  address: address.optional().describe('Its fixed address. Without one it uses DHCP.'),
  ...addressing,
  vlan: z.int().min(1).max(4094).optional().describe('The VLAN id.'),
  mtu: z.int().min(576).max(65535).optional().describe('The MTU.'),
  bond: z
    .strictObject({ macs: z.array(mac).min(1).describe('The other interfaces.'), mode: text('By default `802.3ad`.') })
    .optional()
    .describe('Bond the interface with others.'),
  disk: line.optional().describe('The disk to erase and install on: a path in `/dev`, `serial:...` or `wwn:...`.'),
  labels: labels.optional().describe("What a group's `machine.selector` chooses it by."),
  bmc: bmc.optional().describe('Its management controller. Without one, you are asked to power it on.'),
});

export const metal = z.strictObject({
  machines: z.array(server).optional().describe('The inventory.'),
  hardwareCsv: text(
    "An inventory in EKS Anywhere's CSV format. It holds passwords, so it stays where it is. " +
      'For a machine that `machines` lists too, it gives only the BMC login.',
  ),
  bmc: z.strictObject(bmcAccess).superRefine(oneCa).optional().describe("Defaults for each machine's `bmc`."),
  boot: z
    .strictObject({
      method: z.enum(['pxe', 'iso']).optional().describe('By network boot, the default, or from virtual media.'),
      address: host.optional().describe('The address of this computer that the machines fetch the installer from.'),
      port: port.optional().describe('The HTTP port there. By default 8467.'),
      interface: text('The interface of this computer to answer on.'),
      dhcp: z.enum(['server', 'proxy']).optional().describe("Hand out addresses, or leave that to the site's own server."),
      kernelArgs: lines.describe("More arguments for the installer's kernel."),
    })
    .optional()
    .describe('How the installer reaches the machines.'),
  ...login,
});

export const metalMachine: readonly MachineField[] = ['image', 'imageChecksum', 'selector'];
