import { runSteps } from '../engine/run.ts';
import type { Step } from '../engine/step.ts';
import { refuseOnErrors, SlipwayError } from '../model/error.ts';
import { clusterSubject, machineSubject } from '../model/finding.ts';
import type { Proof } from '../model/results.ts';
import { providerName } from '../spec/groups.ts';
import { converge } from './apply.ts';
import type { Context } from './context.ts';
import { claimAndLeave, claimCluster, refuseIfHeld } from './generation.ts';
import { changing } from './lookup.ts';
import { checkAndPlan } from './plan.ts';
import { explaining } from './steps/explain.ts';

/** Starts what is stopped, and proves that the cluster is whole again. */
export function start(context: Context, name?: string): Promise<Proof> {
  return changing(context, name, 'start', async (session, lock) => {
    const { findings, steps } = await checkAndPlan(session, true);
    await refuseIfHeld(session);
    refuseOnErrors(findings);
    if (steps.length > 0) await claimCluster(session, session.context.signal);
    return explaining({ session }, { ...session.context, lock }, () => converge(session, steps));
  });
}

/** Stops the machines and keeps their data. */
export function stop(outer: Context, name?: string): Promise<{ name: string }> {
  return changing(outer, name, 'stop', async (session) => {
    const { context, provider, record } = session;
    const subject = clusterSubject(session.name);
    if (!provider.stopMachine) {
      throw new SlipwayError(
        `Provider ${providerName(record.cluster.spec)} cannot stop machines, since it could not start them again.`,
        {
          code: 'POWER_UNSUPPORTED',
          subject,
          fix: 'Shut the machines down yourself. The cluster comes back when they boot.',
        },
      );
    }
    const { machines } = await session.observe(context.signal);
    const steps = machines.map((machine): Step => ({
      id: `stop/${machine.name}`,
      title: 'stopping the machine',
      subject: machineSubject(machine.name),
      run: async (task) => provider.stopMachine?.(machine, task),
    }));
    const last: Step = {
      id: 'stop',
      title: 'stopping the load balancer',
      subject,
      needs: steps.map(({ id }) => id),
      run: async (task) => provider.stopInfrastructure?.(task),
    };
    await claimAndLeave(session, context.signal);
    await runSteps([...steps, last], context);
    if (record.phase === 'created') await session.update(() => (record.phase = 'stopped'));
    return { name: session.name };
  });
}
