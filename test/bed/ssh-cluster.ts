import { expect } from 'vitest';
import type { HostBed } from './hosts.ts';

/** The spec's provider for a bed: its user and key, through its jump host if it has one. */
export const providerOf = ({ user, keyFile, jump }: HostBed) => ({
  ssh: { user, keyFile, ...(jump && { jump: [{ address: jump.address, user, keyFile }] }) },
});

/** A group of the bed's hosts, under their own names. */
export const groupOn = (bed: HostBed, ...names: string[]) => ({
  hosts: names.map((name) => ({ name, address: bed.host(name).address })),
});

const REMAINS = `pgrep -l 'kube|containerd|etcd|keepalived|coredns|pause' || true
ls -d /etc/kubernetes /etc/slipway /var/lib/{etcd,kubelet,containerd} /usr/local/bin/{kube*,containerd,ctr} /opt/cni/bin/* 2>/dev/null || true
findmnt -rno TARGET | grep -E 'kubelet|containerd|netns/' || true
ip -brief link | grep -vE '^(lo|eth0)' || true
ip -4 -o address show dev eth0 | grep /32 || true
nft list ruleset 2>/dev/null >/tmp/rules; grep -E 'KUBE-|kube-proxy|slipway' /tmp/rules || true`;

/** The hosts hold nothing of Kubernetes or of a container runtime. */
export async function expectPlain(bed: HostBed): Promise<void> {
  for (const { name } of bed.hosts) expect(await bed.on(name, REMAINS), name).toBe('');
}
