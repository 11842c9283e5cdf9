import { describe } from 'vitest';
import { CONTROL_PLANE_FAULTS } from './cases/control-plane.ts';
import { HOST_FAULTS } from './cases/hosts.ts';
import { NETWORK_FAULTS } from './cases/network.ts';
import { WORKLOAD_FAULTS } from './cases/workloads.ts';
import { HIGHLY_AVAILABLE, scoredFaults, sharedBed, SMALL } from './harness.ts';

const testFaults = scoredFaults();

describe('one control plane', () => {
  testFaults(sharedBed('faults', SMALL), [...NETWORK_FAULTS, ...HOST_FAULTS, ...WORKLOAD_FAULTS]);
});

describe('three control planes', () => {
  testFaults(sharedBed('faults-ha', HIGHLY_AVAILABLE), CONTROL_PLANE_FAULTS);
});
