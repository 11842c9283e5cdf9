import { expect, test } from 'vitest';
import {
  encryptionConfig,
  type EncryptionKeys,
  everyKeyOf,
  keysInUse,
  keysOfConfig,
  nextPhase,
  storedPrefix,
} from './encryption.ts';

const first: EncryptionKeys = { encryptionKey: 'b2xk' };
/** Two whole rotations, phase by phase. */
const history = Array.from({ length: 10 }).reduce<EncryptionKeys[]>((all) => [...all, nextPhase(all.at(-1)!)], [first]);
const names = (keys: EncryptionKeys) => keysInUse(keys).map(({ name }) => name);

test('a key that was never rotated gives the file that running clusters have', () => {
  expect(encryptionConfig(first)).toBe(
    '{"apiVersion":"apiserver.config.k8s.io/v1","kind":"EncryptionConfiguration","resources":[{"resources":["secrets"],"providers":[{"secretbox":{"keys":[{"name":"key-1","secret":"b2xk"}]}},{"identity":{}}]}]}',
  );
});

test('a rotation adds, promotes, rewrites and drops', () => {
  expect(history.slice(1, 7).map((keys) => [keys.encryption?.rotation?.phase, ...names(keys)])).toEqual([
    ['add', 'key-1', 'key-2'],
    ['promote', 'key-2', 'key-1'],
    ['rewrite', 'key-2', 'key-1'],
    ['drop', 'key-2'],
    [undefined, 'key-2'],
    ['add', 'key-2', 'key-3'],
  ]);
  expect(storedPrefix(history[10]!)).toBe('k8s:enc:secretbox:v1:key-3:');
});

test("servers in neighbouring phases read each other's writes, and no key is ever forgotten", () => {
  for (const [index, later] of history.slice(1).entries()) {
    const earlier = history[index]!;
    expect(keysInUse(later)).toContainEqual(keysInUse(earlier)[0]);
    expect(keysInUse(earlier)).toContainEqual(keysInUse(later)[0]);
    expect(everyKeyOf(later)).toEqual(expect.arrayContaining(everyKeyOf(earlier)));
  }
});

test('the keys of any phase can be read back from a machine, and resume no later than that phase', () => {
  const read = history.slice(0, 6).map((keys) => keysOfConfig(encryptionConfig(keys))!);
  expect(read.map(keysInUse)).toEqual(history.slice(0, 6).map(keysInUse));
  expect(read.map(({ encryption }) => encryption?.rotation?.phase)).toEqual([
    undefined,
    'add',
    'promote',
    'promote',
    undefined,
    undefined,
  ]);
  expect(read[0]).toEqual(first);
});

test.each([
  ['another cipher', encryptionConfig(first).replace('secretbox', 'aescbc')],
  ['further resources', encryptionConfig(first).replace('"secrets"', '"secrets","configmaps"')],
  ['no JSON', 'kind: EncryptionConfiguration'],
])("a file with %s is not taken for Slipway's", (_, text) => expect(keysOfConfig(text)).toBeUndefined());
