import { afterAll, beforeAll, vi } from 'vitest';
import { startBacking } from '../../bed/backed/index.ts';
import { measured } from '../../bed/cluster.ts';
import { remoteConformance } from '../../bed/conformance-remote.ts';
import { type RealOpenStack, startRealOpenStack } from '../../bed/openstack-real/index.ts';
import { openStackContract } from '../../bed/openstack/contract.ts';

const machine = { image: 'debian-13', size: 'm1.medium' };
let cloud: RealOpenStack;

// The services need half a minute of CPU time for each cluster.
vi.setConfig({ testTimeout: 1_800_000, hookTimeout: 1_800_000 });

beforeAll(async () => {
  const started = performance.now();
  cloud = await startRealOpenStack();
  measured("start of OpenStack's services", (performance.now() - started) / 1000);
});
afterAll(() => cloud?.stop());

openStackContract('the real services', async () => {
  const backing = await startBacking('none');
  cloud.use(backing);
  const settings = { authUrl: await cloud.publish() };
  return { settings, env: cloud.env, machine: { ...machine, size: 'm1.small' }, stop: () => backing.stop() };
});

remoteConformance('openstack, on the real services', async (backing, front) => {
  cloud.use(backing);
  const authUrl = await cloud.publish(front);
  return {
    spec: (index: number) => ({
      provider: { openstack: { authUrl, subnetRange: `10.6.${index}.0/24` } },
      controlPlane: { machine: { ...machine, diskGiB: 20 } },
      workers: [{ name: 'general', count: 2, machine }],
    }),
    env: cloud.env,
    wrongLogin: { OS_PASSWORD: 'not-the-secret' },
    inventory: cloud.inventory,
    expireSessions: cloud.expireSessions,
    stop: () => undefined,
  };
});
