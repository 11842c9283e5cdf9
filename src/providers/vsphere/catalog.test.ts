import { expect, test } from 'vitest';
import { Item } from './api/properties.ts';
import { Ref } from './api/xml.ts';
import { matching } from './catalog.ts';

const candidates = [
  '/DC/host/A/Resources',
  '/DC/host/A/Resources/k8s',
  '/DC/host/B/Resources/k8s',
  '/DC/network/10.0.0.0%2f24 (lab)',
].map((path, index) => ({ path, ref: new Ref('Any', `id-${index}`), item: new Item(new Ref('Any', ''), []) }));

test.for<[string, number[]]>([
  ['/DC/host/A/Resources/', [0]],
  ['/host/A/Resources', []],
  ['k8s', [1, 2]],
  ['8s', []],
  ['./B/Resources/k8s', [2]],
  ['*/Resources', [0]],
  ['/DC/host/*/Resources/k8s', [1, 2]],
  ['Any:id-2', [2]],
  ['10.0.0.0/24 (lab)', [3]],
  ['10.0.0.0%2f24 (lab)', [3]],
  ['10.0.0../24 (lab)', []],
])('the name %s', ([name, expected]) => {
  expect(matching(name, candidates)).toEqual(expected.map((index) => candidates[index]));
});
