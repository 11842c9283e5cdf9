import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { FURTHER_FAULTS } from '../../../test/e2e/faults/cases/further.ts';
import { EXPECTED, mismatch } from '../../../test/e2e/faults/expected.ts';
import { saved, savedNames } from '../../../test/fixtures/snapshots/saved.ts';
import { describeSubject } from '../../model/finding.ts';
import { CODES } from './codes.ts';
import { diagnose } from './index.ts';

const healthy = savedNames().filter((name) => name.startsWith('healthy'));

describe('snapshots of real nodes', () => {
  test.each(Object.keys(EXPECTED))('%s', (fault) => {
    const { healthy: well, causes, unchecked } = diagnose(saved(fault));
    expect(mismatch(fault, causes[0])).toBeUndefined();
    expect(causes.slice(1).map(({ summary }) => summary)).toEqual([]);
    expect(unchecked.join()).not.toMatch(/cannot read/);
    expect(well).toBe(false);
  });

  test.each(FURTHER_FAULTS.filter(({ name }) => savedNames().includes(name)))('$name', ({ name, subject, says }) => {
    const { causes } = diagnose(saved(name));
    expect(causes.map((cause) => describeSubject(cause.subject))).toEqual([expect.stringMatching(subject)]);
    expect([causes[0]!.summary, ...causes[0]!.evidence.map(({ text }) => text)].join('\n')).toMatch(says);
  });

  test('a refusal that waiting cannot mend counts at once', () => {
    const snapshot = saved('pod-security-refuses');
    for (const { metadata } of snapshot.api!.daemonSets!) metadata.creationTimestamp = snapshot.time;
    expect(diagnose(snapshot).causes).toMatchObject([{ code: 'POD_SECURITY_REFUSED' }]);
  });

  test.each(healthy)('%s has no cause', (name) => {
    expect(diagnose(saved(name))).toEqual({ healthy: true, causes: [], unchecked: [] });
  });

  test('with rights in one namespace, its crash is found and the rest is unchecked', () => {
    const { causes, unchecked } = diagnose(saved('limited-rights'));
    expect(causes).toMatchObject([{ code: 'CONTAINER_CRASHING', subject: { name: 'app' } }]);
    expect(unchecked.join()).toContain('api/nodes');
  });

  test('a crashing CNI is followed up to the requests that fail', () => {
    const [cause] = diagnose(saved('calico-node-chain')).causes;
    expect(cause).toMatchObject({
      summary: 'calico-node crashes on every node: no interface matches "ens3" (the nodes have eth0).',
      effects: ['no pod network', 'machine-controller-webhook cannot start', 'MachineDeployments are refused'],
      fix: expect.stringContaining('IP_AUTODETECTION_METHOD on DaemonSet kube-system/calico-node'),
    });
  });

  test.each([
    ['calico-node-chain', 'CNI_INTERFACE_UNMATCHED'],
    ['cgroup-driver-mismatch', 'CGROUP_DRIVER_MISMATCH'],
    ['sandbox-image-missing', 'SANDBOX_IMAGE_MISSING'],
    ['disk-full', 'NODE_PRESSURE'],
    ['resolver-loopback', 'RESOLVER_LOOPBACK'],
    ['no-proxy-missing-api-server', 'NO_PROXY_MISSING'],
    ['webhook-wrong-ca', 'WEBHOOK_WRONG_CA'],
    ['webhook-wrong-port', 'WEBHOOK_WRONG_PORT'],
    ['overlay-port-blocked', 'POD_NETWORK_BROKEN'],
  ])('%s is still found without the machines', (fault, code) => {
    const { machines, time, api, logs = [], checks } = saved(fault);
    const all = [...logs, ...machines!.flatMap(({ host }) => host?.logs ?? [])];
    expect(diagnose({ time, api, logs: all, checks }).causes[0]?.code).toBe(code);
  });
});

test('nothing is inferred from the parts that a healthy snapshot lacks', () => {
  const whole = saved('healthy-faults-ha');
  const keysOf = (object: object) => fc.subarray(Object.keys(object));
  const only = <T extends object>(object: T, keys: string[]) =>
    Object.fromEntries(Object.entries(object).filter(([key]) => keys.includes(key))) as T;
  fc.assert(
    fc.property(keysOf(whole), keysOf(whole.api!), keysOf(whole.machines![0]!.host!), (top, api, host) => {
      const machines = whole.machines!.map((machine) => ({ ...machine, host: only(machine.host!, host) }));
      const { causes, unchecked } = diagnose(
        only({ ...whole, api: only(whole.api!, api), machines }, ['time', ...top]),
      );
      expect(causes).toEqual([]);
      expect(unchecked.join()).not.toMatch(/cannot read/);
    }),
    { seed: 4, numRuns: 150 },
  );
});

test('a snapshot that is not what it should be is never called healthy', () => {
  fc.assert(
    fc.property(fc.jsonValue(), fc.jsonValue(), (nodes, machines) => {
      expect(diagnose({ api: { nodes }, machines } as never).healthy).toBe(false);
    }),
    { seed: 4, numRuns: 200 },
  );
});

test('the manual lists exactly the cause codes', () => {
  const manual = readFileSync(new URL('../../../docs/diagnosis.md', import.meta.url), 'utf8');
  expect([...manual.matchAll(/^\| `([A-Z_]+)`/gm)].map(([, code]) => code)).toEqual(CODES);
});
