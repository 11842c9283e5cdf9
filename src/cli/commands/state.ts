import { resolve } from 'node:path';
import { codeOf, diskFull, isDiskFull, messageOf, usageError } from '../../model/error.ts';
import { isS3Url } from '../../s3/url.ts';
import { DirectoryStore } from '../../state/directory.ts';
import { describeHolder } from '../../state/holder.ts';
import { writeNew } from '../../util/files.ts';
import { fileError } from '../../util/text.ts';
import type { Session } from '../session.ts';
import { storeOf } from '../store.ts';
import { oneLine, shellWord } from '../text.ts';

export async function newKey(session: Session, given: string): Promise<void> {
  const { generateKey, keyFileOf } = await import('../../util/age.ts');
  const file = resolve(given);
  await writeNew(file, keyFileOf(await generateKey()), 0o600).catch((error: unknown) => {
    if (isDiskFull(error)) throw diskFull(file, error);
    throw codeOf(error) === 'EEXIST'
      ? fileError('FILE_EXISTS', { file }, `${file} exists, and is left as it is.`, 'Name a new file.')
      : fileError('FILE_UNWRITABLE', { file }, `${file} cannot be written: ${messageOf(error)}`, 'Check the path.');
  });
  session.result({ file }, () =>
    [
      `The key is in ${oneLine(file)}. Keep a copy elsewhere: without it, the shared state cannot be read.`,
      `  export SLIPWAY_STATE_KEY_FILE=${oneLine(shellWord(file))}`,
    ].join('\n'),
  );
}

export async function move(
  session: Session,
  name: string | undefined,
  { to, timeout }: { to: string; timeout?: number },
): Promise<void> {
  const shared = isS3Url(to);
  if (!shared && (to === '' || /^\w+:\//.test(to))) {
    throw usageError(
      '--to is neither a bucket nor a directory.',
      'Write s3://BUCKET/PATH, or the path of a directory.',
    );
  }
  const [{ moveState }, { RECORD_FORMAT }] = await Promise.all([
    import('../../operations/state.ts'),
    import('../../state/record.ts'),
  ]);
  const moved = await session.operate({ doing: 'moving the state', timeout }, (context) => {
    const target = shared
      ? storeOf({ ...context.env, SLIPWAY_STATE: to }, RECORD_FORMAT, context.signal)
      : new DirectoryStore(resolve(to), RECORD_FORMAT);
    return moveState(context, name, target);
  });
  session.warn(moved.warnings);
  const place = oneLine(shellWord(moved.to));
  session.result(moved, () =>
    [
      `The state of ${oneLine(moved.name)} is now in ${oneLine(moved.to)}. To use it:`,
      shared ? `  export SLIPWAY_STATE=${place}` : `  unset SLIPWAY_STATE; export SLIPWAY_HOME=${place}`,
      ...(moved.kubeconfigPath ? [`  export KUBECONFIG=${oneLine(shellWord(moved.kubeconfigPath))}`] : []),
    ].join('\n'),
  );
}

export async function unlock(
  session: Session,
  name: string | undefined,
  options: { yes?: boolean; timeout?: number },
): Promise<void> {
  const { unlockState } = await import('../../operations/state.ts');
  const result = await session.operate({ doing: 'unlocking', ...options }, (context) => unlockState(context, name));
  const { holder } = result;
  session.result(result, () =>
    oneLine(holder ? `The lock was taken from ${describeHolder(holder)}.` : `Cluster ${result.name} is not locked.`),
  );
}
