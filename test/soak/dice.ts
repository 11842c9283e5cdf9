import { createHash } from 'node:crypto';

/** Seeded chance. Each round and operation has dice of its own, so what happens in one does not shift the next. */
export class Dice {
  readonly #seed: string;
  #throws = 0;

  constructor(...seed: (string | number)[]) {
    this.#seed = seed.join('/');
  }

  /** From 0 up to 1. */
  fraction(): number {
    return createHash('sha256').update(`${this.#seed}/${this.#throws++}`).digest().readUInt32BE() / 2 ** 32;
  }

  below(limit: number): number {
    return Math.floor(this.fraction() * limit);
  }

  pick<T>(items: readonly T[]): T {
    return items[this.below(items.length)]!;
  }

  shuffle<T>(items: readonly T[]): T[] {
    const left = [...items];
    return items.map(() => left.splice(this.below(left.length), 1)[0]!);
  }

  /** Deals from one shuffled deck after another, so that even a short run sees every card. */
  deal<T>(deck: readonly T[], count: number): T[] {
    return Array.from({ length: Math.ceil(count / deck.length) }, () => this.shuffle(deck))
      .flat()
      .slice(0, count);
  }
}
