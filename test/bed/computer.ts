import { readdirSync, readFileSync } from 'node:fs';
import { execFileSync } from 'node:child_process';
import { podman } from './seal.ts';

/** Counters and the like, which move by themselves. */
const MOVING =
  /random\/|ns_last_pid|dentry-|inode-(nr|state)|file-nr|aio-nr|pty\/nr|quota\/|perf_event_max_sample_rate|binfmt_misc|stat_refresh|drop_caches|compact_memory/;

/** The settings that all namespaces share, which no node may change. */
export function hostSettings(): Record<string, string> {
  const files = ['kernel', 'vm', 'fs', 'user'].flatMap((tree) =>
    readdirSync(`/proc/sys/${tree}`, { recursive: true, withFileTypes: true })
      .filter((entry) => entry.isFile())
      .map((entry) => `${entry.parentPath}/${entry.name}`),
  );
  const shared = [
    '/proc/sys/net/netfilter/nf_conntrack_max',
    '/sys/module/nf_conntrack/parameters/hashsize',
    '/proc/swaps',
  ];
  return Object.fromEntries(
    [...files, ...shared]
      .filter((file) => !MOVING.test(file))
      .map((file) => {
        try {
          return [file, readFileSync(file, 'utf8')];
        } catch {
          return [file, 'unreadable'];
        }
      }),
  );
}

/** Everything of the container engine's, and of this namespace's, that a cluster could leave behind. */
export const engineContents = () => ({
  containers: podman('ps', '--all', '--external', '--format={{.Names}}').split('\n').filter(ours).toSorted(),
  networks: podman('network', 'ls', '--format={{.Name}}').split('\n').filter(ours).toSorted(),
  volumes: podman('volume', 'ls', '--quiet', '--filter=dangling=true').split('\n').toSorted(),
  links: execFileSync('ip', ['-brief', 'link'], { encoding: 'utf8' }).match(/^\S+/gm),
});

const ours = (name: string) => /slipway-(e2e|builder)/.test(name);
