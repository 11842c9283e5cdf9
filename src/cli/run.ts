import { Command, CommanderError } from 'commander';
import { TOOLS } from '../compat/index.ts';
import { usageError } from '../model/error.ts';
import type { Dispatch } from './definitions.ts';
import { createProgram } from './program.ts';
import { Session } from './session.ts';
import type { Terminal } from './terminal.ts';
import { ownVersion } from './version.ts';

/** Read ahead of the parser, whose own errors must come in the form that was asked for. */
function asksForJson(args: readonly string[]): boolean {
  const own = args.includes('--') ? args.slice(0, args.indexOf('--')) : args;
  const formats = own.map((word, index) =>
    word === '-o' || word === '--output' ? own[index + 1] : /^(?:-o|--output=)(.+)$/.exec(word)?.[1],
  );
  return formats.findLast(Boolean) === 'json';
}

/** The parser gives --version to the program wherever it stands, so `install` gets its own under another name. */
function withChartVersion(args: readonly string[]): readonly string[] {
  const command = args.findIndex(
    (word, index) => !word.startsWith('-') && !/^(-o|--output)$/.test(args[index - 1] ?? ''),
  );
  if (args[command] !== 'install') return args;
  return args.map((word, index) => (index > command ? word.replace(/^--version(?==|$)/, '--chart-version') : word));
}

export const openSession = (args: readonly string[], terminal: Terminal, interrupt: AbortSignal): Session =>
  new Session(terminal, args, interrupt, asksForJson(args));

/** Another tool's command line is a program apart, because its -o and -v mean other things than Slipway's. */
export async function programFor(
  [word = '']: readonly string[],
  dispatch: Dispatch,
  configure: (root: Command) => Command = (root) => root,
): Promise<Command> {
  const tool = Object.hasOwn(TOOLS, word) ? TOOLS[word] : undefined;
  if (!tool) return createProgram(dispatch, configure);
  const root = configure(new Command('slipway'));
  (await tool.load())(root.command(word).description(tool.summary), dispatch);
  return root;
}

/** Runs one command line, reports its result or failure, and returns the exit code. */
export async function runCli(session: Session): Promise<number> {
  const { stdout, stderr } = session.terminal;
  const program = await programFor(
    session.args,
    (work) => work(session),
    (root) =>
      root.exitOverride().configureOutput({
        writeOut: (text) => stdout.write(text),
        writeErr: (text) => session.json || stderr.write(text),
        outputError: () => undefined,
      }),
  );
  program.on('option:version', () => {
    const version = ownVersion();
    session.result({ version }, () => version);
    throw new CommanderError(0, 'commander.version', version);
  });
  try {
    await program.parseAsync(withChartVersion(session.args), { from: 'user' });
  } catch (error) {
    if (!(error instanceof CommanderError)) session.fail(error);
    else if (error.exitCode !== 0) session.fail(explain(error, program, session));
  }
  return session.exitCode;
}

/** Words that other tools have taught people. The nearest in spelling would lead them astray. */
const MEANT: Readonly<Record<string, string>> = {
  create: 'apply',
  destroy: 'delete',
  scale: 'apply',
  ssh: 'exec',
  up: 'apply',
  upgrade: 'apply',
  version: '--version',
};

function explain(error: CommanderError, program: Command, session: Session): Error {
  const path: string[] = [];
  let command = program;
  for (const word of session.args) {
    const next = command.commands.find((each) => each.name() === word);
    if (!next) continue;
    path.push(word);
    command = next;
  }
  const help = `Run \`${session.hint(...path, '--help')}\` for the usage and examples.`;
  if (error.code === 'commander.help') return usageError('Name one of the commands.', help);
  const [problem = '', suggestion] = error.message.replace(/^error: /, '').split(/\n\((Did you mean .*)\)$/);
  const dashes =
    path[0] === 'exec' && error.code === 'commander.unknownOption' && "Put -- before the machine's command.";
  const unknown = path.length === 0 && /^unknown command '(\w+)'/.exec(problem)?.[1];
  const meant = unknown && Object.hasOwn(MEANT, unknown) && `Did you mean ${MEANT[unknown]}?`;
  const sentence = `${problem.charAt(0).toUpperCase()}${problem.slice(1).replace(/\.?$/, '.')}`;
  return usageError(sentence, [dashes || meant || suggestion, help].filter(Boolean).join(' '));
}
