import { expect, test } from 'vitest';
import type { MachineStatus } from '../model/results.ts';
import { parseCluster } from '../spec/load.ts';
import type { MachineRecord } from '../state/record.ts';
import { chooseRepair, failingSince } from './repair.ts';

const MINUTE = 60_000;
type States = Record<string, MachineStatus['state']>;

function decide(states: States, minutes: number, repair?: object, more: Record<string, Partial<MachineRecord>> = {}) {
  const recorded = Object.keys(states).map((name, ordinal): MachineRecord => {
    const role = name.startsWith('cp') ? 'control-plane' : 'worker';
    return { name, role, group: role, ordinal, identity: name, ...more[name] };
  });
  const machines = recorded.map((each) => ({ ...each, address: null, state: states[each.name]! }));
  const record = { cluster: parseCluster({ metadata: { name: 'a' }, spec: { repair } }), machines: recorded };
  const since = failingSince(machines, new Map(), 0);
  const { gone, failed, withheld } = chooseRepair({ ...record, phase: 'created' }, machines, since, minutes * MINUTE);
  return withheld?.code ?? [...gone, ...failed].join();
}

test('nothing is replaced unless the spec asks for it', () => {
  expect([undefined, { enabled: false }, {}].map((repair) => decide({ w1: 'missing' }, 0, repair))).toEqual([
    '',
    '',
    'w1',
  ]);
});

test('a machine is given its time, and a new one longer', () => {
  expect([4, 5].map((minutes) => decide({ w1: 'not-ready' }, minutes, {}))).toEqual(['', 'w1']);
  const joining = { w1: { joining: true } };
  expect([9, 10].map((minutes) => decide({ w1: 'not-joined' }, minutes, {}, joining))).toEqual(['', 'w1']);
});

test('the clock starts anew for a machine that has recovered', () => {
  const machine = (state: MachineStatus['state']) => [
    { name: 'w1', role: 'worker', group: 'g', address: null, state } as const,
  ];
  const first = failingSince(machine('not-ready'), new Map(), 1);
  expect(failingSince(machine('stopped'), first, 2).get('w1')).toBe(1);
  expect(failingSince(machine('not-ready'), failingSince(machine('ready'), first, 2), 3).get('w1')).toBe(3);
});

test("what cannot be seen, the user's own host and the only control plane are left alone", () => {
  expect(decide({ w1: 'unknown' }, 60, {})).toBe('');
  expect(decide({ w1: 'not-ready' }, 60, {}, { w1: { host: '192.0.2.1' } })).toBe('');
  expect(decide({ cp1: 'stopped' }, 60, {})).toBe('');
});

test('too many failures stop all repair, and control planes go one at a time', () => {
  expect(decide({ w1: 'missing', w2: 'stopped', w3: 'not-ready', w4: 'ready' }, 60, {})).toBe('REPAIR_WITHHELD');
  const states: States = { cp1: 'stopped', cp2: 'stopped', cp3: 'ready', cp4: 'ready', cp5: 'ready', w1: 'stopped' };
  expect(decide(states, 60, {})).toBe('cp1');
});
