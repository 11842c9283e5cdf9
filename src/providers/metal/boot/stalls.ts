import type { Broadcast } from './dhcp-watch.ts';
import type { Job } from './job.ts';
import { sameUuid } from './judge.ts';
import type { Stage } from './protocol.ts';
import { baseUrl, FIELD, type Site } from './site.ts';

/** How far a machine has come, in order. */
export const STEPS = [
  'armed',
  'asked',
  'addressed',
  'loader',
  'script',
  'loaded',
  'hello',
  'writing',
  'wiping',
  'configuring',
  'done',
] as const;
export type Step = Stage | (typeof STEPS)[number];

/** All that has been seen of one machine since it was armed. */
export interface Sightings {
  step: Step;
  /** Its latest DHCP broadcasts. */
  readonly own: Broadcast[];
  /** Boot firmware that no job is waiting for, by MAC address. */
  readonly strangers: Map<string, Broadcast>;
  /** Whether dnsmasq has answered it. */
  answered: boolean;
  /** Whether it has asked for its boot script again while the installer should be running. */
  restarted: boolean;
}

export interface Stall {
  readonly code: Uppercase<string>;
  /** What is going on while all is well. */
  readonly doing: string;
  /** What is missing, and its likely cause. */
  readonly cause: string;
  readonly fix: string;
  /** How long nothing new may happen. A server can take ten minutes to test its memory. */
  readonly minutes: number;
  /** There is evidence for the cause, so progress shows it at once. */
  readonly evident?: boolean;
}

function silent({ mode, interface: name }: Site, { server, expect }: Job, { strangers, own }: Sightings): Stall {
  if (mode === 'iso') {
    return {
      code: 'BOOT_NO_MEDIA',
      doing: 'waiting for its BMC to read the ISO',
      cause: 'its BMC has not read the ISO, so it probably cannot reach this computer',
      fix: `Let the BMC reach ${FIELD}.address and its port, and check that its licence covers virtual media.`,
      minutes: 15,
    };
  }
  const doing = 'waiting for it to boot from the network';
  const suspects = [...strangers.values()].filter(({ pxe }) => sameUuid(expect?.uuid, pxe?.uuid) !== false);
  const itself = suspects.filter(({ pxe }) => sameUuid(expect?.uuid, pxe?.uuid));
  const macs = (itself.length > 0 ? itself : suspects).map(({ mac }) => mac).join(', ');
  if (own.length > 0) {
    return {
      code: 'BOOT_FROM_DISK',
      doing,
      cause: `${server.mac} asks for an address but not for a boot file, so it has probably booted from its disk`,
      fix: 'Turn on PXE boot for that interface in the firmware.',
      minutes: 15,
      evident: true,
    };
  }
  if (macs) {
    const who =
      itself.length > 0 ? 'the machine itself, by its UUID, boots from' : 'an unknown MAC address asks to boot:';
    return {
      code: 'WRONG_MAC',
      doing,
      cause: `no DHCP request from ${server.mac} has been seen, but ${who} ${macs}`,
      fix: `If that is the interface that ${server.name} boots from, put it into the inventory as its mac.`,
      // It may yet try its next interface.
      minutes: itself.length > 0 ? 3 : 15,
      evident: true,
    };
  }
  return {
    code: 'BOOT_NO_DHCP',
    doing,
    cause: `no DHCP request has been seen on ${name}`,
    fix:
      `Check that it is on, has PXE turned on, and is cabled to the network of ${name}` +
      `${server.vlan ? `, and that its firmware or its switch port puts PXE on VLAN ${server.vlan}` : ''}. ` +
      'A firewall here must let in UDP 67, 69 and 4011.',
    minutes: 15,
  };
}

function unanswered(site: Site, { own, answered, step }: Sightings): Stall {
  const stall = (code: Uppercase<string>, cause: string, fix: string): Stall => ({
    code,
    doing: step === 'asked' ? 'it has asked for an address' : 'it has an address',
    cause,
    fix,
    minutes: 3,
  });
  const architecture = own.findLast(({ pxe }) => pxe)?.pxe?.architecture ?? 0;
  const other = own.findLast(({ server }) => server && server !== site.address)?.server;
  if (![0, 7, 9].includes(architecture)) {
    const cause = `its firmware asks for a boot file of type ${architecture}, which Slipway does not have`;
    return stall('BOOT_FIRMWARE', cause, 'Use PXE over IPv4, not HTTP boot, on an amd64 machine.');
  }
  if (!answered) {
    const cause = `its DHCP requests reach this computer, but not on ${site.interface}`;
    return stall('BOOT_WRONG_NETWORK', cause, `Set ${FIELD}.interface to the one on the machine's network or VLAN.`);
  }
  if (site.mode === 'server' && other) {
    const cause = `it took its address from another DHCP server, ${other}`;
    return stall('BOOT_OTHER_DHCP', cause, `Set ${FIELD}.dhcp to proxy.`);
  }
  if (site.mode === 'proxy' && step === 'asked') {
    const cause = 'no DHCP server has given it an address, and as a proxy Slipway gives none';
    return stall('BOOT_NO_ADDRESS', cause, `Let the site's server answer it, or set ${FIELD}.dhcp to server.`);
  }
  const fix = `A firewall here must let in UDP 69 and 4011, and TCP ${site.port}.`;
  return stall('BOOT_NO_FILE', 'it has been answered, but has fetched no boot file', fix);
}

/** What it would mean if nothing more happened. */
export function stallOf(site: Site, job: Job, seen: Sightings): Stall {
  const look = "Look at the machine's console.";
  switch (seen.step) {
    case 'armed':
      return silent(site, job, seen);
    case 'asked':
    case 'addressed':
      return unanswered(site, seen);
    case 'loader':
      return {
        code: 'BOOT_NO_SCRIPT',
        doing: 'it has fetched iPXE',
        cause: 'it fetched iPXE, which has not asked for its script: Secure Boot refuses iPXE, or HTTP is blocked',
        fix: `Turn Secure Boot off, and let the machine reach ${baseUrl(site)}.`,
        minutes: 3,
      };
    case 'script':
      return {
        code: 'BOOT_NO_INSTALLER',
        doing: 'loading the installer',
        cause: site.mode === 'iso' ? 'it has read only a part of the ISO' : 'iPXE has not fetched the whole installer',
        fix: `${look} Check that it may boot from that device, with Secure Boot off.`,
        minutes: site.mode === 'iso' ? 15 : 3,
      };
    case 'loaded':
      return {
        code: 'INSTALLER_SILENT',
        doing: 'starting the installer',
        cause: 'the installer was fetched but has not reported, so it did not start or has no network',
        fix: `${look} Check the machine's address and VLAN, and that its network card needs no firmware file.`,
        minutes: site.mode === 'iso' ? 15 : 5,
      };
    default:
      return {
        code: 'INSTALLER_STALLED',
        doing: DOING[seen.step],
        cause: seen.restarted
          ? `it restarted while ${DOING[seen.step]}`
          : `the installer has got no further with ${DOING[seen.step]}, so its disk or its network has probably failed`,
        fix: `${look} Then repeat the command.`,
        minutes: seen.restarted ? 1 : 10,
      };
  }
}

const DOING = {
  hello: 'checking the machine and its disk',
  writing: 'writing the image',
  wiping: 'wiping the disk',
  configuring: "writing the network and cloud-init's seed",
  done: 'finishing',
} as const;
