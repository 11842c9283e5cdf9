import { SlipwayError, usageError } from '../../model/error.ts';
import { isS3Url } from '../../s3/url.ts';
import { resolvePath } from '../../spec/attachments.ts';
import { checkRecipients, readKeyFile } from '../../util/age.ts';
import { formatDuration } from '../../util/duration.ts';
import { countChecks, paragraphs } from '../render.ts';
import type { Session } from '../session.ts';
import { indent, oneLine, shellWord } from '../text.ts';
import { readSpec } from './spec-file.ts';

interface BackupOptions {
  readonly to?: string;
  readonly recipient?: readonly string[];
  readonly key?: string;
  readonly encrypt: boolean;
  readonly timeout?: number;
}

interface RestoreOptions {
  readonly from?: string;
  readonly key?: string;
  readonly file?: string;
  readonly gone?: readonly string[];
  readonly abandonUnreachable?: boolean;
  readonly yes?: boolean;
  readonly timeout?: number;
}

/** A bucket as it is, and a path as an absolute one that keeps a slash at its end. */
function placeOf(given: string | undefined): string | undefined {
  if (given === undefined || isS3Url(given)) return given;
  if (given === '' || given === '-' || /^[a-z][a-z0-9+]*:\/\//i.test(given))
    throw usageError('That is not a place for backups.', 'Give a file, a directory or s3://BUCKET/PREFIX.');
  return resolvePath(process.cwd(), given) + (given.endsWith('/') ? '/' : '');
}

async function recipientsOf({ recipient = [], key, encrypt }: BackupOptions): Promise<string[] | undefined> {
  const given = [...recipient, ...(key === undefined ? [] : await readKeyFile(key)).map((each) => each.recipient)];
  if (!encrypt && given.length > 0) throw usageError('Both a key and --no-encrypt were given.', 'Keep one of them.');
  checkRecipients(given);
  return given.length > 0 || !encrypt ? given : undefined;
}

export async function backup(session: Session, name: string | undefined, options: BackupOptions): Promise<void> {
  const request = { name, to: placeOf(options.to), recipients: await recipientsOf(options) };
  const operation = await import('../../operations/backup.ts');
  const made = await session.operate({ doing: 'backing up', ...options }, (context) =>
    operation.backup(context, request),
  );
  const protection = made.keyFile
    ? `It opens only with this key. Keep a copy of it elsewhere:\n${indent(oneLine(made.keyFile))}`
    : made.encrypted
      ? `It opens with the key of ${made.recipients.join(' or ')}.`
      : 'It is not encrypted. Whoever can read it has every key and Secret of the cluster.';
  session.result(made, (style) =>
    paragraphs(
      `${style.green(`Cluster ${made.name} is backed up`)} (${(made.size / 2 ** 20).toFixed(1)} MiB, verified):\n` +
        indent(oneLine(made.location)),
      protection,
    ),
  );
}

export async function restore(session: Session, name: string, options: RestoreOptions): Promise<void> {
  const request = {
    name,
    from: placeOf(options.from),
    keys: options.key === undefined ? [] : await readKeyFile(options.key),
    spec: options.file === undefined ? undefined : await readSpec(session, options.file),
    gone: options.gone,
    abandonUnreachable: options.abandonUnreachable,
  };
  const operation = await import('../../operations/restore.ts');
  const result = await session
    .operate({ doing: 'restoring', ...options }, (context) => operation.restore(context, request))
    .catch((error: unknown) => {
      // The data is back by then. Another restore would only undo what the user has mended since.
      if (error instanceof SlipwayError && error.code === 'PROOF_FAILED')
        session.advice = `The data is restored. Once the cause is mended, run:\n  ${session.hint('apply', name)}`;
      throw error;
    });
  const { version, backup: from, kept, proof, endpoint, kubeconfigPath, durationMs } = result;
  const places = kept.map(({ machine, path }) => oneLine(`${machine}:${path}`));
  session.result(result, (style) =>
    paragraphs(
      `${style.green(`Cluster ${name} is restored`)} to ${from.createdAt} (${formatDuration(durationMs)}).\n` +
        indent(`${oneLine(`Kubernetes ${version} at ${endpoint}`)}\nProof: ${countChecks(proof.checks)}`),
      places.length > 0
        ? `The data that it replaced is kept, until you remove it, in:\n${indent(places.join('\n'))}`
        : '',
      `Use it with:\n${indent(oneLine(`export KUBECONFIG=${shellWord(kubeconfigPath)}`))}`,
    ),
  );
}
