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

export const loaded = (name: string, spec: object) =>
  parseSpec(
    JSON.stringify({ apiVersion: 'slipway.dev/v1', kind: 'Cluster', metadata: { name }, spec }),
    `${name}.yaml`,
  );
