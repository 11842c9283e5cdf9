import { expect, test } from 'vitest';
import { parseCluster } from '../spec/load.ts';
import { isExempt } from './no-proxy.ts';
import { cloudController } from './spec.ts';

const external = { kubernetes: { kubelet: { extraArgs: { 'cloud-provider': 'external' } } } };
const codes = (spec: object, ...files: string[]): string[] =>
  cloudController(parseCluster({ metadata: { name: 'test' }, spec }).spec, () => files).map(({ code }) => code);

test('kubelets that wait for a cloud controller need one among the add-ons', () => {
  const addon = { name: 'vsphere-cpi', manifest: './a.yaml' };
  expect(codes({})).toEqual([]);
  expect(codes(external)).toEqual(['CLOUD_CONTROLLER_MISSING']);
  expect(codes({ ...external, addons: [addon] })).toEqual([]);
  expect(codes({ ...external, addons: [{ ...addon, enabled: false }] })).toEqual(['CLOUD_CONTROLLER_MISSING']);
  expect(codes({ ...external, addons: [{ ...addon, name: 'x' }] }, 'name: cloud-controller-manager')).toEqual([]);
});

test.each([
  ['example.com', 'example.com', true],
  ['example.com', 'a.example.com', true],
  ['example.com', 'badexample.com', false],
  ['.example.com', 'example.com', false],
  ['*.example.com', 'a.example.com', true],
  ['example.com:5000', 'example.com', false],
  ['192.0.2.0/24', '192.0.2.7', true],
  ['192.0.2.0/24', 'kubernetes.default.svc', false],
  ['[2001:db8::1]:443', '2001:db8:0::1', true],
  ['', 'example.com', false],
])('NO_PROXY=%s and %s', (entry, host, exempt) => {
  expect(isExempt([entry], host, 443)).toBe(exempt);
});
