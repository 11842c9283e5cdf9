import { readFileSync } from 'node:fs';
import type { Page } from 'playwright-core';
import { expect, onTestFinished, test } from 'vitest';
import { expectOnlyText, launchBrowser, openTab, picture, press, shows, visit } from '../../bed/browser.ts';
import { measured, TestCluster } from '../../bed/cluster.ts';
import { podman } from '../../bed/seal.ts';
import { serveProgram } from '../../bed/serve.ts';

const cluster = new TestCluster('web');
const { name, cli } = cluster;
const machine = cluster.machine('cp-1');
/** The API server does not find this file, and says so in its log. */
const POLICY = '/<script>alert(1)</script>';

async function expectSuccess(page: Page): Promise<void> {
  const state = page.getByRole('status').filter({ hasText: /^(Succeeded|Failed|Cancelled|Interrupted)$/ });
  expect(await state.innerText({ timeout: 300_000 })).toBe('Succeeded');
}

async function download(page: Page, button: string): Promise<string> {
  const [file] = await Promise.all([page.waitForEvent('download'), press(page, button)]);
  const path = `${cli.directory}/${file.suggestedFilename()}`;
  await file.saveAs(path);
  return path;
}

async function breakApiServer(): Promise<void> {
  const ids = `ctr -n k8s.io containers list -q 'labels."io.kubernetes.container.name"==kube-apiserver'`;
  // Open watches would keep the old server through its whole grace period.
  await cluster.on(
    'cp-1',
    `file=/etc/kubernetes/manifests/kube-apiserver.yaml old=$(${ids})
    sed -e '/--audit-policy-file=/d' -e 's#^\\( *- \\)kube-apiserver$#&\\n\\1--audit-policy-file=${POLICY}#' $file >/var/tmp/edited
    cat /var/tmp/edited >$file
    for id in $old; do ctr -n k8s.io tasks kill -s KILL $id || true; done`,
  );
  const signs = `grep -rqF '${POLICY}: no such' /var/log/pods &&
    journalctl -u kubelet | grep -q 'CrashLoopBackOff.*container=kube-apiserver ' && echo looping || true`;
  await expect.poll(() => cluster.on('cp-1', signs), { timeout: 120_000, interval: 500 }).toBe('looping');
}

test('in a browser, a real cluster is created, watched, broken, diagnosed and deleted', async () => {
  const [server, browser] = await Promise.all([serveProgram(cli), launchBrowser()]);
  onTestFinished(async () => {
    await browser.close();
    await server.stop();
    await cli.run('delete', name, '--yes', '--ignore-protection');
    await cluster.dispose();
  });
  const page = await openTab(browser, `${server.url}/#token=${server.token}`);
  const containers = () => podman('ps', '--all', '--format={{.Names}}', `--filter=name=${name}`);

  await visit(page, 'New cluster');
  await page.getByLabel('Cluster name').fill(name);
  await page.getByLabel('Kubernetes version', { exact: true }).fill('1.34.3');
  await press(page, 'Remove Group 1');
  await page.getByText('all other settings').click();
  await page.getByText('Release', { exact: true }).click();
  await page.getByLabel('Source').selectOption('packages');
  await press(page, 'Show the plan');
  await shows(page.getByRole('region', { name: `The plan for ${name}` }), `Machine ${machine}`);
  expect(containers()).toBe('');
  await picture(page, 'plan');

  const started = performance.now();
  await press(page, 'Create the cluster');
  const lane = page.locator('.lane', { has: page.getByText(machine, { exact: true }) });
  await shows(lane, /^Running$/);
  await lane.locator('summary').click();
  await shows(lane, /^Finished$/);
  await picture(page, 'creating');
  await expectSuccess(page);
  measured('a creation in the console', (performance.now() - started) / 1000);
  await shows(page, 'The cluster works');
  await picture(page, 'created');

  await visit(page, 'Open the cluster');
  await shows(page, /^Healthy$/);
  await shows(page, '1 of 1 machine ready');
  await picture(page, 'overview');
  const kubeconfig = await download(page, 'Download the kubeconfig');
  expect(await cluster.kubectl(['--kubeconfig', kubeconfig, 'get', 'nodes', '-o=name'])).toBe(`node/${machine}`);
  expect(readFileSync(kubeconfig, 'utf8')).toContain('client-key-data');
  await visit(page, 'Certificates');
  await shows(page.getByRole('row').filter({ hasText: machine }), /^Valid$/);
  await picture(page, 'certificates');
  await visit(page, 'Backups');
  await press(page, 'Back up now');
  await expectSuccess(page);
  const backup = await page.locator('p', { hasText: 'Saved as' }).locator('code').innerText();
  await page.goBack();
  await page.getByRole('button', { name: `Restore ${backup}` }).waitFor();
  await picture(page, 'backups');

  await visit(page, 'Edit');
  await press(page, 'Show the plan');
  await shows(page, 'The cluster already matches this spec.');
  await page.getByText('all other settings').click();
  await page.getByLabel('Deletion protection').selectOption('Yes');
  await press(page, 'Show the plan');
  await page.getByRole('button', { name: /^Apply / }).click();
  await expectSuccess(page);
  expect((await cli.run('delete', name, '--yes')).stderr).toMatch(/protect/i);

  await breakApiServer();
  await visit(page, 'Clusters');
  await shows(page.getByRole('row').filter({ hasText: name }), /^Unhealthy$/);
  await picture(page, 'clusters');
  await visit(page, name);
  await visit(page, 'Diagnosis');
  const chain = page.getByRole('list', { name: 'From cause to symptom' }).first();
  await chain.waitFor();
  await picture(page, 'diagnosis');
  const links = await chain.getByRole('listitem').allTextContents();
  expect(links[0]).toContain(`Root causeMachine ${machine}COMPONENT_CRASHING`);
  expect(links.at(-1)).toMatch(/^Symptom.*API/);
  await expectOnlyText(page, `${POLICY}: no such file`);
  const bundle = await download(page, 'Download a support bundle');
  const [cause] = (await cli.run('doctor', '--from', bundle, '-o', 'json')).json.causes;
  expect(cause.code).toBe('COMPONENT_CRASHING');

  await press(page, 'Delete…');
  await page.getByLabel('in spite of its deletion protection').check();
  await press(page.getByRole('dialog'), 'Continue');
  await page.getByLabel("Type the cluster's name to confirm").fill(name);
  expect(containers()).toContain(machine);
  await picture(page, 'delete');
  await press(page, 'Delete the cluster');
  await expectSuccess(page);
  await visit(page, 'All clusters');
  await shows(page, 'There are no clusters yet.');
  expect(containers()).toBe('');
});
