// What Slipway relies on in OpenStack. The fake and the real services run the same cases, and no server has to boot.
import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest';
import type { Request } from '../../../src/providers/openstack/api.ts';
import * as kinds from '../../../src/providers/openstack/resources.ts';
import { BOOT, Driven, task } from './driven.ts';

const { FLOATING_IPS, NETWORKS, PORTS, ROUTERS, RULES, SECURITY_GROUPS, SERVER_GROUPS, SERVERS, SUBNETS } = kinds;

/** A project with the services' default quotas and one external network, for a user with only the role `member`. */
export interface ContractCloud {
  /** For `spec.provider.openstack`. */
  readonly settings: object;
  /** The login, as `OS_*` variables. */
  readonly env: NodeJS.ProcessEnv;
  /** An active image, and a flavor with two CPUs, 2 GiB and a disk. */
  readonly machine: { readonly image: string; readonly size: string };
  stop(): unknown;
}

export function openStackContract(title: string, start: () => Promise<ContractCloud>): void {
  describe(`OpenStack's contract: ${title}`, () => {
    let cloud: ContractCloud;
    let before: string[];
    let watcher: Driven;
    const clusters: Driven[] = [];
    const signal = () => task().signal;

    const specOf = (settings: object = {}, workers = 0, machine: object = {}) => ({
      provider: { openstack: { ...cloud.settings, csi: { enabled: false }, ...settings } },
      controlPlane: { machine: { ...cloud.machine, ...machine } },
      workers: workers > 0 ? [{ name: 'general', count: workers, machine: { ...cloud.machine, ...machine } }] : [],
    });
    const cluster = (spec: object = specOf(), name = 'contract'): Driven =>
      clusters[clusters.push(new Driven(name, spec, cloud.env)) - 1]!;

    async function inventory(): Promise<string[]> {
      const all = [NETWORKS, SUBNETS, ROUTERS, PORTS, SECURITY_GROUPS, RULES, FLOATING_IPS, SERVERS, SERVER_GROUPS];
      const lists = all.map(async (kind: kinds.Kind<any>) =>
        (await watcher.api.list(kind, {}, signal())).map(({ id, name }) => `${kind.noun} ${name} ${id}`),
      );
      return (await Promise.all(lists)).flat().toSorted();
    }

    /** The status and body of a call that may be refused. */
    async function attempt(service: kinds.Service, method: Request['method'], path: string, json?: object) {
      const request = { service, method, path, json, purpose: 'answer', accept: [400, 403, 404, 409] };
      const { status, text } = await watcher.api.send(request, signal());
      return `${status} ${text}`;
    }

    beforeAll(async () => {
      cloud = await start();
      watcher = new Driven('watcher', specOf(), cloud.env);
      // Neutron makes a project's default security group when it is first asked.
      await inventory();
      before = await inventory();
    });
    afterEach(async () => {
      for (const each of clusters.splice(0).toReversed()) await each.delete().finally(() => each.close());
      expect(await inventory()).toEqual(before);
    });
    afterAll(async () => {
      await watcher?.close();
      await cloud?.stop();
    });

    test('a cluster is made once, seen as it was made, stopped, started and shrunk', async () => {
      const alpha = cluster(
        specOf({ nameservers: ['192.0.2.53'] }, 2, { tags: ['team a'], metadata: { owner: 'a' }, configDrive: true }),
      );
      expect(await alpha.observe()).toEqual({ instances: [], namesakes: [] });
      expect(await inventory()).toEqual(before);
      const { network, instances } = await alpha.create();
      expect(network).toMatchObject({
        endpoint: { host: expect.stringMatching(/^10\.6\.0\./), port: 6443 },
        routesPodTraffic: true,
      });
      expect(network.published?.host).toEqual(expect.any(String));
      for (const instance of instances)
        expect(instance).toMatchObject({
          state: 'running',
          addresses: [expect.any(String)],
          ssh: { port: 22 },
          providerId: `openstack:///${instance.id}`,
        });
      const made = await inventory();

      alpha.requests = alpha.requests.map(({ identity: _identity, ...request }) => request);
      expect(await alpha.reopen().create()).toMatchObject({ network, instances });
      expect(await inventory()).toEqual(made);
      const seen = await alpha.reopen().observe();
      expect(seen).toEqual({ network, instances: expect.arrayContaining(instances), namesakes: [] });
      expect((await cluster().observe()).namesakes).toEqual([alpha.id]);

      const [first, second] = [instances[0]!, instances[1]!];
      expect(await alpha.api.get(SERVERS, first.id, signal())).toMatchObject({
        tags: expect.arrayContaining(['team a']),
        metadata: { owner: 'a' },
        config_drive: 'True',
      });
      expect((await alpha.driver.inspect(first, signal())).console).toEqual(expect.any(String));
      await alpha.driver.stop(first, task());
      expect(await alpha.driver.inspect(first, signal())).toMatchObject({ state: 'stopped' });
      expect(await alpha.driver.ensure(alpha.requests[0]!, BOOT, task())).toEqual(first);

      for (let twice = 0; twice < 2; twice++) await alpha.driver.remove(second, task(), { wipe: false });
      const left = await inventory();
      const gone = made.filter((line) => !left.includes(line)).map((line) => line.split(' ')[0]);
      expect(gone).toEqual(['floating', 'port', 'server']);
    });

    test('only the API and SSH are open, to ranges that can be narrowed later', async () => {
      const alpha = cluster(specOf({ loadBalancer: { enabled: false } }));
      const { network, instances } = await alpha.create();
      const [port] = await alpha.api.list<any>(PORTS, { device_id: instances[0]!.id }, signal());
      expect(port.allowed_address_pairs.map(({ ip_address }: any) => ip_address).toSorted()).toEqual([
        '10.244.0.0/16',
        network.endpoint!.host,
      ]);
      const open = async () =>
        (await alpha.api.list<any>(RULES, {}, signal()))
          .filter((rule) => rule.direction === 'ingress' && port.security_groups.includes(rule.security_group_id))
          .map(
            (rule) =>
              `${rule.port_range_min ?? 'all'} ${rule.remote_group_id ? 'nodes' : (rule.remote_ip_prefix ?? '0.0.0.0/0')}`,
          )
          .toSorted();
      const inside = ['all 10.244.0.0/16', 'all nodes'];
      expect(await open()).toEqual(['22 0.0.0.0/0', '6443 0.0.0.0/0', '6443 10.6.0.0/24', ...inside]);

      const allowedRanges = { api: ['192.0.2.0/24'], ssh: ['192.0.2.8/32'] };
      expect(
        (await alpha.reopen(specOf({ loadBalancer: { enabled: false }, allowedRanges })).observe()).network,
      ).toBeUndefined();
      await alpha.driver.ensureInfrastructure(task());
      expect(await open()).toEqual(['22 192.0.2.8/32', '6443 10.6.0.0/24', '6443 192.0.2.0/24', ...inside]);
      expect((await alpha.reopen().observe()).network).toEqual(network);
    });

    test('a network that the user brought is used, and stays', async () => {
      const owner = cluster(specOf({ loadBalancer: { enabled: false } }), 'owner');
      await owner.driver.ensureInfrastructure(task());
      const theirs = await inventory();
      const guest = cluster(specOf({ network: 'owner', router: 'owner', bastion: {} }));
      const { instances, extras } = await guest.create();
      expect([instances[0]!.ssh, extras[0]!.ssh?.port]).toEqual([undefined, 22]);
      expect(await guest.reopen(specOf({ network: 'owner' })).errors()).toEqual([
        expect.stringMatching(/^BASTION_REMOVED/),
      ]);
      await guest.delete();
      expect(await inventory()).toEqual(theirs);
    });

    test('wrong names and too little quota are all found, and nothing is made', async () => {
      const settings = { keyPair: 'nobody', externalNetwork: 'nowhere' };
      const spec = specOf(settings, 40);
      const { image, size } = cloud.machine;
      const controlPlane = {
        zones: ['nowhere'],
        machine: { image: `${image}x`, size: `${size}x`, securityGroups: ['none'], placement: 'none' },
      };
      const errors = await cluster({ ...spec, controlPlane }).errors();
      const codes = ['EXTERNAL_NETWORK', 'FLAVOR', 'IMAGE', 'KEY_PAIR', 'SECURITY_GROUP', 'SERVER_GROUP', 'ZONE'];
      expect([...new Set(errors.map((line) => line.split(' ')[0]))].toSorted()).toEqual(
        [...codes.map((code) => `${code}_NOT_FOUND`), 'QUOTA_EXCEEDED'].toSorted(),
      );
      expect(errors.join('\n')).toContain(`Did you mean "${image}"?`);
      expect(errors.join('\n')).toContain('quota of instances is too small: 41 more are needed, and 0 of 10');
      expect((await cluster(specOf({}, 60)).errors()).join('\n')).toContain(
        'quota of floating IPs is too small: 62 more',
      );
    });

    test('a wrong secret is refused for good', async () => {
      const env = { ...cloud.env, OS_PASSWORD: 'not-the-secret', OS_APPLICATION_CREDENTIAL_SECRET: 'not-the-secret' };
      const stranger = new Driven('stranger', specOf(), env);
      expect(await stranger.errors()).toEqual([expect.stringMatching(/^PROVIDER_LOGIN_REFUSED (?!.*not-the-secret)/)]);
      await stranger.close();
    });

    test('what is in use, made twice or ill-formed is refused', async () => {
      const alpha = cluster(specOf({ loadBalancer: { enabled: false } }));
      const { id } = (await alpha.create()).instances[0]!;
      const port = (await alpha.api.list(PORTS, { device_id: id }, signal()))[0]!;
      const router = (await alpha.api.list(ROUTERS, { name: alpha.name }, signal()))[0]!;
      const subnet = { subnet_id: port.fixed_ips[0]!.subnet_id };
      const group = (await alpha.api.list(SECURITY_GROUPS, { name: `${alpha.name}-nodes` }, signal()))[0]!;
      const rule = { security_group_id: group.id, direction: 'ingress', remote_group_id: group.id };
      const server = {
        name: 'second',
        flavorRef: (await alpha.api.list(kinds.FLAVORS, {}, signal())).find(({ name }) => name === cloud.machine.size)!
          .id,
        imageRef: (await alpha.api.list(kinds.IMAGES, { name: cloud.machine.image }, signal()))[0]!.id,
        networks: [{ port: port.id }],
      };
      const cases: [Parameters<typeof attempt>, RegExp][] = [
        [['network', 'DELETE', `networks/${port.network_id}`], /^409 .*NetworkInUse/],
        [['network', 'DELETE', `routers/${router.id}`], /^409 .*RouterInUse/],
        [['network', 'DELETE', `security-groups/${group.id}`], /^409 .*SecurityGroupInUse/],
        [['network', 'PUT', `routers/${router.id}/add_router_interface`, subnet], /^400 .*already has a port/],
        [['network', 'PUT', `routers/${router.id}/remove_router_interface`, subnet], /^409 .*InUseByFloatingIP/],
        [['network', 'POST', 'security-group-rules', { security_group_rule: rule }], /^409 .*rule already exists/],
        [
          ['network', 'POST', 'ports', { port: { network_id: port.network_id, fixed_ips: port.fixed_ips } }],
          /^409 .*already allocated/,
        ],
        [['network', 'POST', 'networks', { network: { colour: 'red' } }], /^400 /],
        [['compute', 'POST', 'servers', { server }], /^409 .*still in use/],
        [['compute', 'POST', 'servers', { server: { ...server, tags: ['a/b'] } }], /^400 /],
        [['compute', 'POST', 'servers', { server: { ...server, metadata: { 'a/b': 'c' } } }], /^400 /],
        [['compute', 'POST', 'servers', { server: { ...server, user_data: 'A'.repeat(65_536) } }], /^400 /],
        [['compute', 'POST', `servers/${id}/action`, { 'os-start': null }], /^409 /],
        [['compute', 'POST', 'os-server-groups', { server_group: { name: 'x', policy: 'affinity' } }], /^400 /],
      ];
      for (const [call, answer] of cases) expect(await attempt(...call), call.slice(1, 3).join(' ')).toMatch(answer);
    });
  });
}
