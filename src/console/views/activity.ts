import type { AuditEntry, Operation } from '../../server/api-types.ts';
import { loading } from '../controls.ts';
import type { Child } from '../dom.ts';
import { duration, moment, words } from '../format.ts';
import { href, type Page } from '../page.ts';
import { badge, empty, link, table } from '../parts.ts';

export function operationList(page: Page, cluster?: string): Child {
  const cells = ({ id, kind, cluster: name, state, user, startedAt, endedAt }: Operation): Child[] => [
    link(href(page, 'operations', id), words(kind)),
    name,
    badge(state),
    user,
    moment(startedAt),
    endedAt && duration(Date.parse(endedAt) - Date.parse(startedAt)),
  ];
  return loading(
    page,
    'Reading the operations',
    () => page.api.call('GET /operations', { query: cluster === undefined ? undefined : { cluster } }),
    ({ operations }) =>
      operations.length === 0
        ? empty('No operation has been started through this server.')
        : table(['Operation', 'Cluster', 'State', 'By', 'Started', 'Took'], operations.map(cells)),
    5000,
  );
}

export function auditList(page: Page): Child {
  const cells = ({ time, user, address, action, detail, cluster, operation, outcome }: AuditEntry): Child[] => {
    const text = words(action) + (detail ? `: ${detail}` : '');
    const what = operation ? link(href(page, 'operations', operation), text) : text;
    return [moment(time), user, address, what, cluster, typeof outcome === 'number' ? outcome : badge(outcome)];
  };
  return loading(
    page,
    'Reading the log',
    () => page.api.call('GET /audit'),
    ({ entries }) =>
      entries.length === 0
        ? empty('The log is empty.')
        : table(['Time', 'User', 'From', 'Action', 'Cluster', 'Outcome'], entries.map(cells)),
  );
}
