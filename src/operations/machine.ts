import { SlipwayError } from '../model/error.ts';
import { clusterSubject, machineSubject } from '../model/finding.ts';
import type { ClusterRecord, MachineRecord } from '../state/record.ts';
import { type Applied, carryOut } from './apply.ts';
import type { Context } from './context.ts';
import { readCluster } from './lookup.ts';
import type { Orders } from './planner/index.ts';
import type { Upkeep } from './planner/work.ts';
import { reviseRoster } from './revise.ts';
import { findMachine, isEstablished, isSettled } from './roster.ts';

export interface MachineRequest {
  /** The cluster's. It may be left out when there is one cluster. */
  readonly name?: string;
  readonly action: 'reboot' | 'replace' | 'patch';
  readonly machines: readonly string[] | 'all';
  /** What `patch` runs in place of the system's updates. */
  readonly command?: string;
  /** Whether a reboot follows `patch`. By default, when the system asks for one. */
  readonly reboot?: Upkeep['reboot'];
  readonly abandonUnreachable?: boolean;
}

function chosenIn(record: ClusterRecord, { machines, action }: MachineRequest): MachineRecord[] {
  const { name } = record.cluster.metadata;
  const fix = `Run \`slipway apply ${name}\` first.`;
  if (!isEstablished(record))
    throw new SlipwayError(`The creation of "${name}" has not finished.`, {
      code: 'CREATION_UNFINISHED',
      subject: clusterSubject(name),
      fix,
    });
  if (machines === 'all') return record.machines.filter(isSettled);
  const chosen = machines.map((given) => findMachine(record, given));
  const unsettled = action === 'replace' ? undefined : chosen.find((each) => !isSettled(each));
  if (!unsettled) return chosen;
  throw new SlipwayError(`${unsettled.name} is on its way into or out of the cluster.`, {
    code: 'MACHINE_UNAVAILABLE',
    subject: machineSubject(unsettled.name),
    fix,
  });
}

function condemn(record: ClusterRecord, request: MachineRequest): Orders {
  // Repeated after an interruption, `--all` goes on with the machines that it had chosen.
  const resumes = request.machines === 'all' && record.machines.some(({ condemned }) => condemned === 'all');
  for (const each of resumes ? [] : chosenIn(record, request)) {
    const alone = !record.machines.some((other) => other !== each && other.role === each.role && isSettled(other));
    if (each.host !== undefined && each.role !== 'worker' && alone) {
      throw new SlipwayError(
        `${each.name} is the only ${each.role} host, so it cannot be reset while the cluster runs.`,
        {
          code: 'REPLACE_UNSUPPORTED',
          subject: machineSubject(each.name),
          fix: 'Add more hosts to its group first, or put another host in its place in the spec.',
        },
      );
    }
    each.condemned = request.machines === 'all' ? 'all' : 'named';
  }
  record.machines = reviseRoster(record);
  return { changes: true };
}

/** Reboots, replaces or patches machines in turn, each after a drain and a look at the quorum. */
export async function machine(context: Context, request: MachineRequest): Promise<Applied> {
  const { action, command, reboot = 'auto', abandonUnreachable } = request;
  const { name } = (await readCluster(context, request.name)).value.cluster.metadata;
  const upkeep: Upkeep = action === 'patch' ? { patch: { command }, reboot } : { reboot: 'always' };
  return carryOut(context, name, {
    operation: `machine ${action}`,
    request: { name, abandonUnreachable, keepsReplacements: action !== 'replace' || request.machines === 'all' },
    order: (record) =>
      action === 'replace'
        ? condemn(record, request)
        : { changes: false, upkeep: { ...upkeep, machines: chosenIn(record, request).map((each) => each.name) } },
  });
}
