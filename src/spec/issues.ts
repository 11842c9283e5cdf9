import type * as z from 'zod';
import { isMapping } from '../util/mapping.ts';
import { didYouMean, suggest } from '../util/suggest.ts';
import { quoted } from '../util/text.ts';
import type { Path } from '../util/yaml.ts';
import { describePath, type Fault } from './fault.ts';
import { clusterSchema } from './schema.ts';
import { secretRef } from './schema/fields.ts';
import { fieldPaths, fieldsOf, schemaAt, unwrap } from './shape.ts';

type Issue = z.core.$ZodIssue;

/** What other tools call our fields. */
const OTHER_NAMES = new Map([
  ['replicas', 'count'],
  ['cni', 'plugin'],
  ['podSubnet', 'pods'],
  ['serviceSubnet', 'services'],
  ['networking', 'network'],
  ['nodes', 'workers'],
  ['masters', 'controlPlane'],
  ['bastion', 'jump'],
  ['username', 'user'],
  ['identityFile', 'keyFile'],
]);

const TYPES: Readonly<Record<string, [name: string, fix: string]>> = {
  string: ['text', 'Write one value. Put it in quotes if it has ": " in it or begins with "{" or "[".'],
  number: ['a whole number', 'Write plain digits, with no leading zero or unit.'],
  int: ['a whole number', 'Write plain digits, with no fraction.'],
  boolean: ['true or false', 'Write true or false.'],
  array: ['a list', 'Begin each item with "- " on a line of its own, or write [a, b].'],
  object: ['a mapping', 'Write "name: value" pairs, indented under it, with a space after each ":".'],
  record: ['a mapping', 'Write "name: value" pairs, indented under it, with a space after each ":".'],
};

/** Zod's issues (parsed with reportInput) in our words, one for each mistake. */
export function faultsOf(issues: readonly Issue[]): Fault[] {
  const faults = issues.flatMap((issue) => translate(issue, issue.path as Path));
  // A mistyped field also leaves the real one missing, which is the same mistake.
  const explained = new Set(
    faults.flatMap(({ code, path, meant = [] }) =>
      code === 'SPEC_INVALID' || code === 'SPEC_MISSING_FIELD' ? [] : [meant.join('/'), path.slice(0, -1).join('/')],
    ),
  );
  return faults.filter(({ code, path }) => code !== 'SPEC_MISSING_FIELD' || !explained.has(path.join('/')));
}

function translate(issue: Issue, path: Path): Fault[] {
  const invalid = (says: string, fix: string): Fault[] => [{ code: 'SPEC_INVALID', path, says, fix }];
  if (issue.code === 'unrecognized_keys') return issue.keys.map((key) => unknownField(path, key));
  if (issue.code === 'invalid_key')
    return issue.issues.flatMap((inner) => translate({ ...inner, input: null } as Issue, path));
  if (issue.input === undefined && issue.code !== 'custom') return [missingField(path)];

  const value = shown(path, issue.input);
  const [says = '', fix] = issue.message.split('\n');
  if (fix !== undefined) {
    if (says.startsWith('needs ')) return [{ code: 'SPEC_MISSING_FIELD', path, says, fix }];
    return invalid(value && says.startsWith('is ') ? `is ${value}, which ${says}` : says, fix);
  }
  const not = value ? `, not ${value}` : '';
  switch (issue.code) {
    case 'invalid_value': {
      const options = issue.values.map(String);
      const hint = typeof issue.input === 'string' && options.length > 1 ? didYouMean(issue.input, options) : '';
      return invalid(
        `cannot be ${value ?? kindOf(issue.input)}`,
        `${hint}Use ${options.length > 1 ? 'one of: ' : ''}${options.join(', ')}.`,
      );
    }
    case 'invalid_type': {
      const [name, typeFix] = TYPES[issue.expected] ?? [issue.expected, 'See docs/spec.md.'];
      const fields = Object.keys(fieldsOf(schemaAt(clusterSchema, path)));
      const isScalar = ['number', 'int', 'boolean'].includes(issue.expected);
      return invalid(
        `must be ${name}, not ${(isScalar && value) || kindOf(issue.input)}`,
        fields.length > 0 ? `${typeFix} The fields here are: ${fields.join(', ')}.` : typeFix,
      );
    }
    case 'too_small':
      return issue.origin === 'array'
        ? invalid('must not be empty', 'Add an item, or remove the field to get the default.')
        : invalid(`must be at least ${issue.minimum}${not}`, 'Use a larger number.');
    case 'too_big':
      return issue.origin === 'array'
        ? invalid(`may have at most ${issue.maximum} items`, 'Remove the others.')
        : invalid(`must be at most ${issue.maximum}${not}`, 'Use a smaller number.');
    default:
      return invalid(`is not valid: ${says}`, 'See docs/spec.md.');
  }
}

/** The value for a message, unless it stands where a secret might have been pasted. */
function shown(path: Path, input: unknown): string | undefined {
  const sensitive =
    /^(pass|sudoPass|secret|token|apiToken|clientSecret|applicationCredential|privateKey|cloudConfig|ca$|trustedCa|username|keyFile|hostKey$|url|issuerUrl|http|repository|mirrors)/;
  if (path.some((step) => sensitive.test(String(step)))) return undefined;
  if (typeof input === 'number') return String(input);
  return typeof input === 'string' && !/[@\n]/.test(input) ? quoted(input) : undefined;
}

function kindOf(input: unknown): string {
  if (input === null) return 'empty';
  if (Array.isArray(input)) return 'a list';
  return isMapping(input) ? 'a mapping' : 'a single value';
}

function missingField(path: Path): Fault {
  const code = 'SPEC_MISSING_FIELD';
  if (path[0] === 'metadata') {
    return { code, path, says: 'is missing', fix: 'Name the cluster, as in metadata: {name: prod}.' };
  }
  const { description = '' } = schemaAt(clusterSchema, path) as z.ZodType;
  return { code, path, says: 'is missing', fix: `Add "${path.at(-1)}". ${description}`.trim() };
}

function unknownField(parent: Path, key: string): Fault {
  const code = 'SPEC_UNKNOWN_FIELD';
  const path = [...parent, key];
  const schema = schemaAt(clusterSchema, parent);
  const fields = Object.keys(fieldsOf(schema));
  const says = 'is not a known field';

  if (schema && unwrap(schema) === secretRef && !suggest(key, fields)) {
    return {
      code,
      path: parent,
      says: 'has a field other than env, file and key',
      fix: 'Write {env: NAME} or {file: PATH}.',
      meant: parent,
    };
  }
  const [beforeColon = key] = key.split(':');
  if (beforeColon !== key) {
    const meant = [...parent, beforeColon];
    return { code, path: meant, says: 'has no space after its ":"', fix: 'Add the space.', meant };
  }
  const otherName = OTHER_NAMES.get(key) ?? '';
  const sibling = fields.includes(otherName) ? otherName : suggest(key, fields);
  if (sibling) return { code, path, says, fix: `Did you mean "${sibling}"?`, meant: [...parent, sibling] };
  const meant = placeOf(key, parent);
  if (meant) {
    const fix = `Did you mean ${describePath(meant)}? Move it there, and check the indentation.`;
    return { code, path, says: 'is not a field at this level', fix, meant };
  }
  return { code, path, says, fix: `Remove it. The fields here are: ${fields.join(', ')}.` };
}

let allFields: Path[] | undefined;

/** The nearest place in the schema that has a field of this name, if one is near. */
function placeOf(key: string, parent: Path): Path | undefined {
  allFields ??= fieldPaths(clusterSchema);
  const levels = (path: Path): number => path.filter((step) => typeof step === 'string').length;
  const places = allFields
    .filter((path) => String(path.at(-1)).toLowerCase() === key.toLowerCase())
    .map((path) => {
      const differs = path.findIndex((step, i) => step !== (typeof parent[i] === 'number' ? 0 : parent[i]));
      const shared = differs < 0 ? path.length - 1 : differs;
      const distance = levels(parent.slice(shared)) + levels(path.slice(shared, -1));
      return { path: [...parent.slice(0, shared), ...path.slice(shared)], distance };
    });
  return places.filter(({ distance }) => distance <= 3).sort((a, b) => a.distance - b.distance)[0]?.path;
}
