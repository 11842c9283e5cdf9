import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { startSite } from '../../bed/azure/site.ts';
import { Subject, task } from '../../bed/conformance-subject.ts';

const ENDPOINT = '10.0.0.200';

test('with a bastion no port is forwarded, and machines take commands through it', async () => {
  const { azure, spec } = await startSite('light');
  const subject = new Subject('az-bastion', { spec: spec({}, { bastion: {} }), env: azure.env, others: () => [] });
  onTestFinished(() => subject.close());
  const provider = await subject.open();
  const { machine } = await subject.create(provider);
  expect(azure.all('loadBalancers')[0]!.properties.inboundNatRules).toEqual([]);
  expect((await provider.host(machine).exec(['id', '-u'], { signal: task().signal })).stdout).toBe('0\n');
  await subject.delete(provider);
  expect(azure.inventory()).toEqual([]);
});

test("an internal load balancer has the spec's address, which leads to a control plane's own server while that listens", async () => {
  const { azure, spec, subject } = await startSite('none');
  const shop = subject(spec({ endpoint: { host: ENDPOINT, type: 'provider' } }, { loadBalancer: { internal: true } }));
  expect(await shop.check()).toEqual([]);
  const { driver, network, instances } = await shop.create();
  expect([network.endpoint, instances[0]!.ssh]).toEqual([{ host: ENDPOINT, port: 6443 }, undefined]);
  expect(azure.all('publicIPAddresses').map(({ name }) => name)).toEqual([`${shop.stem}-egress`]);

  // The unit's program, run in the test's own network namespace.
  const [, program] = /<<'SCRIPT'\n(.*?)\nSCRIPT/s.exec(driver.script!(shop.requests[0]!)!)!;
  const watcher = spawn('sh', ['-c', program!, 'sh', ENDPOINT], { stdio: 'ignore' });
  onTestFinished(() => void watcher.kill());
  const isLocal = () => spawnSync('ip', ['route', 'get', ENDPOINT]).stdout.toString().startsWith('local');
  const server = createServer((socket) => socket.end()).listen(6443);
  await expect.poll(isLocal, { timeout: 30_000 }).toBe(true);
  await once(connect(6443, ENDPOINT).resume(), 'end');
  server.close();
  await expect.poll(isLocal, { timeout: 30_000 }).toBe(false);

  await shop.delete();
  expect(azure.inventory()).toEqual([]);
});
