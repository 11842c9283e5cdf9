import type { Field } from '../field.ts';

/** The text of a field without which EKS Anywhere rejects the file. */
export function required(field: Field, fix: string = 'Give it a value.'): string | undefined {
  if (!field.filled) field.refuse('is not set or is empty, but is required', fix);
  return field.text();
}

/** The value if it is one of the choices. Any other is refused, and none is let pass. */
export function oneOf<T extends string>(field: Field, choices: readonly T[]): T | undefined {
  const text = field.text();
  const found = choices.find((choice) => choice === text);
  if (text !== undefined && !found) field.refuse('is not supported', `Use one of: ${choices.join(', ')}.`);
  return found;
}

/** Go reads a number that is left out as zero. Undefined is for one that has been refused already. */
export const integerOrZero = (field: Field): number | undefined => (field.filled ? field.integer() : 0);

export const loseSlip = (field: Field, fix: string): void =>
  field.lose('minor', 'it is an unknown field, which EKS Anywhere rejects or ignores', fix);

export function checkUrl(field: Field): void {
  const text = field.peek();
  if (text !== undefined && !URL.canParse(text)) field.refuse('is not a URL', 'Begin it with http:// or https://.');
}

export function nameFault(name: string): { says: string; fix: string } | undefined {
  if (!/^[a-zA-Z][a-zA-Z0-9-]+$/.test(name)) {
    return { says: 'is not a valid cluster name', fix: 'Begin with a letter, and go on with letters, digits and "-".' };
  }
  return name.length > 35 ? { says: 'is longer than 35 characters', fix: 'Shorten it.' } : undefined;
}
