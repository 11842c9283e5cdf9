import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { criContainers, criStatus } from './cri.ts';
import { flatToml, flatYaml } from './host-settings.ts';
import { parseHostState } from './host-state.ts';
import { logText } from './log-text.ts';
import { wantedLogs } from './logs.ts';
import { etcdMetrics, webhookCalls } from './metrics.ts';
import { trim } from './trim.ts';

const seeded = { seed: 4, numRuns: 200 };
const TIME = '2026-01-01T00:00:00Z';

describe("the runtime's replies", () => {
  const grpc = (body) => {
    const length = Buffer.alloc(5);
    length.writeUInt32BE(body.length, 1);
    return Buffer.concat([Buffer.from('HTTP/2 200\r\n\r\n'), length, body]).toString('base64');
  };

  test('a refusal and a dead socket are errors, and a curl without HTTP/2 says nothing', () => {
    const refusal = 'HTTP/2 200\r\ngrpc-status: 12\r\ngrpc-message: unknown service runtime.v1.RuntimeService\r\n\r\n';
    expect(criStatus(btoa(refusal)).criError).toBe('unknown service runtime.v1.RuntimeService');
    expect(criStatus(btoa('curl: (7) Could not connect to server')).criError).toMatch(/Could not connect/);
    expect(criStatus(btoa('curl: option --http2-prior-knowledge: is unknown'))).toEqual({});
  });

  test('no bytes make the reader throw', () => {
    fc.assert(
      fc.property(fc.uint8Array({ maxLength: 200 }), (bytes) => {
        expect(criContainers(grpc(bytes))).toBeInstanceOf(Array);
        expect(criStatus(grpc(bytes), grpc(bytes)).criError).toBeUndefined();
      }),
      seeded,
    );
  });
});

test('whatever a machine prints, the reader of its report gives JSON', () => {
  const keys = [
    'clock',
    'unit',
    'links',
    'disk',
    'listener',
    'certificate',
    'log',
    'cni',
    'cni:a',
    'modified:a',
    'manifest',
    'manifest:a',
    'containerd',
    'routeTo',
    'memory',
    'sysctl',
    'kubeletConfig',
    'kubeletConfig:a',
  ];
  const line = fc.tuple(fc.constantFrom(...keys), fc.oneof(fc.constant('a'), fc.string(), fc.json()));
  fc.assert(
    fc.property(fc.array(line, { maxLength: 40 }), (lines) => {
      const host = parseHostState(lines.map((pair) => pair.join('=')).join('\n'), { name: 'a' }, 0, 1);
      expect(JSON.parse(JSON.stringify(host))).toHaveProperty('settings');
    }),
    seeded,
  );
});

test('settings are flattened, and a damaged file has none', () => {
  expect(flatToml(['version = 2', '  [plugins."io.cri".runc]', '    Cgroup = true', "    image = 'a = b'"])).toEqual({
    version: '2',
    'plugins.io.cri.runc.Cgroup': 'true',
    'plugins.io.cri.runc.image': 'a = b',
  });
  expect(flatYaml('a: {b: 1}\nc: [x, y]')).toEqual({ 'a.b': '1', c: 'x,y' });
  expect(flatYaml('a: [')).toEqual({});
});

test("a log keeps the error above a long usage text, and loses the probes' own traces", () => {
  const usage = Array.from({ length: 300 }, (_, index) => `  --flag-${index}`);
  const lines = ['Error: unknown flag', ...usage, 'http: TLS handshake error from 10.0.0.1:5: EOF'];
  const { text, lastAt } = logText(lines.map((line) => `${TIME} ${line}`));
  expect(text.split('\n')).toHaveLength(101);
  expect(text).toMatch(/^\S+ Error: unknown flag\n[^]*--flag-299$/);
  expect(lastAt).toBe(TIME);
});

test('percentiles come from buckets, and webhook calls are summed over their labels', () => {
  const bucket = (le, count) => `etcd_disk_wal_fsync_duration_seconds_bucket{le="${le}"} ${count}`;
  const text = [
    bucket('0.001', 50),
    bucket('0.064', 98),
    bucket('0.512', 100),
    bucket('+Inf', 100),
    'etcd_server_has_leader 0',
  ];
  expect(etcdMetrics(text.join('\n'))).toEqual({ walFsyncP99Seconds: 0.512, hasLeader: false });
  const call = (suffix, operation, value) =>
    `apiserver_admission_webhook_admission_duration_seconds_${suffix}{name="a.test",operation="${operation}"} ${value}`;
  const calls = [call('count', 'CREATE', 2), call('count', 'UPDATE', 1), call('sum', 'CREATE', 10)];
  expect(webhookCalls(calls.join('\n'))).toEqual([{ name: 'a.test', count: 3, totalSeconds: 10, failedOpen: 0 }]);
});

const pod = (name, ready, namespace = 'shop') => ({
  metadata: {
    name,
    namespace,
    managedFields: [{}],
    ownerReferences: [{ kind: 'ReplicaSet', name: name.split('-')[0] }],
  },
  spec: { nodeName: 'n', containers: [{ name: 'c', env: [{ name: 'A', value: 'b' }] }] },
  status: {
    conditions: [{ type: 'Ready', status: ready ? 'True' : 'False' }],
    containerStatuses: [{ name: 'c', ready, restartCount: 0, state: { running: {} } }],
  },
});

test('only a pod that may need explaining keeps its environment', () => {
  expect(JSON.stringify(trim('pods', pod('web-1', true)))).not.toMatch(/env|managedFields/);
  expect(trim('pods', pod('web-1', false)).spec.containers[0].env).toHaveLength(1);
});

test('logs are read of a few sick pods of each workload, system pods first', () => {
  const many = Array.from({ length: 500 }, (_, index) => pod(`web-${index}`, false));
  const ended = { ...pod('job-1', false), status: { ...pod('job-1', false).status, phase: 'Failed' } };
  const pods = [
    ended,
    ...many,
    pod('fine-1', true),
    pod('dns-1', false, 'kube-system'),
    pod('proxy-1', true, 'kube-system'),
  ];
  const names = (onMachine) => wantedLogs({ pods }, new Set(onMachine), 0).map((log) => log.pod);
  expect(names(['n'])).toEqual(['dns-1', 'web-0', 'web-1', 'web-2', 'job-1']);
  expect(names([])).toContain('proxy-1');
});
