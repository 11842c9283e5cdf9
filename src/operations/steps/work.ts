import { waitUntil } from '../../engine/wait.ts';
import { releaseEtcd } from '../../kubeadm/founding.ts';
import { refuseOnErrors } from '../../model/error.ts';
import { runUserCommands } from '../../node/prepare.ts';
import { hazards } from '../hazards.ts';
import { observe, observeApi } from '../observe.ts';
import { planSteps, type Work } from '../planner.ts';
import { requestFor } from '../roster.ts';
import type { Session } from '../session.ts';
import { configuredStamp } from '../stamps.ts';
import { configure, foundEtcd, initialize, startComponents } from './control-plane.ts';
import { installCore } from './core-addons.ts';
import { join, prepare, register } from './nodes.ts';

/** The planner's steps, carried out on a real cluster. */
export function workOn(session: Session): Work {
  const { record, provider } = session;
  const work: Work = {
    async fetchRelease(task) {
      await provider.prepareImage?.(task);
      for (const machine of record.machines) {
        if (session.outage(machine) === undefined) await session.releaseFor(machine, task);
      }
    },
    async ensureInfrastructure(task) {
      const infrastructure = await provider.ensureInfrastructure(task);
      await session.update(() => (record.infrastructure = infrastructure));
    },
    ensureMachine: async (machine, task) =>
      session.adopt(machine, await provider.ensureMachine(requestFor(record, machine), task)),
    prepare: (machine, task) => prepare(session, machine, task),
    configure: (machine, task) => configure(session, machine, task),
    foundEtcd: (task) => foundEtcd(session, task),
    releaseEtcd: (machine, task) => releaseEtcd(session.host(machine), task.signal),
    startComponents: (machine, task) => startComponents(session, machine, task),
    initialize: (task) => initialize(session, task),
    installCore: (addon, task) => installCore(session, addon, task),
    join: (machine, task) => join(session, machine, task),
    register: (machine, task) => register(session, machine, task),
    runAfterCommands: async (machine, task) =>
      runUserCommands(session.host(machine), await session.settings(machine, task), 'after', task),
    async planAgain(task) {
      session.forgetFacts();
      refuseOnErrors(hazards(record, await observe(session, task.signal), true));
      await waitUntil(task, async () => {
        const api = record.initialized === configuredStamp(record) ? await observeApi(session, task.signal) : undefined;
        return typeof api === 'string' ? `waiting for the API: ${api}` : undefined;
      });
      session.forgetFacts();
      const seen = await observe(session, task.signal);
      refuseOnErrors(seen.problems);
      // The first round's ids are taken.
      const again = (id: string): string => `again-${round}/${id}`;
      const round = ++rounds;
      return planSteps(record, seen, work).map((step) => ({
        ...step,
        id: again(step.id),
        needs: step.needs?.map(again),
      }));
    },
  };
  let rounds = 0;
  return work;
}
