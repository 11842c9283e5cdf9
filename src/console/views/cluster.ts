import type { ClusterDetail, ClusterStatus, MachineStatus } from '../../server/api-types.ts';
import { button, checkbox, dialog, loading } from '../controls.ts';
import { type Child, h } from '../dom.ts';
import { count, providerTitle, words } from '../format.ts';
import { href, operate, type Page } from '../page.ts';
import { badge, empty, findingList, heading, link, muted, row, section, table } from '../parts.ts';
import { operationList } from './activity.ts';
import { recordedState } from './clusters.ts';
import { diagnosisView } from './diagnosis.ts';
import { backupsView, certificatesView } from './upkeep.ts';

const RECORD_MS = 5000;
const STATUS_MS = 20_000;

function overview(page: Page, cluster: string): Child {
  const act = (kind: 'reboot' | 'replace', machine: string): Child =>
    button(
      `${words(kind)}…`,
      () => operate(page, { kind, cluster, machines: [machine] }),
      'small',
      `${words(kind)} ${machine}`,
    );
  const cells = ({ name, state, role, group, address, version }: MachineStatus): Child[] => [
    h('b', {}, name),
    badge(state),
    role === 'worker' ? `Worker (${group})` : words(role),
    address,
    version,
    page.operates && row(act('reboot', name), act('replace', name)),
  ];
  const show = ({ healthy, machines, findings }: ClusterStatus): Child => [
    row(
      badge(healthy ? 'healthy' : 'unhealthy'),
      `${machines.filter(({ state }) => state === 'ready').length} of ${count(machines.length, 'machine')} ready.`,
      !healthy && link(href(page, 'clusters', cluster, 'diagnosis'), 'Find the cause'),
    ),
    findingList(findings),
    section(
      'Machines',
      table(['Name', 'State', 'Role', 'Address', 'Kubelet', page.operates ? 'Actions' : ''], machines.map(cells)),
    ),
  ];
  return loading(
    page,
    'Looking at the cluster',
    () => page.api.call('GET /clusters/:cluster/status', { params: { cluster } }),
    show,
    STATUS_MS,
  );
}

async function remove(page: Page, { name: cluster, deletionProtection }: ClusterDetail): Promise<void> {
  const options = { abandonUnreachable: false, ignoreProtection: false };
  const content = [
    h('p', {}, 'You will see what would be removed, and confirm it, before anything is.'),
    checkbox('Leave behind the machines that cannot be reached', (is) => (options.abandonUnreachable = is)),
    deletionProtection &&
      checkbox('Delete it in spite of its deletion protection', (is) => (options.ignoreProtection = is)),
  ];
  if (await dialog(`Delete "${cluster}"?`, content, 'Continue'))
    await operate(page, { kind: 'delete', cluster, ...options });
}

function actionsOf(page: Page, detail: ClusterDetail): Child {
  const { name: cluster, phase } = detail;
  const stop = async (): Promise<void> => {
    const text = h('p', {}, 'Its machines stop, and all that runs on them, until you start it again.');
    if (await dialog(`Stop "${cluster}"?`, text, 'Stop')) await operate(page, { kind: 'stop', cluster });
  };
  return [
    link(
      href(page, 'clusters', cluster, 'edit'),
      phase === 'creating' && !detail.operation ? 'Edit or resume' : 'Edit',
      'button primary',
    ),
    button('Kubeconfig', () => page.api.download('kubeconfig', cluster), 'download', 'Download the kubeconfig'),
    button('Support bundle', () => page.api.download('bundle', cluster), 'download', 'Download a support bundle'),
    phase === 'created' && [button('Verify', () => operate(page, { kind: 'verify', cluster })), button('Stop…', stop)],
    phase === 'stopped' && button('Start', () => operate(page, { kind: 'start', cluster })),
    button('Delete…', () => remove(page, detail), 'risky'),
  ];
}

const TABS = new Map([
  ['overview', overview],
  ['diagnosis', diagnosisView],
  ['backups', backupsView],
  ['certificates', certificatesView],
  ['operations', operationList],
]);

export function clusterView(page: Page, cluster: string, tab: string = 'overview'): Child {
  const tabs = [...TABS.keys()].map((name) =>
    h('a', { href: href(page, 'clusters', cluster, name), 'aria-current': name === tab && 'page' }, words(name)),
  );
  // The tab is made once, and only if the cluster exists.
  let content: Child;
  const show = (detail: ClusterDetail): Child => {
    const facts = [providerTitle(detail.provider), `Kubernetes ${detail.version}`, count(detail.machines, 'machine')];
    content ??= TABS.get(tab)?.(page, cluster) ?? empty('There is no such page.');
    return [
      heading(
        cluster,
        [recordedState(page, detail), muted(facts.join(' · '))],
        page.operates && actionsOf(page, detail),
      ),
      h('nav', { class: 'tabs', 'aria-label': 'Cluster' }, tabs),
      content,
    ];
  };
  return loading(
    page,
    'Reading the cluster',
    () => page.api.call('GET /clusters/:cluster', { params: { cluster } }),
    show,
    RECORD_MS,
  );
}
