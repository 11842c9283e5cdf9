import type { Page } from 'playwright-core';
import { afterAll, beforeAll } from 'vitest';
import { launchBrowser, openTab } from './browser.ts';
import { serveHere, tokenOf, twoTenants } from './serve.ts';

/** The real server and a browser, for the length of a test file. The clusters on record have no machines. */
export async function consoleWithTenants() {
  const providers = ['ssh', 'vsphere', 'cloud-director', 'openstack', 'azure', 'local'];
  const [server, browser] = await Promise.all([serveHere(twoTenants({ shop: { providers } })), launchBrowser()]);
  beforeAll(() =>
    Promise.all([server.seed('shop', 'checkout'), server.seed('shop', 'search'), server.seed('bank', 'ledger')]),
  );
  afterAll(async () => {
    await browser.close();
    await server.stop();
  });

  const signedIn = (user = 'shop-operator', options = {}) =>
    openTab(browser, `${server.url}/#token=${tokenOf(user)}`, options);
  const go = (page: Page, path: string) => page.goto(`${server.url}/#/${path}`);
  /** What only machines can say is put into the server's answers. */
  const answer = (page: Page, path: string, json: unknown) =>
    page.route(`**/tenants/shop/${path}`, (route) => route.fulfill({ json }));
  return { server, browser, signedIn, go, answer };
}
