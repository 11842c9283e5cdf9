import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { ChangingCluster } from '../../bed/changing.ts';
import { type HostBed, startHosts } from '../../bed/hosts.ts';
import { podman } from '../../bed/hosts/programs.ts';
import { expectPlain, groupOn, providerOf } from '../../bed/ssh-cluster.ts';

describe("the user's own hosts", () => {
  const cluster = new ChangingCluster('listed');
  let bed: HostBed;
  // The workers have no names, so only their addresses and identities tell them apart.
  const specOf = (...workers: string[]) => ({
    provider: providerOf(bed),
    controlPlane: groupOn(bed, 'cp'),
    workers: [{ name: 'general', hosts: workers.map((name) => bed.host(name).address) }],
  });
  const expectUntouched = (name: string) => expectPlain({ ...bed, hosts: [bed.host(name)] });

  beforeAll(async () => {
    bed = await startHosts({ names: ['cp', 'one', 'two', 'stranger'], directory: cluster.cli.directory });
    await cluster.change('creation on 1 + 2 hosts', specOf('one', 'two'));
  });
  afterAll(() => bed?.stop().then(() => cluster.forget()));

  test('reordering the list changes nothing', async () => {
    const kubelets = () => Promise.all(['one', 'two'].map((name) => bed.on(name, 'pgrep -x kubelet')));
    const before = [cluster.state.state.machines, await kubelets()];
    expect((await cluster.change('a reordered list', specOf('two', 'one'))).changes).toEqual([]);
    expect([cluster.state.state.machines, await kubelets()]).toEqual(before);
  });

  test('a host is rebooted, and serves again', async () => {
    await bed.on('one', 'touch /run/before-reboot');
    // A container that reboots only ends, so the test switches it on again.
    const switchedOn = podman.call(['wait', bed.host('one').container]).then(() => bed.start('one'));
    await Promise.all([cluster.machineCommand('reboot', cluster.machine('general-1')), switchedOn]);
    expect((await bed.tryOn('one', 'test -e /run/before-reboot')).exitCode).toBe(1);
    await cluster.expectSettled();
  });

  test('a different machine at a known address is not touched, even with the same host keys', async () => {
    const keys = await bed.on('two', 'cd /etc/ssh; tar -c ssh_host_* | base64 -w0');
    await bed.kill('two');
    await bed.on(
      'stranger',
      `echo ${keys} | base64 -d | tar -C /etc/ssh -x; systemctl restart ssh
      mkdir -p /var/lib/kubelet; echo theirs >/var/lib/kubelet/data
      ip address add ${bed.host('two').address}/32 dev eth0`,
    );
    await bed.onRouter('ip neighbour flush all');
    cluster.write(specOf('one', 'two'));
    expect((await cluster.expectRefusal('MACHINE_REPLACED')).subject.name).toBe(cluster.machine('general-2'));

    cluster.write(specOf('one'));
    await cluster.expectRefusal('HOST_UNREACHABLE_UNCONFIRMED');
    await cluster.change('forgetting a host', undefined, '--abandon-unreachable');
    expect(await cluster.nodeNames()).toEqual(['cp', 'general-1']);
    expect(await bed.on('stranger', 'cat /var/lib/kubelet/data')).toBe('theirs\n');
    await bed.on('stranger', `rm -r /var/lib/kubelet; ip address del ${bed.host('two').address}/32 dev eth0`);
    await expectUntouched('stranger');
  });

  test('a host that leaves with its group is reset', async () => {
    await cluster.change('dropping a group', { ...specOf(), workers: [] }, '--drop-groups');
    expect(await cluster.nodeNames()).toEqual(['cp']);
    await expectUntouched('one');
  });
});
