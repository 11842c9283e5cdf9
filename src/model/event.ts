import type { Finding, Subject } from './finding.ts';

interface AboutStep {
  /** Private: ids change between releases. */
  readonly step: string;
  /** What the step does, as a phrase: "joining the cluster". */
  readonly title: string;
  readonly subject: Subject;
}

export type EventBody =
  | (AboutStep & { readonly type: 'step-started' })
  /** `detail` says what the step is doing or waiting for now. */
  | (AboutStep & { readonly type: 'step-progress'; readonly detail: string })
  | (AboutStep & { readonly type: 'step-retrying'; readonly detail: string; readonly attempt: number })
  | (AboutStep & { readonly type: 'step-finished'; readonly durationMs: number })
  | (AboutStep & { readonly type: 'step-failed'; readonly durationMs: number; readonly finding: Finding })
  /** Stopped by an interrupt or by the failure of another step. */
  | (AboutStep & { readonly type: 'step-cancelled' })
  | { readonly type: 'note'; readonly message: string }
  /** The operation is failing, and has kept its evidence here. */
  | { readonly type: 'bundle-saved'; readonly path: string }
  | { readonly type: 'finding'; readonly finding: Finding };

/** `time` is in milliseconds since the epoch. */
export type Event = EventBody & { readonly time: number };
