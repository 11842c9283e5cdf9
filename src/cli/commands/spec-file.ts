import { addAbortSignal } from 'node:stream';
import { type LoadedSpec, loadSpec, parseSpec, SPEC_LIMITS } from '../../spec/load.ts';
import { tooLarge } from '../../util/text.ts';
import type { Session } from '../session.ts';
import { usageError } from '../usage.ts';

const STDIN = '<stdin>';

/** The spec that `-f` names. */
export async function readSpec(session: Session, file: string): Promise<LoadedSpec> {
  if (file === '') throw usageError('The file name after -f is empty.', 'Give a path, or - for standard input.');
  if (file !== '-') return loadSpec(file);
  const chunks: Buffer[] = [];
  let size = 0;
  try {
    for await (const chunk of addAbortSignal(session.interrupt, session.terminal.stdin) as AsyncIterable<Buffer>) {
      if ((size += chunk.length) > SPEC_LIMITS.maxBytes) throw tooLarge(STDIN, SPEC_LIMITS.maxBytes);
      chunks.push(chunk);
    }
  } finally {
    session.interrupt.throwIfAborted();
  }
  return parseSpec(Buffer.concat(chunks), STDIN);
}
