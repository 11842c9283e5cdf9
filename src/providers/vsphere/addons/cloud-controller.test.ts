import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { parseCluster } from '../../../spec/load.ts';
import type { ProviderContext } from '../../provider.ts';
import { controllerObjects, controllerSecrets } from './cloud-controller.ts';

const CONNECTION = {
  host: 'vcenter',
  port: 443,
  datacenter: '/DC',
  thumbprint: undefined,
  ca: undefined,
  insecure: false,
};

const contextOf = (spec: object) =>
  ({
    version: '1.34.3',
    cluster: parseCluster({ metadata: { name: 'prod' }, spec: { provider: { vsphere: {} }, ...spec } }),
    env: { VSPHERE_USERNAME: 'ops@vsphere.local', VSPHERE_PASSWORD: 'secret' },
  }) as unknown as ProviderContext;

test('two families of addresses turn on the gate without which the controller exits', () => {
  const variables = (pods: string[], services: string[]) =>
    (controllerObjects(contextOf({ network: { pods, services } })).at(-1) as any).spec.template.spec.containers[0].env;
  expect(variables(['10.244.0.0/16'], ['10.96.0.0/12'])).toBeUndefined();
  expect(variables(['10.244.0.0/16', 'fd00:1::/56'], ['10.96.0.0/12', 'fd00:2::/112'])).toMatchObject([
    { name: 'ENABLE_ALPHA_DUAL_STACK' },
  ]);
});

test("the controller passes over the floating address and those of further interfaces, but never a node's own", async () => {
  const pool = (...addresses: string[]) => ({ addresses, prefixLength: 24 });
  const context = contextOf({
    endpoint: { host: '192.0.2.9' },
    controlPlane: { machine: { networks: [pool('192.0.2.10-192.0.2.19'), pool('198.51.100.7-198.51.100.17')] } },
    workers: [{ name: 'general', machine: { networks: [{}, pool('203.0.113.5', '192.0.2.10-192.0.2.19')] } }],
  });
  const [{ data }] = (await controllerSecrets(context, CONNECTION)) as any;
  const excluded = '192.0.2.9/32,198.51.100.7/32,198.51.100.8/29,198.51.100.16/31,203.0.113.5/32';
  expect(parse(Buffer.from(data['vsphere.conf'], 'base64').toString()).nodes).toEqual({
    excludeInternalNetworkSubnetCidr: excluded,
    excludeExternalNetworkSubnetCidr: excluded,
  });
});
