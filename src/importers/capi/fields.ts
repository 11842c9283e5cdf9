import type { Field } from '../field.ts';

/** A field that no file has, for what a missing object would have given. */
export const absent = (near: Field): Field => near.get('\0');

/**
 * A setting that has moved between API versions, or that several objects may give. The first one wins, and the
 * others are overridden or repeat it.
 */
export function first(places: Field | readonly [Field, ...Field[]], ...paths: [string, ...string[]]): Field {
  const all = [places].flat().flatMap((place) => paths.map((path) => place.at(path))) as [Field, ...Field[]];
  const found = all.find((field) => field.filled) ?? all[0];
  for (const field of all) if (field !== found) field.settle();
  return found;
}

export function settle(field: Field, ...paths: string[]): void {
  for (const path of paths) field.at(path).settle();
}

export const isBase64 = (text: string): boolean =>
  /^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$/.test(text.replace(/\s/g, ''));

export const fromBase64 = (text: string): string => Buffer.from(text, 'base64').toString();

/** A duration of v1beta1 (`5m0s`) or v1beta2 (whole seconds). Zero turns a timeout off. */
export function durationIn(field: Field): string | undefined {
  const text = field.text();
  if (text === undefined || !/[1-9]/.test(text)) return undefined;
  return /^\d+$/.test(text) ? `${text}s` : text;
}

/** Whether labels meet a label selector. */
export function selects(selector: Field, labels: Readonly<Record<string, string>>): boolean {
  const meets = (term: Field): boolean => {
    const key = term.get('key').text() ?? '';
    const has = Object.hasOwn(labels, key);
    const among =
      term
        .get('values')
        .texts()
        .includes(labels[key] ?? '') && has;
    return { In: among, NotIn: !among, Exists: has, DoesNotExist: !has }[term.get('operator').text() ?? ''] ?? false;
  };
  const equal = Object.entries(selector.get('matchLabels').textMap()).every(([key, value]) => labels[key] === value);
  return selector.get('matchExpressions').items().map(meets).every(Boolean) && equal;
}
