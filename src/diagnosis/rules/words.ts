import { stripVTControlCharacters } from 'node:util';
import type { Subject } from '../../model/finding.ts';
import { formatDuration } from '../../util/duration.ts';

/** One line that a terminal only shows. Errors nest outside in, so a long one keeps more of its end. */
export function clip(text: string, most: number = 500): string {
  const bounded = text.length > 8000 ? text.slice(0, 4000) + text.slice(-4000) : text;
  const line = stripVTControlCharacters(bounded)
    .replace(/[\p{C}\s]+/gu, ' ')
    .trim();
  const head = Math.floor(most / 3);
  return line.length <= most ? line : `${line.slice(0, head)} ... ${line.slice(head + 5 - most)}`;
}

/** A structured klog line without its other fields, and any line without the source file that wrote it. */
const gist = (text: string): string =>
  clip(text, 2000)
    .replace(/^"([^"]*)" err="(.*?)"(?: \w+=.*)?$/, '$1: $2')
    .replace(/^\S+\.go:\d+: /, '');

/** Somebody else's words at the end of a summary. */
export const saying = (text: string | undefined): string =>
  text ? `: ${clip(gist(text), 260).replace(/\.+$/, '')}.` : '.';

export const inSeconds = (seconds: number): string =>
  !Number.isFinite(seconds)
    ? 'an unknown time'
    : seconds > 172_800
      ? `${Math.round(seconds / 86_400)} days`
      : formatDuration(seconds * 1000);

export const inBytes = (bytes: number): string =>
  bytes >= 2 ** 30 ? `${(bytes / 2 ** 30).toFixed(1)} GiB` : `${Math.round(bytes / 2 ** 20)} MiB`;

export const unique = <T>(items: Iterable<T>): T[] => [...new Set(items)];

export const pairs = (table: Readonly<Record<string, string>> | undefined): string =>
  Object.entries(table ?? {})
    .map(([key, value]) => `${key}=${value}`)
    .join(',');

export const subjectOf = (kind: string, { name, namespace }: { name: string; namespace?: string }): Subject => ({
  kind,
  name,
  ...(namespace && { namespace }),
});

export const keyOf = ({ name, namespace }: { name?: string; namespace?: string }): string =>
  `${namespace ?? ''}/${name}`;

export function groupBy<T, K>(items: Iterable<T> | undefined, keyFor: (item: T) => K | undefined): Map<K, T[]> {
  const groups = new Map<K, T[]>();
  for (const item of items ?? []) {
    const key = keyFor(item);
    if (key !== undefined) append(groups, key, item);
  }
  return groups;
}

export function append<K, T>(groups: Map<K, T[]>, key: K, item: T): void {
  const group = groups.get(key);
  if (group) group.push(item);
  else groups.set(key, [item]);
}
