import { expect, test } from 'vitest';
import { parseCluster } from '../spec/load.ts';
import type { ClusterRecord, MachineRecord } from '../state/record.ts';
import { groupOf } from './roster.ts';

test("a host's labels add to its group's, and its taints replace them", () => {
  const taints = [{ key: 'slow', effect: 'NoSchedule' }];
  const hosts = ['192.0.2.1', { address: '192.0.2.2', labels: { rack: 'b' }, taints: [] }];
  const workers = [{ name: 'w', labels: { tier: 'web', rack: 'a' }, taints, hosts }];
  const record = { cluster: parseCluster({ metadata: { name: 'a' }, spec: { workers } }) } as ClusterRecord;
  const settingsOf = (host: string) => groupOf(record, { group: 'w', host } as MachineRecord);
  expect(settingsOf('192.0.2.1')).toMatchObject({ labels: { tier: 'web', rack: 'a' }, taints });
  expect(settingsOf('192.0.2.2')).toMatchObject({ labels: { tier: 'web', rack: 'b' }, taints: [] });
});
