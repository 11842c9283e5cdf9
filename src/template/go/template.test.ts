import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { findingOf, SlipwayError } from '../../model/error.ts';
import type { Finding } from '../../model/finding.ts';
import { type Rendered, renderTemplate } from './index.ts';
import { sprig } from './sprig/index.ts';
import { fromPlain, TextMap, type Value } from './values.ts';

const functions = sprig((name) => (name === 'HOME' ? '/home/ops' : ''));
const run = (text: string, data?: Value): Rendered => renderTemplate({ file: 'a.yaml', text }, data, functions);
const params = (values: Record<string, string>): Value => new Map([['Params', new TextMap(Object.entries(values))]]);
const SEEDED = { seed: 7, numRuns: 100 };

function failure(text: string, data?: Value): Finding {
  try {
    run(text, data);
  } catch (error) {
    return findingOf(error);
  }
  throw new Error('It did not fail.');
}

// The outputs are what Helm 3.19, which runs Go 1.25's text/template and Sprig, made of each template.
const RECORDED: { template: string; output: string }[] = JSON.parse(
  readFileSync(new URL('../../../test/fixtures/templates/recorded.json', import.meta.url), 'utf8'),
);

describe('a template', () => {
  it.each(RECORDED)('gives what Go gives for $template', ({ template, output }) => {
    expect(run(template).text).toBe(output);
  });

  it('treats a missing key as Go does', () => {
    const text = '{{ .Params.a }}|{{ index .Params "a" }}|{{ default "d" .Params.a }}|{{ eq .Params.a "" }}|{{ .x.y }}';
    expect(run(text, params({})).text).toBe('<no value>||d|false|<no value>');
  });

  it("finds nothing of JavaScript's objects", () => {
    expect(run('{{ .constructor }} {{ .__proto__ }}', fromPlain({})).text).toBe('<no value> <no value>');
    expect(failure('{{ constructor }}').code).toBe('TEMPLATE_SYNTAX');
  });

  it('reads the environment that it is given', () => {
    expect(run('{{ env "HOME" }} {{ expandenv "${HOME}/$NONE" }}').text).toBe('/home/ops /home/ops/');
  });

  it('knows the line that each line of its output came from', () => {
    const { text, sourceLine } = run('{{- if false }}\na\n{{- end }}\n{{ range 2 }}\nb{{ "x\\ny" }}\n{{- end }}\nc\n');
    expect(text.split('\n').map((line, index) => `${line}@${sourceLine(index + 1)}`)).toEqual(
      expect.arrayContaining(['bx@5', 'y@5', 'c@7']),
    );
  });
});

describe('a fault', () => {
  it.each([
    ['a\n{{ if 1 }}', 'TEMPLATE_SYNTAX', 2, 'no {{end}}'],
    ['\n\n{{ end }}', 'TEMPLATE_SYNTAX', 3, 'belongs to no block'],
    ['{{ "a }}', 'TEMPLATE_SYNTAX', 1, 'never closed'],
    ['\n{{ .a', 'TEMPLATE_SYNTAX', 2, 'never closed'],
    ['\nsummary: {{ $labels.pod }}', 'TEMPLATE_SYNTAX', 2, '$labels'],
    ['{{ if false }}{{ toYaml . }}{{ end }}', 'TEMPLATE_SYNTAX', 1, 'toYaml'],
    ['{{ .Params.a-b }}', 'TEMPLATE_SYNTAX', 1, '"-"'],
    ['{{ break }}', 'TEMPLATE_SYNTAX', 1, 'outside a range'],
    [`{{ ${'('.repeat(200)}1${')'.repeat(200)} }}`, 'TEMPLATE_SYNTAX', 1, 'deeper'],
    ['\n{{ .Params.none | b64enc }}', 'TEMPLATE_FAILED', 2, 'no value'],
    ['{{ eq .Params.key 1 }}', 'TEMPLATE_FAILED', 1, 'cannot compare'],
    ['{{ indent .Params.key }}', 'TEMPLATE_FAILED', 1, '2 arguments'],
    ['{{ b64dec .Params.key }}', 'TEMPLATE_FAILED', 1, 'not base64'],
    ['{{ div 1 0 }}', 'TEMPLATE_FAILED', 1, 'by zero'],
    ['{{ define "a" }}{{ template "a" }}{{ end }}{{ template "a" }}', 'TEMPLATE_LIMIT', 1, 'deeper'],
    ['{{ range 9000000000 }}{{ end }}', 'TEMPLATE_LIMIT', 1, 'steps'],
    ['{{ repeat 9000000000 "a" }}', 'TEMPLATE_LIMIT', 1, 'MiB'],
    ['{{ until 9000000000 }}', 'TEMPLATE_LIMIT', 1, 'items'],
    ['{{ $a := "a" }}{{ range 99 }}{{ $a = print $a $a }}{{ end }}', 'TEMPLATE_LIMIT', 1, 'MiB'],
    ['{{ $d := dict }}{{ set $d "a" $d | toJson }}', 'TEMPLATE_LIMIT', 1, 'deeper'],
  ])('in %j is %s on line %i', (text, code, line, words) => {
    const finding = failure(text, params({ key: 'hunter2!' }));
    expect(finding).toMatchObject({ code, location: { file: 'a.yaml', line } });
    expect(finding.message).toContain(words);
    expect(JSON.stringify(finding)).not.toContain('hunter2');
  });
});

describe('for any input', () => {
  const anyText = fc.string({ unit: 'binary' });

  it('text with no action stays as it is', () => {
    const plain = anyText.filter((text) => !text.includes('{{'));
    fc.assert(
      fc.property(plain, (text) => run(text).text === text),
      SEEDED,
    );
  });

  it('data is never run, and survives quoting and encoding', () => {
    const property = fc.property(fc.oneof(anyText, fc.constant('{{ fail "x" }}')), (value) => {
      const data = params({ value });
      expect(run('{{ .Params.value | b64enc | b64dec }}', data).text).toBe(value);
      expect(JSON.parse(run('{{ toJson .Params.value }}', data).text)).toBe(value);
      expect(run(`{{ ${run('{{ quote .Params.value }}', data).text} }}`).text).toBe(value);
    });
    fc.assert(property, SEEDED);
  });

  it('a jumble of tokens renders, or fails with a place', () => {
    const values = ['1', '-2', '1.5', '"a"', '"%d%5s"', 'nil', '.', '.Params', '$', '(list 1 "b")', '(dict "a" 1)'];
    const marks = ['if', 'else', 'end', 'range', 'with', '$x :=', '|', '(', ')', '}}', '{{', '-}}', '"', '0_', "'"];
    const names = [...Object.keys(functions), 'printf', 'index', 'slice', 'len', 'eq', 'lt', 'and'];
    const word = fc.oneof({ arbitrary: fc.constantFrom(...values), weight: 6 }, fc.constantFrom(...marks));
    const property = fc.property(
      fc.constantFrom(...names, ...marks),
      fc.array(word, { maxLength: 4 }),
      (head, rest) => {
        try {
          run(`{{ ${head} ${rest.join(' ')} }}`, params({}));
        } catch (error) {
          return error instanceof SlipwayError && error.finding.location?.line === 1;
        }
        return true;
      },
    );
    fc.assert(property, { ...SEEDED, numRuns: 1000 });
  });
});
