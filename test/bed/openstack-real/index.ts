// Debian's real Keystone, Glance, Placement, Neutron, Nova, Cinder and Octavia, on MariaDB and RabbitMQ. They listen on
// the loopback of the test's sealed namespace, and leave nothing behind.
import { existsSync, readFileSync } from 'node:fs';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { waitUntil } from '../../../src/engine/wait.ts';
import { lastLines } from '../../../src/util/process.ts';
import { Enclosure } from '../backed/enclosure.ts';
import { assertSealed } from '../seal.ts';
import { startDataPlane } from './data-plane.ts';
import { furnish, USER, writeCatalog } from './furnish.ts';
import { copyFiles, LAYERS } from './install.ts';
import { Account, CINDER, GLANCE, KEYSTONE, NEUTRON, NOVA, OCTAVIA, REGION, SERVICES } from './operator.ts';

const START_MS = 1_200_000;
/** `token_cache_time` in files/configure.sh. */
const TOKEN_CACHE_MS = 5000;

async function startServices(directory: string): Promise<Enclosure> {
  await copyFiles(directory);
  const script = '. /mnt/bed/files/start.sh';
  return Enclosure.start({ directory, layers: LAYERS, hostname: 'cloud', ownNetwork: false, script }).catch((error) => {
    assertRunning(directory);
    throw error;
  });
}

function assertRunning(directory: string): void {
  if (!existsSync(join(directory, 'ended'))) return;
  const [name] = readFileSync(join(directory, 'ended'), 'utf8').split('\n');
  throw new Error(`${name} has ended:\n${lastLines(readFileSync(join(directory, 'logs', name!), 'utf8'), 30)}`);
}

/** Waits until `work` succeeds, or a service has ended. */
async function eventually<T>(directory: string, work: () => Promise<T>): Promise<T> {
  let [result, last] = [undefined as T, ''];
  const task = { signal: AbortSignal.timeout(START_MS), progress: (text: string) => void (last = text) };
  const attempt = (): Promise<string | undefined> => {
    assertRunning(directory);
    return work().then((value) => void (result = value), String);
  };
  await waitUntil(task, attempt, 1000).catch((cause) => Promise.reject(new Error(`${cause}\n${last}`, { cause })));
  return result;
}

async function some(items: Promise<unknown[]>): Promise<void> {
  if ((await items).length === 0) throw new Error('There is none yet.');
}

/** Returns once a server can be scheduled. `stops` receives what must be undone, the first last. */
async function bringUp(directory: string, stops: (() => Promise<void>)[]) {
  const services = await startServices(directory);
  stops.push(() => services.stop());
  const operator = await eventually(directory, () => Account.logIn('admin', 'operator-password', 'admin'));
  const endpoints = await writeCatalog(operator);
  await writeFile(join(directory, 'catalog'), '');
  const plane = await startDataPlane(operator);
  stops.push(plane.stop);
  for (const url of [`${NOVA}/flavors`, `${NEUTRON}/networks`, `${GLANCE}/images`, `${OCTAVIA}/providers`])
    await eventually(directory, () => operator.call('GET', url));
  await eventually(directory, () => some(operator.list(`${CINDER}/scheduler-stats/get_pools`, 'pools')));
  await eventually(directory, () =>
    some(operator.list(`${SERVICES.placement}/resource_providers`, 'resource_providers')),
  );
  await services.run('nova-manage cell_v2 discover_hosts --strict');
  return { operator, plane, endpoints, urls: { ...SERVICES, network: plane.network }, ...(await furnish(operator)) };
}

export async function startRealOpenStack() {
  assertSealed();
  const directory = await mkdtemp(join(tmpdir(), 'slipway-openstack-'));
  const stops = [() => rm(directory, { recursive: true, force: true })];
  const stop = async (): Promise<void> => {
    for (const each of stops.splice(0).toReversed()) await each();
  };
  const { operator, plane, endpoints, urls, projectId, userId } = await bringUp(directory, stops).catch(
    async (error) => {
      await stop();
      throw error;
    },
  );

  const ours = `project_id=${projectId}`;
  const collections: [url: string, key: string][] = [
    [`${NOVA}/servers?all_tenants=1`, 'servers'],
    [`${NOVA}/os-server-groups?all_projects=1`, 'server_groups'],
    [`${CINDER}/volumes/detail?all_tenants=1`, 'volumes'],
    [`${OCTAVIA}/loadbalancers?${ours}`, 'loadbalancers'],
    ...['networks', 'subnets', 'routers', 'ports', 'floatingips', 'security-groups'].map((path): [string, string] => [
      `${NEUTRON}/${path}`,
      path.replace('-', '_'),
    ]),
  ];
  return {
    operator,
    projectId,
    /** Puts this behind the servers that are made from now on. At first nothing is. */
    use: plane.use,
    env: { OS_USERNAME: USER.name, OS_PASSWORD: USER.password, OS_PROJECT_NAME: USER.project, OS_REGION_NAME: REGION },
    /** Puts the public endpoints behind a proxy, or with none back in the open. Returns Keystone's URL. */
    async publish(front: (url: string) => Promise<string> = async (url) => url): Promise<string> {
      for (const [type, url] of Object.entries(urls)) {
        if (type === 'placement') continue;
        await operator.call('PATCH', `${KEYSTONE}/endpoints/${endpoints[type]}`, {
          endpoint: { url: await front(url) },
        });
      }
      return front(KEYSTONE);
    },
    /** All that exists in any project, but for the security group that Neutron gives each, and volumes on their way out. */
    async inventory(): Promise<string[]> {
      assertRunning(directory);
      const lines = collections.map(async ([url, key]) =>
        (await operator.list(url, key))
          .filter(({ name, status }) => name !== 'default' && status !== 'deleting')
          .map(({ id, name }) => `${key} ${name} ${id}`),
      );
      return (await Promise.all(lines)).flat();
    },
    /** Setting a password revokes its user's tokens, which a service notices when it has forgotten its verdict. */
    async expireSessions(): Promise<void> {
      await operator.call('PATCH', `${KEYSTONE}/users/${userId}`, { user: { password: USER.password } });
      await sleep(TOKEN_CACHE_MS + 1000);
    },
    stop,
  };
}

export type RealOpenStack = Awaited<ReturnType<typeof startRealOpenStack>>;
