import ipaddr from 'ipaddr.js';

/** Besides the link-local ranges: those of Amazon over IPv6, of Azure and of Alibaba. */
const RANGES = ['169.254.0.0/16', 'fe80::/10', 'fd00:ec2::/32', '168.63.129.16/32', '100.100.100.200/32'].map((range) =>
  ipaddr.parseCIDR(range),
);

/** Where clouds hand a machine its own credentials. A name is none: it must be resolved first. */
export function isMetadataAddress(host: string): boolean {
  const text = host.replace(/^\[|\]$/g, '');
  if (!ipaddr.isValid(text)) return false;
  const address = ipaddr.process(text);
  return RANGES.some((range) => range[0].kind() === address.kind() && address.match(range));
}
