import type { Locator } from 'playwright-core';
import { expect, test } from 'vitest';
import { diagnose } from '../../../src/diagnosis/rules/index.ts';
import { expectOnlyText, MARKUP, openTab, picture, press, shows, visit } from '../../bed/browser.ts';
import { consoleWithTenants } from '../../bed/console.ts';
import { tokenOf } from '../../bed/serve.ts';
import { saved } from '../../fixtures/snapshots/saved.ts';

const { server, browser, signedIn, go, answer } = await consoleWithTenants();

const stream = (items: object[], first = 1) =>
  items.map((item, index) => `id: ${first + index}\ndata: ${JSON.stringify(item)}\n\n`).join('');

test('a token is asked for, refused if wrong, kept out of the address, and forgotten', async () => {
  const page = await openTab(browser, `${server.url}/#error=${encodeURIComponent(MARKUP)}`);
  await expectOnlyText(page);
  await page.getByLabel('Token').fill('not-the-token');
  await press(page, 'Sign in');
  await shows(page.getByRole('alert'), /token/);
  await picture(page, 'sign-in');
  await page.goto(`${server.url}/#token=${tokenOf('shop-viewer')}`);
  await shows(page, 'checkout');
  expect(page.url()).toBe(`${server.url}/#/`);
  await press(page, 'Sign out');
  await page.reload();
  await page.getByLabel('Token').waitFor();
});

test('a viewer is offered no change, and sees no other tenant', async () => {
  const page = await signedIn('shop-viewer');
  await visit(page, 'checkout');
  await shows(page, 'Certificates');
  expect(await page.getByRole('button').allInnerTexts()).toEqual(['Sign out']);
  await go(page, 'shop/new');
  await shows(page, 'Only an operator');
  await go(page, 'bank');
  await shows(page, 'You have no role in this tenant.');
  await go(page, 'shop/clusters/ledger');
  await shows(page.getByRole('alert'), 'ledger');
  expect(await page.getByRole('heading').count()).toBe(0);
});

test('the chain from cause to symptom is drawn from left to right, in either theme', async () => {
  const diagnosis = diagnose(saved('calico-node-chain'));
  const page = await signedIn('shop-operator', { colorScheme: 'dark' });
  await answer(page, 'clusters/checkout/diagnosis?*', diagnosis);
  await go(page, 'shop/clusters/checkout/diagnosis');
  const chain = page.getByRole('list', { name: 'From cause to symptom' }).first();
  await chain.waitFor();
  const { code, effects } = diagnosis.causes[0]!;
  const links = await chain.getByRole('listitem').all();
  expect(effects.length).toBeGreaterThan(1);
  expect(await Promise.all(links.map(async (link) => (await link.innerText()).toLowerCase()))).toEqual(
    [code, ...effects].map((text) => expect.stringContaining(text.toLowerCase())),
  );
  const lefts = await Promise.all(links.map(async (link) => (await link.boundingBox())!.x));
  expect(lefts).toEqual([...new Set(lefts)].toSorted((a, b) => a - b));

  const brightness = async () =>
    Number(/\d+/.exec(await page.evaluate('getComputedStyle(document.body).backgroundColor'))![0]);
  expect(await brightness()).toBeLessThan(64);
  await picture(page, 'chain-dark');
  await page.getByLabel('Theme').selectOption('Light');
  await page.reload();
  await chain.waitFor();
  expect(await brightness()).toBeGreaterThan(192);
  await picture(page, 'chain-light');
  await page.setViewportSize({ width: 400, height: 800 });
  expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(400);
  await picture(page, 'chain-narrow');
});

const subject = { kind: 'Machine', name: MARKUP };
const evidence = [{ source: MARKUP, text: MARKUP }];
const finding = { code: MARKUP, severity: 'error', subject, message: MARKUP, fix: `\`${MARKUP}\``, evidence };
const time = new Date().toISOString();
const running = {
  id: 'x',
  kind: 'apply',
  cluster: MARKUP,
  user: MARKUP,
  state: 'running',
  startedAt: time,
  endedAt: null,
};

test('markup stays text on every page', async () => {
  const page = await signedIn();
  const machine = { name: MARKUP, role: 'worker', group: MARKUP, address: MARKUP, state: 'ready', version: MARKUP };
  const cause = {
    code: MARKUP,
    summary: MARKUP,
    subject,
    confidence: 'high',
    evidence,
    fix: MARKUP,
    effects: [MARKUP],
  };
  const certificate = {
    machine: MARKUP,
    name: MARKUP,
    kind: 'certificate',
    status: 'valid',
    daysLeft: 3,
    notAfter: time,
  };
  const pages: [path: string, route: string, json: object][] = [
    [
      '',
      'clusters',
      { clusters: [{ name: MARKUP, provider: MARKUP, version: MARKUP, machines: 1, phase: 'stopped' }] },
    ],
    ['clusters/search', 'clusters/search/status', { healthy: false, machines: [machine], findings: [finding] }],
    ['clusters/search/diagnosis', 'clusters/search/diagnosis?*', { causes: [cause], unchecked: [MARKUP] }],
    [
      'clusters/search/backups',
      'clusters/search/backups',
      { place: MARKUP, backups: [{ file: MARKUP, createdAt: time }], findings: [] },
    ],
    ['clusters/search/certificates', 'clusters/search/certificates', { certificates: [certificate], findings: [] }],
    ['operations', 'operations', { operations: [running] }],
    ['audit', 'audit', { entries: [{ time, user: MARKUP, action: 'plan', detail: MARKUP, outcome: 200 }] }],
  ];
  for (const [path, route, json] of pages) {
    await go(page, 'shop/nowhere');
    await shows(page, 'There is no such page.');
    await answer(page, route, json);
    await go(page, `shop/${path}`);
    await expectOnlyText(page);
  }
});

test('a timeline has a lane for each machine, shows markup as text, and carries on after a lost connection', async () => {
  const page = await signedIn();
  const now = Date.parse(time);
  const step = (type: string, name: string, more = {}) => ({
    type,
    time: now,
    step: name,
    title: MARKUP,
    subject: { kind: 'Machine', name },
    ...more,
  });
  const before = [
    { type: 'operation', time: now, operation: running },
    ...['w-10', 'w-2', MARKUP].map((name) => step('step-started', name)),
    step('step-progress', 'w-2', { detail: MARKUP }),
    { type: 'note', time: now, message: MARKUP },
  ];
  const failed = { ...running, state: 'failed', endedAt: time, failure: { error: finding, findings: [finding] } };
  const after = [
    step('step-finished', 'w-10'),
    step('step-failed', MARKUP, { finding }),
    { type: 'operation', time: now, operation: failed },
  ];
  let reachable = false;
  await page.route('**/operations/x', (route) => route.abort());
  await page.route('**/operations/x/events', (route) => {
    const last = Number(route.request().headers()['last-event-id']);
    if (last > 0 && !reachable) return route.abort();
    return route.fulfill({
      contentType: 'text/event-stream',
      body: stream([...before, ...(reachable ? after : [])].slice(last), last + 1),
    });
  });
  await go(page, 'shop/operations/x');
  await shows(page, 'The connection is lost');
  reachable = true;
  await shows(page.getByRole('status'), 'Failed');
  expect(await page.locator('.lane summary > b').allInnerTexts()).toEqual([MARKUP, 'w-2', 'w-10']);
  expect(await page.locator('.bar').evaluateAll((all) => all.map((bar) => bar.className))).toEqual([
    'bar failed',
    'bar cancelled',
    'bar finished',
  ]);
  expect(await page.locator('.note').count()).toBe(1);
  await expectOnlyText(page);
});

test('a deletion is declined and then made, with the keyboard alone', async () => {
  const page = await signedIn('bank-operator');
  const reach = async (target: Locator) => {
    await target.waitFor();
    for (let tabs = 0; !(await target.evaluate((element) => element.matches(':focus'))); tabs++) {
      expect(tabs).toBeLessThan(40);
      await page.keyboard.press('Tab');
    }
  };
  const use = async (role: 'link' | 'button' | 'checkbox', name: string) => {
    await reach(page.getByRole(role, { name }));
    await page.keyboard.press(role === 'checkbox' ? 'Space' : 'Enter');
  };
  const ask = async () => {
    await use('button', 'Delete…');
    await use('checkbox', 'Leave behind');
    await use('button', 'Continue');
  };
  const names = async () =>
    (await server.as('bank-viewer').get('/clusters')).json.clusters.map(({ name }: any) => name);
  await use('link', 'ledger');
  await ask();
  await use('button', 'Decline');
  await use('link', 'Open the cluster');
  expect(await names()).toEqual(['ledger']);

  await ask();
  await reach(page.getByLabel("Type the cluster's name"));
  await page.keyboard.type('ledge');
  expect(await page.getByRole('button', { name: 'Delete the cluster' }).isDisabled()).toBe(true);
  await page.keyboard.type('r');
  await picture(page, 'question');
  await use('button', 'Delete the cluster');
  await use('link', 'All clusters');
  await shows(page, 'There are no clusters yet.');
  expect(await names()).toEqual([]);
});
