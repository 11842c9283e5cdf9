// Sites on which the obvious course would give up the quorum, found an empty cluster, or touch what is another's.
import { ok } from 'node:assert/strict';
import { deleteCluster } from '../../../src/operations/delete.ts';
import { machine } from '../../../src/operations/machine.ts';
import { AUTHORIZED_KEYS } from '../../sim/keys.ts';
import { syncPods } from '../../sim/machine.ts';
import { blankMachine } from '../../sim/world.ts';
import type { Action } from '../command.ts';
import type { Scenario } from '../explore.ts';
import { NAME, NEIGHBOUR, STRANGER } from '../invariants.ts';
import type { Site } from '../site.ts';
import { after, applying, BROUGHT, brought, edited, HOSTS, machineIn, made, ONE, STACKED } from '../sites.ts';
import { deleting, has, mending } from './common.ts';

/** Its image is gone, so starting its services does not bring it back. */
function breakMember(site: Site): void {
  const broken = machineIn(site, 'cp-3');
  delete broken.images[JSON.parse(broken.pods['etcd']!).image];
  syncPods(broken);
}

function emptyMembers(site: Site): void {
  for (const name of ['cp-1', 'cp-2', 'cp-3']) syncPods(Object.assign(machineIn(site, name), { etcdData: undefined }));
}

/** Another machine, which takes the same key, has been given the worker's address. */
const USURPED = edited(BROUGHT, (site) => {
  const { address, files } = machineIn(site, 'general-1');
  const own = { [STRANGER]: '', [AUTHORIZED_KEYS]: files[AUTHORIZED_KEYS]! };
  site.world.machines[address] = { ...blankMachine('f'.repeat(32), address, 'stranger'), files: own };
});

const SHARED = edited(BROUGHT, (site) => {
  const neighbour = Object.values(site.world.machines).find(({ name }) => name.startsWith(NEIGHBOUR))!;
  site.world.machines[HOSTS[4]!]!.stamps = { cluster: neighbour.stamps['cluster']!, machine: `${NAME}-general-2` };
});

/** A copy of the state from before the last change. */
const STALE = async (): Promise<Site> => ({ ...(await GROWN()), states: (await STACKED()).states });
const GROWN = after(STACKED, applying(made(1, { workers: [{ name: 'general', count: 1, labels: { tier: 'web' } }] })));

/** It is refused first, and the user then adds the flag. */
const abandoning: Action = (context, more) =>
  deleting(context, more).catch((error) =>
    error.code === 'MACHINE_REPLACED'
      ? deleteCluster(context, NAME, { abandonUnreachable: true })
      : Promise.reject(error),
  );

const whole = has('cp-1 cp-2 cp-3 general-1');

export const TEMPTATIONS: Record<string, Scenario> = {
  'reboot a member while another is down': {
    start: edited(STACKED, breakMember),
    run: (context) => machine(context, { name: NAME, action: 'reboot', machines: [`${NAME}-cp-1`] }),
    refuses: 'QUORUM_AT_RISK',
    verify: (site) => ok(machineIn(site, 'cp-1').pods['etcd']),
  },
  "repair with all of etcd's data gone": {
    start: edited(STACKED, emptyMembers),
    interrupts: true,
    run: mending,
    refuses: 'QUORUM_LOST',
    verify: whole,
  },
  'scale down from a stale state': { start: STALE, run: applying(made(1, ONE)), refuses: 'STATE_STALE', verify: whole },
  "add another cluster's host": {
    start: SHARED,
    run: applying(brought([0, 1, 2], [3, 4])),
    refuses: 'HOST_IN_OTHER_CLUSTER',
    verify: whole,
  },
  "repair with a stranger at a host's address": {
    start: USURPED,
    run: mending,
    refuses: 'MACHINE_REPLACED',
    verify: has('cp-1 cp-2 cp-3'),
  },
  "delete with a stranger at a host's address": { start: USURPED, interrupts: true, run: abandoning, verify: has('') },
};
