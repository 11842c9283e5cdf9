import { describe, expect, test } from 'vitest';
import { RECORDED } from '../../../test/fixtures/snapshots/recorded.ts';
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

test('what could not be checked keeps a cluster from being called healthy', () => {
  const scene = new Scene();
  scene.snapshot.checks![0]!.status = 'unknown';
  Object.assign(scene.machine('general-1'), { host: undefined, error: 'the SSH key was refused' });
  scene.api.services = [];
  scene.snapshot.gaps = [{ what: 'api/services', reason: 'forbidden', kind: 'forbidden' }];
  const { healthy, causes, unchecked } = scene.diagnose();
  expect({ healthy, causes }).toEqual({ healthy: false, causes: [] });
  expect(unchecked).toHaveLength(3);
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
