import { Argument, type Command, Option } from 'commander';
import { PROVIDER_WORDS } from '../spec/provider-words.ts';
import type { Session } from './session.ts';
import { parseDuration } from './usage.ts';

/** Runs a command's work. The work is imported only then, which keeps --help and completion quick. */
export type Dispatch = (work: (session: Session) => Promise<void>) => Promise<void>;

/** Adds another tool's own verbs and flags to `program`, which stands for that tool and has none of Slipway's options. */
export type DefineTool = (program: Command, dispatch: Dispatch) => void;

export const EXAMPLES = new WeakMap<Command, readonly string[]>();

export const name = (): Argument => new Argument('[NAME]', 'the cluster; may be left out when there is only one');
export const timeout = (text: string = 'give up after this long, such as 90s, 5m or 1h30m'): Option =>
  new Option('--timeout <DURATION>', text).argParser(parseDuration);

export function withExamples(command: Command, examples: readonly string[]): Command {
  EXAMPLES.set(command, examples);
  return command.addHelpText('after', `\nExamples:\n${examples.map((example) => `  ${example}`).join('\n')}`);
}

export const add = (parent: Command, word: string, description: string, ...examples: string[]): Command =>
  withExamples(parent.command(word).description(description), examples);

export const releaseSource = (): Option =>
  new Option('--release-source <SOURCE>', 'where Kubernetes comes from').choices(['packages', 'upstream']);

export const starter = (): Option =>
  new Option('--provider <PROVIDER>', 'where its machines are').choices(PROVIDER_WORDS).default('local');
