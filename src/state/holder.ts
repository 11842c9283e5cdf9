import { readFile, readlink } from 'node:fs/promises';
import { hostname, userInfo } from 'node:os';
import { codeOf } from '../model/error.ts';
import { formatDuration } from '../util/duration.ts';
import { run } from '../util/process.ts';

/** Who holds a lock. */
export interface Holder {
  readonly user: string;
  readonly host: string;
  readonly pid: number;
  /** Where `pid` has a meaning: one boot of one host, and one pid namespace. */
  readonly pidScope: string;
  /** Tells the process from a later one with the same pid. */
  readonly started: string | undefined;
  readonly operation: string;
  readonly since: string;
}

export const thisUser = (): Pick<Holder, 'user' | 'host'> => ({ user: userName(), host: hostname() });

export async function thisProcess(operation: string): Promise<Holder> {
  const { pid } = process;
  const [pidScope, facts] = await Promise.all([ownPidScope(), inspect(pid)]);
  const since = new Date().toISOString();
  return { ...thisUser(), pid, pidScope, started: facts?.started, operation, since };
}

export function parseHolder(text: string): Holder | undefined {
  try {
    const holder = JSON.parse(text) as Holder;
    return Number.isInteger(holder.pid) && holder.pid > 0 ? holder : undefined;
  } catch {
    return undefined;
  }
}

/** `unknown` when the holder's process cannot be seen from here. */
export async function livenessOf(holder: Holder): Promise<'alive' | 'dead' | 'unknown'> {
  if (holder.pidScope !== (await ownPidScope())) return 'unknown';
  try {
    process.kill(holder.pid, 0);
  } catch (error) {
    if (codeOf(error) === 'ESRCH') return 'dead';
  }
  const facts = await inspect(holder.pid);
  if (!facts || holder.started === undefined) return 'unknown';
  return facts.zombie || facts.started !== holder.started ? 'dead' : 'alive';
}

export const expiryWords = (leftMs: number): string =>
  `Unless it is renewed, the lock expires in ${formatDuration(leftMs)}, at ${new Date(Date.now() + leftMs).toISOString()}.`;

export const describeHolder = ({ user, host, pid, operation, since }: Holder): string =>
  `${user} on ${host} (pid ${pid}), who has been running ${operation} since ${since}`;

export async function ownPidScope(): Promise<string> {
  const boot = await readFile('/proc/sys/kernel/random/boot_id', 'utf8').catch(() => '');
  const namespace = await readlink('/proc/self/ns/pid').catch(() => '');
  return `${hostname()} ${boot.trim()} ${namespace}`;
}

async function inspect(pid: number): Promise<{ started: string; zombie: boolean } | undefined> {
  try {
    const [state, started] = await (process.platform === 'linux' ? askProc(pid) : askPs(pid));
    return state && started ? { started, zombie: /^[ZX]/.test(state) } : undefined;
  } catch {
    return undefined;
  }
}

async function askProc(pid: number): Promise<(string | undefined)[]> {
  // A /proc that was mounted for another pid namespace describes other processes under the same numbers.
  if ((await readlink('/proc/self')) !== String(process.pid)) return [];
  const stat = await readFile(`/proc/${pid}/stat`, 'utf8');
  // The program's name comes first, and may itself hold spaces and brackets.
  const fields = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
  return [fields[0], fields[19]];
}

async function askPs(pid: number): Promise<(string | undefined)[]> {
  const env = { LC_ALL: 'C', TZ: 'UTC' };
  const { stdout } = await run('/bin/ps', ['-o', 'state=', '-o', 'lstart=', '-p', String(pid)], { env });
  const [state, ...started] = stdout.trim().split(/\s+/);
  return [state, started.join(' ')];
}

function userName(): string {
  try {
    return userInfo().username;
  } catch {
    // Containers often run as a user who is not in /etc/passwd.
    return `uid ${process.getuid?.()}`;
  }
}
