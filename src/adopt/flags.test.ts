import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseFlags } from './flags.ts';

test('any value comes back as it was written', () => {
  const flags = fc.dictionary(fc.stringMatching(/^[a-z][-a-z0-9]{0,12}$/), fc.string({ unit: 'binary' }));
  const property = fc.property(flags, (given) => {
    const words = Object.entries(given).map(([name, value]) => `--${name}=${value}`);
    expect(parseFlags(words)).toEqual({ flags: { ...given }, repeated: [] });
  });
  fc.assert(property, { seed: 6, numRuns: 200 });
});

test('every spelling that the components take is read as they read it', () => {
  const words = [
    '--a',
    'one',
    '--switch',
    '-v=2',
    '--under_score=x',
    '--a=last',
    '--feature-gates=A=true',
    '--feature-gates=B=false',
    '--end',
  ];
  expect(parseFlags(words).flags).toEqual({
    a: 'last',
    switch: 'true',
    v: '2',
    'under-score': 'x',
    'feature-gates': 'A=true,B=false',
    end: 'true',
  });
});
