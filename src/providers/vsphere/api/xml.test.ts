import fc from 'fast-check';
import { expect, test } from 'vitest';
import { faultError, faultOf } from './faults.ts';
import { encode, parseXml, Ref, typed } from './xml.ts';

const SEED = { seed: 8, numRuns: 200 };
const awkward = fc.constantFrom(
  '<',
  '>',
  '&',
  '"',
  "'",
  '&amp;',
  '&#65;',
  ']]>',
  '<!--',
  ' ',
  '\r\n',
  '\t',
  '007',
  'ö',
  '😀',
);
const text = fc.array(fc.oneof(awkward, fc.string())).map((parts) => parts.join(''));

test('any text comes back as it was sent, and adds no element', () => {
  fc.assert(
    fc.property(text, (name) => {
      const [spec, ...others] = parseXml(encode('spec', { name, pool: new Ref('ResourcePool', name) })).children;
      expect([spec?.text('name'), spec?.get('pool')?.asRef, spec?.children.length, others]).toEqual([
        name,
        new Ref('ResourcePool', name),
        2,
        [],
      ]);
    }),
    SEED,
  );
});

test('a device is sent back as it was read', () => {
  const device = {
    $kind: 'VirtualDisk',
    key: 2000,
    backing: { $kind: 'Flat', datastore: new Ref('Datastore', 'd-1') },
  };
  const sent = encode('device', { ...device, value: [typed('int', '1'), undefined, typed('string', '')] });
  expect(encode('device', parseXml(sent).get('device'))).toBe(sent);
});

test('a page that is no XML reads as one with no envelope', () => {
  fc.assert(
    fc.property(text, (page) => void expect(parseXml(page).get('Envelope')).toBeUndefined()),
    SEED,
  );
});

test.for([
  [
    '<NoPermissionFault xsi:type="NoPermission"><privilegeId>Network.Assign</privilegeId></NoPermissionFault>',
    'PROVIDER_FORBIDDEN',
    false,
    'NoPermission, Network.Assign',
  ],
  [
    '<fault xsi:type="InsufficientMemoryResourcesFault"/>',
    'VSPHERE_NO_CAPACITY',
    false,
    'InsufficientMemoryResourcesFault',
  ],
  ['<TaskInProgressFault/>', 'PROVIDER_UNAVAILABLE_NOW', true, 'TaskInProgress'],
  ['<fault xsi:type="FileLocked"/>', 'PROVIDER_REFUSED', false, 'FileLocked'],
] as const)('%s says whether a retry can help', ([xml, code, transient, named]) => {
  const error = faultError('clone it', parseXml(xml).children[0], 'It went\n wrong.');
  expect(error).toMatchObject({ code, transient, message: `vCenter could not clone it: It went wrong (${named}).` });
  expect(faultOf(error)).toBe(named.split(',')[0]);
});
