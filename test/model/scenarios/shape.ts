// Creating, scaling, replacing, repairing and deleting.
import { ok } from 'node:assert/strict';
import { machine } from '../../../src/operations/machine.ts';
import { syncPods } from '../../sim/machine.ts';
import type { Action } from '../command.ts';
import type { Scenario } from '../explore.ts';
import { NAME } from '../invariants.ts';
import { recordIn } from '../site.ts';
import {
  APART,
  applying,
  BARE,
  BROUGHT,
  brought,
  edited,
  EXTERNAL,
  machineIn,
  made,
  ONE,
  SINGLE,
  STACKED,
  WIDE,
} from '../sites.ts';
import { deleting, has, mending } from './common.ts';

/** Once a machine is gone it cannot be named again, and the user runs `apply`. */
const replacing =
  (name: string, all = false): Action =>
  (context, more) =>
    recordIn(more.site, `home/${NAME}`)!.machines.some((each) => each.name === `${NAME}-${name}`)
      ? machine(context, { name: NAME, action: 'replace', machines: all ? 'all' : [`${NAME}-${name}`] })
      : mending(context, more);

const creating = { start: BARE, founds: true, interrupts: true };

export const SHAPE: Record<string, Scenario> = {
  'create, stacked etcd': { ...creating, run: applying(made(1)), verify: has('cp-1 cp-2 cp-3 general-1') },
  'create, external etcd': {
    ...creating,
    run: applying(made(0, { ...EXTERNAL, ...ONE })),
    verify: has('cp-1 etcd-1 etcd-2 etcd-3'),
  },
  'create on hosts': { ...creating, run: applying(brought([0], [3])), verify: has('cp-1 general-1') },
  'create on five hosts': {
    ...creating,
    deep: true,
    run: applying(brought([0, 1, 2], [3, 4])),
    verify: has('cp-1 cp-2 cp-3 general-1 general-2'),
  },
  'give up a create': { ...creating, run: applying(made(1, ONE)), afterwards: deleting, verify: has('') },
  'give up a create on hosts': {
    deep: true,
    ...creating,
    run: applying(brought([0], [3])),
    afterwards: deleting,
    verify: has(''),
  },
  'add a worker': { start: SINGLE, run: applying(made(2, ONE)), verify: has('cp-1 general-1 general-2') },
  'remove a worker': { start: WIDE, run: applying(made(1)), verify: has('cp-1 cp-2 cp-3 general-1') },
  'add control planes': { start: SINGLE, run: applying(made(1)), verify: has('cp-1 cp-2 cp-3 general-1') },
  'grow to five control planes': {
    deep: true,
    start: STACKED,
    run: applying(made(1, { controlPlane: { count: 5 } })),
    verify: has('cp-1 cp-2 cp-3 cp-4 cp-5 general-1'),
  },
  'remove control planes': { start: STACKED, run: applying(made(1, ONE)), verify: has('cp-1 general-1') },
  'swap a host': { start: BROUGHT, run: applying(brought([0, 1, 2], [4])), verify: has('cp-1 cp-2 cp-3 general-2') },
  'swap the host of a control plane': {
    deep: true,
    start: BROUGHT,
    run: applying(brought([4, 1, 2], [3])),
    verify: has('cp-2 cp-3 cp-4 general-1'),
  },
  'replace a control plane': { start: STACKED, run: replacing('cp-1'), verify: has('cp-2 cp-3 cp-4 general-1') },
  'replace a member of external etcd': {
    start: APART,
    run: replacing('etcd-1'),
    verify: has('cp-1 cp-2 etcd-2 etcd-3 etcd-4'),
  },
  'replace all machines': {
    deep: true,
    start: STACKED,
    run: replacing('general-1', true),
    verify: has('cp-4 cp-5 cp-6 general-2'),
  },
  'repair a lost control plane': {
    start: edited(STACKED, (site) => delete site.world.machines[machineIn(site, 'cp-2').address]),
    run: mending,
    verify: has('cp-1 cp-3 cp-4 general-1'),
  },
  'repair an emptied member': {
    start: edited(STACKED, (site) => syncPods(Object.assign(machineIn(site, 'cp-2'), { etcdData: undefined }))),
    run: mending,
    verify: (site) => ok(machineIn(site, 'cp-2').pods['etcd']),
  },
  'delete made machines': { start: STACKED, interrupts: true, run: deleting, verify: has('') },
  'delete hosts': { start: BROUGHT, interrupts: true, run: deleting, verify: has('') },
};
