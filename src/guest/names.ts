import type { Finding, Subject } from '../model/finding.ts';
import { suggest } from '../util/suggest.ts';

const MOST_LISTED = 8;

export interface Missing {
  readonly code: Uppercase<string>;
  /** "datastore" */
  readonly what: string;
  readonly name: string;
  /** Where it was named: `spec.provider.vsphere.datastore`, or `$OS_CLOUD`. */
  readonly field: string;
  /** The names or paths of those that exist. */
  readonly candidates: Iterable<string>;
  /** By default the provider, which ends planning once all of its checks are in. */
  readonly subject?: Subject | undefined;
}

const leafOf = (path: string): string => path.slice(path.lastIndexOf('/') + 1);

/** The candidate that was most likely meant: by a slip in the whole or in the last part of a path, or by a part of it. */
export function nearMatch(name: string, candidates: readonly string[]): string | undefined {
  const leaf = suggest(leafOf(name), candidates.map(leafOf));
  const part = leafOf(name).toLowerCase();
  const holding = candidates.filter((each) => part.length >= 3 && leafOf(each).toLowerCase().includes(part));
  return (
    suggest(name, candidates) ??
    candidates.find((each) => leafOf(each) === leaf) ??
    (holding.length === 1 ? holding[0] : undefined)
  );
}

/** The error for a name that the provider does not know. */
export function notFound({ code, what, name, field, candidates, subject }: Missing): Finding {
  const known = [...new Set(candidates)].toSorted();
  const match = nearMatch(name, known);
  const more = known.length > MOST_LISTED ? ` and ${known.length - MOST_LISTED} more` : '';
  const fix = match
    ? `Did you mean "${match}"?`
    : known.length > 0
      ? `Use one of: ${known.slice(0, MOST_LISTED).join(', ')}${more}.`
      : 'The account sees none at all. Make one, or let the account see it.';
  return {
    code,
    severity: 'error',
    subject: subject ?? { kind: 'Provider', name: what },
    message: `There is no ${what} "${name}", which ${field} names.`,
    fix,
  };
}
