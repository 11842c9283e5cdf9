/** Shares one result per key among all callers. A failure is forgotten, so the next caller tries again. */
export class Once<T> {
  readonly #results = new Map<string, Promise<T>>();

  get(key: string, make: () => Promise<T>): Promise<T> {
    const known = this.#results.get(key);
    if (known) return known;
    const result = make();
    this.#results.set(key, result);
    result.catch(() => this.#results.delete(key));
    return result;
  }
}
