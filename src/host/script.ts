import { SlipwayError } from '../model/error.ts';
import { machineSubject } from '../model/finding.ts';
import { lastLines, type Output } from '../util/process.ts';
import type { Host } from './host.ts';
import { quote } from './quote.ts';

export const HOST_PATH = '/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin';

export interface Script {
  /** Completes "could not ...". */
  readonly purpose: string;
  /** POSIX shell, run with `set -eu`. It travels on standard input, so it may hold secrets. */
  readonly text: string;
  /** Scripts that share a lock run in turn, so a repeated run waits for one that an interrupted run left behind. */
  readonly lock?: string;
  /** Shell that runs before the lock is waited for. */
  readonly beforeLock?: string;
  readonly fix?: string;
}

/** The shell reads a function whole before it runs it, so a script that was cut off on its way does nothing. */
export function wrapScript({ text, lock, beforeLock = '' }: Omit<Script, 'purpose'>): string {
  return [
    'main() {',
    'set -eu',
    'umask 077',
    `export PATH=${HOST_PATH} LC_ALL=C`,
    // kubeadm would copy these into the static pods and send cluster traffic to the proxy.
    'unset http_proxy https_proxy no_proxy HTTP_PROXY HTTPS_PROXY NO_PROXY',
    beforeLock,
    ...(lock ? [`exec 9>${quote(`/run/slipway-${lock}.lock`)}`, 'flock 9'] : []),
    text,
    '}',
    '{ main; } </dev/null',
    '',
  ].join('\n');
}

/** Runs a script as root, and leaves its exit code to the caller. */
export const tryScript = (host: Host, script: Script, signal: AbortSignal): Promise<Output> =>
  host.exec(['sh', '-s'], { signal, input: wrapScript(script), purpose: script.purpose });

/** Runs a script as root and returns what it printed. */
export async function runScript(host: Host, script: Script, signal: AbortSignal): Promise<string> {
  return succeeded(host, script, await tryScript(host, script, signal));
}

export function succeeded(host: Host, { purpose, fix }: Pick<Script, 'purpose' | 'fix'>, output: Output): string {
  if (output.exitCode === 0) return output.stdout;
  const text = lastLines(output.stderr.trim() || output.stdout);
  throw new SlipwayError(`${host.name} could not ${purpose} (exit code ${output.exitCode}).`, {
    code: 'COMMAND_FAILED',
    subject: machineSubject(host.name),
    evidence: text ? [{ source: host.name, text }] : [],
    fix: fix ?? 'Mend what the output names, then repeat the command.',
  });
}

/** Reads lines of `key=value`. A key may repeat. */
export function parseReport(text: string): (key: string) => string[] {
  const values = new Map<string, string[]>();
  for (const line of text.split('\n')) {
    const at = line.indexOf('=');
    if (at < 1) continue;
    const key = line.slice(0, at);
    const list = values.get(key) ?? [];
    list.push(line.slice(at + 1));
    values.set(key, list);
  }
  return (key) => values.get(key) ?? [];
}
