import { isPassing } from './api.ts';
import { type Child, fill, h, newId, on } from './dom.ts';
import { type Page, pause } from './page.ts';
import { problem, prose, row } from './parts.ts';

export const waiting = (text: string): HTMLElement => h('p', { class: 'waiting', role: 'status' }, text);

/** Resolves to whether the user agreed. With no `agree`, it only informs. */
export function dialog(title: string, content: Child, agree?: string): Promise<boolean> {
  const id = newId();
  const buttons = row(
    h('button', { value: '', autofocus: true }, agree ? 'Cancel' : 'Close'),
    agree && h('button', { value: 'yes', class: 'danger' }, agree),
  );
  const box = h(
    'dialog',
    { 'aria-labelledby': id },
    h('h2', { id }, title),
    content,
    h('form', { method: 'dialog' }, buttons),
  );
  document.body.append(box);
  box.showModal();
  return new Promise((resolve) =>
    on(box, 'close', () => {
      box.remove();
      resolve(box.returnValue === 'yes');
    }),
  );
}

/** While its action runs it takes no second press, but keeps the focus. A failure is shown. */
export function button(text: string, action: () => unknown, look?: string, label?: string): HTMLButtonElement {
  return on(h('button', { type: 'button', class: look, 'aria-label': label }, text), 'click', async (element) => {
    if (element.ariaBusy) return;
    element.ariaBusy = 'true';
    const { hash } = location;
    try {
      await action();
    } catch (error) {
      if (location.hash === hash) void dialog('That did not work', problem(error));
    } finally {
      element.ariaBusy = null;
    }
  });
}

export function labelled(text: string, control: HTMLElement, help?: string): HTMLElement {
  const id = (control.id = newId());
  if (help) control.setAttribute('aria-describedby', `${id}-help`);
  return h(
    'div',
    { class: 'field' },
    h('label', { for: id }, text),
    control,
    help && h('small', { id: `${id}-help` }, prose(help)),
  );
}

/** The button that agrees to changes. If they destroy data, the cluster's name has to be typed first. */
export function consent(cluster: string, losesData: boolean, agree: HTMLButtonElement, ...others: Child[]): Child {
  agree.disabled = losesData;
  const name = on(
    h('input', { autocomplete: 'off' }),
    'input',
    ({ value }) => (agree.disabled = value.trim() !== cluster),
  );
  return [losesData && labelled("Type the cluster's name to confirm", name), row(agree, others)];
}

export function checkbox(text: string, change: (checked: boolean) => void): HTMLElement {
  return h(
    'label',
    { class: 'check' },
    on(h('input', { type: 'checkbox' }), 'change', ({ checked }) => change(checked)),
    text,
  );
}

export function choice(
  options: readonly (readonly [value: string, text: string])[],
  chosen: string,
  change: (value: string) => void,
): HTMLSelectElement {
  const select = h(
    'select',
    {},
    options.map(([value, text]) => h('option', { value, selected: value === chosen }, text)),
  );
  return on(select, 'change', ({ value }) => change(value));
}

/** Shows what `load` gives. With `everyMs` it asks again, and draws again if the answer has changed. */
export function loading<T>(
  { signal }: Page,
  text: string,
  load: () => Promise<T>,
  show: (answer: T) => Child,
  everyMs?: number,
): HTMLElement {
  const place = h('div', { class: 'stack' }, waiting(text));
  void (async () => {
    let shown: string | undefined;
    while (!signal.aborted) {
      try {
        const answer = await load();
        const json = JSON.stringify(answer);
        if (json !== shown && !signal.aborted) fill(place, show(answer));
        shown = json;
      } catch (error) {
        if (shown !== String(error)) fill(place, problem(error));
        shown = String(error);
        if (!isPassing(error)) return;
      }
      if (everyMs === undefined) return;
      await pause(everyMs, signal);
    }
  })();
  return place;
}
