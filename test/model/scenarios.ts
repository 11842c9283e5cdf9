// The operations that the model disturbs, each with the site that it starts from and what it must bring about.
import { addSecret, after, APART, applying, BARE, BROUGHT, brought, edited, EXTERNAL, HOSTS } from './sites.ts';
import { X509Certificate } from 'node:crypto';
import { join } from 'node:path';
import { deepEqual, match, ok } from 'node:assert/strict';
import { ignoring } from '../../src/util/files.ts';
import { adopt } from '../../src/operations/adopt/index.ts';
import { apply } from '../../src/operations/apply.ts';
import { backup } from '../../src/operations/backup.ts';
import { renewCertificates } from '../../src/operations/certs/renew.ts';
import { deleteCluster } from '../../src/operations/delete.ts';
import { machine } from '../../src/operations/machine.ts';
import { start, stop } from '../../src/operations/power.ts';
import { restore } from '../../src/operations/restore.ts';
import { rotateEncryptionKey } from '../../src/operations/rotate/encryption-key.ts';
import { rotateSshKey } from '../../src/operations/rotate/ssh-key.ts';
import { moveState } from '../../src/operations/state.ts';
import { REBOOT_REQUIRED } from '../sim/changes.ts';
import { AUTHORIZED_KEYS } from '../sim/keys.ts';
import { syncPods } from '../sim/machine.ts';
import { all } from '../sim/objects.ts';
import type { Action } from './command.ts';
import type { Scenario } from './explore.ts';
import { machinesOf, NAME, storesOf } from './invariants.ts';
import { DISK, recordIn, type Site } from './site.ts';
import { machineIn, made, SINGLE, STACKED, WIDE } from './sites.ts';

const inUse = (site: Site) => machinesOf(site, 'own').filter(({ cluster, stamps }) => cluster ?? stamps['cluster']);
const secretsIn = (site: Site) => all(storesOf(site)[0]!, 'secrets').map(({ metadata }) => metadata.name);

const has = (names: string) => (site: Site) =>
  deepEqual(
    inUse(site)
      .map(({ name }) => name.slice(NAME.length + 1))
      .sort(),
    names.split(' ').filter(Boolean),
  );
const runs = (version: string) => (site: Site) =>
  deepEqual(new Set(inUse(site).map(({ kubelet }) => kubelet?.version.slice(0, 4))), new Set([version]));

/** The user's second command, if the first says that its work is done. */
const replacing =
  (name: string): Action =>
  (context) =>
    machine(context, { name: NAME, action: 'replace', machines: [`${NAME}-${name}`] })
      .catch(ignoring('MACHINE_NOT_FOUND'))
      .then((done) => done ?? apply(context, { name: NAME }));

const mending: Action = (context) => apply(context, { name: NAME });
const deleting: Action = (context) => deleteCluster(context, NAME).catch(ignoring('CLUSTER_NOT_FOUND'));
const creating = { start: BARE, founds: true, interrupts: true };
const upgraded = { kubernetes: { version: '1.34' } };

const BUILDING: Record<string, Scenario> = {
  'create, stacked etcd': { ...creating, run: applying(made(1)), verify: has('cp-1 cp-2 cp-3 general-1') },
  'create, external etcd': {
    ...creating,
    run: applying(made(0, { ...EXTERNAL, controlPlane: { count: 1 } })),
    verify: has('cp-1 etcd-1 etcd-2 etcd-3'),
  },
  'create on hosts': { ...creating, run: applying(brought([0], [3])), verify: has('cp-1 general-1') },
  'add a worker': {
    start: SINGLE,
    run: applying(made(2, { controlPlane: { count: 1 } })),
    verify: has('cp-1 general-1 general-2'),
  },
  'remove a worker': { start: WIDE, run: applying(made(1)), verify: has('cp-1 cp-2 cp-3 general-1') },
  'add control planes': { start: SINGLE, run: applying(made(1)), verify: has('cp-1 cp-2 cp-3 general-1') },
  'remove control planes': {
    start: STACKED,
    run: applying(made(1, { controlPlane: { count: 1 } })),
    verify: has('cp-1 general-1'),
  },
  'swap a host': { start: BROUGHT, run: applying(brought([0, 1, 2], [4])), verify: has('cp-1 cp-2 cp-3 general-2') },
  upgrade: { start: WIDE, run: applying(made(2, upgraded)), verify: runs('1.34') },
  'upgrade, external etcd': {
    start: APART,
    run: applying(made(0, { ...EXTERNAL, ...upgraded })),
    verify: runs('1.34'),
  },
  'delete made machines': { start: STACKED, interrupts: true, run: deleting, verify: has('') },
  'delete hosts': { start: BROUGHT, interrupts: true, run: deleting, verify: has('') },
};

const BACKUPS = `${join(DISK, 'backups')}/`;
const backingUp: Action = (context) => backup(context, { name: NAME, to: BACKUPS });
const restoring: Action = (context) => restore(context, { name: NAME, from: BACKUPS });
const dueForReboot = (site: Site) => inUse(site).forEach(({ files }) => (files[REBOOT_REQUIRED] = 'yes'));
const rebooted = (site: Site) =>
  deepEqual(
    inUse(site).filter(({ files }) => files[REBOOT_REQUIRED]),
    [],
  );

const UPKEEP: Record<string, Scenario> = {
  'change settings': {
    start: STACKED,
    run: applying(made(1, { kubernetes: { version: '1.33', certSANs: ['api.example'] } })),
    verify: (site) => match(machineIn(site, 'cp-3').files['/etc/slipway/kubeadm.yaml']!, /api.example/),
  },
  'replace a control plane': { start: STACKED, run: replacing('cp-1'), verify: has('cp-2 cp-3 cp-4 general-1') },
  'replace a member of external etcd': {
    start: APART,
    run: replacing('etcd-1'),
    verify: has('cp-1 cp-2 etcd-2 etcd-3 etcd-4'),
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
  reboot: {
    start: edited(STACKED, dueForReboot),
    run: (context) => machine(context, { name: NAME, action: 'reboot', machines: 'all' }),
    verify: rebooted,
  },
  'patch hosts': {
    start: BROUGHT,
    run: (context) => machine(context, { name: NAME, action: 'patch', machines: 'all' }),
    verify: (site) => (
      rebooted(site),
      deepEqual(inUse(site).filter(({ files }) => files['/var/lib/patched']).length, 4)
    ),
  },
  stop: {
    start: STACKED,
    interrupts: true,
    run: (context) => stop(context, NAME),
    verify: (site) => deepEqual(inUse(site).filter(({ state }) => state === 'stopped').length, 4),
  },
  start: {
    start: after(STACKED, (context) => stop(context, NAME)),
    interrupts: true,
    run: (context) => start(context, NAME),
    verify: runs('1.33'),
  },
  'back up': {
    start: SINGLE,
    run: backingUp,
    verify: ({ disk }) => match(Object.keys(disk).join(), /backups\/c-.*\.age/),
  },
  restore: {
    start: edited(after(STACKED, backingUp), (site) => {
      addSecret(site, 'later');
      delete site.world.machines[machineIn(site, 'cp-3').address];
    }),
    interrupts: true,
    run: restoring,
    verify: (site) => deepEqual(secretsIn(site), ['precious']),
  },
  'renew certificates': {
    start: async () => ({ ...(await BROUGHT()), now: Date.UTC(2026, 8, 1, 12) }),
    run: (context) => renewCertificates(context, NAME),
    verify: (site) =>
      deepEqual(
        new Date(
          new X509Certificate(machineIn(site, 'cp-3').files['/etc/kubernetes/pki/apiserver.crt']!).validTo,
        ).getUTCMonth(),
        8,
      ),
  },
  'rotate the encryption key': {
    start: BROUGHT,
    run: (context) => rotateEncryptionKey(context, NAME),
    verify: (site) => deepEqual(all(storesOf(site)[0]!, 'secrets')[0].encryptedWith.name, 'key-2'),
  },
  'rotate the SSH key': {
    start: BROUGHT,
    run: (context) => rotateSshKey(context, { name: NAME, keyFile: join(DISK, 'second-key') }),
    verify: (site) =>
      match(
        inUse(site)
          .map(({ files }) => files[AUTHORIZED_KEYS])
          .join(''),
        /^(\S+ \S+ slipway-c\n){4}$/,
      ),
  },
  'adopt after the state is lost': {
    start: edited(BROUGHT, ({ states }) => delete states[`home/${NAME}`]),
    travels: true,
    run: (context) => adopt(context, { name: NAME, hosts: [HOSTS[0]!], login: { keyFile: join(DISK, 'first-key') } }),
    verify: (site) => deepEqual(recordIn(site, `home/${NAME}`)?.machines.length, 4),
  },
  'move the state': {
    start: after(SINGLE, backingUp),
    travels: true,
    run: (context, { at }) => moveState(context, NAME, at('away').store).catch(ignoring('CLUSTER_NOT_FOUND')),
    verify: ({ states }) => deepEqual(Object.keys(states).sort(), ['away/c', 'home/other']),
  },
};

export const SCENARIOS = { ...BUILDING, ...UPKEEP };
