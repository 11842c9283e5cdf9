import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { expectOnlyText, MARKUP, picture, press, shows, visit } from '../../bed/browser.ts';
import { consoleWithTenants } from '../../bed/console.ts';

const { signedIn } = await consoleWithTenants();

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
