import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { stringify } from 'yaml';
import { serverCertificate, startBacking } from '../../bed/backed/index.ts';
import { Cli } from '../../bed/cli.ts';
import { startCloudDirector } from '../../bed/cloud-director/index.ts';
import { inventoryOf, TKG_TEMPLATE, vmsOf } from '../../bed/cloud-director/site.ts';
import { assertSealed } from '../../bed/seal.ts';
import { Client, serveProgram, tokenOf, twoTenants } from '../../bed/serve.ts';

function setUp() {
  assertSealed();
  const cli = new Cli();
  onTestFinished(() => rmSync(cli.directory, { recursive: true, force: true }));
  return {
    cli,
    put(name: string, text: string): string {
      writeFileSync(join(cli.directory, name), text);
      return join(cli.directory, name);
    },
    async serve(...args: string[]) {
      const server = await serveProgram(cli, ...args);
      onTestFinished(async () => void (await server.stop()));
      return server;
    },
  };
}

test('by default it is on loopback with a new token, and beyond loopback it wants TLS', async () => {
  const { cli, put, serve } = setUp();
  const plain = await serve();
  expect(plain.url).toMatch(/^http:\/\/127\.0\.0\.1:/);
  expect((await new Client(plain.url).get('/me')).status).toBe(401);
  expect((await new Client(plain.url, plain.token).get('/me')).json.tenants).toMatchObject([
    { name: 'default', role: 'operator' },
  ]);
  const refusal = async (...args: string[]) => (await cli.run('serve', '-o', 'json', ...args)).json.error.code;
  expect(await refusal('--port', new URL(plain.url).port)).toBe('LISTEN_FAILED');
  expect(await refusal('--host', '0.0.0.0')).toBe('TLS_REQUIRED');
  expect((await plain.stop()).code).toBe(0);

  const { cert, key, ca } = serverCertificate();
  const certificate = ['--tls-cert', put('cert.pem', cert), '--tls-key'];
  expect(await refusal(...certificate, put('other.pem', serverCertificate().key))).toBe('TLS_INVALID');
  const secure = await serve(...certificate, put('key.pem', key));
  expect(secure.url).toMatch(/^https:/);
  expect((await new Client(secure.url, secure.token, { ca }).get('/me')).status).toBe(200);
  expect((await new Client(secure.url, plain.token, { ca }).get('/me')).status).toBe(401);
});

test("every tool's file is read", async () => {
  const { serve } = setUp();
  const { url, token } = await serve('--trusted');
  const api = new Client(url, token, { tenant: 'default' });
  for (const [folder, main, format, options] of [
    ['eksa-vsphere', 'cluster.yaml', 'eksa', {}],
    ['eksa-bare-metal', 'cluster.yaml', 'eksa', { hardwareCsv: 'hardware.csv' }],
    ['capi-azure', 'vmss.yaml', 'capi', {}],
    ['cse-tkgm', 'cluster.yaml', 'cse', {}],
    [
      'kubeone-openstack',
      'control-plane.yaml',
      'kubeone',
      { terraform: 'cluster1.infra.json', credentials: 'credentials-cluster1.yaml' },
    ],
  ] as const) {
    const path = join('test/fixtures/reports', folder);
    const files = Object.fromEntries(readdirSync(path).map((name) => [name, readFileSync(join(path, name), 'utf8')]));
    const { json } = await api.post('/validations', { text: files[main], fileName: main, files, options });
    expect(json, JSON.stringify(json.findings)).toMatchObject({ ok: true, format });
  }
});

test("CSE's JSON is planned and begun with its tenant's login alone, resumed after a kill, and deleted after a question", async () => {
  const { cli, put, serve } = setUp();
  // Its VMs never come up, so a creation goes on until it is stopped.
  const backing = await startBacking('none');
  const fake = await startCloudDirector(backing);
  onTestFinished(async () => {
    await fake.stop();
    await backing.stop();
  });
  const before = inventoryOf(fake.site);
  Object.assign(cli.env, fake.env, { NODE_EXTRA_CA_CERTS: put('ca.pem', fake.ca) });
  const variables = { VCD_USER: fake.env.VCD_USER, VCD_PASSWORD: { env: 'VCD_PASSWORD' } };
  const config = put('server.yaml', stringify(twoTenants({ shop: { variables }, limits: { operations: 1 } })));
  let server = await serve('--config', config);
  const as = (tenant: string, role = 'operator') => new Client(server.url, tokenOf(`${tenant}-${role}`), { tenant });
  const text = JSON.stringify({
    apiVersion: 'cse.vmware.com/v2.1',
    kind: 'TKGm',
    metadata: { name: 'till', site: new URL(fake.url).host, orgName: 'acme', virtualDataCenterName: 'acme-vdc' },
    spec: {
      distribution: { templateName: TKG_TEMPLATE, templateRevision: 1 },
      settings: { ovdcNetwork: 'routed-1', sshKey: null, rollbackOnFailure: false },
      topology: { controlPlane: { count: 1, sizingClass: 'medium' }, workers: { count: 0 } },
    },
  });
  const lifts = { kubernetesVersion: '1.34.3', networkPlugin: 'builtin', cloudController: 'none' };
  const source = { text, options: { ...lifts, csi: false } };

  const { json: refused } = await as('bank').post('/plans', { source });
  expect(refused).toMatchObject({ ok: false, plan: null });
  expect(refused.findings).toContainEqual(expect.objectContaining({ code: 'CREDENTIAL_MISSING' }));
  expect(fake.requests.filter((line) => line.includes('sessions'))).toEqual([]);

  const { json: plan } = await as('shop').post('/plans', { source });
  expect(plan, JSON.stringify(plan.findings)).toMatchObject({ ok: true, name: 'till', exists: false });
  const edited = { ...source, text: text.replace('"count":0', '"count":1') };
  expect((await as('shop').post('/operations', { kind: 'apply', source: edited, plan: plan.plan })).code).toBe(
    'PLAN_STALE',
  );
  const first = await as('shop').start({ kind: 'apply', source, plan: plan.plan });
  const isOfMachine = ({ subject }: any) => subject?.name === 'till-cp-1';
  const seen = await as('shop', 'viewer').events(first, isOfMachine);
  expect(seen.at(-1), JSON.stringify(seen.at(-1))).toMatchObject({ type: 'step-started' });
  expect((await as('shop').events(first, () => true, seen.at(-2).id))[0]).toEqual(seen.at(-1));
  await expect.poll(() => vmsOf(fake.site).length, { timeout: 120_000 }).toBe(1);
  expect((await as('shop').get('/clusters')).json.clusters).toMatchObject([
    { name: 'till', phase: 'creating', operation: first },
  ]);
  expect((await as('shop').post('/operations', { kind: 'delete', cluster: 'till' })).code).toBe('CLUSTER_LOCKED');
  const second = { ...source, options: { ...source.options, clusterName: 'second' } };
  expect((await as('shop').post('/operations', { kind: 'apply', source: second })).code).toBe('TENANT_BUSY');

  await server.stop('SIGKILL');
  server = await serve('--config', config);
  expect((await as('shop').ended(first)).state).toBe('interrupted');
  const resumed = await as('shop').post(
    `/clusters?${new URLSearchParams({ ...lifts, csi: 'false' })}`,
    Buffer.from(`\uFEFF${text}`, 'utf16le'),
  );
  expect(resumed.status, String(resumed.bytes)).toBe(202);
  expect((await as('shop').events(resumed.json.id, isOfMachine)).at(-1).type).toBe('step-started');
  await as('shop').post(`/operations/${resumed.json.id}/cancel`);
  expect((await as('shop').ended(resumed.json.id)).state).toBe('cancelled');

  const askToDelete = async () => as('shop').asked(await as('shop').start({ kind: 'delete', cluster: 'till' }));
  const declined = await askToDelete();
  expect(declined.question.changes).toContainEqual(
    expect.objectContaining({ action: 'remove', disruption: 'data-loss' }),
  );
  await as('shop').post(`/operations/${declined.id}/answer`, { question: declined.question.id, approve: false });
  expect((await as('shop').ended(declined.id)).state).toBe('cancelled');
  const unanswered = await askToDelete();
  expect((await server.stop()).code).toBe(0);
  server = await serve('--config', config);
  expect(await as('shop').ended(unanswered.id)).toMatchObject({ state: 'interrupted', question: null });
  expect(vmsOf(fake.site)).toHaveLength(1);

  const { id, question } = await askToDelete();
  const answer = (to: string) => as('shop').post(`/operations/${id}/answer`, { question: to, approve: true });
  expect((await answer(declined.question.id)).code).toBe('QUESTION_STALE');
  await answer(question.id);
  expect(await as('shop').ended(id)).toMatchObject({ state: 'succeeded', failure: null });
  expect(inventoryOf(fake.site)).toEqual(before);
  expect(readdirSync(join(cli.home, 'server/shop/uploads'))).toEqual([]);
});
