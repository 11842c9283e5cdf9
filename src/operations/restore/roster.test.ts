import { describe, expect, test } from 'vitest';
import { clusterOf, recordOf } from '../../../test/model/world.ts';
import { inherit } from '../../adopt/inherit.ts';
import { ofScheduledPlace } from '../backup-place.ts';
import { hazards } from '../hazards.ts';
import { reviseRoster } from '../revise.ts';
import { restoredRecord } from './record.ts';
import { ofKeyless, rosterFor, withStrays } from './roster.ts';

type Sight = 'absent' | 'stopped' | 'silent' | 'other' | { stamps: object };

const LOCAL = { controlPlane: { count: 3 }, workers: [{ name: 'w', count: 1 }] };
const hostsOf = (...numbers: number[]) => ({ hosts: numbers.map((number) => ({ address: `192.0.2.${number}` })) });
const onHosts = (planes: number[], workers = [9], more = {}) => ({
  provider: { ssh: {} },
  endpoint: { host: '192.0.2.100' },
  controlPlane: hostsOf(...planes),
  workers: [{ name: 'w', ...hostsOf(...workers) }],
  ...more,
});

function running(spec: object, version?: string) {
  const record = recordOf(spec, version);
  const machines = record.machines.map((machine: any) => ({ ...machine, identity: machine.name, proven: true }));
  return { ...record, phase: 'created', machines, pki: { encryptionKey: version }, providerMemory: {} };
}

const fileOf = (spec: object): any => ({ cluster: clusterOf(spec), attachments: {}, locate: () => ({ file: 'f' }) });

/** Machines go by their names without the cluster's. Those with no sight answer. */
function decide(spec: object, sights: Record<string, Sight>, { gone = [] as string[], all = false, file = spec } = {}) {
  const { record, previous } = restoredRecord({
    backedUp: running(spec),
    stored: undefined,
    file: fileOf(file),
    keys: [],
  });
  record.machines = reviseRoster(record, previous);
  const looks = record.machines.map(({ name }) => ({ name, sight: sights[name.slice(2)] ?? { stamps: {} } }));
  const machines = looks
    .filter(({ sight }) => sight !== 'absent')
    .map(({ name, sight }) => ({
      name,
      identity: sight === 'silent' ? '' : sight === 'other' ? 'other' : name,
      state: sight === 'silent' ? 'unreachable' : sight === 'stopped' ? 'stopped' : 'running',
    }));
  const facts = new Map(looks.flatMap(({ name, sight }) => (typeof sight === 'object' ? [[name, sight]] : [])));
  const roster = rosterFor(record, { inventory: { machines }, facts, problems: [] } as any, { gone, all });
  return {
    ...roster,
    names: roster.machines.map(({ name }) => name.slice(2)),
    errors: roster.findings
      .filter(({ severity }) => severity === 'error')
      .map(({ code, subject }) => `${code} ${subject.name}`),
  };
}

describe('machines that the provider made', () => {
  test('get successors with new names and addresses when they are lost or declared gone; a stopped one is used', () => {
    const { names, machines, errors } = decide(
      LOCAL,
      { 'cp-1': 'absent', 'cp-2': 'stopped', 'cp-3': 'stopped' },
      { gone: ['c-cp-3'] },
    );
    expect([names, errors]).toEqual([['cp-2', 'w-1', 'cp-4', 'cp-5'], []]);
    expect(machines.map(({ ordinal }) => ordinal)).toEqual([1, 3, 4, 5]);
  });

  test('stop the restore if they have no key on record and the name of one that is to be made', () => {
    const named = (...names: string[]): any[] => names.map((name) => ({ name, unfinished: name !== 'ready' }));
    const inventory: any = { machines: named('ready', 'begun', 'namesake', 'other') };
    const findings = ofKeyless(inventory, named('begun'), named('ready', 'begun', 'namesake'));
    expect(findings.map(({ severity, subject }) => `${severity} ${subject.name}`)).toEqual([
      'error namesake',
      'warning other',
    ]);
  });

  test('are taken in when the backup does not know them', () => {
    const record = running(LOCAL);
    const machines = ['c-w-1', 'c-cp-10', 'c-big-data-2'].map((name, at) => ({ name, ordinal: 7 + at, addresses: [] }));
    const roster = reviseRoster({ ...record, machines: withStrays(record, { machines } as any) });
    expect(roster.filter(({ leaving }) => !leaving).map(({ name }) => name)).toEqual([
      'c-w-1',
      'c-cp-10',
      'c-cp-11',
      'c-cp-12',
    ]);
    expect(roster.slice(4, 6)).toMatchObject([
      { name: 'c-big-data-2', role: 'worker', group: 'big-data', ordinal: 9 },
      { name: 'c-cp-10', role: 'control-plane', group: 'control-plane', ordinal: 8 },
    ]);
  });
});

describe('hosts', () => {
  const spec = onHosts([1, 2, 3]);

  test.each(['silent', 'other'] as const)(
    'that are %s stop the restore, even once they have left the spec',
    (sight) => {
      expect(decide(spec, { 'cp-2': sight }).errors).toEqual(['MACHINE_UNACCOUNTED c-cp-2']);
      expect(decide(spec, { 'cp-2': sight }, { file: onHosts([1, 4, 3]) }).errors).toEqual([
        'MACHINE_UNACCOUNTED c-cp-2',
      ]);
    },
  );

  test('that are declared gone are left out, unless one answers there', () => {
    const gone = ['c-cp-1', '192.0.2.2', 'c-cp-3'];
    const { names, errors, machines } = decide(spec, { 'cp-2': 'silent', 'cp-3': 'other' }, { gone });
    expect([names, errors]).toEqual([['cp-1', 'cp-3', 'w-1'], []]);
    expect(machines.map(({ identity }) => identity)).toEqual(['c-cp-1', undefined, 'c-w-1']);
  });

  test('must leave a control plane', () => {
    const sights = { 'cp-1': 'silent', 'cp-2': 'silent', 'cp-3': 'silent' } as const;
    expect(decide(spec, sights, { all: true }).errors).toEqual(['NO_MACHINE_TO_RESTORE_ON c']);
  });

  test('that have left the spec are dismissed if they are servers, and left for apply to drain if not', () => {
    const { names, fates } = decide(spec, {}, { file: onHosts([4], [8]) });
    expect(names).toEqual(['w-1', 'cp-4', 'w-2']);
    expect([...fates.values()].slice(0, 4)).toEqual(['dismissed', 'dismissed', 'dismissed', 'kept']);
  });

  test('that joined after the backup keep the names that they have', () => {
    const stamps = { cluster: 'id', machine: 'c-w-5' };
    expect(decide(spec, { 'w-2': { stamps } }, { file: onHosts([1, 2, 3], [9, 8]) }).names.at(-1)).toBe('w-5');
  });
});

describe('the record', () => {
  const backedUp = running(onHosts([1], [9], { kubernetes: { version: '1.33' } }), '1.33.4');

  test("has the backup's version and keys, and the state's machines", () => {
    const stored = running(onHosts([1], [9, 8], { kubernetes: { version: '1.34' } }), '1.34.3');
    const { record, findings } = restoredRecord({ backedUp, stored, file: undefined, keys: [] });
    expect(record).toMatchObject({ version: '1.33.4', pki: backedUp.pki, etcd: { formed: true } });
    expect([record.cluster.spec.kubernetes.version, record.machines.length]).toEqual(['1.33', 3]);
    expect(findings.map(({ code }) => code)).toEqual(['SPEC_FROM_BACKUP']);
  });

  test('takes another endpoint from a file, but not another network', () => {
    const more = { kubernetes: { version: '1.33' }, endpoint: { host: '192.0.2.200' } };
    const codes = (spec: object) =>
      restoredRecord({ backedUp, stored: undefined, file: fileOf(spec), keys: [] }).findings.map(({ code }) => code);
    expect(codes(onHosts([4], [8], more))).toEqual([]);
    expect(codes(onHosts([4], [8], { ...more, network: { services: ['10.112.0.0/16'] } }))).toEqual([
      'FIELD_IMMUTABLE',
    ]);
  });

  test('keeps what an adopted cluster runs with and its file leaves out', () => {
    const file = fileOf(onHosts([1]));
    const inherited = [
      { path: ['network', 'plugin'], stated: file.cluster.spec.network.plugin, value: 'none' },
      { path: ['kubernetes', 'certSANs'], stated: [], value: ['api.example.test'] },
      { path: ['workers', 'w', 'labels', 'tier'], value: 'gold' },
    ];
    const { cluster } = inherit(file.cluster, inherited);
    const adopted = { ...running(onHosts([1])), cluster, adopted: { files: [], inherited } };
    const { record, findings } = restoredRecord({ backedUp: adopted, stored: undefined, file, keys: [] });
    expect([findings, record.cluster, record.adopted]).toEqual([[], cluster, adopted.adopted]);
    expect(record.cluster.spec.workers[0]?.labels).toEqual({ tier: 'gold' });
  });

  test('says when its scheduled backups are on the control planes and not here', () => {
    const codes = (backups: object) =>
      ofScheduledPlace(running(onHosts([1], [9], { backups }))).map(({ code }) => code);
    expect(codes({ to: '/backups', schedule: '6h' })).toEqual(['BACKUPS_ON_MACHINES']);
    expect(codes({ to: '/backups' })).toEqual([]);
    const s3 = { accessKeyId: { env: 'ID' }, secretAccessKey: { env: 'KEY' } };
    expect(codes({ to: 's3://backups/c', schedule: '6h', s3 })).toEqual([]);
  });

  test('of an unfinished restore stops apply', () => {
    const seen: any = { inventory: { machines: [], namesakes: [] }, facts: new Map(), problems: [] };
    const found = hazards({ ...backedUp, restore: { from: 'b', gone: [] } }, seen, { isStored: true, repairs: true });
    expect(found.map(({ code }) => code)).toEqual(['RESTORE_UNFINISHED']);
  });
});
