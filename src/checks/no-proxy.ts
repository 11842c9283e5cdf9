import { contains, isAddress, isCidr } from '../util/cidr.ts';

/** Whether a Go program, as the kubelet and containerd are, goes straight to a host under these NO_PROXY entries. */
export function isExempt(entries: readonly string[], host: string, port: number): boolean {
  const target = host.toLowerCase();
  if (target === 'localhost' || isLoopback(target)) return true;
  return entries.some((text) => {
    const entry = text.trim().toLowerCase();
    if (entry === '*') return true;
    if (isCidr(entry) || isAddress(entry)) return isAddress(target) && contains(entry, target);
    const [, name = '', only] = /^\*?\[?(.*?)\]?(?::(\d+))?$/.exec(entry) ?? [];
    if (!name || (only && Number(only) !== port)) return false;
    if (isAddress(target)) return isAddress(name) && contains(name, target);
    return name.startsWith('.') ? target.endsWith(name) : target === name || target.endsWith(`.${name}`);
  });
}

export const isLoopback = (text: string): boolean =>
  isAddress(text) && (contains('127.0.0.0/8', text) || contains('::1/128', text));
