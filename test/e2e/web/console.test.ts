import { join } from 'node:path';
import type { Browser, Locator, Page } from 'playwright-core';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { parse } from 'yaml';
import { diagnose } from '../../../src/diagnosis/rules/index.ts';
import { expectOnlyText, launchBrowser, MARKUP, openTab, picture, press, shows, visit } from '../../bed/browser.ts';
import { serveHere, tokenOf, twoTenants } from '../../bed/serve.ts';
import { saved } from '../../fixtures/snapshots/saved.ts';

// The real server, with clusters on record that have no machines. What only machines can say is put into its answers.
let server: Awaited<ReturnType<typeof serveHere>>;
let browser: Browser;

beforeAll(async () => {
  [server, browser] = await Promise.all([
    serveHere(twoTenants({ shop: { providers: ['ssh', 'vsphere', 'cloud-director', 'openstack', 'azure', 'local'] } })),
    launchBrowser(),
  ]);
  await Promise.all([server.seed('shop', 'checkout'), server.seed('shop', 'search'), server.seed('bank', 'ledger')]);
});
afterAll(async () => {
  await browser.close();
  await server.stop();
});

const signedIn = (user = 'shop-operator', options = {}) =>
  openTab(browser, `${server.url}/#token=${tokenOf(user)}`, options);
const go = (page: Page, path: string) => page.goto(`${server.url}/#/${path}`);
const answer = (page: Page, path: string, json: unknown) =>
  page.route(`**/tenants/shop/${path}`, (route) => route.fulfill({ json }));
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

test('the form makes the spec that the file shows, and keeps what it does not touch', async () => {
  const page = await signedIn();
  await visit(page, 'New cluster');
  await page.getByRole('combobox', { name: 'Provider', exact: true }).selectOption('vSphere');
  await picture(page, 'form-vsphere');
  await page.getByRole('combobox', { name: 'Provider', exact: true }).selectOption('Existing hosts');
  await page.getByLabel('Cluster name').fill('orders');
  await page.getByLabel('Key file').fill('key');
  await page
    .getByLabel('Attach files')
    .setInputFiles({ name: 'key', mimeType: 'text/plain', buffer: Buffer.from('k') });
  await page.getByRole('region', { name: 'Control plane' }).getByLabel('Hosts').fill('cp.test');
  const group = page.getByRole('group', { name: 'Group 1' });
  await group.getByLabel('Hosts').fill('a.test\n b.test\n');
  await group.getByText('More settings').click();
  await group.getByLabel('Labels').fill('tier = web');
  await page.getByLabel('Endpoint').fill('soon-gone.test');
  await page.getByLabel('Endpoint').fill('');
  await picture(page, 'form');
  const asFile = async () => {
    await press(page, 'File');
    return parse(await page.getByLabel('Text of the file').inputValue());
  };
  const first = await asFile();
  expect(first.spec).toMatchObject({
    provider: { ssh: { keyFile: 'key' } },
    controlPlane: { hosts: [{ address: 'cp.test' }] },
    workers: [{ name: 'general', hosts: [{ address: 'a.test' }, { address: 'b.test' }], labels: { tier: 'web' } }],
  });
  expect(first.spec.endpoint).toBeUndefined();
  await picture(page, 'file');

  await press(page, 'Form');
  await page.getByLabel('Kubernetes version', { exact: true }).fill('1.30');
  await picture(page, 'form-stored');
  expect(await asFile()).toEqual({
    ...first,
    spec: { ...first.spec, kubernetes: { ...first.spec.kubernetes, version: '1.30' } },
  });

  await press(page, 'Form');
  await press(group, 'Add to Hosts');
  await page.keyboard.type('c.test');
  expect((await asFile()).spec.workers[0].hosts).toMatchObject(
    ['a', 'b', 'c'].map((name) => ({ address: `${name}.test` })),
  );
  expect(await page.getByLabel('Text of the file').inputValue()).toMatch(/^apiVersion:/);
});

test('the whole form opens for each provider, and every control has a label', async () => {
  const page = await signedIn();
  await visit(page, 'New cluster');
  const closed = page.locator('details:not([open])');
  for (const provider of ['Existing hosts', 'vSphere', 'Cloud Director', 'OpenStack', 'Azure', 'Local containers']) {
    await page.getByRole('combobox', { name: 'Provider', exact: true }).selectOption(provider);
    do {
      await closed.evaluateAll((all) =>
        Promise.all(all.map((each: any) => new Promise((done) => ((each.ontoggle = done), (each.open = true))))),
      );
    } while ((await closed.count()) > 0);
    const labels = await page
      .locator('main :is(input, select, textarea)')
      .evaluateAll((all) => all.map((each: any) => each.labels.length));
    expect(labels.length).toBeGreaterThan(100);
    expect(new Set(labels)).toEqual(new Set([1]));
  }
});

test("a file in UTF-16 is read, another tool's is recognised, and an edit takes the plan away", async () => {
  const page = await signedIn();
  await visit(page, 'New cluster');
  await press(page, 'File');
  const text = `metadata: {name: ${JSON.stringify(MARKUP)}}\nspec: {${JSON.stringify('<script>alert(3)</script>')}: 1}`;
  await page
    .getByLabel('Open a file')
    .setInputFiles({ name: 'a.yaml', mimeType: 'text/plain', buffer: Buffer.from(`\ufeff${text}`, 'utf16le') });
  await expect.poll(() => page.getByLabel('Text of the file').inputValue()).toBe(text);
  await press(page, 'Show the plan');
  await shows(page, 'a.yaml, line 2');
  await expectOnlyText(page, '<script>alert(3)</script>');
  await page.getByLabel('Text of the file').press('x');
  expect(await page.getByText('This cannot be applied').count()).toBe(0);

  await page.getByLabel('Open a file').setInputFiles(join(import.meta.dirname, '../../fixtures/eksa/docker.yaml'));
  await expect.poll(() => page.getByLabel('Text of the file').inputValue()).toContain('DockerDatacenterConfig');
  await press(page, 'Form');
  await shows(page, "The form is for Slipway's own specs");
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
