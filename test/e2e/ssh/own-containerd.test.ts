import { afterAll, expect, test } from 'vitest';
import { PROBE_IMAGE, TestCluster } from '../../bed/cluster.ts';
import { type HostBed, startHosts } from '../../bed/hosts.ts';
import { installOwnContainerd } from '../../bed/own-containerd.ts';
import { groupOn, providerOf } from '../../bed/ssh-cluster.ts';

const cluster = new TestCluster('containerd');
let bed: HostBed;
afterAll(() => bed?.stop().then(() => cluster.forget()));

test("a host's own containerd runs the cluster, pulls from a mirror, and is handed back as it was", async () => {
  const { cli } = cluster;
  bed = await startHosts({ names: ['cp'], directory: cli.directory });
  await installOwnContainerd(bed, 'cp');
  const config = await bed.on('cp', 'cat /etc/containerd/config.toml');
  const registry = await bed.startRegistry();
  Object.assign(cli.env, { MIRROR_USER: registry.username, MIRROR_PASSWORD: registry.password });
  const mirror = {
    registry: '*',
    url: registry.url,
    caFile: registry.caFile,
    username: { env: 'MIRROR_USER' },
    password: { env: 'MIRROR_PASSWORD' },
  };
  cluster.write({ provider: providerOf(bed), controlPlane: groupOn(bed, 'cp'), registry: { mirrors: [mirror] } });
  const archive = `${cli.directory}/release.tar`;
  await cli.ok('release', 'export', '1.34.3', '-f', cluster.file, '--to', archive);
  await cli.ok('release', 'import', archive, '-f', cluster.file);

  expect((await cluster.apply()).json.proof.ok).toBe(true);
  expect(await bed.on('cp', 'readlink /proc/$(pgrep -x containerd)/exe')).toBe('/usr/bin/containerd\n');
  await cluster.kubectl([
    'run',
    'pulled',
    `--image=${await PROBE_IMAGE()}`,
    '--image-pull-policy=Always',
    '--command',
    '--',
    'sleep',
    '600',
  ]);
  await cluster.kubectl(['wait', 'pod/pulled', '--for=condition=Ready', '--timeout=60s']);

  await cli.ok('delete', cluster.name, '--yes');
  expect(await bed.on('cp', 'systemctl -q is-active containerd; ! pgrep kube; cat /etc/containerd/config.toml')).toBe(
    config,
  );
});
