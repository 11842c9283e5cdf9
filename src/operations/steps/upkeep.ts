import type { Task } from '../../engine/step.ts';
import { runScript } from '../../host/script.ts';
import type { Leadership } from '../../kube/leases.ts';
import { patchHost, rebootHost } from '../../node/upkeep.ts';
import type { MachineRecord } from '../../state/record.ts';
import type { Upkeep } from '../planner/work.ts';
import { requestFor } from '../roster.ts';
import type { Session } from '../session.ts';
import { awaitComponents } from './control-plane.ts';
import { requireSpare } from './quorum.ts';
import { awaitReturn, baselineOf, everyComponentOf, liftCordon, quiesce, releaseLeases, whileOut } from './service.ts';

const BOOT_PATIENCE_MS = 20 * 60_000;

export async function wake(session: Session, machine: MachineRecord, task: Task): Promise<void> {
  const since = await baselineOf(session, machine, task);
  const text = 'systemctl start containerd kubelet';
  await runScript(
    session.host(machine),
    { purpose: 'start containerd and its kubelet', lock: 'kubelet', text },
    task.signal,
  );
  if (machine.role !== 'worker') await awaitComponents(session, machine, since, task);
}

/** A VM is powered off and on, which also works where it cannot reboot itself. A server may have no BMC for that. */
async function reboot(session: Session, machine: MachineRecord, task: Task): Promise<void> {
  const { provider, record } = session;
  const seen = session.machine(machine);
  task.progress('rebooting');
  if (machine.host !== undefined || !provider.stopMachine || !seen || (provider.physical && seen.state === 'running'))
    return rebootHost(session.host(machine), BOOT_PATIENCE_MS, task);
  await provider.stopMachine(seen, task);
  await session.adopt(machine, await provider.ensureMachine(requestFor(record, machine), task));
}

export async function upkeep(
  session: Session,
  machine: MachineRecord,
  what: Upkeep,
  drain: boolean,
  task: Task,
): Promise<void> {
  const guard = (): Promise<void> => requireSpare(session, machine, 'restart', task);
  await guard();
  await whileOut(session, machine, { drain }, task, async () => {
    let [asked, leases] = [false, [] as Leadership[]];
    if (what.patch) {
      await guard();
      task.progress(what.patch.command === undefined ? "installing the system's updates" : 'running the command');
      asked = await patchHost(
        session.host(machine),
        await session.settings(machine, task),
        what.patch.command,
        task.signal,
      );
    }
    if (what.reboot === 'always' || (what.reboot === 'auto' && asked)) {
      await guard();
      leases = await quiesce(session, machine, everyComponentOf(session, machine), task);
      await reboot(session, machine, task);
    }
    const since = await baselineOf(session, machine, task);
    await awaitReturn(session, machine, { since, version: machine.version ?? session.record.version }, task);
    await releaseLeases(session, leases, task);
  });
  if (machine.role !== 'etcd') await liftCordon(session, machine, task);
}
