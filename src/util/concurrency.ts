/**
 * Maps with at most `limit` calls under way, keeping the order. After a failure nothing more is started, and the first
 * error is thrown once the calls under way have ended, so that none of them outlives the caller.
 */
export async function mapLimit<T, R>(
  items: readonly T[],
  limit: number,
  fn: (item: T, index: number) => Promise<R>,
): Promise<R[]> {
  if (!(limit >= 1)) throw new RangeError(`A limit of ${limit} would let nothing run.`);
  const results: R[] = [];
  const errors: unknown[] = [];
  const remaining = items.entries();
  const work = async (): Promise<void> => {
    for (const [index, item] of remaining) {
      if (errors.length > 0) return;
      try {
        results[index] = await fn(item, index);
      } catch (error) {
        errors.push(error);
      }
    }
  };
  await Promise.all(Array.from({ length: Math.min(limit, items.length) }, work));
  if (errors.length > 0) throw errors[0];
  return results;
}
