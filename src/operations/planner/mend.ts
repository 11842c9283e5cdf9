import type { Step } from '../../engine/step.ts';
import { isCordonedBySlipway } from '../../kube/drain.ts';
import { isMarkedAsWanted, isRegistered, missingTaints } from '../../kubeadm/registration.ts';
import { machineSubject } from '../../model/finding.ts';
import type { Change } from '../../model/results.ts';
import type { MachineRecord } from '../../state/record.ts';
import { groupOf, isStaying } from '../roster.ts';
import { coreAddonsOf, coreStep, joinSteps, type Planning, registerStep } from './common.ts';
import { change, inTurn, machineStep, MINUTE } from './work.ts';

// What puts a running cluster back as it was, and disrupts nothing.

export function wakeSteps({ seen, work }: Planning, machine: MachineRecord): Step[] {
  const facts = seen.facts.get(machine.name);
  if (!facts || (facts.containerdActive && facts.kubeletActive)) return [];
  const what = change(
    'start',
    machineSubject(machine.name),
    `its ${facts.containerdActive ? 'kubelet' : 'container runtime'} is not running`,
  );
  return [machineStep('wake', 'starting its services', machine, work.wake, { change: what, timeoutMs: 4 * MINUTE })];
}

function whyRegister({ record, seen }: Planning, machine: MachineRecord, changes: boolean): Change | undefined {
  const node = seen.api?.nodes.get(machine.name);
  const subject = machineSubject(machine.name);
  if (seen.api?.awaitingCertificate.has(machine.name))
    return change('update', subject, "check its kubelet's request for a serving certificate");
  if (!node || !isRegistered(node)) return change('update', subject, 'register its Node');
  const wanted = { spec: record.cluster.spec, role: machine.role, group: groupOf(record, machine) };
  if (!changes || isMarkedAsWanted(node, wanted)) return undefined;
  const evicts = missingTaints(node, wanted).some(({ effect }) => effect === 'NoExecute');
  return change('update', subject, 'give its Node the labels and taints of the spec', evicts ? 'drain' : 'none');
}

/** `changes` is whether the command may bring the Node to new labels and taints. */
export function nodeSteps(planning: Planning, machine: MachineRecord, changes: boolean): Step[] {
  const { seen, work } = planning;
  if (machine.role === 'etcd') return [];
  const node = seen.api?.nodes.get(machine.name);
  const unjoined = isStaying(machine) && seen.facts.get(machine.name)?.hasKubeletCredentials === false;
  const what = isStaying(machine) ? whyRegister(planning, machine, changes) : undefined;
  const lift = { change: change('update', machineSubject(machine.name), 'lift the cordon that an earlier run left') };
  return inTurn([
    ...(unjoined ? joinSteps(planning, machine) : []),
    ...(what ? [registerStep(planning, machine, { change: what })] : []),
    ...(node && isCordonedBySlipway(node)
      ? [machineStep('uncordon', 'uncordoning', machine, work.uncordon, lift)]
      : []),
  ]);
}

export const missingCoreSteps = (planning: Planning): Step[] =>
  coreAddonsOf(planning.record)
    .filter((addon) => !planning.seen.api?.installed.has(addon))
    .map((addon) => coreStep(planning, addon));
