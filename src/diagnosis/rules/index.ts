import type { Diagnosis } from '../../model/cause.ts';
import type { Snapshot } from '../snapshot.ts';

export function diagnose(snapshot: Snapshot): Diagnosis {
  const gaps = (snapshot.gaps ?? []).map(({ what, reason }) => `${what}: ${reason}`);
  return { healthy: false, causes: [], unchecked: [...gaps, 'No rule has looked at the snapshot.'] };
}
