import { expect, test } from 'vitest';
import { HOST_FAULTS } from './cases/hosts.ts';
import { NETWORK_FAULTS } from './cases/network.ts';
import { WORKLOAD_FAULTS } from './cases/workloads.ts';
import { examine, scoredFaults, sharedBed, SMALL } from './harness.ts';

const SHARE = ['mtu-mismatch', 'cri-plugin-disabled', 'webhook-path-broken', 'calico-node-chain'];

const shared = sharedBed('faults-core', SMALL);

test('a new cluster is healthy', async () => {
  expect(await examine(shared.bed, 'healthy-new')).toMatchObject({ healthy: true, causes: [], unchecked: [] });
});

scoredFaults()(
  shared,
  [...NETWORK_FAULTS, ...HOST_FAULTS, ...WORKLOAD_FAULTS].filter(({ name }) => SHARE.includes(name)),
);
