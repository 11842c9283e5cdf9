import type { Me } from '../server/api-types.ts';
import { Api, token } from './api.ts';
import { button, choice } from './controls.ts';
import { type Child, fill, h } from './dom.ts';
import { href, type Page } from './page.ts';
import { empty, heading, link, muted, problem, row } from './parts.ts';
import { auditList, operationList } from './views/activity.ts';
import { clusterView } from './views/cluster.ts';
import { clustersView } from './views/clusters.ts';
import { editorView } from './views/editor.ts';
import { operationView } from './views/operation.ts';
import { signInView } from './views/sign-in.ts';

const THEME = 'slipway-theme';
const bar = h('header');
const main = h('main', { class: 'stack', tabindex: '-1' });
let me: Me | undefined;
let current = new AbortController();

function viewOf(page: Page, [area, name, tab]: readonly string[]): Child {
  if (area === undefined) return clustersView(page);
  if (area === 'new') return editorView(page);
  if (area === 'clusters' && name) return tab === 'edit' ? editorView(page, name) : clusterView(page, name, tab);
  if (area === 'operations') return name ? operationView(page, name) : [heading('Operations'), operationList(page)];
  if (area === 'audit') return [heading('Audit log'), auditList(page)];
  return [heading('Not found'), empty('There is no such page.')];
}

function setTheme(theme: string): void {
  localStorage.setItem(THEME, theme);
  document.documentElement.dataset.theme = theme;
}

function drawBar(page?: Page, area?: string): void {
  const themes = choice(
    [
      ['system', 'System theme'],
      ['light', 'Light'],
      ['dark', 'Dark'],
    ],
    localStorage.getItem(THEME) ?? '',
    setTheme,
  );
  themes.ariaLabel = 'Theme';
  const tenants = choice(
    me?.tenants.map(({ name }) => [name, name]) ?? [],
    page?.tenant.name ?? '',
    (name) => (location.hash = `/${encodeURIComponent(name)}`),
  );
  tenants.ariaLabel = 'Tenant';
  const here = area === 'operations' || area === 'audit' ? area : undefined;
  const entry = (text: string, ...parts: string[]): Child =>
    page && h('a', { href: href(page, ...parts), 'aria-current': parts[0] === here && 'page' }, text);
  fill(
    bar,
    h('a', { href: page ? href(page) : '#/', class: 'brand' }, h('img', { src: '/icon.svg', alt: '' }), 'Slipway'),
    page &&
      h(
        'nav',
        { 'aria-label': 'Main' },
        entry('Clusters'),
        entry('Operations', 'operations'),
        page.operates && entry('Audit log', 'audit'),
      ),
    row(
      tenants.length > 1 && tenants,
      themes,
      me && [muted(me.name, page && ` (${page.tenant.role})`), button('Sign out', () => signOut(), 'small')],
    ),
  );
}

function signOut(reason?: string): void {
  token.forget();
  me = undefined;
  void show(reason);
}

/** Takes a token or an error out of the address, so that neither stays in the history. */
function arrive(): string | undefined {
  if (location.hash.startsWith('#/')) return undefined;
  const given = new URLSearchParams(location.hash.slice(1));
  const value = given.get('token');
  history.replaceState(null, '', '#/');
  if (value) {
    token.set(value);
    me = undefined;
  }
  return given.get('error') ?? undefined;
}

async function contentOf(signal: AbortSignal, error: string | undefined): Promise<Child> {
  const general = new Api(signal, signOut);
  if (!token.get()) {
    drawBar();
    return signInView(general, error, () => void show());
  }
  me ??= await general.call('GET /me');
  const [name, ...path] = location.hash.slice(2).split('/').filter(Boolean).map(decodeURIComponent);
  const tenant = me.tenants.find((each) => each.name === (name ?? each.name));
  const page = tenant && {
    api: new Api(signal, signOut, tenant.name),
    general,
    signal,
    tenant,
    operates: tenant.role === 'operator',
  };
  drawBar(page, path[0]);
  if (page) return viewOf(page, path);
  return [
    heading('No access'),
    empty(name ? ['You have no role in this tenant. ', link('#/', 'Go to yours.')] : 'You have no role in any tenant.'),
  ];
}

async function show(error?: string): Promise<void> {
  current.abort();
  const { signal } = (current = new AbortController());
  for (const open of document.querySelectorAll('dialog')) open.close();
  const content = await contentOf(signal, error).catch(problem);
  if (signal.aborted) return;
  fill(main, content);
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
}

document.documentElement.dataset.theme = localStorage.getItem(THEME) ?? 'system';
document.body.append(bar, main);
addEventListener('hashchange', () => void show(arrive()));
void show(arrive());
