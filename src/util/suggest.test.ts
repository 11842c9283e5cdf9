import { expect, test } from 'vitest';
import { suggest } from './suggest.ts';

test.each([
  ['cuont', 'count'],
  ['host', 'hosts'],
  ['CONTROL_PLANE', 'controlPlane'],
  ['OS', 'os'],
  ['ip', undefined],
  ['banana', undefined],
])('%s suggests %s', (word, want) => {
  expect(suggest(word, ['count', 'hosts', 'controlPlane', 'os'])).toBe(want);
});
