import { parseSpec } from '../../src/spec/load.ts';

/** Three control planes and some workers, all made by the provider. The cloud that it names is never dialled. */
export const simulatedSpec = (workers: number, more: object = {}) => ({
  kubernetes: { version: '1.34' },
  provider: {
    cloudDirector: {
      server: 'cloud.invalid',
      org: 'org',
      vdc: 'vdc',
      network: 'network',
      cloudController: false,
      csi: { enabled: false },
    },
  },
  // Room for 4,096 nodes.
  network: { pods: ['10.128.0.0/12'] },
  controlPlane: { count: 3 },
  workers: [{ name: 'general', count: workers }],
  ...more,
});

/** The same on hosts that the user brought, behind a load balancer of their own. The first three are control planes. */
export function specOnHosts(endpoint: string, addresses: readonly string[]) {
  const hosts = addresses.map((address) => ({ address }));
  return simulatedSpec(0, {
    provider: { ssh: {} },
    endpoint: { host: endpoint, type: 'external' },
    controlPlane: { hosts: hosts.slice(0, 3) },
    workers: [{ name: 'general', hosts: hosts.slice(3) }],
  });
}

export const loaded = (name: string, spec: object) =>
  parseSpec(
    JSON.stringify({ apiVersion: 'slipway.dev/v1', kind: 'Cluster', metadata: { name }, spec }),
    `${name}.yaml`,
  );
