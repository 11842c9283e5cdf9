import { addAbortSignal } from 'node:stream';
import { IMPORT_LIMITS } from '../../importers/detect.ts';
import { usageError } from '../../model/error.ts';
import { type Given, type LoadOptions, loadSpec } from '../../operations/load-spec.ts';
import type { LoadedSpec } from '../../spec/load.ts';
import { tooLarge } from '../../util/text.ts';
import { type ImportFlags, importFlagsOf } from '../import-options.ts';
import type { Session } from '../session.ts';
import { outputsIn } from './terraform.ts';

const STDIN = '<stdin>';

/** A path as it is, and for "-" what standard input holds. */
export async function givenAs(session: Session, file: string): Promise<Given> {
  if (file === '') throw usageError('The name of a file is empty.', 'Give a path, or - for standard input.');
  if (file !== '-') return file;
  const chunks: Buffer[] = [];
  let size = 0;
  try {
    for await (const chunk of addAbortSignal(session.interrupt, session.terminal.stdin) as AsyncIterable<Buffer>) {
      if ((size += chunk.length) > IMPORT_LIMITS.maxBytes) throw tooLarge(STDIN, IMPORT_LIMITS.maxBytes);
      chunks.push(chunk);
    }
  } finally {
    session.interrupt.throwIfAborted();
  }
  return { file: STDIN, bytes: Buffer.concat(chunks) };
}

/** The spec that `-f` names, in any format. `own` is for a command that finds some of the files its own way. */
export async function readSpec(
  session: Session,
  file: string,
  flags: ImportFlags = {},
  own: LoadOptions = {},
): Promise<LoadedSpec> {
  const { tfjson, include, ...rest } = importFlagsOf(flags);
  if (file === '-' && tfjson === '-')
    throw usageError('Only one file can be standard input.', 'Give the other a path.');
  const terraform =
    own.terraform ??
    (tfjson === undefined ? undefined : ((await outputsIn(session, tfjson)) ?? (await givenAs(session, tfjson))));
  const { env } = session.terminal;
  return loadSpec(await givenAs(session, file), { env, ...rest, extras: include, ...own, terraform });
}
