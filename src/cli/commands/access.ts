import { PassThrough, Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { parse } from 'yaml';
import { usageError } from '../../model/error.ts';
import { durationOf } from '../../util/duration.ts';
import { directoriesOf } from '../directories.ts';
import { defaultKubeconfigs, mergeKubeconfig } from '../kubeconfig/merge.ts';
import type { Session } from '../session.ts';
import { oneLine } from '../text.ts';

interface AccessOptions {
  readonly user?: string;
  readonly group?: readonly string[];
  readonly ttl?: string;
}

async function grant(
  session: Session,
  name: string | undefined,
  { user, group: groups = [], ttl = '8h' }: AccessOptions,
): Promise<void> {
  if (user === undefined) throw usageError('--group and --ttl need --user.', 'Add --user with the name of the person.');
  const { grantAccess, LONGEST_ACCESS_MS } = await import('../../operations/access.ts');
  const lifetimeMs = durationOf(
    ttl.replace(/^(\d+)d$/, (_, days: string) => `${Number(days) * 24}h`),
    LONGEST_ACCESS_MS,
  );
  if (lifetimeMs === undefined) {
    throw usageError(
      `--ttl cannot be ${JSON.stringify(ttl)}.`,
      'Give a duration such as 30m, 8h or 7d. Since access cannot be revoked, it lasts at most 30d; for longer, use OIDC.',
    );
  }
  const { content, warnings } = await session.operate({ doing: 'signing the certificate' }, (context) =>
    grantAccess(context, name, { user, groups, lifetimeMs }),
  );
  session.result(parse(content), () => content);
  session.warn(warnings);
}

export async function kubeconfig(
  session: Session,
  name: string | undefined,
  { merge, use = false, ...access }: AccessOptions & { merge?: string | true; use?: boolean },
): Promise<void> {
  if (use && merge === undefined) throw usageError('--use needs --merge.', 'Add --merge.');
  if ((access.user ?? access.group ?? access.ttl) !== undefined) return grant(session, name, access);
  const operation = await import('../../operations/kubeconfig.ts');
  const credentials = await session.operate({ doing: 'reading the kubeconfig' }, async (context) => {
    // Taken as written, this would put an administrator's key into a file named after the cluster.
    if (name === undefined && typeof merge === 'string' && (await context.store.list()).includes(merge)) {
      throw usageError(
        `--merge is followed by a file, but ${merge} is the name of a cluster.`,
        `Run \`${session.hint('kubeconfig', merge, '--merge')}\`, or write ./${merge} for a file.`,
      );
    }
    return operation.kubeconfig(context, name);
  });
  if (merge === undefined) return session.result(parse(credentials.content), () => credentials.content);

  const { env } = session.terminal;
  const paths = merge === true || merge === '' ? defaultKubeconfigs(env, directoriesOf(env).home) : [merge];
  const merged = await mergeKubeconfig(paths, credentials, use);
  const next = merged.current
    ? 'It is the current context.'
    : `Switch with: kubectl config use-context ${merged.context}`;
  session.result(merged, () => `Context ${merged.context} is in ${oneLine(merged.file)}. ${next}`);
}

export async function exec(
  session: Session,
  { cluster, machine, command }: { cluster: string; machine: string; command: string[] },
  { timeout }: { timeout?: number },
): Promise<void> {
  if (session.json && command.length === 0) {
    throw usageError('A shell has no JSON form.', 'Give a command after --, or leave out -o json.');
  }
  const { execOnMachine } = await import('../../operations/exec.ts');
  const { stdin, stdout, stderr } = session.terminal;
  const run = (terminal: Parameters<typeof execOnMachine>[4]): Promise<number> =>
    session.operate({ doing: 'running the command', timeout, silent: true }, (context) =>
      execOnMachine(context, cluster, machine, command, terminal),
    );
  if (!session.json) {
    // With its reader gone, as after `| head`, a command that keeps writing would block for ever.
    const unread = new Promise<number>((resolve) => stdout.once('error', () => resolve(0)));
    const tty = Boolean(stdin.isTTY && stdout.isTTY);
    session.exitCode = await Promise.race([run({ stdin, stdout, stderr, tty }), unread]);
    return;
  }
  const [out, err] = [new PassThrough(), new PassThrough()];
  const captured = Promise.all([text(out), text(err)]);
  const exitCode = await run({ stdin: stdin.isTTY ? Readable.from([]) : stdin, stdout: out, stderr: err, tty: false });
  for (const stream of [out, err]) stream.end();
  const [output, errors] = await captured;
  session.result({ exitCode, stdout: output, stderr: errors }, () => output);
  session.exitCode = exitCode;
}
