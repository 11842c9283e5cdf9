import { execFileSync } from 'node:child_process';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { quote, quoteAll, quoteForSystemd } from './quote.ts';

const hostile = fc
  .string({
    unit: fc.oneof(
      fc.constantFrom(...'\'"`$\\ \n\t;&|<>(){}[]*?~#!=%-'),
      fc.string({ unit: 'grapheme', minLength: 1, maxLength: 1 }),
    ),
  })
  .filter((text) => !text.includes('\0'));

test.each(['sh', 'bash'])('%s reads quoted words back as they were', (shell) => {
  fc.assert(
    fc.property(fc.array(hostile, { minLength: 1, maxLength: 20 }), (words) => {
      const printed = execFileSync(shell, ['-c', `printf '%s\\0' ${quoteAll(words)}`], { encoding: 'utf8' });
      expect(printed.split('\0').slice(0, -1)).toEqual(words);
    }),
    { seed: 1, numRuns: 40 },
  );
});

test('a word that looks like an assignment stays a word, and NUL is refused', () => {
  expect(quote('A=b')).toBe("'A=b'");
  expect(() => quote('a\0b')).toThrow('NUL');
});

test('systemd is given no specifier, variable or line break', () => {
  expect(quoteForSystemd('--a=5% "$HOME"\\\nExecStart=x')).toBe('"--a=5%% \\"$$HOME\\"\\\\\\nExecStart=x"');
});
