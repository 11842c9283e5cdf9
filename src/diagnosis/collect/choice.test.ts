import { expect, test } from 'vitest';
import { diagnose } from '../rules/index.ts';
import { chooseMachines, MOST_MACHINES, unchosenGap, unchosenNote } from './choice.ts';

const NOW = Date.parse('2026-01-01T00:00:00Z');
const ready = (status = 'True') => ({ conditions: [{ type: 'Ready', status }] });
const downPod = (nodeName, namespace, phase = 'Running') => ({
  metadata: { name: 'p', namespace },
  spec: { nodeName },
  status: { phase, ...ready('False') },
});

function cluster(size) {
  const names = Array.from({ length: size }, (_, index) => `w${index}`);
  const machines = [
    ...names.map((name) => ({ known: { name, role: 'worker' }, host: {} })),
    { known: { name: 'cp', role: 'control-plane' }, host: {} },
  ];
  const api = {
    nodes: names.map((name) => ({ metadata: { name }, status: ready() })),
    leases: names.map((name, index) => ({
      metadata: { name, namespace: 'kube-node-lease' },
      spec: { renewTime: new Date(NOW - (index % 10) * 1000).toISOString() },
    })),
    pods: [],
  };
  return { machines, api, choose: () => chooseMachines(machines, api).map(({ known }) => known.name) };
}

test('the servers and healthy peers are read, then the workers that most is known against', () => {
  const { api, choose } = cluster(1000);
  api.nodes.pop();
  api.nodes[998].status = ready('Unknown');
  api.nodes[900].status.conditions.push({ type: 'DiskPressure', status: 'True' });
  api.leases[901].spec.renewTime = new Date(NOW - 35_000).toISOString();
  api.leases[902].spec.renewTime = new Date(NOW + 600_000).toISOString();
  api.pods.push(downPod('w0', 'shop'), downPod('w800', 'kube-system'), downPod('w700', 'shop', 'Succeeded'));
  const chosen = choose();
  expect(chosen.slice(0, 12).join(' ')).toBe('cp w1 w2 w3 w998 w999 w900 w901 w902 w800 w0 w4');
  expect(chosen).toHaveLength(MOST_MACHINES);
});

test('a workload that fails on every node does not crowd out a sick one', () => {
  const { api, choose } = cluster(100);
  api.pods.push(...api.nodes.map(({ metadata }) => downPod(metadata.name, 'shop')), downPod('w99', 'kube-system'));
  expect(choose().slice(0, 5)).toEqual(['cp', 'w0', 'w1', 'w2', 'w99']);
});

test('the machines that were passed over are told of, and do not make the cluster unhealthy', () => {
  const snapshotOf = ({ machines, api }) => ({
    time: new Date(NOW).toISOString(),
    api: { nodes: [], pods: [] },
    gaps: unchosenGap(machines, chooseMachines(machines, api)),
  });
  expect(unchosenNote(snapshotOf(cluster(47)))).toBeUndefined();
  expect(unchosenNote(snapshotOf(cluster(48)))).toContain('only 48 of the 49 running machines');
  expect(diagnose(snapshotOf(cluster(48))).unchecked).toEqual([]);
});
