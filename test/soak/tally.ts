/** Counts by heading and kind. */
export class Tally {
  readonly #counts = new Map<string, Map<string, number>>();

  /** These headings are printed first, and even if nothing was counted under them. */
  constructor(...headings: string[]) {
    for (const heading of headings) this.#counts.set(heading, new Map());
  }

  add(heading: string, kind: string): void {
    const kinds = this.#counts.get(heading) ?? new Map<string, number>();
    this.#counts.set(heading, kinds.set(kind, this.of(heading, kind) + 1));
  }

  of(heading: string, kind?: string): number {
    const kinds = [...(this.#counts.get(heading) ?? [])];
    return kinds.reduce((sum, [each, count]) => sum + ((kind ?? each) === each ? count : 0), 0);
  }

  toString(): string {
    return [...this.#counts]
      .map(([heading, kinds]) => {
        const parts = [...kinds].map(([kind, count]) => `${kind} ${count}`).toSorted();
        return `${heading}: ${this.of(heading)}${parts.length > 0 ? ` (${parts.join(', ')})` : ''}`;
      })
      .join('\n');
  }
}
