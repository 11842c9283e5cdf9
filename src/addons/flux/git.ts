import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { quote } from '../../host/quote.ts';
import { SlipwayError } from '../../model/error.ts';
import { BOUNDS_VARIABLE, boundsOf, forPrograms } from '../../util/confined.ts';
import { type Environment, lastLines, type Output, run } from '../../util/process.ts';

export type Login =
  | { readonly token: string }
  | { readonly key: string; readonly passphrase: string | undefined; readonly knownHosts: string };

export interface Remote {
  readonly url: string;
  readonly branch: string;
  readonly login: Login;
}

/** GitHub and GitLab take a token with any user name. */
export const TOKEN_USER = 'git';

const SETTINGS = {
  // A link in the repository must not lead a write out of the clone.
  'core.symlinks': 'false',
  'core.hooksPath': '/dev/null',
  'core.autocrlf': 'false',
  'commit.gpgSign': 'false',
  'credential.helper': '',
  'user.name': 'Slipway',
  'user.email': 'slipway@localhost',
};

/** For a spec whose author is not trusted: none of this computer's git settings, and no server but the one named. */
const CONFINED = {
  settings: { 'http.followRedirects': 'false' },
  variables: { GIT_CONFIG_NOSYSTEM: '1', GIT_CONFIG_GLOBAL: '/dev/null', GIT_ALLOW_PROTOCOL: 'https:ssh' },
};

async function sshVariables(login: Exclude<Login, { token: string }>, scratch: string): Promise<Environment> {
  const files = { key: `${login.key.trim()}\n`, hosts: login.knownHosts, passphrase: login.passphrase ?? '' };
  for (const [name, text] of Object.entries(files)) await writeFile(join(scratch, name), text, { mode: 0o600 });
  const ask = join(scratch, 'ask');
  await writeFile(ask, `#!/bin/sh\ncat ${quote(join(scratch, 'passphrase'))}\n`, { mode: 0o700 });
  const options = [
    'IdentitiesOnly=yes',
    'IdentityAgent=none',
    'PreferredAuthentications=publickey',
    'StrictHostKeyChecking=yes',
    'GlobalKnownHostsFile=/dev/null',
    `UserKnownHostsFile="${join(scratch, 'hosts')}"`,
  ];
  const words = ['ssh', '-F', '/dev/null', '-i', join(scratch, 'key'), ...options.flatMap((each) => ['-o', each])];
  return {
    GIT_SSH_COMMAND: words.map((word) => quote(word)).join(' '),
    SSH_ASKPASS: ask,
    SSH_ASKPASS_REQUIRE: 'force',
  };
}

/** One branch of a repository, in a private folder. Git gets exactly the login that Flux will. */
export class Clone {
  readonly directory: string;
  readonly #remote: Remote;
  readonly #env: Environment;
  readonly #signal: AbortSignal;

  private constructor(directory: string, remote: Remote, env: Environment, signal: AbortSignal) {
    this.directory = directory;
    this.#remote = remote;
    this.#env = env;
    this.#signal = signal;
  }

  /** A branch that does not exist yet begins empty. */
  static async open(remote: Remote, scratch: string, outer: Environment, signal: AbortSignal): Promise<Clone> {
    const { url, login, branch } = remote;
    const basic = 'token' in login && Buffer.from(`${TOKEN_USER}:${login.token}`).toString('base64');
    const confined = boundsOf(outer) && CONFINED;
    const settings = Object.entries({
      ...SETTINGS,
      ...confined?.settings,
      ...(basic && { [`http.${url}.extraHeader`]: `Authorization: Basic ${basic}` }),
    });
    const env = {
      // In a git hook, GIT_DIR and its like name the user's own repository.
      ...Object.fromEntries(
        Object.entries(forPrograms(outer)).filter(([name]) => !/^GIT_(?!SSL_|AUTHOR_|COMMITTER_|EXEC_PATH)/.test(name)),
      ),
      // The author's variables are gone by now, and one of the same name must not take away those below.
      [BOUNDS_VARIABLE]: undefined,
      ...confined?.variables,
      ...('key' in login && (await sshVariables(login, scratch))),
      ...Object.fromEntries(
        settings.flatMap(([key, value], index) => [
          [`GIT_CONFIG_KEY_${index}`, key],
          [`GIT_CONFIG_VALUE_${index}`, value],
        ]),
      ),
      GIT_CONFIG_COUNT: String(settings.length),
      GIT_TERMINAL_PROMPT: '0',
      GIT_LITERAL_PATHSPECS: '1',
      LC_ALL: 'C',
    };
    const clone = new Clone(join(scratch, 'clone'), remote, env, signal);
    await clone.#must('start a clone', ['init', '--quiet', clone.directory], scratch);
    if ((await clone.#must('read', ['ls-remote', '--', url, `refs/heads/${branch}`])) === '') return clone;
    await clone.#must('read', ['fetch', '--quiet', '--depth=1', '--', url, `refs/heads/${branch}`]);
    await clone.#must('check out', ['checkout', '--quiet', 'FETCH_HEAD']);
    return clone;
  }

  /** Never forces. Returns false if somebody else has pushed in the meantime. */
  async publish(paths: readonly string[], message: string): Promise<boolean> {
    await this.#must('add to', ['add', '--force', '--', ...paths]);
    if ((await this.#must('compare', ['status', '--porcelain'])) === '') return true;
    await this.#must('commit to', ['commit', '--quiet', '--message', message]);
    const pushed = await this.#git(['push', '--', this.#remote.url, `HEAD:refs/heads/${this.#remote.branch}`]);
    if (pushed.exitCode === 0) return true;
    if (/fetch first|non-fast-forward|cannot lock ref/.test(pushed.stderr)) return false;
    throw this.#failure('push to', pushed);
  }

  #git(args: readonly string[], cwd: string = this.directory): Promise<Output> {
    return run('git', args, { env: this.#env, cwd, signal: this.#signal });
  }

  async #must(verb: string, args: readonly string[], cwd?: string): Promise<string> {
    const output = await this.#git(args, cwd);
    if (output.exitCode === 0) return output.stdout.trim();
    throw this.#failure(verb, output);
  }

  #failure(verb: string, { stderr }: Output): SlipwayError {
    const { url, branch } = this.#remote;
    const isLogin = /Authentication failed|could not read Username|Permission denied|error: 40[13]/.test(stderr);
    return new SlipwayError(`Git cannot ${verb} ${url}${isLogin ? ': it refuses the login' : ''}.`, {
      code: isLogin ? 'GITOPS_LOGIN_REFUSED' : 'GITOPS_GIT_FAILED',
      subject: { kind: 'Repository', name: url },
      evidence: [{ source: 'git', text: lastLines(stderr) }],
      fix: `Check that the repository exists, and that the login of spec.gitops may push to ${branch}.`,
    });
  }
}
