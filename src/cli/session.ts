import type { Timeline } from '../engine/timeline.ts';
import { findingOf, SlipwayError } from '../model/error.ts';
import { type Finding, isError } from '../model/finding.ts';
import type { Context } from '../operations/context.ts';
import { formatDuration } from '../util/duration.ts';
import { corrected } from './correction.ts';
import type { ProgressView } from './progress/view.ts';
import { renderFindings } from './render.ts';
import { canRedraw, programName, type Terminal } from './terminal.ts';
import { printable, shellWord, type Style, styleFor, toJson } from './text.ts';

export interface Conditions {
  /** What the command does, for when it has been silent for long: "applying". */
  readonly doing: string;
  readonly timeout?: number | undefined;
  readonly yes?: boolean | undefined;
  /** Standard error belongs to another program, so no progress is shown. */
  readonly silent?: boolean;
  readonly timeline?: Pick<Timeline, 'record'>;
}

const NO_VIEW: ProgressView = { show: () => undefined, close: () => undefined };

/** One run of one command: where its result, its progress and its failure go. */
export class Session {
  readonly terminal: Terminal;
  readonly args: readonly string[];
  readonly interrupt: AbortSignal;
  json: boolean;
  exitCode = 0;
  /** Printed after a failure. */
  advice: string | undefined;
  /** Where a failing operation left its evidence. */
  #bundle: string | undefined;

  constructor(terminal: Terminal, args: readonly string[], interrupt: AbortSignal, json: boolean) {
    this.terminal = terminal;
    this.args = args;
    this.interrupt = interrupt;
    this.json = json;
  }

  /** A command line as the user would type it. */
  hint(...words: readonly string[]): string {
    return printable([programName(this.terminal.env), ...words.map(shellWord)].join(' '));
  }

  /** Operations resume, so the command that carries on is the one that was typed. */
  resumption(condition: string = ''): string {
    return `To carry on from here, run${condition}:\n  ${this.hint(...this.args)}`;
  }

  /** The one command that settles all the findings which a flag can settle. */
  correction(findings: readonly Finding[]): { command: string; advice: string } | undefined {
    const args = corrected(this.args, findings);
    if (!args) return undefined;
    const command = this.hint(...args);
    const isAll = findings.filter(isError).every(({ flags }) => flags);
    return {
      command,
      advice: `${isAll ? 'This command settles them' : 'Put the others right, then run'}:\n  ${command}`,
    };
  }

  /** `text` is printed as it is, so it must have made outside text printable. */
  result(value: unknown, text: (style: Style) => string): void {
    const { stdout, env } = this.terminal;
    stdout.write(`${this.json ? toJson(value) : text(styleFor(stdout, env)).trimEnd()}\n`);
  }

  warn(findings: readonly Finding[]): void {
    const { stderr, env } = this.terminal;
    if (findings.length > 0) stderr.write(`${renderFindings(findings, styleFor(stderr, env))}\n`);
  }

  /** Runs an operation with its progress on standard error. */
  async operate<T>(conditions: Conditions, operation: (context: Context) => Promise<T>): Promise<T> {
    const { createContext } = await import('./context.ts');
    const view = conditions.silent ? NO_VIEW : await this.#openView(conditions.doing);
    const controller = new AbortController();
    const { signal } = controller;
    const { timeout } = conditions;
    const deadline = timeout && setTimeout(() => controller.abort(timedOut(conditions.doing, timeout)), timeout);
    const interrupted = (): void => {
      view.show({ type: 'note', message: 'Stopping. Interrupt again to leave at once, without cleaning up.' });
      controller.abort(this.interrupt.reason);
    };
    const confirm: Context['confirm'] = async (question, changes) => {
      if (conditions.yes) return true;
      view.close();
      const { askConsent } = await import('./consent.ts');
      return askConsent(this.terminal, question, changes, signal);
    };
    this.interrupt.addEventListener('abort', interrupted);
    try {
      this.interrupt.throwIfAborted();
      const { env } = this.terminal;
      const emit: Context['emit'] = (event) => {
        conditions.timeline?.record(event);
        if (event.type === 'bundle-saved') this.#bundle = event.path;
        else view.show(event);
      };
      return await operation(createContext({ env, signal, emit, confirm }));
    } catch (error) {
      // Node's own functions answer an abort with an AbortError that hides the reason.
      throw signal.aborted && !(error instanceof SlipwayError) ? signal.reason : error;
    } finally {
      this.interrupt.removeEventListener('abort', interrupted);
      clearTimeout(deadline);
      view.close();
    }
  }

  fail(error: unknown): void {
    const { stdout, stderr, env } = this.terminal;
    const known = error instanceof SlipwayError ? error : undefined;
    const findings = known?.findings ?? [findingOf(error)];
    const bundle = this.#bundle;
    const correction = this.args.some((word) => /^(-f|--file|--filename|-m|--manifest|apply)\b/.test(word))
      ? this.correction(findings)
      : undefined;
    const failure = {
      error: findingOf(error),
      ...(findings.length > 1 && { findings }),
      ...(bundle && { bundle }),
      ...(correction && { command: correction.command }),
    };
    if (this.json) stdout.write(`${toJson(failure)}\n`);
    else this.warn(findings);
    if (env['SLIPWAY_DEBUG'] === '1') stderr.write(`${printable(stacksOf(error))}\n`);
    this.exitCode = this.interrupt.aborted ? 130 : known?.badInput ? 2 : 1;
    if (bundle) {
      stderr.write(
        `\nThe evidence is in a support bundle. To read it, run:\n  ${this.hint('doctor', '--from', bundle)}\n`,
      );
    }
    const advice = correction?.advice ?? this.advice ?? (bundle && this.resumption());
    if (advice) stderr.write(`\n${advice}\n`);
  }

  async #openView(doing: string): Promise<ProgressView> {
    const { stderr, env } = this.terminal;
    const style = styleFor(stderr, env);
    if (canRedraw(stderr, env)) return (await import('./progress/live.ts')).liveView(stderr, style);
    return (await import('./progress/plain.ts')).plainView(stderr, style, doing);
  }
}

const timedOut = (doing: string, ms: number): SlipwayError =>
  new SlipwayError(`Still ${doing} when the --timeout of ${formatDuration(ms)} ran out.`, {
    code: 'TIMEOUT',
    fix: 'Put right what it was waiting for, or repeat the command with a longer --timeout.',
  });

/** Stacks only: an error's other properties can hold a request with its credentials. */
function stacksOf(error: unknown): string {
  const chain = new Set<unknown>();
  for (let at = error; at !== undefined && !chain.has(at); at = at instanceof Error ? at.cause : undefined)
    chain.add(at);
  return [...chain].map((each) => (each instanceof Error ? each.stack : String(each))).join('\nCaused by: ');
}
