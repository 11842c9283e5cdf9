import { randomUUID } from 'node:crypto';
import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest';
import { stringify } from 'yaml';
import type { Boot, Driver, Instance } from '../../../src/guest/driver.ts';
import { GuestProvider } from '../../../src/guest/provider.ts';
import type { SlipwayError } from '../../../src/model/error.ts';
import type { MachineRequest, ProviderContext } from '../../../src/providers/provider.ts';
import { parseCluster } from '../../../src/spec/load.ts';
import { type Backing, type GuestImage, PUBLIC_PREFIX, startBacking } from '../../bed/backed/index.ts';
import { measured } from '../../bed/cluster.ts';
import { step, task } from '../../bed/conformance-subject.ts';

// What all providers that make machines share, over a driver that is nothing but the test bed.

const NAME = 'guest-cp-1';
const HIDDEN = '10.78.7.0/24';
let backing: Backing;
const opened: GuestProvider[] = [];

function cloud(options: { bastion?: boolean; rollbackOnFailure?: boolean; os?: object; image?: GuestImage } = {}) {
  const { bastion, rollbackOnFailure, os } = options;
  const memory = new Map<string, string>();
  const vms = new Map<string, { id: string; boot: Boot }>();
  const notices: string[] = [];
  const state = { writesLeft: Infinity, image: options.image ?? 'stock', identity: undefined as string | undefined };
  const instanceOf = (name: string): Instance => {
    const { id } = vms.get(name)!;
    const { running = false, addresses = [] } = backing.guest(id) ?? {};
    const ssh = name === 'bastion' ? { host: `${PUBLIC_PREFIX}9`, port: 22 } : undefined;
    return { name, id, state: running ? 'running' : 'stopped', addresses, ssh };
  };
  const ensure = async (name: string, boot: Boot, image?: string): Promise<Instance> => {
    if (!vms.has(name)) vms.set(name, { id: randomUUID(), boot });
    const { id, boot: first } = vms.get(name)!;
    const metaData = stringify({ 'instance-id': id, 'local-hostname': name });
    const seed = { datasource: 'NoCloud', userData: first.userData, metaData } as const;
    const place = bastion ? { network: HIDDEN, ...(name === 'bastion' && { address: '10.78.7.200' }) } : {};
    await backing.powerOn({ id, name, seed, image: image as GuestImage, ...place });
    return instanceOf(name);
  };
  const driver: Driver = {
    check: async () => [],
    observe: async () => ({
      instances: [...vms.keys()].map(instanceOf),
      network: { routesPodTraffic: false },
      namesakes: [],
    }),
    ensureInfrastructure: async () => ({ routesPodTraffic: false }),
    extras: () => (bastion ? [{ name: 'bastion', jump: true, ensure: (boot) => ensure('bastion', boot) }] : []),
    ensure: ({ name, group }, boot) => ensure(name, boot, group.machine.image),
    async inspect({ name, id }) {
      const { addresses, console } = backing.guest(id)!;
      return { ...instanceOf(name), agent: true, guestAddresses: addresses, console };
    },
    stop: ({ id }) => backing.powerOff(id),
    remove: ({ name, id }) => backing.destroy(id).then(() => void vms.delete(name)),
    removeInfrastructure: async () => undefined,
    close: async () => undefined,
  };
  const open = () => {
    const controlPlane = { machine: { image: state.image }, os };
    const cluster = parseCluster({
      metadata: { name: 'guest' },
      spec: { provider: { vsphere: { rollbackOnFailure } }, controlPlane },
    });
    const { identity } = state;
    const request: MachineRequest = {
      name: NAME,
      role: 'control-plane',
      group: cluster.spec.controlPlane,
      groupName: 'control-plane',
      ordinal: 0,
      identity,
    };
    const context = {
      clusterId: 'id',
      cluster,
      env: { HOME: '/nonexistent' },
      requests: () => [request],
      recall: (key) => memory.get(key),
      async remember(key, value) {
        if (state.writesLeft-- <= 0) throw new Error('killed');
        if (value) memory.set(key, value);
        else memory.delete(key);
      },
      notify: (message) => void notices.push(message),
    } satisfies Partial<ProviderContext>;
    const provider = new GuestProvider(context as unknown as ProviderContext, driver);
    opened.push(provider);
    const make = () => step((own) => provider.ensureMachine(request, own));
    return {
      provider,
      make,
      refusal: () =>
        make().then(
          () => expect.unreachable(),
          (error: SlipwayError) => error.finding,
        ),
    };
  };
  const firstHostKey = (): string => /ed25519_public: ["']?\S+ ([\w+/]+)/.exec(vms.get(NAME)!.boot.userData)![1]!;
  return { open, memory, vms, notices, state, firstHostKey };
}

function over(kind: 'light' | 'nodes'): void {
  beforeAll(async () => void (backing = await startBacking(kind)));
  afterEach(async () => {
    for (const provider of opened.splice(0)) await provider.close();
    for (const id of backing.ids()) await backing.destroy(id);
  });
  afterAll(() => backing.stop());
}

describe('with sshd alone', () => {
  over('light');

  test('a run that is killed at any write is resumed with the same machine, whose first host key is gone', async () => {
    for (let writes = 0, finished = false; !finished; writes++) {
      const site = cloud();
      site.state.writesLeft = writes;
      finished = await site
        .open()
        .make()
        .then(Boolean, (error: Error) => (error.message === 'killed' ? false : Promise.reject(error)));
      site.state.writesLeft = Infinity;
      const begun = site.vms.get(NAME)?.id;
      const machine = await site.open().make();
      expect(machine).toMatchObject({ state: 'running', identity: begun ?? machine.identity });
      expect((await site.open().provider.observe(task().signal)).machines).toEqual([machine]);
      expect(await backing.on(machine.identity, 'cat /etc/ssh/*.pub')).not.toContain(site.firstHostKey());
      expect([...site.memory.keys()].toSorted()).toEqual([`guest/${NAME}`, 'secret/login']);
      await backing.destroy(machine.identity);
    }
  });

  test('machines on a closed network are reached through the bastion, and are not blamed when it is off', async () => {
    await backing.addNetwork({ cidr: HIDDEN, private: true });
    await backing.expose(`${PUBLIC_PREFIX}9`, '10.78.7.200');
    const site = cloud({ bastion: true });
    const { endpoint } = await step((own) => site.open().provider.ensureInfrastructure(own));
    const look = () => site.open().provider.observe(task().signal);
    expect(await look()).toMatchObject({
      machines: [{ state: 'running', addresses: [endpoint.host] }],
      infrastructure: { endpoint },
    });
    await backing.powerOff(site.vms.get('bastion')!.id);
    const cutOff = await look();
    expect([cutOff.infrastructure, cutOff.machines[0]?.state, cutOff.machines[0]?.problem]).toEqual([
      undefined,
      'unreachable',
      undefined,
    ]);
    await step((own) => site.open().provider.ensureInfrastructure(own));
    expect((await look()).machines[0]?.state).toBe('running');
  });

  test.for([false, true])(
    'another system than the spec says is refused (rollbackOnFailure: %s)',
    async (rollbackOnFailure) => {
      const site = cloud({ rollbackOnFailure, os: { family: 'rocky' } });
      const { code, evidence } = await site.open().refusal();
      expect(code).toBe('OS_FAMILY_MISMATCH');
      expect(evidence).toContainEqual({ source: 'provider', text: expect.stringContaining('powered on') });
      expect(backing.ids()).toHaveLength(rollbackOnFailure ? 0 : 1);
    },
  );
});

describe('with cloud-init', () => {
  over('nodes');

  test("a stock image gets the group's accounts, and comes back from a stop under its own host key", async () => {
    const site = cloud({ os: { users: [{ name: 'ops', sudo: false }] } });
    const started = Date.now();
    const { provider, make } = site.open();
    const machine = await make();
    measured('from power-on to a checked machine', (Date.now() - started) / 1000);
    expect(site.notices).toEqual([expect.stringMatching(/debian \d+ on \w+, cloud-init \d.*, datasource NoCloud/)]);
    expect(await backing.on(NAME, 'id -un ops; cat /etc/ssh/*.pub')).not.toContain(site.firstHostKey());
    await provider.stopMachine(machine, task());
    site.state.identity = machine.identity;
    expect(await site.open().make()).toEqual(machine);
  });

  test("an image's own Kubernetes is taken off", async () => {
    const site = cloud({ image: 'other-kubernetes' });
    await site.open().make();
    expect(site.notices).toEqual([expect.stringContaining('Kubernetes 1.33.4, which is replaced')]);
    expect(await backing.on(NAME, 'ls /usr/bin')).not.toMatch(/^kube/m);
  });

  test('an image that ignores its user data is named as that, kept, and made anew once the spec names another', async () => {
    const site = cloud({ image: 'ignores-user-data' });
    const started = Date.now();
    expect(await site.open().refusal()).toMatchObject({
      code: 'USER_DATA_IGNORED',
      fix: expect.stringContaining('is kept'),
    });
    measured('from power-on to USER_DATA_IGNORED', (Date.now() - started) / 1000);
    const [kept] = backing.ids();
    expect(backing.guest(kept!)?.running).toBe(true);
    site.state.image = 'stock';
    expect(backing.ids()).toEqual([kept]);
    await site.open().make();
    expect(backing.guest(kept!)).toBeUndefined();
  });

  test('a machine that gets no lease is named as that', async () => {
    expect(await cloud({ image: 'no-lease' }).open().refusal()).toMatchObject({ code: 'NO_DHCP_LEASE' });
  });
});
