import { SlipwayError } from '../model/error.ts';
import type { EventBody } from '../model/event.ts';
import type { Evidence } from '../model/finding.ts';
import { amend, Execution, type Explain, type Supervisor } from './execution.ts';
import { Graph } from './graph.ts';
import { Slots } from './slots.ts';
import type { Step } from './step.ts';

export interface RunOptions {
  readonly signal: AbortSignal;
  /** Must not throw. */
  emit(event: EventBody): void;
  /** 64 unless given. */
  readonly concurrency?: number;
  /** Asked whenever a step has said nothing new for `stallMs`. */
  readonly explain?: Explain;
  /** 15 s unless given. */
  readonly stallMs?: number;
  /** How long stopped steps get to clean up before they are abandoned. 15 s unless given. */
  readonly windDownMs?: number;
}

const MOST_EVIDENCE = 10;

/**
 * Runs each step once its needs are met and its limits have room. The first failure, or an abort, stops all the others,
 * and is thrown when they have wound down. A failure spares the steps that have asked to be seen through.
 */
export async function runSteps(steps: readonly Step[], options: RunOptions): Promise<void> {
  const { signal, explain, concurrency = 64, stallMs = 15_000, windDownMs = 15_000 } = options;
  signal.throwIfAborted();
  const graph = new Graph();
  const slots = new Slots(concurrency);
  const running = new Set<Execution>();
  let failure: { error: unknown } | undefined;
  let windDown: NodeJS.Timeout | undefined;
  let settle: () => void;
  const settled = new Promise<void>((resolve) => (settle = resolve));

  const stop = (error: unknown, reason?: unknown): void => {
    failure ??= { error };
    for (const execution of running) {
      if (reason !== undefined || !execution.isUnderWay) execution.cancel(reason ?? cancelled());
    }
    if (![...running].some(({ isUnderWay }) => isUnderWay)) windDown ??= setTimeout(settle, windDownMs);
  };
  const supervisor: Supervisor = { emit: (event) => options.emit(event), fail: stop, explain, stallMs };

  const execute = async (step: Step): Promise<void> => {
    const execution = new Execution(step, supervisor);
    running.add(execution);
    try {
      const yielded = await execution.run();
      if (yielded) for (const next of [...graph.add(yielded, step), ...graph.finish(step)]) slots.offer(next);
    } catch (error) {
      stop(error);
    }
    running.delete(execution);
    slots.giveBack(step);
    if (failure) stop(failure.error);
    advance();
  };

  const advance = (): void => {
    for (let step = slots.take(); step && !failure; step = slots.take()) void execute(step);
    if (running.size === 0) settle();
  };

  const abort = (): void => stop(withWaits(signal.reason, [...running]), signal.reason);

  for (const step of graph.add(steps)) slots.offer(step);
  signal.addEventListener('abort', abort, { once: true });
  advance();
  await settled;
  signal.removeEventListener('abort', abort);
  clearTimeout(windDown);
  if (failure) throw failure.error;
  graph.assertFinished();
}

const cancelled = (): SlipwayError =>
  new SlipwayError('Stopped because another step failed.', { code: 'CANCELLED', fix: 'Put that failure right.' });

function withWaits(reason: unknown, running: readonly Execution[]): unknown {
  if (!(reason instanceof SlipwayError)) return reason;
  const waits: Evidence[] = running.slice(0, MOST_EVIDENCE).map((execution) => execution.waitingFor);
  const others = running.length - waits.length;
  if (others > 0) waits.push({ source: 'other steps', text: `${others} more were running` });
  return amend(reason, { evidence: [...(reason.finding.evidence ?? []), ...waits] });
}
