import { expect, test } from 'vitest';
import { parseCluster } from '../../spec/load.ts';
import { withKey } from './ssh-logins.ts';

const ssh = { user: 'ops', keyFile: '/old', passphrase: { env: 'OLD' } };
const cluster = parseCluster({
  apiVersion: 'slipway.dev/v1',
  kind: 'Cluster',
  metadata: { name: 'prod' },
  spec: {
    provider: { ssh },
    controlPlane: { hosts: ['192.0.2.1'] },
    workers: [{ name: 'w', hosts: [{ address: '192.0.2.2', keyFile: '/own' }] }],
  },
});
const keysOf = ({ spec }: typeof cluster) =>
  [spec.provider.ssh, spec.controlPlane.hosts?.[0], spec.workers[0]?.hosts?.[0]].map((each) => [
    each?.keyFile,
    each?.passphrase,
  ]);

test("the new key is the provider's, and no host keeps one of its own", () => {
  const none = [undefined, undefined];
  expect(keysOf(withKey(cluster, { keyFile: '/new' }, false))).toEqual([['/new', undefined], none, none]);
  expect(cluster.spec.provider.ssh).toMatchObject(ssh);
});

test('jump hosts keep the key that they inherit', () => {
  const next = ['/new', { env: 'NEW' }];
  expect(keysOf(withKey(cluster, { keyFile: '/new', passphrase: { env: 'NEW' } }, true))).toEqual([
    ['/old', ssh.passphrase],
    next,
    next,
  ]);
});
