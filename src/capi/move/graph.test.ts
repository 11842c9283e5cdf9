import fc from 'fast-check';
import { expect, test } from 'vitest';
import type { KubeObject } from '../../kube/objects.ts';
import { coreKind, type Kind } from '../kinds.ts';
import { strayOwners } from './checks.ts';
import { wavesOf } from './graph.ts';

const API = 'cluster.x-k8s.io/v1beta1';
const kinds: Kind[] = [
  coreKind('Secret'),
  ...['Cluster', 'ClusterClass', 'Machine', 'Template'].map((kind) => ({ ...coreKind(kind), apiVersion: API })),
];

const object = (
  kind: string,
  name: string,
  owners: string[] = [],
  more: object = {},
  metadata: object = {},
): KubeObject => ({
  apiVersion: kind === 'Secret' ? 'v1' : API,
  kind,
  metadata: {
    name,
    uid: name,
    namespace: 'ns',
    ownerReferences: owners.map((uid) => ({ apiVersion: API, kind: 'Any', name: uid, uid })),
    ...metadata,
  },
  ...more,
});
const waves = (objects: readonly KubeObject[], neighbours: KubeObject[] = []) =>
  wavesOf({ objects, kinds, namespace: 'ns', neighbours });
const names = (objects: readonly KubeObject[]) => waves(objects).map((wave) => wave.map(({ uid }) => uid));

test('Secrets go by their names, labels select, and the rest stays', () => {
  const labelled = (label: string) => ({ labels: { [`clusterctl.cluster.x-k8s.io/${label}`]: '' } });
  const objects = [
    object('Cluster', 'a-b'),
    ...['a-b-ca', 'a-b-apiserver-etcd-client', 'a-b-other', 'a-ca'].map((name) => object('Secret', name)),
    object('Secret', 'alone', [], {}, labelled('move')),
    object('Secret', 'left', ['alone']),
    object('Secret', 'head', [], {}, labelled('move-hierarchy')),
    object('Secret', 'tail', ['head']),
  ];
  expect(names(objects)).toEqual([
    ['a-b', 'alone', 'head'],
    ['a-b-ca', 'a-b-apiserver-etcd-client', 'tail'],
  ]);
});

test('a class that another namespace uses stays, with its templates but not its Clusters', () => {
  const topology = { spec: { topology: { class: 'class', classNamespace: 'ns' } } };
  const objects = [
    object('ClusterClass', 'class', [], {
      spec: { workers: [{ ref: { apiVersion: API, kind: 'Template', name: 'template' } }] },
    }),
    object('Template', 'template'),
    object('Cluster', 'own', [], topology),
  ];
  const items = waves(objects, [object('Cluster', 'theirs', [], topology, { namespace: 'other' })]).flat();
  expect(items.map(({ uid, reach }) => `${uid} ${reach}`)).toEqual(['class shared', 'template shared', 'own own']);
});

test('an owner that does not move is warned of, and a circle is refused', () => {
  const cluster = object('Cluster', 'c');
  expect(strayOwners(waves([cluster, object('Machine', 'm', ['c', 'gone'])]).flat())).toMatchObject([
    { code: 'MOVE_OWNER_LEFT' },
  ]);
  expect(() => waves([cluster, object('Machine', 'a', ['c', 'b']), object('Machine', 'b', ['a'])])).toThrow(/circle/);
});

test('wherever the deleting stops, all that is left is selected again, after its owners', () => {
  const shapes = fc.array(
    fc.tuple(fc.constantFrom('Cluster', 'Machine', 'Secret'), fc.array(fc.nat(), { maxLength: 3 })),
    { maxLength: 14 },
  );
  const property = fc.property(shapes, fc.nat(), (drawn, cut) => {
    const objects = drawn.map(([kind, owners], index) =>
      object(kind, `o${index}`, index === 0 ? [] : owners.map((owner) => `o${owner % index}`)),
    );
    const order = names(objects).flat();
    const kept = order.slice(0, cut % (order.length + 1));
    const again = waves(
      objects.filter(({ metadata: { name } }) => kept.includes(name) || !order.includes(name)),
    ).flat();
    expect(again.map(({ uid }) => uid)).toEqual(kept);
    for (const [index, { owners }] of again.entries())
      expect(owners.filter((owner) => order.indexOf(owner) > index)).toEqual([]);
  });
  fc.assert(property, { seed: 7, numRuns: 200 });
});
