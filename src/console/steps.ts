import type { Event, Subject } from '../server/api-types.ts';

export interface Step {
  readonly title: string;
  readonly subject: Subject;
  readonly start: number;
  /** Steps of a lane that overlap in time are on different levels. */
  readonly level: number;
  end?: number;
  state: 'running' | 'finished' | 'failed' | 'cancelled';
  detail: string;
}

/** An operation's steps, folded from its events into a lane for each machine and one for all else. */
export class Steps {
  /** By the machine's name. The cluster's is ''. */
  readonly lanes = new Map<string, Step[]>();
  readonly #running = new Map<string, Step>();

  add(event: Extract<Event, { step: string }>): void {
    const step = this.#running.get(event.step) ?? this.#begin(event);
    if (event.type === 'step-started') return;
    if (event.type === 'step-progress') step.detail = event.detail;
    else if (event.type === 'step-retrying') step.detail = `attempt ${event.attempt}: ${event.detail}`;
    else {
      this.#running.delete(event.step);
      step.end = event.time;
      step.state = event.type === 'step-finished' ? 'finished' : event.type === 'step-failed' ? 'failed' : 'cancelled';
      if (event.type !== 'step-cancelled') step.detail = event.type === 'step-failed' ? event.finding.message : '';
    }
  }

  /** The operation is over, so nothing of it still runs. */
  close(time: number): void {
    for (const step of this.#running.values()) Object.assign(step, { state: 'cancelled', end: time });
    this.#running.clear();
  }

  #begin({ step: id, title, subject, time }: Extract<Event, { step: string }>): Step {
    const name = subject.kind === 'Machine' ? subject.name : '';
    const lane = this.lanes.get(name) ?? [];
    let level = 0;
    while (lane.some((other) => other.state === 'running' && other.level === level)) level++;
    const step: Step = { title, subject, start: time, level, state: 'running', detail: '' };
    lane.push(step);
    this.lanes.set(name, lane);
    this.#running.set(id, step);
    return step;
  }
}
