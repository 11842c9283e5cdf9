import type { Task } from '../engine/step.ts';
import { HOME, type HostFile, ORIGINALS, WRITTEN_LIST } from '../host/files.ts';
import type { Host } from '../host/host.ts';
import { quote } from '../host/quote.ts';
import { parseReport, runScript, wrapScript } from '../host/script.ts';
import { readAsset } from '../util/assets.ts';

export interface Reset {
  readonly clusterId: string;
  /** The endpoint's address, which the host may still hold. */
  readonly floatingAddress?: string;
}

/** A host that no cluster has claimed, or that another has, is not touched. */
export type ResetOutcome = 'reset' | 'unclaimed' | 'foreign';

/** Left on every host, for when no Slipway can reset it: it was abandoned, or the state is lost. */
export const RESET_SCRIPT = `${HOME}/reset.sh`;

function resetText({ clusterId, floatingAddress = '' }: Reset): string {
  const variables = { CLUSTER: clusterId, FLOATING: floatingAddress, SLIPWAY: HOME, WRITTEN: WRITTEN_LIST, ORIGINALS };
  return [
    ...Object.entries(variables).map(([name, value]) => `${name}=${quote(value)}`),
    readAsset('node/reset.sh'),
  ].join('\n');
}

export const resetFile = (reset: Reset): HostFile => ({
  path: RESET_SCRIPT,
  content: wrapScript({ lock: 'node', text: resetText(reset) }),
});

/** Takes a cluster off a host that the user brought. It needs neither kubeadm nor the API, and can be repeated. */
export async function resetNode(host: Host, reset: Reset, task: Task): Promise<ResetOutcome> {
  const text = resetText(reset);
  task.progress('removing Kubernetes');
  const report = await runScript(host, { purpose: 'be reset', lock: 'node', text }, task.signal);
  return parseReport(report)('outcome').at(-1) as ResetOutcome;
}
