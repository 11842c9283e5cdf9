import { SlipwayError } from '../model/error.ts';
import { isMapping } from '../util/mapping.ts';
import { fileError, quoted, readBounded } from '../util/text.ts';
import { MANIFEST_LIMITS, parseYaml } from '../util/yaml.ts';
import { at } from './objects.ts';

export type Values = Record<string, unknown>;

/** As Helm merges files of values: mappings key by key, while anything else replaces. */
export function mergeValues(base: Values, over: Values): Values {
  const merged = Object.entries(over).map(([key, value]) => {
    const old = at(base, key);
    return [key, isMapping(old) && isMapping(value) ? mergeValues(old, value) : value];
  });
  return { ...base, ...Object.fromEntries(merged) };
}

export async function readValues(file: string): Promise<Values> {
  let values: Values = {};
  for (const { value, locate } of parseYaml(await readBounded(file, MANIFEST_LIMITS.maxBytes), file)) {
    if (!isMapping(value)) {
      throw fileError(
        'ADDON_VALUES',
        locate([]),
        `${file} is not a mapping of Helm values.`,
        'Write `key: value` lines.',
      );
    }
    values = mergeValues(values, value);
  }
  return values;
}

const MOST_ITEMS = 1000;
const unescaped = (text: string): string => text.replace(/\\(.)/gs, '$1');
const split = (text: string, separator: '.' | ','): string[] =>
  text.split(new RegExp(`(?<=(?:^|[^\\\\])(?:\\\\\\\\)*)\\${separator}`));

function typed(text: string): unknown {
  if (/^(true|false|null)$/i.test(text)) return JSON.parse(text.toLowerCase());
  // Helm reads numbers in values as floats, and would print a longer one as 2.0240101e+07.
  return /^(0|-?[1-9]\d{0,5})$/.test(text) ? Number(text) : unescaped(text);
}

export function put(into: unknown, [step, ...rest]: readonly (string | number)[], value: unknown): unknown {
  if (step === undefined) return value;
  const child = put(at(into, step), rest, value);
  if (typeof step === 'string') return { ...(isMapping(into) && into), [step]: child };
  const list: unknown[] = Array.isArray(into) ? into : [];
  return Array.from({ length: Math.max(list.length, step + 1) }, (_, i) => (i === step ? child : (list[i] ?? null)));
}

/** Applies one `--set` in Helm's syntax. It is read here so that no value shows in helm's command line. */
export function setValues(values: Values, text: string): Values {
  const refuse = (reason: string): SlipwayError =>
    new SlipwayError(`--set ${reason}.`, {
      code: 'USAGE',
      fix: 'Write it as a.b=1, a.list[0]=x or a.list={x,y}. Put a backslash before a dot in a key or a comma in a value.',
      badInput: true,
    });
  const assignment = /((?:\\.|[^\\=,])+)=(?:\{((?:\\.|[^\\}])*)\}|((?:\\.|[^\\,])*))(?:,|$)/sy;
  let result: unknown = values;
  do {
    const [, key, list, scalar = ''] = assignment.exec(text) ?? [];
    // The text is not quoted: it may be the rest of a password with a comma in it.
    if (key === undefined) throw refuse('has a part that is not KEY=VALUE');
    const path = split(key, '.').flatMap((part) => {
      const [, name, indexes = ''] = /^((?:\\.|[^\\[])+)((?:\[\d+\])*)$/s.exec(part) ?? [];
      const numbers = (indexes.match(/\d+/g) ?? []).map(Number);
      if (!name || numbers.some((index) => index >= MOST_ITEMS)) throw refuse(`cannot have the key ${quoted(key)}`);
      return [unescaped(name), ...numbers];
    });
    if (path.length > MANIFEST_LIMITS.maxDepth) throw refuse(`cannot have the key ${quoted(key)}`);
    result = put(result, path, list === undefined ? typed(scalar) : list === '' ? [] : split(list, ',').map(typed));
  } while (assignment.lastIndex < text.length);
  return result as Values;
}
