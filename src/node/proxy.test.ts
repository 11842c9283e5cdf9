import { expect, test } from 'vitest';
import { parseCluster } from '../spec/load.ts';
import { proxyEnvironment } from './proxy.ts';

test('the proxy variables carry the login, and exempt all that is inside the cluster', async () => {
  const proxy = {
    http: 'http://proxy.test:3128',
    noProxy: ['.corp.test'],
    username: { env: 'U' },
    password: { env: 'P' },
  };
  const { spec } = parseCluster({ metadata: { name: 'c' }, spec: { proxy } });
  const secret = async ({ env }: any) => (env === 'U' ? 'me' : 'p@ss:w/rd%"$');
  const variables = await proxyEnvironment({
    spec,
    peers: ['192.0.2.1'],
    endpoint: { host: 'api.test', port: 6443 },
    secret,
  });
  expect(decodeURIComponent(new URL(variables.https_proxy!).password)).toBe('p@ss:w/rd%"$');
  expect(variables.NO_PROXY!.split(',')).toEqual(
    expect.arrayContaining([
      '.svc',
      '.cluster.local',
      'api.test',
      '192.0.2.1',
      '10.244.0.0/16',
      '10.96.0.0/12',
      '.corp.test',
    ]),
  );
});
