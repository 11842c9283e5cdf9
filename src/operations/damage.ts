import type { ClusterRecord, MachineRecord } from '../state/record.ts';
import type { Observation } from './observe.ts';
import { reviseRoster } from './revise.ts';
import { isEtcdMember } from './roster.ts';

/** What is known to have befallen a machine. One that does not answer has none of these. */
export type Damage = 'gone' | 'impostor' | 'emptied';

export function damageOf(
  record: ClusterRecord,
  { inventory, facts }: Observation,
): (machine: MachineRecord) => Damage | undefined {
  const present = new Map(inventory.machines.map((machine) => [machine.name, machine]));
  return (machine) => {
    if (machine.identity === undefined) return undefined;
    const identity = present.get(machine.name)?.identity;
    if (identity === undefined) return 'gone';
    if (identity && identity !== machine.identity) return 'impostor';
    const known = facts.get(machine.name);
    if (!known || machine.joining) return undefined;
    const lacksData = record.etcd.formed && isEtcdMember(record, machine) && !known.hasEtcdData;
    const isBare = known.stamps.prepared === undefined || (machine.role === 'worker' && !known.hasKubeletCredentials);
    const isReset = machine.proven && isBare && !known.interrupted;
    return lacksData || isReset ? 'emptied' : undefined;
  };
}

/** The roster after a repair: a machine that is gone gets a successor, and an emptied one joins again. */
export function repairRoster(record: ClusterRecord, seen: Observation): MachineRecord[] {
  const damage = damageOf(record, seen);
  const machines = record.machines.map((machine): MachineRecord => {
    if (damage(machine) === 'gone' && !machine.leaving?.final)
      return { ...machine, leaving: { reason: 'it no longer exists', final: true } };
    return damage(machine) === 'emptied' && !machine.leaving ? { ...machine, joining: true, proven: false } : machine;
  });
  return reviseRoster({ ...record, machines });
}
