import { randomBytes } from 'node:crypto';
import type { Readable } from 'node:stream';
import type { ClientChannel } from 'ssh2';
import { lastLines } from '../../util/process.ts';
import { quote, quoteAll } from '../quote.ts';
import { HOST_PATH } from '../script.ts';
import { excerpt, Failure } from './failure.ts';

const MAX_PRELUDE_BYTES = 2 ** 16;

/** A POSIX script as a command line that sh, bash, zsh, csh and fish all read alike: it has no ', !, \\ or line break. */
export function forAnyShell(script: string): string {
  const bytes = Buffer.from(script).toString('latin1');
  const escaped = bytes.replace(
    /[^\w /.,:;=+@&|<>()[\]{}*?#~^-]|^-/g,
    (byte) => `\\${byte.charCodeAt(0).toString(8).padStart(3, '0')}`,
  );
  return `exec /bin/sh -c 'eval "$(printf "${escaped}")"'`;
}

export interface RootCommand {
  readonly line: string;
  /** Printed, as root, just before the command starts. Whatever comes earlier is the login shell's or sudo's. */
  readonly mark: string;
  readonly prompt: string;
  readonly pty: boolean;
}

export function rootCommand(
  command: readonly string[],
  { password, pty }: { password: boolean; pty: boolean },
): RootCommand {
  const id = randomBytes(8).toString('hex');
  const prompt = `slipway-password-${id}:`;
  // In two halves, since sudo quotes the command when it refuses it.
  const say = `printf %s%s slipway-start- ${id}`;
  const inner = `export PATH=${HOST_PATH} SSH_CONNECTION="$1"; shift; cd /; ${say}; ${pty ? '' : `${say} >&2; `}exec "$@"`;
  const script = [
    `set -- /bin/sh -c ${quote(inner)} sh "$SSH_CONNECTION" ${quoteAll(command)}`,
    '[ "$(id -u)" != 0 ] || exec "$@"',
    'command -v sudo >/dev/null || { echo "sudo is not installed" >&2; exit 127; }',
    `${pty ? '' : 'LC_ALL=C '}exec sudo ${password ? `-S -p ${prompt}` : '-n'} -H -- "$@"`,
  ].join('; ');
  return { line: forAnyShell(script), mark: `slipway-start-${id}`, prompt, pty };
}

function notStarted(text: string, user: string): Failure {
  const evidence = text.trim() ? [{ source: `logging in as ${user}`, text: lastLines(text.trim(), 4) }] : [];
  const grant = `Log in as root, or put "${user} ALL=(ALL) NOPASSWD: ALL" in a file under /etc/sudoers.d.`;
  const failure = (code: Uppercase<string>, message: string, fix: string): Failure =>
    new Failure(code, message, fix, { evidence });
  if (text.includes('sudo is not installed'))
    return failure('SUDO_MISSING', `has no sudo, and ${user} is not root.`, 'Install sudo, or log in as root.');
  if (/must have a tty/.test(text))
    return failure(
      'SUDO_REQUIRES_TTY',
      `lets ${user} use sudo only on a terminal (requiretty).`,
      `Put "Defaults:${user} !requiretty" in a file under /etc/sudoers.d.`,
    );
  if (/password is required|authentication is required/.test(text))
    return failure(
      'SUDO_NEEDS_PASSWORD',
      `does not let ${user} use sudo without a password.`,
      `Set sudoPassword: {env: NAME} in the spec. ${grant.replace('Log', 'Or log')}`,
    );
  if (/not in the sudoers|not allowed to|may not run sudo|afraid I can't/.test(text))
    return failure('SUDO_DENIED', `does not let ${user} run commands as root.`, grant);
  return failure(
    'SSH_SHELL_FAILED',
    `lets ${user} log in, but runs no command as root: ${excerpt(lastLines(text.trim(), 1)) || 'the session ended without a word'}`,
    `Check that \`sudo id\` works over ssh for ${user}: look at its shell, an expired password and any forced command.`,
  );
}

export interface Sinks {
  stdout(chunk: Buffer): void;
  stderr(chunk: Buffer): void;
}

/**
 * Passes on what the command itself prints, and calls `started` once it runs. The password is sent only in answer to
 * sudo's prompt and input only after `started`, so neither can end up in the other's place. Resolves when the channel closes.
 */
export function follow(
  channel: ClientChannel,
  { mark, prompt, pty }: RootCommand,
  login: { user: string; password?: string },
  sinks: Sinks,
  started: () => void,
): Promise<void> {
  return new Promise((resolve, reject) => {
    let running = false;
    let answered = false;
    const preludes = { stdout: '', stderr: '' };
    const answer = (): void => {
      if (answered)
        reject(
          new Failure(
            'SUDO_PASSWORD_WRONG',
            `refuses the sudo password of ${login.user}.`,
            'Correct sudoPassword, then repeat the command.',
          ),
        );
      else channel.write(`${login.password}\n`);
      answered = true;
    };
    const watch = (stream: Readable, name: keyof Sinks): void => {
      let marked = false;
      stream.on('data', (chunk: Buffer) => {
        if (marked) return sinks[name](chunk);
        const text = preludes[name] + chunk.toString('latin1');
        const at = text.indexOf(mark);
        if (at < 0) {
          if (text.includes(prompt)) answer();
          preludes[name] = text.replace(prompt, '').slice(-MAX_PRELUDE_BYTES);
          return undefined;
        }
        marked = true;
        if (name === 'stdout') {
          running = true;
          started();
        }
        return sinks[name](Buffer.from(text.slice(at + mark.length), 'latin1'));
      });
    };
    watch(channel, 'stdout');
    if (pty) channel.stderr.resume();
    else watch(channel.stderr, 'stderr');
    const ended = new Promise((done) => channel.stderr.once('end', done));
    channel.once('close', () => {
      void ended.then(() =>
        running ? resolve() : reject(notStarted(`${preludes.stdout}\n${preludes.stderr}`, login.user)),
      );
    });
  });
}
