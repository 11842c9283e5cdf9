import type { ApiContainerStatus, ApiPod } from '../snapshot.ts';
import { type Line, tellingLine } from './log-lines.ts';
import { lastRun, linesOf } from './logs.ts';
import type { Patient } from './pod-fault.ts';
import { idOf, isReady } from './view.ts';
import { keyOf } from './words.ts';

/** What a container's log says. */
export interface Testimony {
  readonly lines: readonly Line[];
  readonly telling: string | undefined;
  readonly last: string | undefined;
}

const MOST_WITNESSES = 2;

const isTroubled = (pod: ApiPod): boolean =>
  !isReady(pod) || !!pod.status?.containerStatuses?.some(({ restartCount }) => restartCount > 0);

/**
 * The first sick replicas that have a log speak for themselves, and for all the others. Lines that a healthy replica
 * writes too count for less. `ended` asks for the run that ended, and not the one that goes on.
 */
export function testimony({ view, pod, owner }: Patient, { name }: ApiContainerStatus, ended: boolean): Testimony {
  const logsOf = ({ metadata }: ApiPod): ReturnType<typeof view.logsOf> =>
    view.logsOf(metadata, name).filter(({ text }) => text);
  const { witnesses, healthy } = view.once(`replicas ${idOf(owner)} ${name}`, () => {
    const logged = view.podsOf(owner).filter((each) => logsOf(each).length > 0);
    const peer = logged.find((each) => !isTroubled(each));
    return {
      witnesses: logged
        .filter(isTroubled)
        .sort((a, b) => Number(isReady(a)) - Number(isReady(b)))
        .slice(0, MOST_WITNESSES),
      healthy: peer ? linesOf(view, logsOf(peer)) : [],
    };
  });
  const witness = witnesses.includes(pod) ? pod : (witnesses[0] ?? pod);
  return view.once(`testimony ${keyOf(witness.metadata)} ${name} ${ended}`, () => {
    const { containerStatuses = [], initContainerStatuses = [] } = witness.status ?? {};
    const running = [...containerStatuses, ...initContainerStatuses].some(
      (each) => each.name === name && each.state?.running,
    );
    const lines = ended ? lastRun(view, logsOf(witness), running) : linesOf(view, logsOf(witness));
    return { lines, telling: tellingLine(lines, healthy), last: lines.at(-1)?.message };
  });
}
