import { fill, h, on } from '../dom.ts';
import { capital, count, duration } from '../format.ts';
import { badge, muted, prose } from '../parts.ts';
import type { Step, Steps } from '../steps.ts';

const titleOf = ({ title, subject }: Step): string =>
  capital(
    ['Machine', 'Cluster'].includes(subject.kind) || title.includes(subject.name)
      ? title
      : `${title} (${subject.name})`,
  );

/** Its elements are kept between drawings, so that it stays open and keeps the focus. */
class Lane {
  readonly element: HTMLDetailsElement;
  readonly #status = h('span', { class: 'status' });
  readonly #track = h('span', { class: 'track', 'aria-hidden': 'true' });
  readonly #list = h('ol', { class: 'steps' });
  readonly #steps: readonly Step[];
  readonly #bars: HTMLElement[] = [];
  #now = 0;

  constructor(name: string, steps: readonly Step[]) {
    this.#steps = steps;
    const summary = h('summary', {}, h('b', {}, name || 'The cluster'), this.#track, this.#status);
    this.element = on(h('details', { class: 'lane' }, summary, this.#list), 'toggle', () => this.#drawList());
  }

  draw(start: number, now: number): void {
    this.#now = now;
    const share = (ms: number): string => `${(100 * ms) / Math.max(now - start, 1)}%`;
    this.#steps.forEach((step, index) => {
      const bar = (this.#bars[index] ??= this.#track.appendChild(h('span', {}, h('span', {}, titleOf(step)))));
      const length = (step.end ?? now) - step.start;
      bar.className = `bar ${step.state}`;
      bar.title = `${titleOf(step)}: ${duration(length)}`;
      Object.assign(bar.style, {
        left: share(step.start - start),
        width: share(length),
        top: `${step.level * 1.5}rem`,
      });
    });
    this.#track.style.height = `${(Math.max(...this.#steps.map(({ level }) => level)) + 1) * 1.5}rem`;
    const [notable] = ['failed', 'running', 'cancelled'].flatMap(
      (wanted) => this.#steps.findLast(({ state }) => state === wanted) ?? [],
    );
    fill(
      this.#status,
      notable
        ? [badge(notable.state), ' ', titleOf(notable), notable.detail && muted(': ', notable.detail)]
        : muted(`${count(this.#steps.length, 'step')} done`),
    );
    this.#drawList();
  }

  #drawList(): void {
    if (!this.element.open) return;
    const item = (step: Step): HTMLElement =>
      h(
        'li',
        {},
        h('span', {}, badge(step.state)),
        h('span', {}, titleOf(step), step.detail && muted(': ', prose(step.detail))),
        muted(duration((step.end ?? this.#now) - step.start)),
      );
    fill(this.#list, this.#steps.map(item));
  }
}

export class Timeline {
  readonly #axis = h('div', { class: 'axis', 'aria-hidden': 'true' });
  readonly element = h('div', { class: 'card timeline', hidden: true }, this.#axis);
  readonly #lanes = new Map<string, Lane>();

  draw({ lanes }: Steps, start: number, now: number): void {
    this.element.hidden = lanes.size === 0;
    fill(
      this.#axis,
      [0, 0.25, 0.5, 0.75, 1].map((part) => h('span', {}, part === 0 ? '0' : duration(part * (now - start)))),
    );
    for (const [name, steps] of lanes) {
      const lane = this.#lanes.get(name) ?? this.#insert(name, new Lane(name, steps));
      lane.draw(start, now);
    }
  }

  #insert(name: string, lane: Lane): Lane {
    const names = [...this.#lanes.set(name, lane).keys()].toSorted(new Intl.Collator('en', { numeric: true }).compare);
    const next = names[names.indexOf(name) + 1];
    this.element.insertBefore(lane.element, next === undefined ? null : (this.#lanes.get(next)?.element ?? null));
    return lane;
  }
}
