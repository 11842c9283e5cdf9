import { expect, test } from 'vitest';
import type { Role } from '../../model/results.ts';
import { parseCluster } from '../../spec/load.ts';
import { readAsset } from '../../util/assets.ts';
import { systemLines } from './index.ts';

function calls(more: object, role: Role, container: boolean): string {
  const { spec } = parseCluster({ metadata: { name: 'test' }, spec: more });
  const lines = systemLines({ spec, role, group: spec.controlPlane, addresses: ['192.0.2.11'], facts: { container } });
  return lines.replace(readAsset('node/system.sh'), '');
}

const ssh = (os: object = {}): object => ({ provider: { ssh: {} }, controlPlane: { hosts: ['192.0.2.11'], os } });

test("a container gets only its own network namespace's settings", () => {
  expect(calls({}, 'control-plane', true)).toBe('');
  expect(calls(ssh(), 'control-plane', true).split('\n').slice(2)).toEqual([
    'set_sysctl net/ipv4/ip_forward 1',
    'keep_sysctls_in_container',
  ]);
});

test('each role opens its own ports', () => {
  expect(calls(ssh(), 'control-plane', false)).toContain('tcp to any port 6443,2379,2380,10250,10256,30000:32767');
  expect(calls(ssh(), 'worker', false)).toContain('tcp to any port 10250,10256,30000:32767');
  expect(calls(ssh(), 'worker', false)).toContain('udp to any port 4789,30000:32767');
});

test('SELinux and the firewall can be kept as they are', () => {
  expect(calls(ssh(), 'worker', false)).toMatch(/selinux.*firewalld.*ufw/s);
  expect(calls(ssh({ selinux: 'keep', firewall: 'keep' }), 'worker', false)).not.toMatch(/selinux|firewalld|ufw/);
});
