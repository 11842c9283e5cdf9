import { isAbsolute } from 'node:path';
import { pkiIn } from '../../adopt/keys.ts';
import { type Reading, readMachine } from '../../adopt/reading.ts';
import type { Task } from '../../engine/step.ts';
import type { Host } from '../../host/host.ts';
import { readCarried } from '../../kubeadm/carried.ts';
import { refuseOnErrors, SlipwayError } from '../../model/error.ts';
import { clusterSubject, type Finding } from '../../model/finding.ts';
import { readKeeper } from '../../node/lease.ts';
import { DirectoryStore } from '../../state/directory.ts';
import { thisUser } from '../../state/holder.ts';
import { type ClusterRecord, RECORD_FORMAT } from '../../state/record.ts';
import { within } from '../../util/deadline.ts';
import type { Context } from '../context.ts';
import { describeOwner, heldError } from '../ownership.ts';
import { decodeCopy } from '../record-copy.ts';
import { isSettled } from '../roster.ts';
import { Session } from '../session.ts';
import type { AdoptRequest, Candidate } from './request.ts';

const READ_DEADLINE_MS = 30_000;

/** Whether another Slipway is at work on the cluster, or may be. `plane` is one of its control planes. */
export async function otherSlipways(
  context: Context,
  name: string,
  plane: Host,
  { takeOver }: AdoptRequest,
): Promise<Finding[]> {
  const { cluster, owner, lease } = await readKeeper(plane, context.signal);
  const severity = takeOver ? 'warning' : 'error';
  if (lease && lease.copy !== context.locked?.copy) {
    const fix = takeOver
      ? 'That command stops at its next step.'
      : 'Wait for it to finish, or add --take-over to stop it.';
    return [{ ...heldError(name, lease).finding, severity, fix }];
  }
  const isHere = owner?.host === thisUser().host;
  if (!owner || (owner.store === context.store.location && (isHere || !isAbsolute(owner.store)))) return [];
  const common = { code: 'OTHER_MANAGER', subject: clusterSubject(name) } as const;
  const message = `Another Slipway manages "${name}": ${describeOwner(owner)}. After an adoption, that state is refused.`;
  // From here, a state elsewhere cannot be told from a lost one.
  if (!isHere || !isAbsolute(owner.store))
    return [
      {
        ...common,
        severity,
        message,
        fix: 'Use that state. Go on, with --take-over, only if it is lost or no longer to be used.',
      },
    ];
  const theirs = await new DirectoryStore(owner.store, RECORD_FORMAT).read(name).catch(() => undefined);
  if (theirs?.value.id !== cluster) return [];
  return [{ ...common, severity, message, fix: 'Set SLIPWAY_HOME to that folder, or add --take-over.' }];
}

/** The copy that a control plane keeps, if it keeps one. */
export function copyIn({ files, facts }: Reading, name: string): ClusterRecord | undefined {
  const text = files.get('record');
  const copy = text === undefined ? undefined : decodeCopy(text, name, facts.hostname);
  const own = copy?.cluster.metadata.name ?? name;
  if (own === name) return copy;
  throw new SlipwayError(`That is the Slipway cluster "${own}", not "${name}".`, {
    code: 'NAME_MISMATCH',
    subject: clusterSubject(name),
    fix: `Adopt it as ${own}: its machines and certificates carry that name.`,
    badInput: true,
  });
}

interface Server {
  readonly host: Host;
  readonly reading: Reading;
}

/** The control planes and etcd machines that answer, in that order. */
async function readServers(session: Session, outer: AbortSignal): Promise<Server[]> {
  await session.observe(outer);
  const signal = within(outer, READ_DEADLINE_MS);
  const reads = (['control-plane', 'etcd'] as const)
    .flatMap((role) => session.record.machines.filter((machine) => machine.role === role && isSettled(machine)))
    .map(async (machine) => ({
      host: session.host(machine),
      reading: await readMachine(session.host(machine), signal),
    }));
  const results = await Promise.allSettled(reads);
  const [first] = results;
  const servers = results.flatMap((result) => (result.status === 'fulfilled' ? [result.value] : []));
  if (first?.status === 'rejected' && !servers[0]?.reading.files.has('kube-apiserver')) throw first.reason;
  return servers.filter(({ reading }) => reading.facts.stamps.cluster === session.record.id);
}

export interface Loss {
  readonly copy: ClusterRecord;
  /** Puts today's way of reaching the machines in the place of the recorded one. */
  reach(record: ClusterRecord): ClusterRecord;
}

/** The record of a cluster whose state is lost: the newest copy that its control planes keep, with their keys. */
export async function recover(context: Context, { copy, reach }: Loss, task: Task): Promise<Candidate> {
  const { name } = copy.cluster.metadata;
  const record = reach(copy);
  const newer = await Session.over(context, record, async (session) => {
    const servers = await readServers(session, task.signal);
    const latest = servers
      .flatMap(({ reading }) => copyIn(reading, name) ?? [])
      .reduce((best, each) => (each.generation > best.generation ? each : best), copy);
    if (latest !== copy) return latest;
    record.pki = await pkiIn(servers.map(({ reading }) => reading));
    record.generation = Math.max(
      copy.generation,
      ...servers.map(({ reading }) => Number(reading.facts.stamps.generation) || 0),
    );
    const [plane] = servers;
    if (record.adopted && plane)
      record.adopted.files = (
        await readCarried(
          plane.host,
          record.adopted.files.map(({ path }) => path),
          task.signal,
        )
      ).files;
    if (
      record.cluster.spec.kubernetes.encryptSecrets &&
      !plane?.reading.files.get('encryption')?.includes(record.pki.encryptionKey)
    )
      refuseOnErrors([unreadableKey(name, plane?.host.name)]);
    return undefined;
  });
  if (newer) return recover(context, { copy: newer, reach }, task);
  return { record, findings: missedChanges(record, copy) };
}

const unreadableKey = (name: string, machine: string | undefined): Finding => ({
  code: 'ADOPT_KEY_MISSING',
  severity: 'error',
  subject: clusterSubject(name),
  message: `The encryption configuration on ${machine} is not as Slipway wrote it, so the key of the Secrets is not known.`,
  fix: 'Copy /etc/kubernetes/api-server/encryption.json there from another control plane, or use `slipway restore`.',
});

function missedChanges(record: ClusterRecord, copy: ClusterRecord): Finding[] {
  if (record.generation <= copy.generation) return [];
  return [
    {
      code: 'ADOPT_COPY_BEHIND',
      severity: 'warning',
      subject: clusterSubject(record.cluster.metadata.name),
      message: `The machines are at generation ${record.generation}, and their copy of the record at ${copy.generation}, so it may lack the last change.`,
      fix: 'Afterwards run `slipway plan` with your own file, and review it.',
    },
  ];
}
