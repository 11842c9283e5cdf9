import fc from 'fast-check';
import { expect, test } from 'vitest';
import { mergeValues, setValues } from './values.ts';

test.each([
  ['a.b=1,c=true,d=null,e=', { a: { b: 1 }, c: true, d: null, e: '' }],
  ['tag=1.10,zip=007,day=20240101', { tag: '1.10', zip: '007', day: '20240101' }],
  ['list={x,2},none={}', { list: ['x', 2], none: [] }],
  ['a[1].name=x=y', { a: [null, { name: 'x=y' }] }],
  ['labels.app\\.io/name=a\\,b', { labels: { 'app.io/name': 'a,b' } }],
])('--set %s', (text, values) => expect(setValues({}, text)).toEqual(values));

test.each(['', 'a', '=1', 'a..b=1', 'a[x]=1', 'a[99999999]=1', 'password=top,secret'])(
  '--set %j is refused',
  (text) => {
    expect(() => setValues({}, text)).toThrow(/^--set (?!.*secret)/);
  },
);

test('escaped text comes through as it is', () => {
  const escape = (text: string) => text.replace(/[\\,.=[{]/g, '\\$&');
  const property = fc.property(fc.string({ minLength: 1 }), fc.string(), (key, value) => {
    expect(Object.entries(setValues({}, `${escape(key)}=x${escape(value)}`))).toEqual([[key, `x${value}`]]);
  });
  fc.assert(property, { seed: 1, examples: [['__proto__', 'a']] });
});

test('mappings merge, and lists and null replace', () => {
  const merged = mergeValues({ a: { b: 1, c: [1, 2] }, d: { e: 1 } }, { a: { c: [3] }, d: null });
  expect(merged).toEqual({ a: { b: 1, c: [3] }, d: null });
});
