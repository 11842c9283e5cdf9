import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { type HostBed, startHosts } from '../../bed/hosts.ts';
import {
  awaitPods,
  installPackages,
  kubeadmEtcd,
  kubeadmInit,
  KUBECTL,
  PLAIN,
  plainNetwork,
} from '../../bed/plain-kubeadm.ts';
import { RestoringCluster } from '../../bed/restoring.ts';
import { groupOn, providerOf } from '../../bed/ssh-cluster.ts';

describe('a kubeadm cluster with its own etcd and no pod range, adopted with a file that lists only its hosts', () => {
  const cluster = new RestoringCluster('filed');
  let bed: HostBed;
  const specOf = (...planes: string[]) => ({
    provider: providerOf(bed),
    endpoint: { host: bed.host('cp').address, type: 'external' },
    controlPlane: groupOn(bed, ...planes),
    etcd: groupOn(bed, 'store'),
  });

  beforeAll(async () => {
    bed = await startHosts({ names: ['cp', 'store', 'cp2'], directory: cluster.cli.directory });
    await Promise.all([installPackages(bed, 'cp', 'control-plane'), installPackages(bed, 'store', 'etcd')]);
    await kubeadmInit(bed, 'cp', {
      etcd: await kubeadmEtcd(bed, 'store', 'cp'),
      controlPlaneEndpoint: bed.host('cp').address,
      networking: { serviceSubnet: PLAIN.services },
    });
    await bed.on('cp', `${KUBECTL} create secret generic kept --from-literal='text=written before the change'`);
    await awaitPods(bed, 'cp');
  });
  afterAll(() => bed?.stop().then(() => cluster.forget()));

  test("etcd's machine is found from the control plane, and the file's plan is empty", async () => {
    const login = ['--host', bed.host('cp').address, '--user', bed.user, '--key-file', bed.keyFile];
    const { json } = await cluster.cli.ok('adopt', cluster.name, ...login, '--dry-run', '-o', 'json');
    expect(json.machines.map(({ name, role }: any) => `${name} ${role}`)).toEqual(['cp control-plane', 'store etcd']);
    cluster.write(specOf('cp'));
    await cluster.cli.ok('adopt', '-f', cluster.file);
    await cluster.expectSettled();
  });

  test('a new control plane reads the Secrets, and the old servers come under the layout', async () => {
    const { file, routes } = plainNetwork(bed, 'cp2');
    await bed.on('cp2', `mkdir -p /etc/cni/net.d; echo '${file.content}' >${file.path}\n${routes.join('\n')}`);
    const kubernetes = { etcd: { extraArgs: { 'snapshot-count': '9000' } }, scheduler: { extraArgs: { v: '1' } } };
    await cluster.change('growing and reconfiguring adopted servers', { ...specOf('cp', 'cp2'), kubernetes });
    const onNew = `${KUBECTL} --server https://${bed.host('cp2').address}:6443`;
    expect(atob(await bed.on('cp2', `${onNew} get secret kept -o jsonpath={.data.text}`))).toBe(
      'written before the change',
    );
    expect(await bed.on('cp2', `${onNew} get nodes -o jsonpath={..podCIDR}`)).toBe('');
    for (const name of ['cp', 'store'])
      expect(await bed.on(name, 'readlink /proc/$(pgrep -x kubelet)/exe')).toBe('/usr/local/bin/kubelet\n');
    await cluster.expectSettled();
  });

  test("is restored with the backup's encryption keys, and keeps a static pod of its own", async () => {
    const onPlanes = (script: string) => Promise.all(['cp', 'cp2'].map((name) => bed.on(name, script)));
    const keys = await onPlanes(`cat ${PLAIN.encryption}`);
    await cluster.backUp();
    await bed.on('cp', `${KUBECTL} patch secret kept -p '{"stringData":{"text":"written after the backup"}}'`);
    await onPlanes(`sed -i 's/secret: .*/secret: ${btoa('n'.repeat(32))}/' ${PLAIN.encryption}`);
    const holder = '/etc/kubernetes/manifests/kube-vip.yaml';
    const containers = [{ name: 'kube-vip', image: `${PLAIN.repository}/pause:3.10` }];
    const metadata = { name: 'kube-vip', namespace: 'kube-system' };
    const pod = JSON.stringify({ apiVersion: 'v1', kind: 'Pod', metadata, spec: { hostNetwork: true, containers } });
    await bed.on('cp', `printf %s '${pod}' >${holder}`);

    await cluster.restore('restore of an adopted cluster', '-f', cluster.file);
    await cluster.expectData();
    expect(await onPlanes(`cat ${PLAIN.encryption}`)).toEqual(keys);
    expect(await bed.on('cp', `cat /etc/slipway/replaced-*${PLAIN.encryption}`)).toContain(btoa('n'.repeat(32)));
    expect(await bed.on('cp', `cat ${holder}`)).toBe(pod);
    await cluster.expectSettled();
  });
});
