import type { Server } from './job.ts';
import { baseUrl, fixedCidr, type Site } from './site.ts';

/** iPXE, GRUB and ISOLINUX each have their own quoting, so an argument may hold nothing that needs any. */
export const isPlainArgument = (text: string): boolean => /^[\w.,:=/+@%-]+$/.test(text);

export function kernelLine(site: Site, server: Server, token: string): string {
  const fixed = fixedCidr(server);
  return [
    'console=tty0 console=ttyS0,115200 quiet printk.devkmsg=on scsi_mod.scan=sync',
    ...site.kernelArgs,
    `slipway.url=${baseUrl(site)}/m/${token}`,
    `slipway.mac=${server.mac}`,
    ...(fixed ? [`slipway.address=${fixed},${server.gateway ?? ''}`] : []),
    ...(server.vlan ? [`slipway.vlan=${server.vlan}`] : []),
  ].join(' ');
}

const script = (...lines: string[]): string => ['#!ipxe', ...lines, ''].join('\n');

/** `netX` is the interface that iPXE has just used. */
export const firstScript = (site: Site): string => script(`chain ${baseUrl(site)}/boot/\${netX/mac:hexhyp}`);

export const installerScript = (site: Site, server: Server, token: string): string =>
  script(
    // Under UEFI an older iPXE hands over the initrd only if the kernel asks for it by name.
    `kernel ${baseUrl(site)}/m/${token}/kernel initrd=initrd ${kernelLine(site, server, token)} ` +
      'slipway.lease=${netX/ip}/${netX/netmask},${netX/gateway}',
    `initrd ${baseUrl(site)}/m/${token}/initrd`,
    'boot',
  );

/** Only a failure makes UEFI firmware go on to its next boot device. */
export const LEAVE_SCRIPT: string = script('echo Slipway has nothing to install on this machine.', 'exit 1');
