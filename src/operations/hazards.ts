import { kubeletVersionOf } from '../kube/objects.ts';
import { clusterSubject, type Finding, machineSubject } from '../model/finding.ts';
import { RESET_SCRIPT } from '../node/reset.ts';
import type { ClusterRecord, MachineRecord } from '../state/record.ts';
import { staleState } from './generation.ts';
import type { Observation } from './observe.ts';
import { etcdMembersOf } from './roster.ts';

/** What the observed state forbids. These guard against founding an empty cluster, and against touching others' machines. */
export function hazards(record: ClusterRecord, { inventory, facts, api }: Observation, isStored: boolean): Finding[] {
  const name = record.cluster.metadata.name;
  const findings = staleState(record, facts.values());
  const refuse = (code: Uppercase<string>, subject: Finding['subject'], message: string, fix: string): void =>
    void findings.push({ code, severity: 'error', subject, message, fix });
  const machines = new Map(inventory.machines.map((machine) => [machine.name, machine]));
  const anew = `run \`slipway delete ${name}\` and create it anew`;

  if (record.phase === 'deleting') {
    refuse(
      'CLUSTER_DELETING',
      clusterSubject(name),
      `The deletion of "${name}" was started and not finished.`,
      `Run \`slipway delete ${name}\` first.`,
    );
  }
  if (!isStored && inventory.namesakes.length > 0) {
    refuse(
      'CLUSTER_EXISTS',
      clusterSubject(name),
      `The provider already holds a cluster named "${name}" (id ${inventory.namesakes.join(', ')}), and there is no state for it here.`,
      'Set SLIPWAY_HOME to the folder that has its state, or choose another name. Slipway cannot adopt a cluster yet.',
    );
  }

  const isOther = ({ name: machineName, identity }: MachineRecord): boolean => {
    const seen = machines.get(machineName)?.identity;
    return Boolean(identity && seen && seen !== identity);
  };
  const isGone = (machine: MachineRecord): boolean => machine.identity !== undefined && !machines.has(machine.name);
  const members = etcdMembersOf(record);
  const lost = record.etcd.formed
    ? members.filter((member) => isGone(member) || isOther(member) || facts.get(member.name)?.hasEtcdData === false)
    : [];
  const quorumLost = lost.length * 2 >= members.length;
  if (quorumLost) {
    refuse(
      'QUORUM_LOST',
      clusterSubject(name),
      `etcd's data is gone from ${lost.map((member) => member.name).join(', ')}: ${lost.length} of its ${members.length} members. Going on would put an empty cluster in place of "${name}".`,
      `Bring those machines back with their data, or restore an etcd snapshot on them. If the data is not needed, ${anew}.`,
    );
  }

  const upgraded = record.machines.flatMap((machine) => {
    const node = api?.nodes.get(machine.name);
    const version = node && kubeletVersionOf(node);
    return version && version !== record.version ? [`${machine.name} runs ${version}`] : [];
  });
  if (upgraded.length > 0) {
    refuse(
      'VERSION_DRIFT',
      clusterSubject(name),
      `${upgraded[0]}, and Slipway installed ${record.version}. Going on could put that version back.`,
      'Slipway cannot take over an upgrade yet. Keep managing the machines with kubeadm.',
    );
  }

  for (const machine of record.machines) {
    const subject = machineSubject(machine.name);
    const { problem } = machines.get(machine.name) ?? {};
    const owner = facts.get(machine.name)?.stamps.cluster;
    if (problem) findings.push(problem);
    else if (isOther(machine)) {
      refuse(
        'MACHINE_REPLACED',
        subject,
        `The machine that answers as ${machine.name} is not the one that joined the cluster, so it is left alone.`,
        `Bring the original back, or ${anew}.`,
      );
    } else if (owner !== undefined && owner !== record.id) {
      refuse(
        'HOST_IN_OTHER_CLUSTER',
        subject,
        `${machine.name} (${machine.host}) belongs to another Slipway cluster, with the id ${owner}.`,
        `Delete that cluster first. If its state is lost, run \`sh ${RESET_SCRIPT}\` as root on the host.`,
      );
    } else if (quorumLost && lost.includes(machine)) continue;
    else if (isGone(machine) && record.etcd.formed) {
      refuse(
        'MACHINE_MISSING',
        subject,
        `${machine.name} no longer exists, and Slipway cannot replace machines yet.`,
        `The other machines keep running. For a whole cluster, ${anew}.`,
      );
    } else if (lost.includes(machine)) {
      refuse(
        'ETCD_MEMBER_EMPTY',
        subject,
        `etcd's data is gone from ${machine.name}, and Slipway cannot replace a member yet.`,
        'Remove the member and add it anew with etcdctl.',
      );
    }
  }
  return findings;
}
