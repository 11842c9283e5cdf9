import { type Components, readComponents } from '../../kubeadm/components.ts';
import { SlipwayError } from '../../model/error.ts';
import type { Subject } from '../../model/finding.ts';
import { controlPlanesOf, isEstablished } from '../roster.ts';
import type { Session } from '../session.ts';
import { checkComponents } from './control-plane.ts';

/** When a wait stalls, looks at the control planes: whatever is waited for, it is not coming while one of them crashes. */
export function explainer(session: Session): (subject: Subject, signal: AbortSignal) => Promise<string | undefined> {
  const baselines = new Map<string, Components>();
  return async (_subject, signal) => {
    if (!session.record.etcd.formed) return undefined;
    const reasons = await Promise.all(
      controlPlanesOf(session.record).map(async (machine) => {
        try {
          const before = baselines.get(machine.name) ?? (await readComponents(session.host(machine), signal));
          baselines.set(machine.name, before);
          const idle = await checkComponents(session, machine, before, signal);
          return idle.map((name) => `${name} is not running on ${machine.name}`);
        } catch (error) {
          if (!(error instanceof SlipwayError && /^(COMPONENT|KUBELET)_FAILED$/.test(error.code))) return [];
          // In a running cluster, the step that is waiting may be the one that mends or takes back the fault.
          if (isEstablished(session.record)) return [error.message];
          throw error;
        }
      }),
    );
    return reasons.flat().join('; ') || undefined;
  };
}
