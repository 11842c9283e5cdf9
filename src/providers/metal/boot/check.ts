import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { codeOf, messageOf, SlipwayError } from '../../../model/error.ts';
import { type Finding, machineSubject } from '../../../model/finding.ts';
import { ARGUMENT_ROOM } from '../../../release/installer/index.ts';
import { contains } from '../../../util/cidr.ts';
import type { Environment } from '../../../util/process.ts';
import { quoted } from '../../../util/text.ts';
import { isPlainArgument } from './boot-line.ts';
import { watchDhcp } from './dhcp-watch.ts';
import { findDnsmasq } from './dnsmasq.ts';
import type { Server } from './job.ts';
import { diskMatcher } from './judge.ts';
import { BOOT, FIELD, fixedCidr, type Settings, type Site } from './site.ts';

/** The rest of the kernel line is Slipway's own. */
const USERS_ROOM = ARGUMENT_ROOM - 324;
const OR_ISO = `Or set ${FIELD}.method to iso.`;

const problem = (code: Uppercase<string>, message: string, fix: string): Finding => ({
  code,
  severity: 'error',
  subject: BOOT,
  message,
  fix,
});

export function settingFindings(settings: Settings, { mode, kernelArgs }: Site): Finding[] {
  const findings = kernelArgs
    .filter((text) => !isPlainArgument(text) || text.startsWith('slipway.'))
    .map((text) =>
      problem(
        'BOOT_SETTING',
        `${FIELD}.kernelArgs cannot hold ${quoted(text)}.`,
        'Use only letters, digits and . , : = / + @ % _ -, and leave slipway.* to Slipway.',
      ),
    );
  if (kernelArgs.join(' ').length > USERS_ROOM) {
    findings.push(
      problem('BOOT_SETTING', `${FIELD}.kernelArgs has more than ${USERS_ROOM} characters.`, 'Shorten it.'),
    );
  }
  if (mode === 'iso' && settings.dhcp) {
    findings.push(problem('BOOT_SETTING', `${FIELD}.dhcp has no use with the method iso.`, 'Remove one of the two.'));
  }
  return findings;
}

export function serverFindings(site: Site, server: Server): Finding[] {
  const { name, disk, address = '' } = server;
  const findings: Finding[] = [];
  const add = (finding: Finding): number => findings.push({ ...finding, subject: machineSubject(name) });
  if (disk !== undefined && !diskMatcher(disk)) {
    const fix = 'Write a name such as /dev/sda, or serial:..., or wwn:....';
    add(problem('DISK_SELECTOR', `The installer cannot find a disk of ${name} by ${quoted(disk)}.`, fix));
  }
  if (address === site.address) {
    add(problem('BOOT_ADDRESS', `${name} has the address ${address}, which is this computer's.`, 'Give it another.'));
  }
  if (site.mode !== 'server') return findings;
  if (!fixedCidr(server)) {
    const fix = `Give it one, or set ${FIELD}.dhcp to proxy.`;
    add(problem('BOOT_NO_ADDRESS', `${name} has no fixed IPv4 address for Slipway's DHCP server to give it.`, fix));
  } else if (!contains(site.subnets[0], address)) {
    const message = `${name} (${address}) is outside ${site.subnets[0]}, the network of ${site.interface}, so it needs a DHCP relay.`;
    const fix = `Relay its network's DHCP to ${site.address}, or run Slipway on that network. ${OR_ISO}`;
    add({ ...problem('BOOT_NEEDS_RELAY', message, fix), severity: 'warning' });
  }
  return findings;
}

export function portError(port: string, cause: unknown): SlipwayError {
  const isHttp = port.startsWith('TCP');
  const [code, fix] =
    codeOf(cause) === 'EACCES'
      ? (['BOOT_NEEDS_ROOT', `Repeat the command as root. ${isHttp ? `Or change ${FIELD}.port.` : OR_ISO}`] as const)
      : ([
          'BOOT_PORT_IN_USE',
          `Stop what holds it, or let another Slipway finish. ${isHttp ? `Or change ${FIELD}.port.` : OR_ISO}`,
        ] as const);
  return new SlipwayError(`Network boot cannot open ${port}: ${messageOf(cause)}.`, {
    code,
    subject: BOOT,
    fix,
    cause,
  });
}

/** Opens each port for a moment, and answers nobody. */
export async function computerFindings(site: Site, env: Environment): Promise<Finding[]> {
  const probes: Record<string, () => Promise<unknown>> = {
    [`TCP ${site.port}`]: async () => {
      const server = createServer();
      await once(server.listen(site.port, site.address), 'listening');
      await once(server.close(), 'close');
    },
  };
  const findings: Finding[] = [];
  if (site.mode !== 'iso' && process.platform !== 'linux') {
    findings.push(problem('BOOT_NEEDS_LINUX', 'Network boot runs only on Linux.', `Use a Linux computer. ${OR_ISO}`));
  } else if (site.mode !== 'iso') {
    if (!findDnsmasq(env)) {
      const fix = `Install it (Debian and Ubuntu: dnsmasq-base). ${OR_ISO}`;
      findings.push(problem('PROGRAM_MISSING', 'Network boot needs dnsmasq, which is not installed.', fix));
    }
    probes['UDP 67'] = async () => once((await watchDhcp(() => undefined)).close(), 'close');
    probes['UDP 69'] = async () => {
      const socket = createSocket('udp4');
      await once(socket.bind(69, site.address), 'listening').finally(() => socket.close());
    };
  }
  for (const [port, probe] of Object.entries(probes)) {
    const failure = await probe().then(
      () => undefined,
      (error: unknown) => portError(port, error).finding,
    );
    if (failure && !findings.some(({ code }) => code === 'BOOT_NEEDS_ROOT')) findings.push(failure);
  }
  return findings;
}
