import { call, Prober, type Report, together } from '../../checks/probes/prober.ts';
import type { Host } from '../../host/host.ts';
import { readAsset } from '../../util/assets.ts';
import type { Probe } from '../snapshot.ts';

/** A probe that has not been tried yet. */
export type Hop = Omit<Probe, 'outcome'> & { readonly address: string; readonly port: number };

export interface Call {
  readonly from: string;
  readonly words: readonly (string | number)[];
}

function outcomeOf(answer: string): Probe['outcome'] {
  if (answer === 'open') return 'ok';
  if (/refused/i.test(answer)) return 'refused';
  if (/timed out/i.test(answer)) return 'timeout';
  return /unreachable|no route/i.test(answer) ? 'unreachable' : 'failed';
}

/** Tries things from the machines' own networks. */
export class Hops {
  readonly hostOf: (name: string) => Host;
  readonly signal: AbortSignal;
  readonly #prober: Prober;
  readonly #functions = readAsset('diagnosis/probes.sh');

  constructor(hostOf: (name: string) => Host, signal: AbortSignal) {
    this.hostOf = hostOf;
    this.signal = signal;
    this.#prober = new Prober(hostOf, signal);
  }

  /** Makes all the calls side by side, with one command for each machine. */
  async round(calls: readonly Call[]): Promise<(machine: string) => Report> {
    const machines = new Map(calls.map(({ from }) => [from, { name: from }]));
    const reports = await this.#prober.round([...machines.values()], ({ name }) => [
      this.#functions,
      ...together(calls.filter(({ from }) => from === name).map(({ words }) => call(...words))),
    ]);
    return (name) => reports(machines.get(name) ?? { name });
  }

  async connect(hops: readonly Hop[]): Promise<(Hop & Probe)[]> {
    const reports = await this.round(
      hops.map(({ from, address, port }) => ({ from, words: ['knock', address, port] })),
    );
    return hops.map((hop) => {
      const report = reports(hop.from);
      const start = `${hop.address} ${hop.port} `;
      const answer =
        report('tcp')
          .find((line) => line.startsWith(start))
          ?.slice(start.length) ?? 'untried';
      if (answer === 'untried')
        return { ...hop, outcome: 'unknown', detail: report('problem')[0] ?? 'bash is missing' };
      return { ...hop, outcome: outcomeOf(answer), ...(answer !== 'open' && { detail: answer }) };
    });
  }
}
