import type { Candidate } from '../checks/site.ts';
import { cloudController, credentialsFor } from '../checks/spec.ts';
import type { Step, Task } from '../engine/step.ts';
import { findingOf } from '../model/error.ts';
import type { Finding } from '../model/finding.ts';
import { noProxyList } from '../node/proxy.ts';
import { tunnelPort } from '../node/system/needs.ts';
import type { MachineRecord } from '../state/record.ts';
import { canonicalAddress } from '../util/cidr.ts';
import { expiryBehindSilence } from './certs/check.ts';
import type { Observation } from './observe.ts';
import { groupOf } from './roster.ts';
import { readCredential } from './secrets.ts';
import type { Session } from './session.ts';

/** The machines that answer and are this cluster's or nobody's. */
function candidates(session: Session, seen: Observation): Map<string, Candidate & { recorded: MachineRecord }> {
  const { record } = session;
  return new Map(
    record.machines.flatMap((recorded) => {
      const { name, role, host } = recorded;
      const facts = seen.facts.get(name);
      const owner = facts?.stamps.cluster;
      if (!facts || recorded.leaving?.final || (owner !== undefined && owner !== record.id)) return [];
      const addresses = (recorded.addresses ?? session.machine(recorded)?.addresses ?? []).map(canonicalAddress);
      const claimed = owner !== undefined;
      const fresh = host !== undefined && !recorded.leaving && !(claimed && facts.stamps.prepared !== undefined);
      return [[name, { name, role, group: groupOf(record, recorded), addresses, facts, fresh, claimed, recorded }]];
    }),
  );
}

async function checkFreshHosts(session: Session, seen: Observation, task: Task): Promise<Finding[]> {
  const { record, context } = session;
  const { spec } = record.cluster;
  const byName = candidates(session, seen);
  const machines = [...byName.values()];
  if (!machines.some(({ fresh }) => fresh)) return [];
  const { checkHosts } = await import('../checks/index.ts');
  const infrastructure = record.infrastructure ?? seen.inventory.infrastructure;
  const routed = spec.network.plugin === 'builtin' && spec.network.mode === 'auto' && infrastructure?.routesPodTraffic;
  const peers = machines.flatMap(({ addresses }) => addresses);
  const endpoint = spec.endpoint ?? { host: peers[0] ?? '', port: 6443 };
  return checkHosts(
    {
      // A default that was resolved at creation binds later hosts too.
      spec: {
        ...spec,
        kubernetes: { ...spec.kubernetes, kubeProxy: { mode: record.proxyMode ?? spec.kubernetes.kubeProxy.mode } },
      },
      version: record.version,
      tunnelPort: routed ? undefined : tunnelPort(spec),
      machines,
      noProxy: noProxyList({ spec, peers, endpoint }),
      host: (name) => session.host(byName.get(name)?.recorded as MachineRecord),
      attachment: (path) => Buffer.from(record.attachments[path] ?? '', 'base64').toString(),
      secret: (reference) => readCredential(reference, context.env).catch(() => undefined),
    },
    task,
  );
}

async function checkCredentials(
  { record, context }: Session,
  seen: Observation,
  steps: readonly Step[],
): Promise<Finding[]> {
  const planned = new Set(steps.map(({ id }) => id));
  const groups = record.machines
    .filter(
      ({ name, proven }) =>
        planned.has(`prepare/${name}`) ||
        planned.has(`roll/${name}`) ||
        (!proven && !seen.facts.get(name)?.stamps.prepared),
    )
    .map((machine) => groupOf(record, machine));
  const read = await Promise.allSettled(
    credentialsFor(record.cluster.spec, groups).map((reference) => readCredential(reference, context.env)),
  );
  return read.flatMap((result) => (result.status === 'rejected' ? [findingOf(result.reason)] : []));
}

/** What would make the steps fail, as far as it can be known before them. It changes nothing. */
export async function earlyChecks(
  session: Session,
  seen: Observation,
  steps: readonly Step[],
  task: Task,
): Promise<Finding[]> {
  const { record } = session;
  const files = (): string[] => Object.values(record.attachments).map((text) => Buffer.from(text, 'base64').toString());
  const found = await Promise.all([
    checkCredentials(session, seen, steps),
    checkFreshHosts(session, seen, task),
    expiryBehindSilence(session, seen, task.signal),
  ]);
  const known = new Set(seen.inventory.machines.map(({ name, problem }) => `${problem?.code} ${name}`));
  const news = found.flat().filter(({ code, subject }) => !known.has(`${code} ${subject.name}`));
  // On a cluster that exists, a controller may have been installed by other means.
  return [...(record.phase === 'creating' ? cloudController(record.cluster.spec, files) : []), ...news];
}
