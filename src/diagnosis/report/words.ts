import type { Confidence, Diagnosis } from '../../model/cause.ts';

export const CONFIDENCE: Readonly<Record<Confidence, string>> = {
  high: 'seen directly',
  medium: 'the best reading of the evidence',
  low: 'only the deepest thing found failing',
};

/** The diagnosis in one sentence. */
export function verdictOf({ healthy, causes }: Diagnosis, fromBundle: boolean): string {
  if (healthy) return fromBundle ? 'The cluster was healthy, as far as this bundle shows.' : 'The cluster is healthy.';
  if (causes.length === 0) return 'No cause was found, but not everything could be checked.';
  return causes.length === 1 ? 'Found 1 root cause.' : `Found ${causes.length} root causes, the likeliest first.`;
}

const isAside = (effect: string): boolean => effect.startsWith('also: ');

/** Each link of the chain follows from the one before. The others follow from the cause alone. */
export const splitEffects = (effects: readonly string[]): { chain: string[]; others: string[] } => ({
  chain: effects.filter((effect) => !isAside(effect)),
  others: effects.filter(isAside),
});
