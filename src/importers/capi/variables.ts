import { isDeepStrictEqual } from 'node:util';
import { isMapping } from '../../util/mapping.ts';
import { didYouMean } from '../../util/suggest.ts';
import type { Field } from '../field.ts';

export type Variables = Readonly<Record<string, unknown>>;

const TYPES: Readonly<Record<string, (value: unknown) => boolean>> = {
  string: (value) => typeof value === 'string',
  integer: Number.isInteger,
  number: (value) => typeof value === 'number',
  boolean: (value) => typeof value === 'boolean',
  array: Array.isArray,
  object: isMapping,
};

const FIX = "Give a value that the ClusterClass's schema allows.";

function faultOf(value: unknown, schema: Field): string | undefined {
  const type = schema.get('type').peek() ?? '';
  if (TYPES[type]?.(value) === false) return `must be of type ${type}`;
  const options = schema
    .get('enum')
    .items()
    .map((option) => option.value());
  if (options.length > 0 && !options.some((option) => isDeepStrictEqual(option, value)))
    return `must be one of ${options.map((option) => JSON.stringify(option)).join(', ')}`;
  const [least, most] = ['minimum', 'maximum'].map((key) => Number(schema.get(key).peek()));
  if (typeof value === 'number' && value < Number(least)) return `must be at least ${least}`;
  if (typeof value === 'number' && value > Number(most)) return `must be at most ${most}`;
  const lacking = isMapping(value)
    ? schema
        .get('required')
        .texts()
        .filter((key) => !(key in value))
    : [];
  return lacking.length > 0 ? `lacks ${lacking.join(', ')}` : undefined;
}

/** A value with the defaults of its schema, at every depth. What the schema forbids is refused. */
function valueOf(given: Field, schema: Field): unknown {
  const field = given.present ? given : schema.get('default');
  let value = field.value();
  if (Array.isArray(value)) value = field.items().map((item) => valueOf(item, schema.get('items')));
  else if (isMapping(value)) {
    const properties = schema.get('properties');
    const entries = [...new Set([...field.keys, ...properties.keys])].map((key) => {
      const inner = properties.keys.includes(key) ? properties.get(key) : schema.get('additionalProperties');
      return [key, valueOf(field.get(key), inner)] as const;
    });
    value = Object.fromEntries(entries.filter(([, item]) => item !== undefined));
  }
  const fault = value === undefined ? undefined : faultOf(value, schema);
  if (fault) field.refuse(fault, FIX);
  return value;
}

const definitionsOf = (clusterClass: Field): Map<string, Field> =>
  new Map(
    clusterClass
      .at('spec.variables')
      .settle()
      .items()
      .map((each) => [each.get('name').peek() ?? '', each]),
  );

/** The variables that a list sets, as the patches of a ClusterClass see them. */
export function overridesOf(list: Field, clusterClass: Field): Variables {
  const definitions = definitionsOf(clusterClass);
  // A runtime extension may define further variables.
  const isOpen = clusterClass
    .at('spec.patches')
    .items()
    .some((patch) => patch.get('external').filled);
  const entries = list
    .settle()
    .items()
    .map((variable) => {
      const name = variable.get('name').peek() ?? '';
      const definition = definitions.get(name);
      if (definition) return [name, valueOf(variable.get('value'), definition.at('schema.openAPIV3Schema'))];
      if (!isOpen) {
        const fix = `${didYouMean(name, definitions.keys())}Remove it, or define it there.`;
        variable.refuse(`sets "${name}", which the ClusterClass does not define`, fix);
      }
      return [name, variable.get('value').value()];
    });
  return Object.fromEntries(entries);
}

/** The same for the whole cluster, where defaults count and required variables must be set. */
export function variablesOf(list: Field, clusterClass: Field): Variables {
  const given = overridesOf(list, clusterClass);
  const defaults = [...definitionsOf(clusterClass)].flatMap(([name, definition]) => {
    if (given[name] !== undefined) return [];
    const schema = definition.at('schema.openAPIV3Schema');
    const value = valueOf(schema.get('default'), schema);
    if (value === undefined && definition.get('required').boolean())
      list.refuse(`lacks "${name}", which the ClusterClass requires`, `Add {name: ${name}, value: ...}.`);
    return value === undefined ? [] : [[name, value] as const];
  });
  return { ...given, ...Object.fromEntries(defaults) };
}
