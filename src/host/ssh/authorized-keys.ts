import { SlipwayError } from '../../model/error.ts';
import { machineSubject } from '../../model/finding.ts';
import { readAsset } from '../../util/assets.ts';
import type { Host } from '../host.ts';
import { quote, quoteAll } from '../quote.ts';
import { parseReport, runScript, succeeded, tryScript } from '../script.ts';
import { formatPublicKey, parsePublicKey, type PublicKey } from './known-hosts.ts';

const FUNCTIONS = readAsset('node/authorized-keys.sh');
const CHANGED_MEANWHILE = 75;

export interface KeysFile {
  readonly path: string;
  readonly checksum: string;
  /** Its bytes as Latin-1, so that comments in any encoding stay as they are. */
  readonly text: string;
}

/** Options end at the first blank outside double quotes, in which a quote may be escaped. */
const OPTIONS = /^(?:\\"|"(?:\\"|[^"])*"|[^ \t"])+[ \t]+/;

/** A line's key, and the options that stand before it. */
function entryOf(line: string): { options: string; key: PublicKey } | undefined {
  const text = line.replace(/^[ \t]+/, '');
  if (text.startsWith('#')) return undefined;
  const options = parsePublicKey(text) ? '' : (OPTIONS.exec(text)?.[0] ?? '');
  const key = parsePublicKey(text.slice(options.length));
  return key && { options, key };
}

const grants = (line: string, { blob }: PublicKey): boolean => entryOf(line)?.key.blob.equals(blob) ?? false;

export const holdsKey = (text: string, key: PublicKey): boolean => text.split('\n').some((line) => grants(line, key));

export const withoutKey = (text: string, key: PublicKey): string =>
  text
    .split(/(?<=\n)/)
    .filter((line) => !grants(line, key))
    .join('');

/** Adds a line for `next` for each line of `old`, with the same options, so that it is allowed no more than that was. */
export function withSuccessor(text: string, old: PublicKey, next: PublicKey, comment: string): string {
  if (holdsKey(text, next)) return text;
  const lines = text.split('\n').filter((line) => grants(line, old));
  const added = lines.map((line) => `${entryOf(line)?.options}${formatPublicKey(next)} ${comment}\n`).join('');
  return added && !text.endsWith('\n') ? `${text}\n${added}` : text + added;
}

/** The files in which sshd looks for a user's keys. */
export async function readKeysFiles(host: Host, user: string, signal: AbortSignal): Promise<KeysFile[]> {
  const script = { purpose: `read the authorized keys of ${user}`, text: `${FUNCTIONS}\nreport_keys ${quote(user)}` };
  return parseReport(await runScript(host, script, signal))('file').map((line) => {
    const [checksum = '', base64 = '', ...path] = line.split(' ');
    return { path: path.join(' '), checksum, text: Buffer.from(base64, 'base64').toString('latin1') };
  });
}

/** Edits those files, each atomically. The error is transient if another wrote one meanwhile, as on a shared home folder. */
export async function editKeysFiles(
  host: Host,
  user: string,
  edit: (text: string) => string,
  signal: AbortSignal,
): Promise<void> {
  for (const { path, checksum, text } of await readKeysFiles(host, user, signal)) {
    const next = edit(text);
    if (next === text) continue;
    const words = quoteAll([path, checksum, Buffer.from(next, 'latin1').toString('base64')]);
    const script = { purpose: `rewrite ${path}`, lock: 'ssh-keys', text: `${FUNCTIONS}\nreplace_keys ${words}` };
    const output = await tryScript(host, script, signal);
    if (output.exitCode !== CHANGED_MEANWHILE) succeeded(host, script, output);
    else {
      throw new SlipwayError(`${path} on ${host.name} changed while it was being edited.`, {
        code: 'SSH_KEYS_CHANGED',
        subject: machineSubject(host.name),
        fix: 'Repeat the command.',
        transient: true,
      });
    }
  }
}
