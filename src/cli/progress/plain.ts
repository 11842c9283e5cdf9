import { formatDuration } from '../../util/duration.ts';
import { plural } from '../../util/words.ts';
import { renderFinding } from '../render.ts';
import type { Screen } from '../terminal.ts';
import { fit, oneLine, type Style } from '../text.ts';
import { detailOf, labelOf, type ProgressView, type StepEvent } from './view.ts';

const TICK_MS = 1_000;
/** A step that ends sooner than this gets one line, not two. */
const ANNOUNCE_AFTER_MS = 1_000;
const DETAIL_EVERY_MS = 5_000;
/** Well inside the 15 s that is promised, even on a busy machine. */
const LONGEST_SILENCE_MS = 10_000;
const MOST_LINES_PER_TICK = 10;

interface Running {
  retried?: boolean;
  readonly name: string;
  readonly since: number;
  detail: string;
  said?: { readonly detail: string; readonly at: number };
}

/** Timestamped lines for pipes and logs. `doing` is what a silence outside any step is put down to. */
export function plainView(screen: Screen, style: Style, doing: string): ProgressView {
  const running = new Map<string, Running>();
  const startedAt = Date.now();
  let lastLineAt = startedAt;

  const say = (text: string): void => {
    lastLineAt = Date.now();
    screen.write(`${new Date().toISOString().slice(11, 19)}Z ${text}\n`);
  };

  const tick = (): void => {
    const now = Date.now();
    const silent = now - lastLineAt >= LONGEST_SILENCE_MS;
    const hasNews = ({ since, detail, said }: Running): boolean =>
      said ? detail !== said.detail && now - said.at >= DETAIL_EVERY_MS : now - since >= ANNOUNCE_AFTER_MS;
    const due = [...running.values()].filter((step) => silent || hasNews(step));
    for (const [index, step] of due.entries()) {
      const { name, since, detail, said } = step;
      step.said = { detail, at: now };
      const soFar = said ? ` (${formatDuration(now - since)} so far)` : '';
      if (index < MOST_LINES_PER_TICK) say(`${name}${soFar}${detail && `: ${fit(detail, 400)}`}`);
    }
    if (due.length > MOST_LINES_PER_TICK) say(`and ${plural(due.length - MOST_LINES_PER_TICK, 'more step')} under way`);
    if (silent && due.length === 0) say(`still ${doing} (${formatDuration(now - startedAt)} so far)`);
  };

  const record = (event: StepEvent): void => {
    const name = `${labelOf(event.subject)}: ${oneLine(event.title)}`;
    const step = running.get(event.step) ?? { name, since: Date.now(), detail: '' };
    if (event.type === 'step-started' || 'detail' in event) {
      if ('detail' in event) step.detail = detailOf(event);
      running.set(event.step, step);
      // A retry may succeed before the next tick, and should not go unmentioned.
      if (event.type === 'step-retrying' && !step.retried) say(`${name}: ${fit(step.detail, 400)}`);
      step.retried ||= event.type === 'step-retrying';
      return;
    }
    running.delete(event.step);
    if (event.type === 'step-finished') say(`${name}: done in ${formatDuration(event.durationMs)}`);
    else if (event.type === 'step-failed') say(`${name}: failed after ${formatDuration(event.durationMs)}`);
    else if (step.said) say(`${name}: stopped`);
  };

  let timer: NodeJS.Timeout | undefined = setInterval(tick, TICK_MS).unref();
  return {
    show(event) {
      timer ??= setInterval(tick, TICK_MS).unref();
      if ('step' in event) record(event);
      else say(event.type === 'note' ? oneLine(event.message) : renderFinding(event.finding, style));
    },
    close() {
      clearInterval(timer);
      timer = undefined;
    },
  };
}
