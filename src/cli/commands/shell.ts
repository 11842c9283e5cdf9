import type { Command } from 'commander';
import { DirectoryStore } from '../../state/directory.ts';
import { complete, SCRIPTS } from '../completion.ts';
import { directoriesOf } from '../directories.ts';
import type { Session } from '../session.ts';

export function script(session: Session, shell: keyof typeof SCRIPTS): void {
  session.result({ shell, script: `${SCRIPTS[shell]}\n` }, () => SCRIPTS[shell]);
}

export async function candidates(session: Session, program: Command, words: readonly string[]): Promise<void> {
  // Names need no parsing, and loading the real format would make every Tab slower.
  const store = new DirectoryStore(directoriesOf(session.terminal.env).home, { version: 0, parse: (value) => value });
  const found = await complete(program, words, { clusters: () => store.list().catch(() => []) });
  session.terminal.stdout.write(found.map((each) => `${each}\n`).join(''));
}
