import type { Fault } from '../fault.ts';
import { rolloutOf } from '../groups.ts';
import type { PlacedGroup } from './places.ts';

export function* checkRollout({ role, group, path: at }: PlacedGroup): Generator<Fault> {
  const limits = rolloutOf(group);
  const { strategy, maxSurge, maxUnavailable } = limits;
  const path = [...at, 'rollout'];
  const fault = (field: string, says: string, fix: string): Fault => ({
    code: 'ROLLOUT_INVALID',
    path: [...path, field],
    reads: [path],
    says,
    fix,
  });
  if (strategy === 'replace' && group.hosts) {
    yield fault('strategy', 'is replace, but Slipway cannot make your hosts anew', 'Use in-place.');
  }
  if (maxUnavailable === 0 && strategy === 'in-place') {
    const fix = 'Use 1 or more, or set strategy: replace.';
    yield fault('maxUnavailable', 'is 0, but a machine is out of service while it changes in place', fix);
  } else if (maxUnavailable === 0 && maxSurge === 0) {
    yield fault('maxUnavailable', 'and maxSurge are both 0, so no machine could be replaced', 'Raise one of them.');
  }
  if (role === 'worker') return;
  for (const field of ['maxSurge', 'maxUnavailable'] as const) {
    if (limits[field] > 1)
      yield fault(field, `is ${limits[field]}, but ${role} machines change one at a time`, 'Use 1.');
  }
}
