/** The console makes its elements here and never parses HTML, so text from anywhere stays text. */
export type Child = Node | string | number | false | null | undefined | readonly Child[];
type Attributes = Readonly<Record<string, string | boolean | undefined>>;

function nodesOf(child: Child): (Node | string)[] {
  if (child === false || child === null || child === undefined) return [];
  if (typeof child !== 'object') return [String(child)];
  return child instanceof Node ? [child] : child.flatMap(nodesOf);
}

export function h<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  attributes: Attributes = {},
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined && value !== false) element.setAttribute(name, value === true ? '' : value);
  }
  element.append(...nodesOf(children));
  return element;
}

export function on<E extends HTMLElement>(
  element: E,
  type: keyof HTMLElementEventMap,
  listener: (element: E) => unknown,
): E {
  element.addEventListener(type, (event) => {
    if (type === 'submit') event.preventDefault();
    listener(element);
  });
  return element;
}

const likenessOf = (element: Element): string =>
  [element.tagName, element.getAttribute('href'), element.getAttribute('aria-label'), element.textContent].join();

/** Replaces the content. If the focus was in it, it goes to the control that took that one's place. */
export function fill(parent: Element, ...children: Child[]): void {
  const focused = document.activeElement;
  const wanted = focused && focused !== parent && parent.contains(focused) && likenessOf(focused);
  parent.replaceChildren(...nodesOf(children));
  if (!wanted) return;
  const controls = [...parent.querySelectorAll<HTMLElement>('a, button, summary, [tabindex]')];
  controls.find((control) => likenessOf(control) === wanted)?.focus({ preventScroll: true });
}

let lastId = 0;
export const newId = (): string => `id-${++lastId}`;
