import { expect, onTestFinished, test } from 'vitest';
import { startBacking } from '../../bed/backed/index.ts';
import { startCloudDirector } from '../../bed/cloud-director/index.ts';
import { inventoryOf, TKG_TEMPLATE, vmsOf } from '../../bed/cloud-director/site.ts';
import { Subject } from '../../bed/conformance-subject.ts';

// The kernel's NFS server is the whole computer's, so it is never started: the guests only record what is asked of them.
const RECORDERS = `for program in apt-get systemctl; do
  printf '#!/bin/sh\\necho %s "$*" >>/var/log/asked\\n' $program | install /dev/stdin /usr/local/sbin/$program
done`;

test('a closed network is reached through a jump host, and an NFS server is set up beside the nodes', async () => {
  const backing = await startBacking('light');
  const powerOn = backing.powerOn.bind(backing);
  const jump = await backing.startJumpHost();
  backing.powerOn = (vm) => powerOn(vm).then(async () => void (await backing.on(vm.id, RECORDERS)));
  const fake = await startCloudDirector(backing, { closed: true });
  const before = inventoryOf(fake.site);
  const spec = {
    provider: { cloudDirector: { ...fake.provider, ssh: { jump: [jump] }, nfs: { count: 1 } } },
    controlPlane: { machine: { image: TKG_TEMPLATE } },
  };
  const subject = new Subject('nfs', {
    spec,
    env: { PATH: process.env.PATH, HOME: '/nonexistent', ...fake.env },
    others: () => [],
  });
  onTestFinished(async () => {
    await subject.close();
    await fake.stop();
    await backing.stop();
  });

  const { machines } = await subject.create();
  subject.record({ machines });
  expect(await subject.observe()).toMatchObject({
    machines: [{ state: 'running' }],
    infrastructure: { floating: true },
  });
  const [server, node] = vmsOf(fake.site);
  expect(server!.name).toMatch(/-nfsd-1$/);
  expect(await backing.on(server!.id, 'test -d /export; cat /var/log/asked')).toMatch(
    /install -qq nfs-kernel-server\nsystemctl enable --now nfs-server/,
  );
  expect(await backing.on(node!.id, 'cat /var/log/asked')).toContain('install -qq nfs-common');
  await subject.delete();
  expect(inventoryOf(fake.site)).toEqual(before);
});
