/** A place for one probe pod. */
export interface Seat {
  readonly node: string;
  /** False for a probe that only gives a lone node somebody to talk to. */
  readonly checked: boolean;
}

/** One seat on each node to check. A lone node gets a peer: on a spare node if there is one, else beside it. */
export function planRing(nodes: readonly string[], spares: readonly string[]): Seat[] {
  const seats = nodes.map((node) => ({ node, checked: true }));
  const [lone] = nodes;
  if (lone === undefined || nodes.length > 1) return seats;
  return [...seats, { node: spares.find((spare) => spare !== lone) ?? lone, checked: false }];
}

/** The first usable seat after `index`, going round once. */
export function nextSeat(size: number, index: number, usable: (index: number) => boolean): number | undefined {
  for (let step = 1; step < size; step++) {
    if (usable((index + step) % size)) return (index + step) % size;
  }
  return undefined;
}
