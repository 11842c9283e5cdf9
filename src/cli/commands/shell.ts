import type { Command } from 'commander';
import { complete, SCRIPTS } from '../completion.ts';
import type { Session } from '../session.ts';
import { storeOf } from '../store.ts';

const PATIENCE_MS = 2000;

export function script(session: Session, shell: keyof typeof SCRIPTS): void {
  session.result({ shell, script: `${SCRIPTS[shell]}\n` }, () => SCRIPTS[shell]);
}

export async function candidates(session: Session, program: Command, words: readonly string[]): Promise<void> {
  // Names need no parsing, and loading the real format would make every Tab slower.
  const format = { version: 0, parse: (value: unknown) => value };
  const names = async (): Promise<string[]> =>
    storeOf(session.terminal.env, format, AbortSignal.timeout(PATIENCE_MS)).list();
  const found = await complete(program, words, { clusters: () => names().catch(() => []) });
  session.terminal.stdout.write(found.map((each) => `${each}\n`).join(''));
}
