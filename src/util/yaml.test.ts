import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseYaml } from './yaml.ts';

const LIMITS = { maxBytes: 2 ** 20, maxDepth: 20, maxAliasedValues: 1000 };
const values = (text: string) => parseYaml(text, 'f.yaml', LIMITS).map(({ value }) => value);

test('reads scalars as Kubernetes does', () => {
  expect(values('[no, 0644, 1:30, 2024-01-02, ., e3, 1.5, ~, "1", =]')).toEqual([
    [false, 420, '1:30', '2024-01-02', '.', 'e3', 1.5, null, '1', '='],
  ]);
});

test('skips empty documents and locates fields in later ones', () => {
  const documents = parseYaml('---\n# none\n---\na: 1\n---\nb:\n  - c: 1\n---\n', 'f.yaml');
  expect(documents.map(({ value }) => value)).toEqual([{ a: 1 }, { b: [{ c: 1 }] }]);
  expect(documents[1]?.locate(['b', 0, 'c', 'missing'])).toEqual({ file: 'f.yaml', line: 7, column: 5 });
});

test('own keys win over merged ones, and earlier merges over later', () => {
  expect(values('- &a {x: 1, y: 1}\n- &b {x: 2, z: 2}\n- {y: 3, <<: [*a, *b]}')).toMatchObject([
    [{}, {}, { x: 1, y: 3, z: 2 }],
  ]);
});

test('leaves odd characters alone in comments, quotes and blocks', () => {
  expect(values('# a\u00A0b\na: "\u00A0"\nb: |\n  \u00A0“x”\nc: “d”\n')).toEqual([
    { a: '\u00A0', b: '\u00A0“x”\n', c: '“d”' },
  ]);
});

const bomb = [
  'a0: &a0 [x, x]',
  ...Array.from({ length: 18 }, (_, i) => `a${i + 1}: &a${i + 1} [${`*a${i},`.repeat(9)}]`),
];

test.each([
  ['a tab', 'a:\n\tb: 1', 'YAML_TAB', 2],
  ['a duplicate key', 'a: 1\n"a": 2', 'YAML_DUPLICATE_KEY', 2],
  ['a non-breaking indent', 'a:\n\u00A0\u00A0b: 1', 'YAML_LOOKALIKE', 2],
  ['a non-breaking space after a colon', 'a:\u00A01', 'YAML_LOOKALIKE', 1],
  ['a code fence', '\n```yaml\na: 1\n```', 'YAML_SYNTAX', 2],
  ['a template', 'a: {{ name }}', 'YAML_SYNTAX', 1],
  ['an open bracket', 'a: [1', 'YAML_SYNTAX', 1],
  ['an alias inside its anchor', 'a: &a [*a]', 'YAML_ALIAS', 1],
  ['an alias bomb', bomb.join('\n'), 'YAML_ALIAS_LIMIT', 4],
  ['a long text repeated', `a: &a ${'x'.repeat(500_000)}\nb: [*a, *a, *a]`, 'YAML_ALIAS_LIMIT', 2],
  ['deep brackets', '['.repeat(500_000), 'YAML_TOO_DEEP', 1],
  ['deep dashes', '- '.repeat(200_000), 'YAML_TOO_DEEP', 1],
  ['one level too many', '['.repeat(21) + ']'.repeat(21), 'YAML_TOO_DEEP', 1],
])('refuses %s', (_, text, code, line) => {
  const finding = expect.objectContaining({ code, location: expect.objectContaining({ line }) });
  expect(() => values(text)).toThrow(expect.objectContaining({ badInput: true, finding }));
});

test('accepts nesting up to the limit', () => {
  expect(values(`${'['.repeat(20)}1${']'.repeat(20)}`).flat(21)).toEqual([1]);
});

test('reads any JSON as JSON.parse does', () => {
  fc.assert(
    fc.property(fc.jsonValue({ maxDepth: 4 }), fc.constantFrom('', '\t', '  '), (value, indent) => {
      const text = JSON.stringify({ value }, null, indent);
      expect(values(text)).toEqual([JSON.parse(text)]);
    }),
    { seed: 1, numRuns: 300 },
  );
});
