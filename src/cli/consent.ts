import { createInterface } from 'node:readline';
import { SlipwayError } from '../model/error.ts';
import { describeSubject } from '../model/finding.ts';
import type { Change } from '../model/results.ts';
import { paragraphs, renderChanges } from './render.ts';
import type { Terminal } from './terminal.ts';
import { oneLine, styleFor } from './text.ts';

/** Asks on the terminal. Only a yes is a yes, and without a terminal nothing is asked. */
export async function askConsent(
  { stdin, stderr, env }: Terminal,
  question: string,
  changes: readonly Change[],
  signal: AbortSignal,
): Promise<boolean> {
  if (!stdin.isTTY || !stderr.isTTY) {
    throw new SlipwayError(`There is no terminal on which to ask, and --yes was not given: ${question}`, {
      code: 'CONSENT_NEEDED',
      evidence: changes.map(({ action, subject, disruption, reason }) => ({
        source: `${action} ${describeSubject(subject)}`,
        text: `${reason} (disruption: ${disruption})`,
      })),
      fix: 'Repeat the command with --yes to agree.',
      badInput: true,
    });
  }
  signal.throwIfAborted();
  stderr.write(paragraphs(renderChanges(changes, styleFor(stderr, env)), `${oneLine(question)} [y/N] `));
  // The terminal does the line editing, so Ctrl-C stays a signal.
  const lines = createInterface({ input: stdin, terminal: false, signal });
  const answer = await new Promise<string | undefined>((resolve) => {
    lines.once('line', resolve).once('close', () => resolve(undefined));
  });
  lines.close();
  if (answer === undefined) stderr.write('\n');
  signal.throwIfAborted();
  return /^y(es)?$/i.test(answer?.trim() ?? '');
}
