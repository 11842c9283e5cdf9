import { releaseEtcd } from '../../kubeadm/founding.ts';
import { runUserCommands } from '../../node/prepare.ts';
import type { Work } from '../planner/work.ts';
import { isEstablished, requestFor } from '../roster.ts';
import type { Session } from '../session.ts';
import { configure, foundEtcd, initialize, startComponents } from './control-plane.ts';
import { installCore, renewCore } from './core-addons.ts';
import { beginHop, fetchHop, finishHop, stage } from './hops.ts';
import { admit, retire, settle } from './membership.ts';
import { join, prepare, register } from './nodes.ts';
import { roll } from './roll.ts';
import { liftCordon } from './service.ts';
import { upkeep, wake } from './upkeep.ts';

/** The planner's steps, carried out on a real cluster. */
export function workOn(session: Session, planAgain: Work['planAgain']): Work {
  const { record, provider } = session;
  return {
    physical: provider.physical,
    describeCreation: (machine) => provider.describeCreation?.(requestFor(record, machine)),
    describeRemoval(recorded) {
      const machine = session.machine(recorded);
      return machine && provider.describeRemoval?.(machine, { wipe: false });
    },
    async fetchRelease(task) {
      const makes = !isEstablished(record) || record.machines.some(({ joining, identity }) => joining && !identity);
      if (makes) await provider.prepareImage?.(task);
      await fetchHop(session, record, task);
    },
    async ensureInfrastructure(task) {
      const infrastructure = await provider.ensureInfrastructure(task);
      await session.update(() => (record.infrastructure = infrastructure));
    },
    async ensureMachine(machine, task) {
      const made = await provider.ensureMachine(requestFor(record, machine), task);
      machine.version ??= record.version;
      await session.adopt(machine, made);
    },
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
    wake: (machine, task) => wake(session, machine, task),
    uncordon: (machine, task) => liftCordon(session, machine, task),
    admit: (machine, task) => admit(session, machine, task),
    settle: (machine, task) => settle(session, machine, task),
    retire: (machine, task, condition) => retire(session, machine, condition, task),
    fetchHop: (hop, task) => fetchHop(session, hop, task),
    stage: (machine, task, hop, programs) => stage(session, machine, hop, programs, task),
    beginHop: (hop, task) => beginHop(session, hop, task),
    finishHop: () => finishHop(session),
    roll: (machine, task, what) => roll(session, machine, what, task),
    upkeep: (machine, task, what, drain) => upkeep(session, machine, what, drain, task),
    renewCore: (task) => renewCore(session, task),
    planAgain,
  };
}
