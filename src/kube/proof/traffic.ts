import type { Check } from '../../model/results.ts';
import { hostAndPort } from './control-plane.ts';
import { CORE, NAMESPACE } from './leftovers.ts';
import type { Probe, Probes } from './probes.ts';
import { failed, passed, type Run, shared, unknown, type Verdict, verdictOf } from './run.ts';
import { type Aims, GREETING, judgeFetch, judgeLookup, judgeTransfer, parseResults } from './scripts.ts';
import { PROBE_PORT, type Test, testCommand, TESTS } from './scripts.ts';

export const PROBE_CHECKS = ['logs', 'exec', ...TESTS] as const;

/** A probe and its peer, or the reasons why they are not there. */
export interface Place {
  readonly node: string;
  self(): Promise<Probe | Verdict>;
  peer(): Promise<Probe | Verdict>;
}

export const isProbe = (value: Probe | Verdict): value is Probe => 'address' in value;

/** The checks that go through one node's probe. All that have not passed yet share one exec. */
export function checkTraffic(run: Run, probes: Probes, place: Place): Promise<Check[]> {
  const { node } = place;
  const verdicts = new Map<Test | 'exec', Verdict>();
  const isOpen = (test: Test | 'exec'): boolean => verdicts.get(test)?.status !== 'passed';

  const round = async (self: Probe): Promise<void> => {
    const peer = await place.peer();
    const service = await probes.service().then(
      ({ spec }) => hostAndPort(spec.clusterIP ?? '', PROBE_PORT),
      (error: unknown) => verdictOf(error, 'unknown', "the probes' Service cannot be created"),
    );
    const pod = isProbe(peer) ? hostAndPort(peer.address, PROBE_PORT) : peer;
    const wanted = { 'pod-network': pod, 'pod-network-mtu': pod, service, dns: run.target.dnsDomain ?? '' };
    const aims: Aims = {};
    for (const test of TESTS.filter(isOpen)) {
      const aim = wanted[test];
      if (typeof aim === 'string') aims[test] = aim;
      else verdicts.set(test, aim);
    }
    const tests = TESTS.filter((test) => test in aims);
    if (tests.length === 0 && !isOpen('exec')) return;
    try {
      const command = testCommand(aims);
      const output = await run.call((signal) => run.target.endpoint.exec(NAMESPACE, self.name, command, signal));
      const results = parseResults(output.stdout);
      if (!results.has('exec')) throw new Error(`exit code ${output.exitCode}: ${output.stderr}`);
      verdicts.set('exec', passed('a command ran in the probe pod'));
      const from = `pod ${self.address} on ${node}`;
      const hop = isProbe(peer) ? `${from} -> pod ${peer.address} on ${peer.node}` : from;
      for (const test of tests) {
        const result = results.get(test);
        if (!result) verdicts.set(test, unknown(`the probe on ${node} gave no result: ${output.stderr}`));
        else if (test === 'dns') verdicts.set(test, judgeLookup(result, from));
        else if (test === 'pod-network-mtu') verdicts.set(test, judgeTransfer(result, hop, !isOpen('pod-network')));
        else if (test === 'pod-network') verdicts.set(test, judgeFetch(result, hop, (peer as Probe).name));
        else verdicts.set(test, judgeFetch(result, `${from} -> Service ${aims.service}`, probes.prefix));
      }
    } catch (error) {
      if (isOpen('exec')) verdicts.set('exec', verdictOf(error, 'failed', `API server -> kubelet on ${node}`));
      for (const test of tests) verdicts.set(test, verdictOf(error, 'unknown', `exec does not work on ${node}`));
    }
  };

  const latest = shared(async () => {
    const self = await place.self();
    if (!isProbe(self)) return self;
    await round(self);
    return undefined;
  }, 150);

  const throughExec = async (test: Test | 'exec'): Promise<Verdict> => {
    const obstacle = await latest();
    if (obstacle && test === 'pod-network' && /network (for sandbox|plugin)|NetworkNotReady/i.test(obstacle.detail)) {
      return { ...obstacle, status: 'failed' };
    }
    return obstacle ?? verdicts.get(test) ?? unknown('not tried');
  };

  const logs = async (): Promise<Verdict> => {
    const self = await place.self();
    if (!isProbe(self)) return self;
    try {
      const path = `${CORE}/pods/${self.name}/log?container=probe&limitBytes=4096`;
      const text = await run.call((signal) => run.target.endpoint.text(path, signal));
      if (text.includes(GREETING)) return passed("the probe pod's log was read");
      return failed(`the log of the probe on ${node} lacks the line that it printed: ${text || 'it is empty'}`);
    } catch (error) {
      return verdictOf(error, 'failed', `API server -> kubelet on ${node}`);
    }
  };

  return Promise.all(
    PROBE_CHECKS.map((kind) => run.check(`${kind}/${node}`, kind === 'logs' ? logs : () => throughExec(kind))),
  );
}
