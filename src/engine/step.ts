import type { Subject } from '../model/finding.ts';
import type { Change } from '../model/results.ts';

/** What any long piece of work is given: a way to be stopped, and a way to say what it is doing. */
export interface Task {
  readonly signal: AbortSignal;
  /** One line on what is happening or missing now. The last one is quoted if the deadline passes. */
  progress(detail: string): void;
  /** From here on another step's failure lets this one finish. An abort and its own deadline still stop it. */
  seeThrough?(): void;
}

/** At most `max` steps that name the same limit run at once. */
export interface Limit {
  readonly name: string;
  readonly max: number;
}

export interface Step {
  readonly id: string;
  readonly title: string;
  readonly subject: Subject;
  /** Ids of steps that finish first. An id that is not in the graph counts as met: the planner left out finished work. */
  readonly needs?: readonly string[];
  /** What `plan` shows for this step. Steps that only look, wait or prove have none. */
  readonly change?: Change;
  readonly limit?: Limit;
  /** Covers all attempts together. Ten minutes unless given. */
  readonly timeoutMs?: number;
  /** Safe to repeat. Steps that it returns join the graph, and this one counts as finished once they are. */
  run(task: Task): Promise<readonly Step[] | void>;
}
