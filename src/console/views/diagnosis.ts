import type { Cause, Diagnosis } from '../../server/api-types.ts';
import { button, loading } from '../controls.ts';
import { type Child, fill, h } from '../dom.ts';
import { count, subjectText } from '../format.ts';
import type { Page } from '../page.ts';
import { badge, empty, evidenceList, muted, prose, row } from '../parts.ts';

const CONFIDENCE = {
  high: 'Seen directly',
  medium: 'The best reading of the evidence',
  low: 'Only the deepest thing found failing',
};

/** A list, which the style sheet draws as boxes and arrows. */
function chain({ subject, code, effects }: Cause): HTMLElement {
  const node = (role: string, ...content: Child[]): HTMLElement =>
    h('li', { class: role.toLowerCase().replace(' ', '-') }, h('div', {}, h('small', {}, role), content));
  return h(
    'ol',
    { class: 'chain', 'aria-label': 'From cause to symptom' },
    node('Root cause', h('b', {}, subjectText(subject)), h('code', {}, code)),
    effects.map((effect, index) =>
      node(index === effects.length - 1 ? 'Symptom' : 'Effect', h('span', {}, prose(effect))),
    ),
  );
}

const causeView = (cause: Cause): HTMLElement =>
  h(
    'article',
    { class: 'card cause' },
    h('h2', {}, prose(cause.summary)),
    muted(CONFIDENCE[cause.confidence]),
    chain(cause),
    h('h3', {}, 'Fix'),
    h('p', {}, prose(cause.fix)),
    cause.evidence.length > 0 && [h('h3', {}, 'Evidence'), evidenceList(cause.evidence)],
  );

const report = ({ healthy, causes, unchecked }: Diagnosis): Child => [
  causes.length === 0 && empty(badge(healthy ? 'healthy' : 'unknown'), ' No cause of trouble was found.'),
  causes.map(causeView),
  unchecked.length > 0 &&
    h(
      'details',
      { open: causes.length === 0 },
      h('summary', {}, `${count(unchecked.length, 'thing')} could not be checked`),
      h(
        'ul',
        {},
        unchecked.map((text) => h('li', {}, prose(text))),
      ),
    ),
];

export function diagnosisView(page: Page, cluster: string): Child {
  const place = h('div');
  const examine = (probe: boolean): Promise<unknown> => {
    const answer = page.api.call('GET /clusters/:cluster/diagnosis', {
      params: { cluster },
      query: { probe: String(probe) },
    });
    fill(
      place,
      loading(page, 'Examining the machines and the cluster', () => answer, report),
    );
    return answer.catch(() => undefined);
  };
  void examine(false);
  const probing = page.operates && [
    button('Examine with probes', () => examine(true)),
    muted('Probes send traffic and start short-lived pods.'),
  ];
  return [
    row(
      button('Examine again', () => examine(false)),
      probing,
    ),
    place,
  ];
}
