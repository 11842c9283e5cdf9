import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { ChangingCluster } from '../../bed/changing.ts';
import { measured } from '../../bed/cluster.ts';
import { type HostBed, startHosts } from '../../bed/hosts.ts';
import { expectPlain, groupOn, providerOf } from '../../bed/ssh-cluster.ts';
import { writeAndRead } from '../../bed/traffic.ts';

describe('hosts that share a floating address', () => {
  const PLANES = ['a', 'b', 'c'];
  const cluster = new ChangingCluster('floating');
  let bed: HostBed;
  const specOf = (version: string, ...planes: string[]) => ({
    provider: providerOf(bed),
    kubernetes: { version },
    endpoint: { host: bed.floatingAddress },
    controlPlane: groupOn(bed, ...planes),
  });
  const holders = async () => {
    const shown = await Promise.all(PLANES.map((name) => bed.on(name, `ip -o address show to ${bed.floatingAddress}`)));
    return PLANES.filter((_, index) => shown[index]);
  };

  async function expectServiceThrough(what: string, change: () => Promise<unknown>) {
    const stop = await writeAndRead(cluster);
    const failure = await change().then(
      () => undefined,
      (error) => error,
    );
    const { writes, reads, lost } = await stop();
    if (failure) throw failure;
    measured(`longest gap in writes, ${what} (${writes.story})`, writes.longestGapSeconds);
    measured(`longest gap in reads, ${what}`, reads.longestGapSeconds);
    // Well below what it takes keepalived and the API servers to notice a failure by themselves.
    expect(writes.longestGapSeconds, writes.story).toBeLessThan(10);
    expect([lost, (await holders()).length]).toEqual([[], 1]);
    await cluster.expectData();
    await cluster.expectSettled();
  }

  beforeAll(async () => {
    bed = await startHosts({ names: PLANES, directory: cluster.cli.directory });
    await cluster.change('creation on 1 host', specOf('1.33', 'a'));
    await cluster.seed();
  });
  afterAll(() => bed?.stop().then(() => cluster.forget()));

  test('grow from 1 to 3, and only one of them holds it', () =>
    expectServiceThrough('1 -> 3 hosts', () => cluster.change('1 -> 3 hosts', specOf('1.33', ...PLANES))));

  test('are upgraded while they serve', async () => {
    await expectServiceThrough('upgrade', () => cluster.change('upgrade of 3 hosts', specOf('1.34', ...PLANES)));
    await cluster.expectVersion('1.34.3');
  });

  test('machine replace resets a host and takes it back', async () => {
    await bed.on('b', 'touch /var/lib/kubelet/earlier');
    await expectServiceThrough('replacing a host', () => cluster.machineCommand('replace', 'b'));
    expect((await bed.tryOn('b', 'test -e /var/lib/kubelet/earlier')).exitCode).toBe(1);
    expect(await cluster.nodeNames()).toEqual(PLANES);
  });

  test('shrink to one that does not hold it, and the others are plain again', async () => {
    const [holder] = await holders();
    const last = PLANES.find((name) => name !== holder)!;
    await expectServiceThrough('3 -> 1 hosts', () => cluster.change('3 -> 1 hosts', specOf('1.34', last)));
    expect(await cluster.nodeNames()).toEqual([last]);
    await expectPlain({ ...bed, hosts: bed.hosts.filter(({ name }) => name !== last) });
  });
});
