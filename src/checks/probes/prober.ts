import { randomBytes } from 'node:crypto';
import type { Host } from '../../host/host.ts';
import { quoteAll } from '../../host/quote.ts';
import { parseReport, runScript } from '../../host/script.ts';
import { messageOf } from '../../model/error.ts';
import { readAsset } from '../../util/assets.ts';
import { mapLimit } from '../../util/concurrency.ts';
import type { Surveyed } from '../site.ts';

export const HOSTS_AT_ONCE = 64;
const SCRIPT_DEADLINE_MS = 10_000;

export type Report = (key: string) => string[];
export type Reports<Machine = Surveyed> = (machine: Machine) => Report;

/** Calls the functions of assets/checks/listeners.sh on many hosts at once. */
export class Prober {
  /** Tells this run's listeners from another's. */
  readonly token: string = randomBytes(6).toString('hex');
  readonly #functions = readAsset('checks/listeners.sh');
  readonly #hostOf: (name: string) => Host;
  readonly #signal: AbortSignal;

  constructor(hostOf: (name: string) => Host, signal: AbortSignal) {
    this.#hostOf = hostOf;
    this.#signal = signal;
  }

  /** A machine with no lines is not asked. One that fails reports `problem`. */
  async round<Machine extends { readonly name: string }>(
    machines: readonly Machine[],
    linesFor: (machine: Machine) => readonly string[],
  ): Promise<Reports<Machine>> {
    const reports = new Map<Machine, Report>();
    await mapLimit(machines, HOSTS_AT_ONCE, async (machine) => {
      const lines = linesFor(machine);
      if (lines.length === 0) return;
      const deadline = AbortSignal.timeout(SCRIPT_DEADLINE_MS + lines.length * 100);
      const script = { purpose: 'run a probe', text: [this.#functions, ...lines, 'true'].join('\n') };
      const text = await runScript(this.#hostOf(machine.name), script, AbortSignal.any([this.#signal, deadline])).catch(
        (error: unknown) => {
          this.#signal.throwIfAborted();
          return `problem=${deadline.aborted ? 'it stopped answering' : messageOf(error).replace(/\.$/, '')}`;
        },
      );
      reports.set(machine, parseReport(text));
    });
    return (machine) => reports.get(machine) ?? ((): string[] => []);
  }
}

export const call = (...words: readonly (string | number)[]): string => quoteAll(words.map(String));

/** Runs the lines side by side, a batch at a time. */
export function together(lines: readonly string[]): string[] {
  const unique = [...new Set(lines)];
  return unique.map((line, index) => `${line} &${index % 64 === 63 || index === unique.length - 1 ? ' wait' : ''}`);
}

/** The firewall rules of a report that name the word, or else the policies that drop everything. */
export function rulesAbout(report: Report, word: string | number): string[] {
  const named = report('rule').filter((rule) => new RegExp(`\\b${word}\\b`).test(rule));
  const general = report('rule').filter((rule) =>
    /hook (input|output|prerouting).*policy drop|:(IN|OUT)PUT DROP/.test(rule),
  );
  return (named.length > 0 ? named : general).slice(0, 3);
}
