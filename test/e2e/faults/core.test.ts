import { HOST_FAULTS } from './cases/hosts.ts';
import { NETWORK_FAULTS } from './cases/network.ts';
import { WORKLOAD_FAULTS } from './cases/workloads.ts';
import { scoredFaults, sharedBed, SMALL } from './harness.ts';

const SHARE = ['mtu-mismatch', 'cri-plugin-disabled', 'webhook-path-broken', 'calico-node-chain'];

scoredFaults()(
  sharedBed('faults-core', SMALL),
  [...NETWORK_FAULTS, ...HOST_FAULTS, ...WORKLOAD_FAULTS].filter(({ name }) => SHARE.includes(name)),
);
