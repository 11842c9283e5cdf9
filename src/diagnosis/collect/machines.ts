import { quote } from '../../host/quote.ts';
import { runScript } from '../../host/script.ts';
import { readAsset } from '../../util/assets.ts';
import type { Gap, MachineState } from '../snapshot.ts';
import { unchosenGap } from './choice.ts';
import { attempt, gapOf } from './gaps.ts';
import { parseHostState } from './host-state.ts';
import type { MachineTarget } from './target.ts';

const SCRIPT_MS = 15_000;

export async function collectMachines(
  machines: readonly MachineTarget[],
  chosen: readonly MachineTarget[],
  signal: AbortSignal,
): Promise<{ machines: MachineState[]; gaps: Gap[] }> {
  const gaps = unchosenGap(machines, chosen);
  const script = readAsset('diagnosis/machine.sh');
  const read = async (machine: MachineTarget): Promise<MachineState> => {
    const { known, host } = machine;
    if (!host || !chosen.includes(machine)) return known;
    const peers = chosen.flatMap((other) => (other === machine ? [] : (other.known.address ?? [])));
    const text = `PEERS=${quote(peers.join(' '))}\n${script}`;
    const sent = Date.now();
    const { value, error } = await attempt(SCRIPT_MS, signal, (inTime) =>
      runScript(host, { purpose: 'describe itself', text }, inTime),
    );
    if (!error) return { ...known, host: parseHostState(value, known, sent, Date.now()) };
    gaps.push(gapOf(`machine/${known.name}`, error));
    return { ...known, error: error.message };
  };
  return { machines: await Promise.all(machines.map(read)), gaps };
}
