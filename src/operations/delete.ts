import { runSteps } from '../engine/run.ts';
import type { Step } from '../engine/step.ts';
import { refuseOnErrors, SlipwayError } from '../model/error.ts';
import { clusterSubject, type Finding, machineSubject } from '../model/finding.ts';
import type { Change } from '../model/results.ts';
import { RESET_SCRIPT } from '../node/reset.ts';
import type { Machine } from '../providers/provider.ts';
import type { MachineRecord } from '../state/record.ts';
import { within } from '../util/deadline.ts';
import { keepBackupKey } from './backup-key.ts';
import type { Context } from './context.ts';
import { claimAndLeave, refuseIfHeld, staleState } from './generation.ts';
import { changing } from './lookup.ts';
import { refuseIfManager } from './managed-states.ts';
import { changesOf } from './plan.ts';
import { controlPlanesOf } from './roster.ts';

export interface DeleteOptions {
  /** Go on without the hosts that cannot be reached. They keep whatever runs on them. */
  readonly abandonUnreachable?: boolean;
  /** For a protected cluster that is too broken for `apply` to lift the protection. */
  readonly ignoreProtection?: boolean;
  /** Erase the disks of the servers that the provider has installed. */
  readonly wipe?: boolean;
}

const FACTS_DEADLINE_MS = 10_000;
const HOUR_MS = 3_600_000;

function whyLeftAlone(machine: Machine, recorded: MachineRecord | undefined): Finding | undefined {
  // What the provider made, it can remove without the machine's help.
  if (recorded?.host === undefined) return undefined;
  if (machine.state === 'unreachable') return machine.problem;
  if ((recorded.identity ?? machine.identity) === machine.identity) return undefined;
  return {
    code: 'MACHINE_REPLACED',
    severity: 'error',
    subject: machineSubject(machine.name),
    message: `The host at ${recorded.host} is not the one that joined as ${machine.name}, so it will not be reset.`,
    fix: 'Bring the original back to that address.',
  };
}

/** Removes what the provider made, resets the hosts that the user brought, and only then forgets the cluster. */
export function deleteCluster(
  outer: Context,
  name: string,
  options: DeleteOptions = {},
): Promise<{ name: string; removed: Change[]; backupKeyFile?: string }> {
  return changing(outer, name, 'delete', async (session, lock) => {
    const { context, provider, record } = session;
    const subject = clusterSubject(name);
    if (record.cluster.spec.deletionProtection && !options.ignoreProtection) {
      throw new SlipwayError(`The cluster "${name}" is protected from deletion.`, {
        code: 'DELETION_PROTECTED',
        subject,
        fix: 'Set spec.deletionProtection to false and apply the file. If the cluster is past that, add --ignore-protection.',
      });
    }
    const { machines } = await session.observe(context.signal);
    const recorded = new Map(record.machines.map((machine) => [machine.name, machine]));

    const left = new Map<string, Finding>();
    for (const machine of machines) {
      const finding = whyLeftAlone(machine, recorded.get(machine.name));
      if (finding) left.set(machine.name, finding);
    }
    if (!options.abandonUnreachable) {
      refuseOnErrors(
        [...left.values()].map((finding) => ({
          ...finding,
          fix: `${finding.fix} To leave it as it is, add --abandon-unreachable.`,
        })),
      );
    }
    for (const finding of left.values()) {
      const fix = `It is left as it is. To reset it later, run \`sh ${RESET_SCRIPT}\` on it as root.`;
      context.emit({ type: 'finding', finding: { ...finding, severity: 'warning', fix } });
    }
    // A machine too broken to answer must not keep its cluster from being deleted.
    const signal = within(context.signal, FACTS_DEADLINE_MS);
    const [facts] = await Promise.all([
      Promise.all(controlPlanesOf(record).map((machine) => session.facts(machine, signal).catch(() => []))),
      refuseIfManager(session),
    ]);
    await refuseIfHeld(session);
    refuseOnErrors(staleState(record, facts.flat()));

    const removal = { wipe: options.wipe ?? false };
    const timeoutMs = provider.physical && removal.wipe ? 48 * HOUR_MS : HOUR_MS / 2;
    const steps = machines.flatMap((machine): Step[] => {
      if (left.has(machine.name)) return [];
      const host = recorded.get(machine.name)?.host;
      const about = machineSubject(machine.name);
      const ofMade = provider.describeRemoval?.(machine, removal) ?? 'with all its data';
      const reason = host === undefined ? ofMade : `reset ${host}, with all its Kubernetes data`;
      return [
        {
          id: `remove/${machine.name}`,
          title: host === undefined ? 'removing the machine' : 'resetting the host',
          subject: about,
          change: { action: 'remove', subject: about, disruption: 'data-loss', reason },
          ...(host === undefined && { timeoutMs }),
          run: (task) => provider.removeMachine(machine, task, removal),
        },
      ];
    });
    steps.push({
      id: 'remove',
      title: 'removing what is left',
      subject,
      needs: steps.map(({ id }) => id),
      change: { action: 'remove', subject, disruption: 'data-loss', reason: 'its network, keys and state' },
      timeoutMs,
      async run(task) {
        for (const finding of (await provider.removeInfrastructure(task, removal)) ?? [])
          context.emit({ type: 'finding', finding });
      },
    });

    const removed = changesOf(steps);
    if (!(await context.confirm(`Delete the cluster "${name}" and all its data?`, removed))) {
      throw new SlipwayError('Nothing was deleted.', {
        code: 'DECLINED',
        subject,
        fix: 'Repeat the command and answer yes.',
      });
    }
    await claimAndLeave(session, context.signal);
    await session.update(() => (record.phase = 'deleting'));
    await runSteps(steps, context);
    const backupKeyFile = await keepBackupKey(record, lock);
    if (backupKeyFile) {
      const message = `The backups of "${name}" are not deleted, so their key is kept: ${backupKeyFile}`;
      const fix = 'Give it to `slipway restore` with --key. Remove it once you need none of them.';
      context.emit({
        type: 'finding',
        finding: { code: 'BACKUP_KEY_KEPT', severity: 'warning', subject, message, fix },
      });
    }
    await lock.remove();
    return { name, removed, ...(backupKeyFile && { backupKeyFile }) };
  });
}
