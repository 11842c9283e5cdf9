import { describe, expect, test } from 'vitest';
import { RECORDED } from '../../../test/fixtures/snapshots/recorded.ts';
import { saved } from '../../../test/fixtures/snapshots/saved.ts';
import { Scene } from '../../../test/fixtures/snapshots/scene.ts';
import { OF_NODES } from '../../../test/fixtures/snapshots/staged-nodes.ts';
import { OF_WORKLOADS } from '../../../test/fixtures/snapshots/staged-workloads.ts';
import { diagnose } from './index.ts';

describe.each(Object.entries({ recorded: RECORDED, nodes: OF_NODES, workloads: OF_WORKLOADS }))('%s', (_, cases) => {
  test.each(Object.entries(cases))('%s', (_name, { code, subject, says, base, inject }) => {
    const scene = new Scene(base);
    inject(scene);
    const { causes, unchecked } = scene.diagnose();
    expect(causes.map((cause) => `${cause.code} ${cause.subject.name}`)).toEqual([
      expect.stringMatching(`^${code} .*${subject}$`),
    ]);
    const { summary, evidence, effects, fix } = causes[0]!;
    expect([summary, ...evidence.map(({ text }) => text), effects.join(' -> '), fix].join('\n')).toMatch(says);
    expect(unchecked.join()).not.toMatch(/cannot read/);
  });
});

const HARMLESS: Record<string, (scene: Scene) => unknown> = {
  'a rollout': (s) => {
    s.pod('web').metadata.deletionTimestamp = s.ago(-25);
    s.waiting('web', 'ContainerCreating').metadata.creationTimestamp = s.ago(3);
    s.warn(
      s.pod('web', { ready: false, state: { running: { startedAt: s.ago(4) } } }),
      'Unhealthy',
      'Readiness probe failed',
      'Pod',
      1,
    );
    s.pending('web', '0/3 nodes are available: 2 Insufficient cpu.');
  },
  'a slow start that its probe allows for': (s) => {
    const containers = [{ name: 'web', startupProbe: { failureThreshold: 30 } }];
    s.warn(s.pod('web', { ready: false }, { containers }), 'Unhealthy', 'Startup probe failed');
  },
  'past restarts and old warnings': (s) => {
    const terminated = { exitCode: 1, startedAt: s.ago(22), finishedAt: s.ago(21) };
    s.warn(s.pod('web', { restartCount: 9, lastState: { terminated } }), 'BackOff', 'Back-off restarting');
  },
  'a pod that was evicted long ago': (s) => {
    const pod = s.pod('web');
    pod.metadata.creationTimestamp = s.ago(9000);
    pod.status = { phase: 'Failed', reason: 'Evicted' };
  },
  'a slow starter whose sibling was as slow': (s) => {
    s.pod('web', { state: { running: { startedAt: s.ago(70) } } });
    const fresh = s.pod('web', { ready: false, state: { running: { startedAt: s.ago(45) } } });
    fresh.status!.conditions![0]!.lastTransitionTime = s.ago(45);
    s.warn(fresh, 'Unhealthy', 'Readiness probe failed');
  },
  'a pod that waits for an autoscaler': (s) => {
    s.api.deployments.push({ metadata: { name: 'karpenter' }, spec: { replicas: 0 } });
    s.pending('web', '0/3 nodes are available: 2 Insufficient cpu.');
  },
  'a volume on its way from another node': (s) =>
    s.warn(s.waiting('web', 'ContainerCreating'), 'FailedAttachVolume', 'Multi-Attach error'),
  'an expired certificate that nothing uses': (s) =>
    s
      .host('cp-1')
      .certificates!.push({ path: '/etc/kubernetes/pki/old.crt', notBefore: s.ago(9000), notAfter: s.ago(900) }),
  'a pod that declares only its metrics port': (s) => [
    s.pod('web', {}, { containers: [{ name: 'web', ports: [{ name: 'metrics', containerPort: 2112 }] }] }),
    s.service('web'),
  ],
  'an idle Service beside a workload of a similar name': (s) => [s.pod('api-worker'), s.service('api')],
  'one lost DNS query': (s) => {
    const { data } = s.api.configMaps.find(({ metadata }) => metadata.name === 'coredns')!;
    data!.Corefile = data!.Corefile!.replace('/etc/resolv.conf', '192.0.2.2');
    s.componentLog(
      'cp-1',
      'coredns',
      '[ERROR] plugin/errors: 2 example.com. A: read udp 10.244.0.2:1->192.0.2.2:53: i/o timeout',
    );
  },
  'a proxy that passes API calls and refuses an image': (s) => {
    s.host('general-1').proxy = { kubelet: { HTTPS_PROXY: 'http://192.0.2.3:3128' } };
    s.journal('general-1', 'kubelet', 'Head "https://registry.example.com/v2/": Forbidden');
  },
  'a Node that is being drained for removal': (s) =>
    Object.assign(s.node('general-1').metadata, {
      deletionTimestamp: s.ago(200),
      finalizers: ['karpenter.sh/termination'],
    }),
  'a long lease': (s) => {
    s.silence('kube-scheduler', 25);
    s.api.leases.at(-1)!.spec!.leaseDurationSeconds = 137;
  },
  'a cordon': (s) => (s.node('general-1').spec!.unschedulable = true),
  'a Service without pods': (s) => s.service('retired'),
  'a firewall rule that breaks nothing': (s) =>
    (s.host('cp-1').firewall!.iptables += '\n-A INPUT -p tcp --dport 23 -j DROP'),
  'settings that differ': (s) => (s.host('general-1').settings!['kubelet.config.maxPods'] = '200'),
  "containers that show their computer's firmware": (s) =>
    s.snapshot.machines!.map(({ host }) => (host!.productUuid = 'same')),
  'no conntrack on a version that needs none': (s) => (s.host('general-1').programs!.conntrack = false),
  'clocks that agree, with a collector whose own is wrong': (s) => {
    for (const { host } of s.snapshot.machines!) host!.clockOffsetMs = -600_000;
    s.snapshot.time = s.ago(-600);
  },
};

test.each(Object.entries(HARMLESS))('no cause in %s', (_, inject) => {
  const scene = new Scene();
  inject(scene);
  expect(scene.diagnose()).toEqual({ healthy: true, causes: [], unchecked: [] });
});

test('independent causes stay apart, the deeper one first', () => {
  const scene = new Scene();
  scene.crashing('web', 'panic: no settings');
  scene.host('general-2').units!.kubelet!.active = 'inactive';
  scene.host('general-1').sysctls!['net.ipv4.ip_forward'] = '0';
  expect(scene.diagnose().causes.map(({ code }) => code)).toEqual([
    'FORWARDING_OFF',
    'KUBELET_STOPPED',
    'CONTAINER_CRASHING',
  ]);
});

test('a machine that is still being set up is no cause', () => {
  const scene = new Scene();
  scene.neverJoined('general-2');
  scene.snapshot.cluster!.changing = true;
  delete scene.snapshot.checks;
  const runtime = { criError: 'unknown service', disabledPlugins: ['cri'] };
  Object.assign(scene.host('general-2'), { kubelet: {}, runtime, units: { kubelet: { active: 'inactive' } } });
  expect(scene.diagnose().causes).toEqual([]);
});

test("a user's workload never ends a wait", () => {
  for (const { inject } of Object.values(OF_WORKLOADS)) {
    const scene = new Scene();
    inject(scene);
    expect(scene.diagnose().causes.filter(({ permanent }) => permanent)).toEqual([]);
  }
});

test('a crashing CNI ends a wait only while its DaemonSet still has the bad setting', () => {
  const snapshot = saved('calico-node-chain');
  for (const { status } of snapshot.api!.pods!)
    for (const each of status?.containerStatuses ?? []) each.restartCount *= 3;
  expect(diagnose(snapshot).causes[0]!.permanent).toBe(true);
  const { spec } = snapshot.api!.daemonSets!.find(({ metadata }) => metadata.name === 'calico-node')!;
  spec!.template!.spec.containers[0]!.env = [];
  expect(diagnose(snapshot).causes[0]!.permanent).toBeUndefined();
});

test('what could not be checked keeps a cluster from being called healthy', () => {
  const scene = new Scene();
  scene.snapshot.checks![0]!.status = 'unknown';
  scene.snapshot.probes![0]!.outcome = 'unknown';
  Object.assign(scene.machine('general-1'), { host: undefined, error: 'the SSH key was refused' });
  scene.api.services = [];
  scene.snapshot.gaps = [{ what: 'api/services', reason: 'forbidden', kind: 'forbidden' }];
  const { healthy, causes, unchecked } = scene.diagnose();
  expect({ healthy, causes }).toEqual({ healthy: false, causes: [] });
  expect(unchecked).toHaveLength(4);
  expect(diagnose({}).healthy).toBe(false);
});

test('an API that does not answer is a cause, if a doubtful one', () => {
  const { causes } = diagnose({ gaps: [{ what: 'api', reason: 'connect ETIMEDOUT', kind: 'unreachable' }] });
  expect(causes).toMatchObject([{ code: 'API_UNREACHABLE', confidence: 'low' }]);
});

test('log text arrives as one short line that a terminal only shows', () => {
  const scene = new Scene();
  scene.crashing('web', `\u001b[31mError: \u001b]0;title\u0007\u202e${'x'.repeat(1_000_000)}`.slice(0, 100_000));
  const text = JSON.stringify(scene.diagnose().causes);
  expect(text).toContain('Error: ');
  expect(text).not.toMatch(/\\u00|\u202e/);
  expect(text.length).toBeLessThan(3000);
});
