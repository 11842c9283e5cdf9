import { suggest } from '../util/suggest.ts';
import { type Field, WHOLE_NUMBER } from './field.ts';

/** The fields that a source tool knows. `[x]` is a list of x, and the key `*` stands for any key. */
export type Shape = 'text' | 'integer' | 'boolean' | 'any' | readonly [Shape] | { readonly [key: string]: Shape };

const isList = (shape: Shape): shape is readonly [Shape] => Array.isArray(shape);

/** Refuses unknown fields and wrong types, as a strict decoder does. What is in order stays unsettled. */
export function conform(field: Field, shape: Shape): void {
  const { node } = field;
  if (!node || shape === 'any') return;
  if (typeof shape === 'string') {
    const text = field.peek() ?? '';
    const fits = {
      text: node.kind === 'scalar',
      integer: WHOLE_NUMBER.test(text),
      boolean: node.kind === 'scalar' && (typeof node.value === 'boolean' || /^(true|false)$/i.test(text)),
    };
    if (!fits[shape]) field[shape]();
  } else if (isList(shape)) {
    for (const item of field.items()) conform(item, shape[0]);
  } else {
    const known = Object.keys(shape);
    for (const [key, child] of field.entries()) {
      const inner = shape[known.find((name) => name.toLowerCase() === key.toLowerCase()) ?? '*'];
      if (inner) conform(child, inner);
      else refuseUnknown(child, key, known);
    }
  }
}

function refuseUnknown(field: Field, key: string, known: readonly string[]): void {
  const meant = suggest(key, known);
  const fix = meant ? `Did you mean "${meant}"?` : `Remove it. The fields here are: ${known.join(', ')}.`;
  field.refuse('is an unknown field', fix, 'SOURCE_UNKNOWN_FIELD');
}
