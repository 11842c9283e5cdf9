const fold = (word: string): string => word.toLowerCase().replace(/[-_\s]/g, '');

/** The candidate that `word` is most likely a slip for. Case, "-" and "_" do not count as differences. */
export function suggest(word: string, candidates: Iterable<string>): string | undefined {
  const typed = fold(word);
  let best: string | undefined;
  let limit = typed.length < 3 ? 0 : typed.length < 6 ? 1 : typed.length < 12 ? 2 : 3;
  for (const candidate of candidates) {
    const folded = fold(candidate);
    if (Math.abs(folded.length - typed.length) > limit) continue;
    const edits = distance(typed, folded);
    if (edits <= limit) [best, limit] = [candidate, edits - 1];
  }
  return best;
}

/** 'Did you mean "x"? ', to put before a fix, or nothing. */
export function didYouMean(word: string, candidates: Iterable<string>): string {
  const match = suggest(word, candidates);
  return match === undefined ? '' : `Did you mean "${match}"? `;
}

/** Edit distance in which swapping two neighbours is one edit. */
function distance(a: string, b: string): number {
  let older: number[] = [];
  let previous = Array.from({ length: b.length + 1 }, (_, j) => j);
  for (let i = 1; i <= a.length; i++) {
    const row = [i];
    for (let j = 1; j <= b.length; j++) {
      const swapped = a[i - 1] === b[j - 2] && a[i - 2] === b[j - 1] ? older[j - 2] : undefined;
      const replaced = (previous[j - 1] ?? 0) + (a[i - 1] === b[j - 1] ? 0 : 1);
      row[j] = Math.min(replaced, (previous[j] ?? 0) + 1, (row[j - 1] ?? 0) + 1, (swapped ?? Infinity) + 1);
    }
    [older, previous] = [previous, row];
  }
  return previous[b.length] ?? 0;
}
