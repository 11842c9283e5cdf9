import { runSteps } from '../engine/run.ts';
import type { Step } from '../engine/step.ts';
import { refuseOnErrors, SlipwayError } from '../model/error.ts';
import { clusterSubject, type Finding, machineSubject } from '../model/finding.ts';
import type { Change } from '../model/results.ts';
import type { Context } from './context.ts';
import { changing } from './lookup.ts';
import { changesOf } from './plan.ts';

export interface DeleteOptions {
  /** Go on without the hosts that cannot be reached. They keep whatever runs on them. */
  readonly abandonUnreachable?: boolean;
}

/** Removes what the provider made, resets the hosts that the user brought, and only then forgets the cluster. */
export function deleteCluster(
  outer: Context,
  name: string,
  options: DeleteOptions = {},
): Promise<{ name: string; removed: Change[] }> {
  return changing(outer, name, 'delete', async (session, lock) => {
    const { context, provider, record } = session;
    const subject = clusterSubject(name);
    const { machines } = await session.observe(context.signal);
    const recorded = new Map(record.machines.map((machine) => [machine.name, machine]));

    const unreachable = machines.flatMap(({ state, problem }): Finding[] =>
      problem && state === 'unreachable'
        ? [{ ...problem, fix: `${problem.fix} To leave it as it is, add --abandon-unreachable.` }]
        : [],
    );
    if (!options.abandonUnreachable) refuseOnErrors(unreachable);
    for (const finding of unreachable)
      context.emit({ type: 'finding', finding: { ...finding, severity: 'warning', fix: 'It is left as it is.' } });

    const steps = machines.flatMap((machine): Step[] => {
      const { host, identity } = recorded.get(machine.name) ?? {};
      // A host that is not the one on record is somebody else's.
      if (machine.state === 'unreachable' || (host !== undefined && identity !== machine.identity)) return [];
      const about = machineSubject(machine.name);
      const reason = host === undefined ? 'with all its data' : `reset ${host}, with all its Kubernetes data`;
      return [
        {
          id: `remove/${machine.name}`,
          title: host === undefined ? 'removing the machine' : 'resetting the host',
          subject: about,
          change: { action: 'remove', subject: about, disruption: 'data-loss', reason },
          run: (task) => provider.removeMachine(machine, task),
        },
      ];
    });
    steps.push({
      id: 'remove',
      title: 'removing what is left',
      subject,
      needs: steps.map(({ id }) => id),
      change: { action: 'remove', subject, disruption: 'data-loss', reason: 'its network, keys and state' },
      run: (task) => provider.removeInfrastructure(task),
    });

    const removed = changesOf(steps);
    if (!(await context.confirm(`Delete the cluster "${name}" and all its data?`, removed))) {
      throw new SlipwayError('Nothing was deleted.', {
        code: 'DECLINED',
        subject,
        fix: 'Repeat the command and answer yes.',
      });
    }
    await session.update(() => (record.phase = 'deleting'));
    await runSteps(steps, context);
    await lock.remove();
    return { name, removed };
  });
}
