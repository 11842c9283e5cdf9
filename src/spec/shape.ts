import * as z from 'zod';
import { isMapping } from '../util/mapping.ts';
import { isNull, type Path, plainValue, type YamlNode } from '../util/yaml.ts';

type Schema = z.core.$ZodType;

/** The schema under its defaults, optionality and preprocessing. */
export function unwrap(schema: Schema): Schema {
  if (schema instanceof z.ZodPipe) return unwrap(schema.out);
  const wraps = schema instanceof z.ZodOptional || schema instanceof z.ZodDefault || schema instanceof z.ZodPrefault;
  return wraps ? unwrap(schema.unwrap()) : schema;
}

export function fieldsOf(schema: Schema | undefined): Record<string, Schema> {
  const inner = schema && unwrap(schema);
  return inner instanceof z.ZodObject ? inner.shape : {};
}

export function schemaAt(schema: Schema | undefined, [step, ...rest]: Path): Schema | undefined {
  if (schema === undefined || step === undefined) return schema;
  const inner = unwrap(schema);
  if (inner instanceof z.ZodArray) return schemaAt(inner.element, rest);
  if (inner instanceof z.ZodRecord) return schemaAt(inner.valueType, rest);
  const fields = fieldsOf(inner);
  return Object.hasOwn(fields, step) ? schemaAt(fields[step], rest) : undefined;
}

/** The path of every field in the schema, with 0 for "an item of the list". */
export function fieldPaths(schema: Schema, path: Path = []): Path[] {
  const inner = unwrap(schema);
  if (inner instanceof z.ZodArray) return fieldPaths(inner.element, [...path, 0]);
  return Object.entries(fieldsOf(inner)).flatMap(([key, field]) => [
    [...path, key],
    ...fieldPaths(field, [...path, key]),
  ]);
}

/**
 * A YAML node as input for the schema. The schema decides each scalar's type, not YAML's guess, so `no`, `1.30`
 * and `0644` stay as typed where text is wanted, and `010` or `0x10` never become another number.
 */
export function inputFor(schema: Schema | undefined, node: YamlNode): unknown {
  const inner = schema && unwrap(schema);
  if (inner === undefined || inner instanceof z.ZodUnknown) return plainValue(node);
  if (node.kind === 'list') return node.items.map((item) => inputFor(schemaAt(inner, [0]), item));
  if (node.kind === 'map') {
    const entries = [...node.entries].flatMap(([key, entry]): [string, unknown][] => {
      const field = schemaAt(inner, [key]);
      if (field === undefined || !isNull(entry.node)) return [[key, inputFor(field, entry.node)]];
      if (inner instanceof z.ZodRecord) return [[key, unwrap(field) instanceof z.ZodString ? '' : null]];
      // A field with nothing after it counts as left out, unless the schema gives that a meaning.
      return z.safeParse(field, null).success ? [[key, null]] : [];
    });
    return Object.fromEntries(entries);
  }
  const { value, text } = node;
  if (value === null) return null;
  if (inner instanceof z.ZodNumber) return /^[-+]?(0|[1-9]\d*)(\.\d+)?$/.test(text) ? Number(text) : text;
  if (inner instanceof z.ZodBoolean || (inner instanceof z.ZodLiteral && inner.values.has(true)))
    return /^(true|false)$/i.test(text) ? /^t/i.test(text) : value;
  return text;
}

export interface Salvaged<T> {
  readonly value: T | undefined;
  /** What had to be left out, by its path in the input. */
  readonly dropped: Path[];
  /** Where a part of `value` was in the input, since dropping a list's item moves those after it. */
  original(path: Path): Path;
}

/** Whatever is valid in an input, so that it can be checked further while other parts are wrong. */
export function salvage<T>(root: z.ZodType<T>, input: unknown, base: Path): Salvaged<T> {
  const dropped: Path[] = [];
  const kept = new Map<string, number[]>();

  function validParts(schema: Schema, value: unknown, path: Path): unknown {
    if (schema instanceof z.ZodArray && Array.isArray(value)) {
      const items = value.map((item, i) => keep(schema.element, item, [...path, i]));
      kept.set(
        path.join('/'),
        items.flatMap((item, i) => (item === undefined ? [] : [i])),
      );
      return items.filter((item) => item !== undefined);
    }
    if (!isMapping(value)) return value;
    const entries = Object.entries(value).map(([key, item]) => {
      const badKey = schema instanceof z.ZodRecord && !z.safeParse(schema.keyType, key).success;
      return [key, keep(badKey ? undefined : schemaAt(schema, [key]), item, [...path, key])];
    });
    return Object.fromEntries(entries.filter(([, item]) => item !== undefined));
  }

  function keep(schema: Schema | undefined, value: unknown, path: Path): unknown {
    let result = schema && z.safeParse(schema, value);
    if (schema && !result?.success) result = z.safeParse(schema, validParts(unwrap(schema), value, path));
    if (!result?.success) dropped.push(path);
    return result?.data;
  }

  const value = keep(root, input, base) as T | undefined;
  const original = (path: Path): Path =>
    path.reduce<Path>(
      (done, step) => [...done, typeof step === 'number' ? (kept.get(done.join('/'))?.[step] ?? step) : step],
      [],
    );
  return { value, dropped, original };
}
