import type { Found } from '../../adopt/found.ts';
import { cgroupDriverOf } from '../../adopt/kubelet.ts';
import type { Reading } from '../../adopt/reading.ts';
import type { Step, Task } from '../../engine/step.ts';
import { type Stamp, writeStamp } from '../../host/facts.ts';
import { FILE_FUNCTIONS, writeFiles } from '../../host/files.ts';
import { runScript } from '../../host/script.ts';
import { seal, SEALS } from '../../host/seal.ts';
import { CONTROL_PLANE } from '../../kubeadm/components.ts';
import { ETCD_MANIFEST, MANIFESTS } from '../../kubeadm/configure.ts';
import { claimNode } from '../../kubeadm/registration.ts';
import { publishMachine } from '../../kubeadm/serving-renewal.ts';
import { KUBELET_CONFIG } from '../../node/kubelet.ts';
import { claimLines, commandsStamp, resetFiles } from '../../node/prepare.ts';
import { stageImages } from '../../node/staging.ts';
import { findRelease } from '../../release/index.ts';
import type { Architecture } from '../../release/release.ts';
import type { MachineRecord } from '../../state/record.ts';
import { heldAfter } from '../planner/rolls.ts';
import { after, machineStep, MINUTE, UPLOADING } from '../planner/work.ts';
import { releaseRequest } from '../release-request.ts';
import { groupOf, nodesOf } from '../roster.ts';
import type { Session } from '../session.ts';
import { AS_ADOPTED } from '../stamps.ts';

// All that an adoption leaves on a cluster. None of it is read by anything that runs there.

/** The stamps say that the machine runs as the spec says, and the seals hold its files as they are. */
async function stamp(session: Session, machine: MachineRecord, reading: Reading, { signal }: Task): Promise<void> {
  const { record } = session;
  const group = groupOf(record, machine);
  const stamps = Object.entries(heldAfter(record, machine).stamps) as [Stamp, string][];
  const text = [
    FILE_FUNCTIONS,
    claimLines({ clusterId: record.id, name: machine.name }),
    writeFiles(resetFiles({ clusterId: record.id, group, spec: record.cluster.spec })),
    seal('kubelet', [KUBELET_CONFIG]),
    seal('etcd', [ETCD_MANIFEST]),
    seal(
      'control-plane',
      CONTROL_PLANE.map((name) => `${MANIFESTS}/${name}.yaml`),
    ),
    // A first change that is taken back restores these too, and with that forgets the files that it wrote.
    `: >${SEALS}/node; : >${SEALS}/kubelet-unit`,
    ...(reading.facts.ownContainerd ? [writeStamp('adopted', cgroupDriverOf(reading))] : []),
    ...(['before', 'after'] as const).map((when) => writeStamp(when, commandsStamp(group.commands[when]))),
    ...stamps.map(([name, value]) => writeStamp(name, AS_ADOPTED + value)),
  ].join('\n');
  await runScript(session.host(machine), { purpose: 'be claimed for the cluster', lock: 'node', text }, signal);
}

async function register(session: Session, machine: MachineRecord, { signal }: Task): Promise<void> {
  const { record, clients } = session;
  const api = await clients.endpoint();
  const wanted = {
    spec: record.cluster.spec,
    role: machine.role,
    group: groupOf(record, machine),
    groupName: machine.group,
  };
  await claimNode(api, machine.name, wanted, signal);
  await publishMachine(api, { name: machine.name, addresses: machine.addresses ?? [] }, signal);
}

/** Upstream's probe image can be pulled by the node, so that release is not downloaded for it alone. */
async function giveProbe(session: Session, machine: MachineRecord, reading: Reading, task: Task): Promise<void> {
  const { record, context } = session;
  const request = releaseRequest(record, reading.facts.architecture as Architecture);
  if (record.releaseSource === 'upstream' && !(await findRelease(context, request))) return;
  await stageImages(session.host(machine), [(await session.releaseFor(machine, task)).images.probe], task);
}

/** Each can be repeated. */
export function markingSteps(session: Session, { machines: found }: Found): Step[] {
  const { record } = session;
  const readingOf = ({ name }: MachineRecord): Reading => found.find((each) => each.name === name)?.reading as Reading;
  const timeoutMs = 2 * MINUTE;
  const stamping = record.machines.map((machine) =>
    machineStep('stamp', 'marking the machine', machine, (it, task) => stamp(session, it, readingOf(it), task), {
      timeoutMs,
    }),
  );
  const others = nodesOf(record).flatMap((machine) => [
    machineStep('register', 'labelling its Node', machine, (it, task) => register(session, it, task), { timeoutMs }),
    machineStep(
      'probe',
      "loading the proof's image",
      machine,
      (it, task) => giveProbe(session, it, readingOf(it), task),
      { limit: UPLOADING, timeoutMs: 60 * MINUTE },
    ),
  ]);
  // Of two commands that race with different ids, the one that loses the first machine touches no other.
  const first = stamping.slice(0, 1);
  return [...first, ...[...stamping.slice(1), ...others].map((step) => after(first, step))];
}
