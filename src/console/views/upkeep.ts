import type { Backups, Certificates } from '../../server/api-types.ts';
import { button, loading } from '../controls.ts';
import { type Child, h } from '../dom.ts';
import { count, moment, words } from '../format.ts';
import { operate, type Page } from '../page.ts';
import { badge, empty, findingList, muted, row, table } from '../parts.ts';

export function backupsView(page: Page, cluster: string): Child {
  const cells = ({ file, createdAt, encrypted }: Backups['backups'][number]): Child[] => [
    moment(createdAt),
    h('code', {}, file),
    encrypted ? 'Yes' : 'No',
    page.operates &&
      button('Restore…', () => operate(page, { kind: 'restore', cluster, backup: file }), 'small', `Restore ${file}`),
  ];
  const show = ({ place, schedule, backups, findings }: Backups): Child => [
    row(
      page.operates && button('Back up now', () => operate(page, { kind: 'backup', cluster })),
      muted(
        place ? ['Kept in ', h('code', {}, place), '. '] : 'Kept by this server. ',
        schedule ? ['Schedule: ', h('code', {}, schedule)] : 'No schedule.',
      ),
    ),
    findingList(findings),
    backups.length === 0
      ? empty('There are no backups.')
      : table(['Taken', 'File', 'Encrypted', page.operates ? 'Actions' : ''], backups.map(cells)),
  ];
  return loading(
    page,
    'Listing the backups',
    () => page.api.call('GET /clusters/:cluster/backups', { params: { cluster } }),
    show,
  );
}

export function certificatesView(page: Page, cluster: string): Child {
  const cells = ({
    name,
    machine,
    kind,
    status,
    daysLeft,
    notAfter,
  }: Certificates['certificates'][number]): Child[] => [
    name,
    machine,
    words(kind),
    badge(status),
    daysLeft !== null && daysLeft >= 0 && count(daysLeft, 'day'),
    notAfter && moment(notAfter),
  ];
  const show = ({ certificates, findings }: Certificates): Child => [
    page.operates && row(button('Renew…', () => operate(page, { kind: 'renew-certificates', cluster }))),
    findingList(findings),
    table(
      ['Certificate', 'Machine', 'Kind', 'Status', 'Left', 'Expires'],
      certificates.toSorted((a, b) => (a.daysLeft ?? -1) - (b.daysLeft ?? -1)).map(cells),
    ),
  ];
  return loading(
    page,
    'Reading the certificates',
    () => page.api.call('GET /clusters/:cluster/certificates', { params: { cluster } }),
    show,
  );
}
