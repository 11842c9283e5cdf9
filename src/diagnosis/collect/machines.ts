import { quote } from '../../host/quote.ts';
import { runScript } from '../../host/script.ts';
import { isNodeReady } from '../../kube/objects.ts';
import { readAsset } from '../../util/assets.ts';
import type { ApiObjects, Gap, MachineState } from '../snapshot.ts';
import { attempt, gapOf } from './gaps.ts';
import { parseHostState } from './host-state.ts';
import type { MachineTarget } from './target.ts';

const SCRIPT_MS = 15_000;
export const MOST_MACHINES = 48;
const HEALTHY_PEERS = 3;

/** Of a large cluster: the servers, the nodes that are not Ready, and others to compare them with. */
export function chooseMachines(machines: readonly MachineTarget[], api: ApiObjects | undefined): MachineTarget[] {
  const ready = new Set(api?.nodes?.filter(isNodeReady).map(({ metadata }) => metadata.name));
  const running = machines.filter(({ host }) => host);
  const workers = running.filter(({ known }) => known.role === 'worker');
  const healthy = workers.filter(({ known }) => ready.has(known.name));
  return [
    ...running.filter(({ known }) => known.role !== 'worker'),
    ...healthy.slice(0, HEALTHY_PEERS),
    ...workers.filter(({ known }) => !ready.has(known.name)),
    ...healthy.slice(HEALTHY_PEERS),
  ].slice(0, MOST_MACHINES);
}

export async function collectMachines(
  machines: readonly MachineTarget[],
  chosen: readonly MachineTarget[],
  signal: AbortSignal,
): Promise<{ machines: MachineState[]; gaps: Gap[] }> {
  const gaps: Gap[] = [];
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
  const unread = machines.filter(({ host }) => host).length - chosen.length;
  if (unread > 0) {
    const reason = `${unread} machines were seen only through the API, since at most ${MOST_MACHINES} are read`;
    gaps.push({ what: 'machines', reason, minor: true });
  }
  return { machines: await Promise.all(machines.map(read)), gaps };
}
