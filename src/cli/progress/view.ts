import type { EventBody } from '../../model/event.ts';
import { describeSubject, type Subject } from '../../model/finding.ts';
import { oneLine } from '../text.ts';

export interface ProgressView {
  show(event: Exclude<EventBody, { type: 'bundle-saved' }>): void;
  /** Gives the screen back, leaving what has happened on it. A later event starts the view again. */
  close(): void;
}

export type StepEvent = Extract<EventBody, { step: string }>;

export const labelOf = (subject: Subject): string =>
  oneLine(subject.kind === 'Machine' || subject.kind === 'Cluster' ? subject.name : describeSubject(subject));

export const detailOf = (event: Extract<StepEvent, { detail: string }>): string =>
  oneLine(event.type === 'step-retrying' ? `${event.detail} (attempt ${event.attempt}, will retry)` : event.detail);
