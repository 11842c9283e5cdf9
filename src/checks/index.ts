import type { Task } from '../engine/step.ts';
import type { Host } from '../host/host.ts';
import { messageOf } from '../model/error.ts';
import type { Finding } from '../model/finding.ts';
import { mapLimit } from '../util/concurrency.ts';
import { type Egress, probeEgress } from './probes/egress.ts';
import { probeFloatingAddress } from './probes/floating.ts';
import { probePeers } from './probes/peers.ts';
import { HOSTS_AT_ONCE, Prober } from './probes/prober.ts';
import { judge } from './rules/index.ts';
import { type Candidate, type Site, type Surveyed, unchecked } from './site.ts';
import { takeSurvey } from './survey.ts';

const SURVEY_DEADLINE_MS = 12_000;

export interface HostChecks extends Omit<Site, 'machines'>, Egress {
  readonly machines: readonly Candidate[];
  host(name: string): Host;
}

async function surveyAndProbe(checks: HostChecks, { signal, progress }: Task): Promise<Finding[]> {
  const silent: Finding[] = [];
  progress('surveying the hosts');
  const surveyed = await mapLimit(checks.machines, HOSTS_AT_ONCE, async (machine): Promise<Surveyed[]> => {
    const deadline = AbortSignal.timeout(SURVEY_DEADLINE_MS);
    try {
      const survey = await takeSurvey(
        checks.spec,
        machine,
        checks.host(machine.name),
        AbortSignal.any([signal, deadline]),
      );
      return [{ ...machine, survey }];
    } catch (cause) {
      signal.throwIfAborted();
      const why = deadline.aborted
        ? `no answer within ${SURVEY_DEADLINE_MS / 1000} s`
        : messageOf(cause).replace(/\.$/, '');
      // Going on unseen could wipe another cluster's data.
      const fix = 'Look for a hung mount or a path that loses large packets, then repeat the command.';
      silent.push({ ...unchecked(machine, 'The system', why), ...(machine.fresh && { severity: 'error', fix }) });
      return [];
    }
  });
  const site = { ...checks, machines: surveyed.flat() };
  progress('probing the network between the hosts');
  const prober = new Prober(checks.host, signal);
  const probed = await Promise.all([probePeers(site, prober), probeFloatingAddress(site, prober)]);
  return [...silent, ...judge(site), ...probed.flat()];
}

/** Everything that can be known of the fresh hosts before they are changed. */
export async function checkHosts(checks: HostChecks, task: Task): Promise<Finding[]> {
  const fresh = checks.machines.filter((machine) => machine.fresh);
  const [hosts, egress] = await Promise.all([
    surveyAndProbe(checks, task),
    mapLimit(fresh, HOSTS_AT_ONCE, (machine) => probeEgress(machine, checks.host(machine.name), checks, task.signal)),
  ]);
  task.signal.throwIfAborted();
  return [...hosts, ...egress.flat()];
}
