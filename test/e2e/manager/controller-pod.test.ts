import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, existsSync } from 'node:fs';
import { type AddressInfo, connect, createServer } from 'node:net';
import { join, relative } from 'node:path';
import { expect, onTestFailed, onTestFinished, test, vi } from 'vitest';
import { artifactsIn } from '../../../src/release/cache.ts';
import { BackedCluster } from '../../bed/backed/cluster.ts';
import { SHARED } from '../../bed/backed/image.ts';
import { startBacking, TESTER } from '../../bed/backed/index.ts';
import { CACHE } from '../../bed/cli.ts';
import { startCloudDirector } from '../../bed/cloud-director/index.ts';
import { inventoryOf } from '../../bed/cloud-director/site.ts';
import { cachedRelease, measured } from '../../bed/cluster.ts';
import { clusterResource, kubectlFor, secret, smallSpec } from '../../bed/manager.ts';
import { podman } from '../../bed/seal.ts';

const NAME = 'slipway-e2e-child';
const SYSTEM = '--namespace=slipway-system';

/** The simulator listens on loopback, which a pod cannot reach. */
async function publish(url: string): Promise<string> {
  const relay = createServer((near) => {
    const far = connect(Number(new URL(url).port), '127.0.0.1');
    near
      .on('error', () => far.destroy())
      .pipe(far.on('error', () => near.destroy()))
      .pipe(near);
  });
  await once(relay.listen(0, TESTER).unref(), 'listening');
  return `https://${TESTER}:${(relay.address() as AddressInfo).port}`;
}

/** There is nowhere to download a release from, so it goes into a volume, as at a site with no internet. */
async function provideRelease(hub: BackedCluster): Promise<void> {
  const container = podman('ps', '--quiet', `--filter=name=^slipway-bed-.*-${process.pid}$`);
  const mounts: any[] = JSON.parse(podman('container', 'inspect', '--format={{json .Mounts}}', container));
  const cache = join(mounts.find(({ Destination }) => Destination === SHARED).Source, 'cache');
  const blobs = artifactsIn({ ...(await cachedRelease()), nodeBase: undefined }).map(({ path }) => path);
  for (const path of [join(CACHE, 'releases/manifests'), ...blobs])
    cpSync(path, join(cache, relative(CACHE, path)), { recursive: true });
  execFileSync('chmod', ['-R', 'a+rwX', cache]);
  const [storage, common] = [{ storage: '2Gi' }, { accessModes: ['ReadWriteMany'], storageClassName: '' }];
  const volume = { ...common, capacity: storage, hostPath: { path: `${SHARED}/cache` } };
  await hub.kubectl(
    ['apply', '-f', '-'],
    [
      { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'slipway-system' } },
      { apiVersion: 'v1', kind: 'PersistentVolume', metadata: { name: 'releases' }, spec: volume },
      {
        apiVersion: 'v1',
        kind: 'PersistentVolumeClaim',
        metadata: { name: 'releases', namespace: 'slipway-system' },
        spec: { ...common, resources: { requests: storage } },
      },
    ],
  );
}

test('a pod of a self-managed cluster builds another, the other replica finishes it, and a destroyed worker is replaced', async () => {
  const backing = await startBacking('nodes');
  const fake = await startCloudDirector(backing);
  const provider = { ...fake.provider, server: await publish(fake.url) };
  const hub = new BackedCluster('hub', smallSpec(provider), { backing, env: fake.env });
  let logs = '';
  onTestFailed(() => console.error(logs));
  onTestFinished(async () => {
    for (const args of [
      ['logs', SYSTEM, '-l=app.kubernetes.io/name', '--tail=60'],
      ['get', 'slip', '-oyaml'],
      ['events', SYSTEM],
    ])
      logs += (await hub.tryKubectl([...args, '--request-timeout=10s'])).stdout;
    await hub.dispose();
    await fake.stop();
    await backing.stop();
  });
  await hub.stopCloudController();
  const { kubeconfigPath } = await hub.change('the management cluster, self-managed', undefined, '--self-managed');
  expect(existsSync(join(hub.stateDirectory, 'state.json'))).toBe(false);
  cpSync(kubeconfigPath, join(hub.stateDirectory, 'kubeconfig'));
  await provideRelease(hub);
  const before = inventoryOf(fake.site);
  const get = async (...args: string[]): Promise<any> => JSON.parse(await hub.kubectl(['get', ...args, '-o', 'json']));
  const [{ image }] = (await get(SYSTEM, 'deployment', 'slipway-manager')).spec.template.spec.containers;
  const flags = [`--image=${image}`, '--cache-claim=releases', '--interval=5s', '--timeout=150s'];
  measured('manager install with a cache', (await hub.cli.ok('manager', 'install', ...flags)).seconds);
  await expect.poll(async () => (await get(SYSTEM, 'pods')).items, { timeout: 90_000, interval: 1000 }).toHaveLength(2);
  const itself = await hub.tryKubectl(['wait', '--for=condition=Ready', `slip/${hub.name}`, '--timeout=90s']);
  expect.soft(itself.code, JSON.stringify((await get('slip', hub.name)).status)).toBe(0);
  const installed = async (): Promise<unknown> => (await get(SYSTEM, 'deployment', 'slipway-manager')).spec;
  const chosen = await installed();
  const again = await hub.cli.run('apply', '--self-managed', '--timeout=90s');
  expect.soft(again.code, again.stderr).toBe(0);
  expect(await installed()).toEqual(chosen);

  const leader = async (): Promise<string> => (await get(SYSTEM, 'lease', 'slipway-manager')).spec.holderIdentity;
  const vApp = () => fake.site.vApps.find(({ name }) => name === NAME);
  const workers = () => vApp()?.vms.filter(({ name }) => name.includes('general')) ?? [];
  let started = Date.now();
  async function until(what: string, isDone: (status: any) => unknown): Promise<void> {
    const status = await vi.waitUntil(
      async () => {
        const now = (await get('slip', NAME)).status;
        if (process.env.SLIPWAY_TEST_VERBOSE) console.error(`${now.phase} ${now.machines} ${now.message}`);
        return (now.phase === 'Failed' || isDone(now)) && now;
      },
      { timeout: 240_000, interval: 2000 },
    );
    expect(status.phase, JSON.stringify(status)).not.toBe('Failed');
    measured(what, (Date.now() - started) / 1000);
    started = Date.now();
  }

  const spec = { ...smallSpec(provider, 1), repair: {} };
  await hub.kubectl(['apply', '-f', '-'], [secret(`${NAME}-credentials`, fake.env), clusterResource(NAME, spec)]);
  await until('until its machines boot', () => backing.ids().length === 3);
  const begun = backing.ids();
  const first = await leader();
  const pods: any[] = (await get(SYSTEM, 'pods')).items;
  const [doomed, standby] = [true, false].map((leads) =>
    pods.find(({ metadata }) => (metadata.name === first) === leads),
  );
  // No third pod may come to the rescue.
  await hub.kubectl(['cordon', hub.machine('cp-1')]);
  const id = doomed.status.containerStatuses[0].containerID.replace('containerd://', '');
  await hub.inside('cp-1', `ctr -n k8s.io tasks kill --signal=SIGKILL ${id}`);
  await hub.kubectl(['delete', SYSTEM, 'pod', first, '--force']);
  expect((await get('slip', NAME)).status.phase).toBe('Creating');

  await until('from the kill until Ready', ({ phase }) => phase === 'Ready');
  expect([await leader(), backing.ids()]).toEqual([standby.metadata.name, begun]);
  expect(await hub.kubectl(['get', 'slip'])).toMatch(/Ready +1\.34\.3 +2\/2/);
  const { data } = await get('secret', `slipway-kubeconfig-${NAME}`);
  const child = kubectlFor(hub.put('child.yaml', atob(data.kubeconfig)));
  const nodes = async () =>
    (await child(['get', 'nodes', '--no-headers'])).split('\n').map((line) => line.split(/ +/, 2).join(' '));
  expect(await nodes()).toEqual([`${NAME}-cp-1 Ready`, `${NAME}-general-1 Ready`]);

  const [victim] = workers();
  vApp()!.vms = vApp()!.vms.filter((vm) => vm !== victim);
  await backing.destroy(victim!.id);
  await until('from the loss of a worker until Ready', ({ phase }) => phase === 'Ready' && workers().length === 1);
  expect(await nodes()).toEqual([`${NAME}-cp-1 Ready`, `${NAME}-general-2 Ready`]);
  expect(await hub.kubectl(['events', `--for=clusters.slipway.dev/${NAME}`])).toContain(`Replacing ${NAME}-general-1`);

  await hub.kubectl(['annotate', 'slip', NAME, 'slipway.dev/on-delete=remove-machines']);
  await child(['create', 'secret', 'generic', 'slipway-state-grandchild', '--type=slipway.dev/state']);
  await hub.kubectl(['delete', 'slip', NAME, '--wait=false']);
  await until('until the deletion of a manager is refused', ({ message }) =>
    message.includes('manages other clusters'),
  );
  expect(backing.ids()).toHaveLength(3);
  await child(['delete', 'secret', 'slipway-state-grandchild']);
  await hub.kubectl(['wait', '--for=delete', `slip/${NAME}`, '--timeout=120s']);
  expect([inventoryOf(fake.site), backing.ids().length]).toEqual([before, 1]);
});
