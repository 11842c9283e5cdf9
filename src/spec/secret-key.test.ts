import fc from 'fast-check';
import { expect, test } from 'vitest';
import { textAt } from './secret-key.ts';

const FILE = `PIN: 0123
a/b: slash
list: [{password: second}]
registriesAuth: |
  registries:
    docker.io: {password: inner}
broken: "a: [hunter2"
empty:
`;

test.each([
  ['PIN', '0123'],
  ['a/b', 'slash'],
  ['/a~1b', 'slash'],
  ['/list/0/password', 'second'],
  ['/registriesAuth/registries/docker.io/password', 'inner'],
])('%s holds %s', (key, value) => expect(textAt(FILE, 'c.yaml', key)).toBe(value));

test.each(['other', 'empty', 'list', '/list/1', '/PIN/a', '/broken/a'])(
  '%s is missing, and no text is quoted',
  (key) => {
    expect(() => textAt(FILE, 'c.yaml', key)).toThrow(/^c\.yaml (?!.*hunter2)/);
  },
);

test('any text comes back as it was stored', () => {
  fc.assert(
    fc.property(fc.string({ minLength: 1 }), (key) => {
      expect(
        textAt(JSON.stringify({ [key]: key }), 'c.json', `/${key.replaceAll('~', '~0').replaceAll('/', '~1')}`),
      ).toBe(key);
    }),
    { seed: 7 },
  );
});
