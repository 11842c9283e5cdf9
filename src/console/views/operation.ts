import type { Operation, Proof, Question, StreamItem } from '../../server/api-types.ts';
import { serverNow } from '../api.ts';
import { button, consent, waiting } from '../controls.ts';
import { type Child, fill, h } from '../dom.ts';
import { follow } from '../follow.ts';
import { count, duration, moment, words } from '../format.ts';
import { href, type Page } from '../page.ts';
import { badge, changeTable, findingList, heading, link, muted, problem, prose, section, table } from '../parts.ts';
import { Steps } from '../steps.ts';
import { Timeline } from './timeline.ts';

const TICK_MS = 500;

function questionView(page: Page, { id, kind, cluster }: Operation, question: Question): Child {
  const answer = (approve: boolean) => () =>
    page.api.call('POST /operations/:id/answer', { params: { id }, body: { question: question.id, approve } });
  const agree = button(kind === 'delete' ? 'Delete the cluster' : 'Make these changes', answer(true), 'danger');
  const losesData = kind === 'delete' || question.changes.some(({ disruption }) => disruption === 'data-loss');
  return section(
    question.text,
    changeTable(question.changes),
    page.operates && consent(cluster, losesData, agree, button('Decline', answer(false))),
    h('p', { class: 'muted' }, `With no answer from an operator by ${moment(question.expiresAt)}, it is declined.`),
  );
}

function proofView({ ok, checks }: Proof): Child {
  const passed = checks.filter(({ status }) => status === 'passed').length;
  const rows = checks.map(({ name, status, detail }) => [name, badge(status), prose(detail)]);
  const summary = `${ok ? 'The cluster works' : 'The cluster is not proven'}: ${count(passed, 'check')} passed`;
  return h('details', {}, h('summary', {}, summary), table(['Check', 'Result', 'Detail'], rows));
}

function outcomeView({ failure, result }: Operation): Child {
  if (failure) return findingList(failure.findings);
  const { proof, changes = [], backup } = result ?? {};
  return [
    proof && proofView(proof),
    changes.length > 0 &&
      h('details', {}, h('summary', {}, `${count(changes.length, 'change')} made`), changeTable(changes)),
    backup && h('p', {}, 'Saved as ', h('code', {}, backup), '.'),
  ];
}

function actionsOf(page: Page, { id, kind, cluster, state, endedAt }: Operation): Child {
  if (!endedAt)
    return page.operates && button('Interrupt', () => page.api.call('POST /operations/:id/cancel', { params: { id } }));
  if (kind === 'delete' && state === 'succeeded') return link(href(page), 'All clusters', 'button primary');
  return [
    state === 'failed' && link(href(page, 'clusters', cluster, 'diagnosis'), 'Diagnose', 'button'),
    state !== 'succeeded' &&
      kind === 'apply' &&
      page.operates &&
      link(href(page, 'clusters', cluster, 'edit'), 'Plan again', 'button'),
    link(href(page, 'clusters', cluster), 'Open the cluster', 'button primary'),
  ];
}

export function operationView(page: Page, id: string): Child {
  const [steps, timeline] = [new Steps(), new Timeline()];
  const top = h('div', { class: 'stack' }, waiting('Reading the operation'));
  const [state, elapsed, notes, connection] = [
    h('span', { role: 'status' }),
    muted(),
    h('div', { class: 'stack' }),
    h('div'),
  ];
  const outcome = h('div', { class: 'stack', 'aria-live': 'polite' });
  let operation: Operation | undefined;

  const draw = (): void => {
    if (!operation) return;
    const [start, now] = [
      Date.parse(operation.startedAt),
      operation.endedAt ? Date.parse(operation.endedAt) : serverNow(),
    ];
    if (operation.endedAt) {
      steps.close(now);
      clearInterval(ticker);
    }
    elapsed.textContent = duration(now - start);
    timeline.draw(steps, start, now);
  };
  const show = (now: Operation): void => {
    const about = [state, elapsed, muted(`by ${now.user}`), muted(moment(now.startedAt))];
    fill(top, heading(`${words(now.kind)}: ${now.cluster}`, about, actionsOf(page, now)));
    fill(state, badge(now.state));
    fill(outcome, now.question ? questionView(page, now, now.question) : outcomeView(now));
  };
  const items = (batch: readonly StreamItem[]): void => {
    const before = operation;
    for (const item of batch) {
      if (item.type === 'operation') operation = item.operation;
      else if (item.type === 'note') notes.append(h('p', { class: 'note' }, prose(item.message)));
      else if (item.type === 'finding') notes.append(h('div', {}, findingList([item.finding])));
      else if (item.type === 'bundle-saved')
        notes.append(
          h('p', { class: 'note' }, 'The evidence is kept on the server, in ', h('code', {}, item.path), '.'),
        );
      else steps.add(item);
    }
    if (operation && operation !== before) show(operation);
    if (!before || operation?.endedAt) draw();
  };
  const ticker = setInterval(draw, TICK_MS);
  page.signal.addEventListener('abort', () => clearInterval(ticker));
  const connected = (is: boolean): void => fill(connection, !is && waiting('The connection is lost. Trying again'));
  follow(page, id, { items, connected }).catch((error: unknown) => fill(top, problem(error)));
  return [top, connection, outcome, timeline.element, notes];
}
