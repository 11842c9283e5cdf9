import { randomBytes } from 'node:crypto';
import { mkdir, readdir, readFile, readlink, realpath, rm, stat, utimes, writeFile } from 'node:fs/promises';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import type { Task } from '../engine/step.ts';
import { codeOf, isDiskFull, messageOf, SlipwayError } from '../model/error.ts';
import { type Cache, sha256Of } from './cache.ts';

const TICKET = /^\d+-(?<pid>\d+)-(?<host>\w+)-\w+\.ticket$/;
const HEARTBEAT_MS = 5_000;
const SILENT_MS = 60_000;
const ABANDONED_MS = 24 * 3_600_000;

/**
 * Runs `work` in a scratch folder once earlier builds have ended, and clears away what killed ones left.
 * The queue only saves doing the same work twice: the cache stays whole even if two builds overlap.
 */
export async function inWorkspace<T>(cache: Cache, task: Task, work: (scratch: string) => Promise<T>): Promise<T> {
  const root = join(cache.directory, 'work');
  const host = sha256Of(`${hostname()} ${await readlink('/proc/self/ns/pid').catch(() => '')}`).slice(0, 8);
  const name = `${Date.now()}-${process.pid}-${host}-${randomBytes(4).toString('hex')}`;
  const scratch = join(root, name);
  await mkdir(root, { recursive: true });
  await writeFile(`${scratch}.ticket`, '');
  const beat = (): void => void utimes(`${scratch}.ticket`, new Date(), new Date()).catch(() => undefined);
  const heartbeat = setInterval(beat, HEARTBEAT_MS).unref();
  try {
    await mkdir(scratch);
    for (;;) {
      const ahead = (await liveTickets(root, host)).find((ticket) => ticket.name < name && !ticket.silent);
      if (!ahead) break;
      task.progress(`waiting for the release that process ${ahead.pid} is building`);
      await setTimeout(200, undefined, { signal: task.signal }).catch(() => task.signal.throwIfAborted());
    }
    await removeLeftovers(root, host);
    return await work(scratch);
  } finally {
    clearInterval(heartbeat);
    await rm(`${scratch}.ticket`, { force: true });
    await removeTree(scratch);
  }
}

/** For `.catch`: explains a full or read-only cache, and lets all other errors through. */
export const unwritable =
  (cache: Cache) =>
  (cause: unknown): never => {
    if (!isDiskFull(cause) && !['EACCES', 'EROFS', 'ENOTDIR'].includes(codeOf(cause) ?? '')) throw cause;
    throw new SlipwayError(`The release cache cannot be written: ${messageOf(cause)}`, {
      code: 'RELEASE_CACHE_UNWRITABLE',
      subject: { kind: 'Cache', name: cache.directory },
      fix: `Make ${cache.directory} writable with 3 GB free, or set SLIPWAY_CACHE to another folder.`,
      cause,
    });
  };

interface Ticket {
  readonly name: string;
  readonly pid: number;
  /** Its process is stopped, or its id now belongs to another one. */
  readonly silent: boolean;
}

async function liveTickets(root: string, host: string): Promise<Ticket[]> {
  const tickets: Ticket[] = [];
  for (const file of await readdir(root)) {
    const owner = TICKET.exec(file)?.groups;
    const seen = owner && (await stat(join(root, file)).catch(() => undefined));
    if (!owner || !seen) continue;
    const pid = Number(owner['pid']);
    const age = Date.now() - seen.mtimeMs;
    if (age > ABANDONED_MS || (owner['host'] === host && !isRunning(pid))) continue;
    tickets.push({ name: file.replace(/\.ticket$/, ''), pid, silent: age > SILENT_MS });
  }
  return tickets;
}

function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return codeOf(error) === 'EPERM';
  }
}

async function removeLeftovers(root: string, host: string): Promise<void> {
  // Listed before the tickets are read, so that a build which starts in between is not taken for a leftover.
  const files = await readdir(root);
  const live = new Set((await liveTickets(root, host)).map((ticket) => ticket.name));
  for (const file of files) if (!live.has(file.replace(/\.ticket$/, ''))) await removeTree(join(root, file));
}

/** What cannot be removed now is left for the next build. That includes any folder with something mounted in it. */
async function removeTree(path: string): Promise<void> {
  try {
    const mounts = process.platform === 'linux' ? await readFile('/proc/self/mountinfo', 'utf8') : '';
    if (!hasMountUnder(await realpath(path), mounts)) await rm(path, { recursive: true, force: true, maxRetries: 3 });
  } catch {
    // A program that is still ending may be writing there.
  }
}

export function hasMountUnder(directory: string, mountinfo: string): boolean {
  const unescape = (text: string): string =>
    text.replace(/\\([0-7]{3})/g, (_, octal: string) => String.fromCharCode(parseInt(octal, 8)));
  return mountinfo.split('\n').some((line) => `${unescape(line.split(' ')[4] ?? '')}/`.startsWith(`${directory}/`));
}
