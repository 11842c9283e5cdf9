import { type Finding, isError } from '../model/finding.ts';

/** The command line with the flags that the findings ask for, or undefined if they ask for none. */
export function corrected(args: readonly string[], findings: readonly Finding[]): string[] | undefined {
  const wanted = new Map(
    findings.filter(isError).flatMap(({ flags = [] }) => (flags[0] ? [[flags[0], flags] as const] : [])),
  );
  // A rehearsal takes neither the real machines' settings nor the fields that are lost.
  if (wanted.has('--provider'))
    for (const flag of ['--os-family', '--hardware-csv', '--accept-losses']) wanted.delete(flag);
  if (wanted.size === 0) return undefined;
  const isReplaced = (word: string, index: number): boolean =>
    wanted.has(word.split('=')[0] ?? '') || (wanted.get(args[index - 1] ?? '')?.length ?? 0) > 1;
  return [...args.filter((word, index) => !isReplaced(word, index)), ...[...wanted.values()].flat()];
}
