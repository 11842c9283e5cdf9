import { setMaxListeners } from 'node:events';
import { codeOf, SlipwayError } from '../model/error.ts';
import { openSession, runCli } from './run.ts';

/** npm and other wrappers pass on a Ctrl-C that this process has already had from the terminal. */
const ECHO_MS = 250;

// Every request under way listens to one signal, which Node would report as a leak.
setMaxListeners(0);

const interrupt = new AbortController();
const session = openSession(process.argv.slice(2), process, interrupt.signal);
let interruptedAt = 0;

function onSignal(signal: NodeJS.Signals): void {
  if (interrupt.signal.aborted) {
    if (performance.now() - interruptedAt > ECHO_MS) process.exit(130);
    return;
  }
  interruptedAt = performance.now();
  interrupt.abort(
    new SlipwayError(`Interrupted by ${signal}.`, { code: 'INTERRUPTED', fix: 'Repeat the command to carry on.' }),
  );
}

async function exit(code: number): Promise<never> {
  // Writes to a pipe can still be pending, while a step that ignored its signal could keep the process for ever.
  await Promise.all([process.stdout, process.stderr].map((stream) => new Promise((done) => stream.write('', done))));
  process.exit(outputError ? 1 : code);
}

let outputError: Error | undefined;
process.stdout.on('error', (error: Error) => {
  // A reader that has seen enough, such as head, is no failure. A full disk is.
  if (codeOf(error) === 'EPIPE' || outputError) return;
  outputError = error;
  process.stderr.write(`error: The result could not be written: ${error.message}\n`);
});
// Losing the progress output is no reason to leave a cluster half changed.
process.stderr.on('error', () => undefined);
process.on('SIGINT', onSignal).on('SIGTERM', onSignal);
process.on('uncaughtException', (error) => {
  session.fail(error);
  void exit(session.exitCode);
});

await exit(await runCli(session));
