import { expect, test } from 'vitest';
import { recordOf } from '../../../test/model/world.ts';
import { createPki } from '../../kubeadm/pki.ts';
import { gapOf, heldAfter } from '../planner/rolls.ts';
import { decodeCopy, encodeCopy } from '../record-copy.ts';
import { AS_ADOPTED } from '../stamps.ts';

test('an adopted machine needs nothing until something changes, and then gets all of the layout', () => {
  const record = recordOf({});
  const [machine] = record.machines;
  const own = heldAfter(record, machine);
  const held = {
    ...own,
    stamps: Object.fromEntries(Object.entries(own.stamps).map(([name, value]) => [name, AS_ADOPTED + value])),
  };
  expect(gapOf(record, machine, held)).toBeUndefined();
  const edited = recordOf({ kubernetes: { certSANs: ['a.example'] } });
  expect(gapOf(edited, machine, own)?.roll).toMatchObject({ node: false, kubelet: false, components: true });
  expect(gapOf(edited, machine, held)?.roll).toEqual({ node: true, kubelet: true, components: true, mending: false });
});

test('the copy on the control planes has all of the record but its secrets', async () => {
  const pki = await createPki();
  const record = {
    ...recordOf({}),
    createdAt: '',
    providerMemory: { engine: 'podman' },
    pki,
    backupKey: { recipient: 'age1', identity: 'AGE-SECRET-KEY-1' },
    adopted: {
      files: [{ path: '/etc/enc', mode: '0600', content: 'c2VjcmV0' }],
      allocatesPodRanges: true,
      inherited: [],
    },
  };
  const text = encodeCopy({ ...record, providerMemory: { engine: 'podman', 'secret/login': 'PRIVATE KEY' } });
  expect(
    ['PRIVATE KEY', 'AGE-SECRET', 'c2VjcmV0', pki.encryptionKey].filter((secret) => text.includes(secret)),
  ).toEqual([]);
  const { cluster, machines, providerMemory } = record;
  expect(decodeCopy(text, 'c', 'cp')).toMatchObject({
    cluster,
    machines,
    providerMemory,
    adopted: { files: [{ path: '/etc/enc' }] },
  });
});
