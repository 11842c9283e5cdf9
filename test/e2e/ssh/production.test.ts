import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { Cli } from '../../bed/cli.ts';
import { measured, PROBE_IMAGE, TestCluster } from '../../bed/cluster.ts';
import { type HostBed, startHosts } from '../../bed/hosts.ts';
import { expectPlain, groupOn, providerOf } from '../../bed/ssh-cluster.ts';

// Each topology is built twice on the same hosts, through a jump host and as a user with sudo: from an imported archive
// with nothing else in reach, and then through a proxy and a TLS mirror.

const exporter = new TestCluster('exporter');
const archive = join(exporter.cli.directory, 'release.tar');
beforeAll(() => exporter.cli.ok('release', 'export', '1.34.3', '--release-source', 'packages', '--to', archive));
afterAll(() => exporter.forget());

interface Topology {
  readonly names: string[];
  readonly bed: { subnets?: number; ipv6?: boolean };
  readonly nodes: number;
  spec(bed: HostBed): Promise<object>;
}

function onHosts(
  topology: Topology,
  more: (use: () => { bed: HostBed; cluster: TestCluster }) => void = () => undefined,
) {
  const cli = new Cli();
  // An empty cache, and none of the programs that could fill it.
  Object.assign(cli.env, { SLIPWAY_CACHE: join(cli.directory, 'cache'), PATH: '/nonexistent' });
  const cluster = new TestCluster('production', {}, cli);
  let bed: HostBed;
  let spec: object;

  async function expectProven(what: string) {
    const { json, seconds } = await cluster.apply('--timeout', '8m');
    measured(`${topology.names.length} hosts, ${what}`, seconds);
    expect(json.proof.checks.filter(({ name, status }) => name.startsWith('dns/') && status === 'passed')).toHaveLength(
      topology.nodes,
    );
  }

  beforeAll(async () => {
    bed = await startHosts({ names: topology.names, jump: true, directory: cli.directory, ...topology.bed });
    spec = { provider: providerOf(bed), release: {}, ...(await topology.spec(bed)) };
  });
  afterAll(() => bed?.stop().then(() => cluster.forget()));

  test('pass the proof from an imported archive', async () => {
    await cli.ok('release', 'import', archive);
    cluster.write(spec);
    await expectProven('from an archive');
  });

  more(() => ({ bed, cluster }));

  test('are plain again after delete', async () => {
    await cli.ok('delete', cluster.name, '--yes');
    await expectPlain(bed);
  });

  test('pass the proof again, and pull through a proxy from a TLS mirror with a password', async () => {
    const [proxy, registry] = [await bed.startProxy(), await bed.startRegistry()];
    Object.assign(cli.env, { MIRROR_USER: registry.username, MIRROR_PASSWORD: registry.password });
    await cli.ok(
      'release',
      'import',
      archive,
      '--push',
      registry.host,
      '--ca-file',
      registry.caFile,
      '--username',
      registry.username,
      '--password-env',
      'MIRROR_PASSWORD',
    );
    const mirror = {
      registry: '*',
      url: registry.url,
      caFile: registry.caFile,
      username: { env: 'MIRROR_USER' },
      password: { env: 'MIRROR_PASSWORD' },
    };
    cluster.write({ ...spec, proxy: { http: proxy.url }, registry: { mirrors: [mirror] } });
    await expectProven('behind a proxy');

    const kubectl = 'kubectl --kubeconfig /etc/kubernetes/admin.conf';
    await bed.on(
      'cp1',
      `${kubectl} run pulled --image=${await PROBE_IMAGE()} --image-pull-policy=Always --command -- sleep 600
      ${kubectl} wait pod/pulled --for=condition=Ready --timeout=90s || { ${kubectl} describe pod pulled >&2; exit 1; }`,
    );
    expect(await registry.log()).toMatch(/manifests\/.* 200 .*containerd/);
    // Nothing of the cluster's own traffic went to the proxy.
    expect(new Set((await proxy.log()).match(/(?<=CONNECT )\d\S+/g))).toEqual(new Set([registry.host]));
    expect(JSON.stringify(cluster.state)).not.toContain(registry.password);
  });
}

describe('3 etcd + 2 control planes + 2 workers on two subnets, behind a load balancer,', () => {
  onHosts({
    names: ['etcd1', 'etcd2', 'etcd3', 'cp1', 'cp2', 'w1', 'w2'],
    bed: { subnets: 2 },
    nodes: 4,
    spec: async (bed) => ({
      endpoint: { host: (await bed.startLoadBalancer(['cp1', 'cp2'], 6443)).address, type: 'external' },
      etcd: groupOn(bed, 'etcd1', 'etcd2', 'etcd3'),
      controlPlane: groupOn(bed, 'cp1', 'cp2'),
      workers: [{ name: 'general', ...groupOn(bed, 'w1', 'w2') }],
    }),
  });
});

describe('3 + 2 stacked dual-stack hosts with a floating address', () => {
  const planes = ['cp1', 'cp2', 'cp3'];
  const topology = {
    names: [...planes, 'w1', 'w2'],
    bed: { ipv6: true },
    nodes: 5,
    spec: async (bed: HostBed) => ({
      endpoint: { host: bed.floatingAddress },
      network: { pods: ['10.244.0.0/16', 'fd00:10:244::/56'], services: ['10.96.0.0/12', 'fd00:10:96::/112'] },
      controlPlane: groupOn(bed, ...planes),
      workers: [{ name: 'general', ...groupOn(bed, 'w1', 'w2') }],
    }),
  };

  onHosts(topology, (use) => {
    test('keep their API when the holder is killed, and take it back when it boots', async () => {
      const { bed, cluster } = use();
      const holds = await Promise.all(
        planes.map(async (name) => (await bed.on(name, 'ip -o address')).includes(` ${bed.floatingAddress}/`)),
      );
      const holders = planes.filter((_, index) => holds[index]);
      expect(holders).toHaveLength(1);

      // A read that needs etcd's quorum, from a worker, through the floating address.
      const read = 'timeout 1.5 kubectl --kubeconfig /etc/kubernetes/kubelet.conf get --raw /api/v1/nodes/w1';
      await bed.on('w1', read.replace('1.5', '20'));
      const started = performance.now();
      await bed.kill(holders[0]!);
      await bed.on('w1', `SECONDS=0; until ${read}; do [ $SECONDS -lt 60 ]; done`);
      measured('API back after its holder was killed', (performance.now() - started) / 1000);

      await bed.start(holders[0]!);
      expect((await cluster.verify('3m')).problems).toEqual({});
    });
  });
});
