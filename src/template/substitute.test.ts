import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { SlipwayError } from '../model/error.ts';
import { substitute, variablesOf } from './substitute.ts';

const VALUES: Record<string, string> = { V: 'v1.33.4', PATH: '/opt/cni/bin', EMPTY: '', U: 'größe', KEY: 'a\nb\nc' };
const run = (text: string) => substitute(text, 'template.yaml', (name) => VALUES[name]);
const seeded = { seed: 7, numRuns: 300 };
const noise = fc.string({ unit: fc.constantFrom(...'${}:=-/#%^,\\*[]V \n'), maxLength: 24 });

describe('substitute', () => {
  it.each([
    ['${V} ${ V } ${V } $V', 'v1.33.4 v1.33.4 v1.33.4 $V'],
    ['${X:=a}${X=b}${X:-c}${X:?d}${X:+e}${EMPTY:=f}${V:+g}', 'abcdefv1.33.4'],
    ['${X:=x-${V}-y} ${X:=""} ${X:={}}', 'x-v1.33.4-y "" {}'],
    ['$$ $${V} $$${V} $${X=${V}} $${ V } \\\\ ${X:=$$}', '$ ${V} $v1.33.4 ${X=v1.33.4} ${V} \\\\ $$'],
    ['${#U} ${U^} ${U^^} ${X:=${V^^}} ${V,^}', '7 Größe GRÖßE V1.33.4 v1.33.4'],
    ['${V:1} ${V:1:4} ${V:1:99} [${V:99}] ${V: -1} ${V:x}', '1.33.4 1.33 1.33.4 [] v1.33.4 v1.33.4'],
    ['${V#v} ${V#*.} ${V##*.} ${V%.*} ${V%%.*} ${PATH##*/}', '1.33.4 33.4 4 v1.33 v1 bin'],
    ['${V#[a-z]?} ${V#[^v]} ${V#[} ${V%[0-9]} ${V#*}', '.33.4 v1.33.4 v1.33.4 v1.33.4 1.33.4'],
    ['${V/./-} ${V//./-} ${V//./} ${V/#v/$&} ${V/%4/x} ${V/#v/}', 'v1-33.4 v1-33-4 v1334 $&1.33.4 v1.33.x v1.33.4'],
    ['${PATH//\\//_}', '_opt_cni_bin'],
  ])('fills %s', (text, expected) => expect(run(text).text).toBe(expected));

  it.each(['${V-d}', '${V+d}', '${}', '${V', '${V:=x', '${V#}', '${V/a}', '${ V:=x}', '${a[0]}', '${V#a${V}}'])(
    'refuses %s at its line',
    (text) =>
      expect(() => run(`a: 1\nb: ${text}\n`)).toThrow(
        expect.objectContaining({
          finding: expect.objectContaining({
            code: 'SUBSTITUTION_SYNTAX',
            location: { file: 'template.yaml', line: 2 },
          }),
        }),
      ),
  );

  it('refuses endless nesting without running out of stack', () => {
    expect(() => run('${X:='.repeat(50_000))).toThrow(/nested/);
  });

  it('calls a variable required only if its first use outside a default has no argument', () => {
    const text = '${Z}\n${A:=}\n${B%.*}${B}\n${C:=${D}-x}${EMPTY}';
    expect(run(text).missing).toEqual([
      { name: 'A', line: 2 },
      { name: 'Z', line: 1 },
    ]);
    expect(variablesOf(text, 'f').map(({ name, fallback }) => [name, fallback])).toEqual([
      ['A', undefined],
      ['B', '.*'],
      ['C', '${D}-x'],
      ['EMPTY', undefined],
      ['Z', undefined],
    ]);
  });

  it('maps every line back to its source, whatever the values and the padding do to the lines', () => {
    const parts = fc.array(fc.constantFrom('${KEY}', '${EMPTY}', '${\nV\n}', '${V:=\n}', '$$', '\n'), {
      maxLength: 12,
    });
    fc.assert(
      fc.property(parts, (before) => {
        const source = `${before.join('')}\nmark\n`;
        const { text, sourceLine } = run(source);
        expect(sourceLine(text.split('\n').indexOf('mark') + 1)).toBe(source.split('\n').indexOf('mark') + 1);
      }),
      seeded,
    );
  });

  it('gives back any text whose dollars are doubled, and never reads a value again', () => {
    fc.assert(
      fc.property(noise, (text) => {
        fc.pre(!/\$\{[\s$V]+\}/.test(text));
        expect(run(text.replaceAll('$', () => '$$')).text).toBe(text);
        expect(substitute('${V}', 'f', () => text).text).toBe(text);
      }),
      seeded,
    );
  });

  it('fails only with a located error', () => {
    const outcome = (text: string): unknown => {
      try {
        return run(text).sourceLine(1);
      } catch (error) {
        return error instanceof SlipwayError ? error.finding.location?.line : error;
      }
    };
    fc.assert(
      fc.property(noise, (text) => void expect(outcome(`\${V${text}`)).toBeGreaterThan(0)),
      seeded,
    );
  });
});
