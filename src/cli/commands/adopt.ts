import { dirname, join, resolve } from 'node:path';
import { messageOf, usageError } from '../../model/error.ts';
import type { Adoption, Login } from '../../operations/adopt/index.ts';
import type { ReleaseSource } from '../../release/release.ts';
import { readIfPresent, writeAtomically } from '../../util/files.ts';
import { fileError } from '../../util/text.ts';
import type { ImportFlags } from '../import-options.ts';
import { headedTable, paragraphs } from '../render.ts';
import type { Session } from '../session.ts';
import { indent, oneLine, printable, shellWord, type Style } from '../text.ts';
import { readSpec } from './spec-file.ts';

interface Options extends ImportFlags {
  readonly file?: string;
  readonly host?: readonly string[];
  readonly user?: string;
  readonly keyFile?: string;
  readonly port?: number;
  readonly jump?: readonly string[];
  readonly passphraseEnv?: string;
  readonly sudoPasswordEnv?: string;
  readonly knownHosts?: string;
  readonly hostKeyPolicy?: Login['hostKeyPolicy'];
  readonly leaveOut?: readonly string[];
  readonly releaseSource?: ReleaseSource;
  readonly takeOver?: boolean;
  readonly out?: string;
  readonly dryRun?: boolean;
  readonly yes?: boolean;
  readonly timeout?: number;
}

const defined = <T extends object>(fields: T): Partial<T> =>
  Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== undefined)) as Partial<T>;

/** As `ssh -J` takes it. */
function parseJump(text: string): { address: string; user?: string; port?: number } {
  const [, user, bracketed, plain, port] = /^(?:(.+)@)?(?:\[([^\]]+)\]|([^:@]+))(?::(\d+))?$/.exec(text) ?? [];
  const address = bracketed ?? plain;
  if (address) return { address, ...defined({ user, port: port === undefined ? undefined : Number(port) }) };
  throw usageError(
    `--jump cannot be ${JSON.stringify(text)}.`,
    'Write [USER@]HOST[:PORT], with an IPv6 address in brackets.',
  );
}

function loginOf(options: Options): Partial<Login> {
  const { user, port, hostKeyPolicy, passphraseEnv, sudoPasswordEnv } = options;
  const key = defined({
    user,
    keyFile: options.keyFile && resolve(options.keyFile),
    passphrase: passphraseEnv === undefined ? undefined : { env: passphraseEnv },
  });
  return defined({
    ...key,
    port,
    hostKeyPolicy,
    sudoPassword: sudoPasswordEnv === undefined ? undefined : { env: sudoPasswordEnv },
    knownHostsFile: options.knownHosts && resolve(options.knownHosts),
    jump: options.jump?.flatMap((chain) => chain.split(',')).map((hop) => ({ ...key, ...parseJump(hop) })),
  });
}

/** Never overwrites a file. One that holds this very spec is from a run that was cut short. */
async function keepSpec(text: string, name: string, { out, file }: Options): Promise<string> {
  const fix = 'Name another file with --out.';
  for (let attempt = 0; ; attempt++) {
    const suffix = ['', '.adopted'][attempt] ?? `.adopted-${attempt}`;
    // Beside the user's file, from where its relative paths lead to the same files.
    const path = out ?? join(dirname(file ?? '.'), `${name}${suffix}.yaml`);
    try {
      const held = await readIfPresent(path);
      if (held === undefined) await writeAtomically(path, text, { mode: 0o644 });
      if (held === undefined || held.toString() === text) return path;
    } catch (error) {
      throw fileError('FILE_UNWRITABLE', { file: path }, `The spec cannot be written: ${messageOf(error)}`, fix);
    }
    if (out !== undefined)
      throw fileError('FILE_EXISTS', { file: out }, 'The file exists already, and has been left as it is.', fix);
  }
}

const OUTCOMES: Readonly<Record<Adoption['outcome'], string>> = {
  adopted: 'is adopted',
  recovered: 'has its state again',
  unchanged: 'is managed from here already',
};

function render(session: Session, result: Adoption, style: Style): string {
  const { name, version, machines, specPath = '', kubeconfigPath = '' } = result;
  if (result.dryRun) return printable(result.spec);
  const rows = machines.map((machine) => [machine.name, machine.role, machine.group, machine.address]);
  const commands = [
    `export KUBECONFIG=${shellWord(kubeconfigPath)}`,
    session.hint('plan', name),
    session.hint('verify', name),
  ];
  return paragraphs(
    headedTable([['MACHINE', 'ROLE', 'GROUP', 'ADDRESS'], ...rows], style),
    `${style.green(`Cluster ${name} ${OUTCOMES[result.outcome]}`)} (Kubernetes ${oneLine(version)}). Nothing was restarted.\n` +
      `Its spec is in ${oneLine(specPath)}.`,
    `Use it, see that nothing is due, or prove it with:\n${indent(printable(commands.join('\n')))}`,
  );
}

export async function adopt(session: Session, name: string | undefined, options: Options): Promise<void> {
  if (name === undefined && options.file === undefined)
    throw usageError('No cluster was named.', 'Give NAME and --host ADDRESS, or -f FILE.');
  const { host: hosts, leaveOut, releaseSource, takeOver, dryRun } = options;
  const request = {
    name,
    hosts,
    leaveOut,
    releaseSource,
    takeOver,
    dryRun,
    login: loginOf(options),
    spec: options.file === undefined ? undefined : await readSpec(session, options.file, options),
    keepSpec: (text: string, cluster: string) => keepSpec(text, cluster, options),
  };
  const operation = await import('../../operations/adopt/index.ts');
  const result = await session.operate({ doing: 'adopting', ...options }, (context) =>
    operation.adopt(context, request),
  );
  session.result(result, (style) => render(session, result, style));
}
