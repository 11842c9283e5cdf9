import type { Workspace } from './route.ts';

/** A spec is edited and sent back, so its text stays as it is. */
const OF_SPEC = new Set(['cluster', 'yaml']);

function without(value: unknown, places: ReadonlyMap<string, string>): unknown {
  if (typeof value === 'string')
    return [...places].reduce((text, [place, word]) => text.replaceAll(place, word), value);
  if (Array.isArray(value)) return value.map((item) => without(item, places));
  if (typeof value !== 'object' || value === null) return value;
  const fields = Object.entries(value).map(([key, child]) => [key, OF_SPEC.has(key) ? child : without(child, places)]);
  return Object.fromEntries(fields);
}

/** The JSON that a tenant gets: its files have the names that it gave them, and the server's places have none. */
export function shownTo(
  { tenant: { places }, uploads }: Pick<Workspace, 'tenant' | 'uploads'>,
  value: unknown,
): string {
  return JSON.stringify(without(JSON.parse(uploads.withSentNames(JSON.stringify(value))), places));
}
