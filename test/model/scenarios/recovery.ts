// Backups, certificates, keys and the state.
import { deepEqual, equal, match, ok } from 'node:assert/strict';
import { X509Certificate } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { adopt } from '../../../src/operations/adopt/index.ts';
import { backup } from '../../../src/operations/backup.ts';
import { renewCertificates } from '../../../src/operations/certs/renew.ts';
import { restore } from '../../../src/operations/restore.ts';
import { rotateCredentials } from '../../../src/operations/rotate/credentials.ts';
import { rotateEncryptionKey } from '../../../src/operations/rotate/encryption-key.ts';
import { rotateSshKey } from '../../../src/operations/rotate/ssh-key.ts';
import { moveState } from '../../../src/operations/state.ts';
import { ignoring } from '../../../src/util/files.ts';
import { AUTHORIZED_KEYS } from '../../sim/keys.ts';
import { all } from '../../sim/objects.ts';
import type { Action } from '../command.ts';
import type { Scenario } from '../explore.ts';
import { heldMachines, NAME, storesOf } from '../invariants.ts';
import { hasSecret } from '../rest.ts';
import { DISK, recordIn, type Site } from '../site.ts';
import {
  addSecret,
  after,
  applying,
  BROUGHT,
  brought,
  edited,
  HOSTS,
  machineIn,
  made,
  ONE,
  SINGLE,
  STACKED,
} from '../sites.ts';

const BACKUPS = `${join(DISK, 'backups')}/`;
const backingUp: Action = (context) => backup(context, { name: NAME, to: BACKUPS });
const scheduled = made(1, { ...ONE, backups: { to: '/var/backups/', schedule: 'daily' } });
const timersIn = (site: Site) => heldMachines(site).filter(({ stamps }) => stamps['backups']).length;

const TOKEN = join(DISK, 'token');
const tokenIs = (text: string) => () => writeFileSync(TOKEN, text);
const holdingToken = brought([0, 1, 2], [3], { files: [{ path: '/etc/token', secret: { file: TOKEN } }] });

export const RECOVERY: Record<string, Scenario> = {
  'back up': {
    start: SINGLE,
    run: backingUp,
    verify: ({ disk }) => match(Object.keys(disk).join(), /backups\/c-.*\.age/),
  },
  'schedule backups': { start: SINGLE, run: applying(scheduled), verify: (site) => equal(timersIn(site), 1) },
  'end the schedule': {
    start: after(SINGLE, applying(scheduled)),
    run: applying(made(1, ONE)),
    verify: (site) => equal(timersIn(site), 0),
  },
  restore: {
    start: edited(after(STACKED, backingUp), (site) => {
      addSecret(site, 'later');
      delete site.world.machines[machineIn(site, 'cp-3').address];
    }),
    interrupts: true,
    run: (context) => restore(context, { name: NAME, from: BACKUPS }),
    verify: (site) => ok(!hasSecret(site, 'later')),
  },
  'renew certificates': {
    start: async () => ({ ...(await BROUGHT()), now: Date.UTC(2026, 8, 1, 12) }),
    run: (context) => renewCertificates(context, NAME),
    verify: (site) =>
      match(
        new X509Certificate(machineIn(site, 'cp-3').files['/etc/kubernetes/pki/apiserver.crt']!).validTo,
        /^Sep .* 2027/,
      ),
  },
  'rotate the encryption key': {
    start: BROUGHT,
    run: (context) => rotateEncryptionKey(context, NAME),
    verify: (site) => equal(all(storesOf(site)[0]!, 'secrets')[0].encryptedWith.name, 'key-2'),
  },
  'rotate the SSH key': {
    start: BROUGHT,
    run: (context) => rotateSshKey(context, { name: NAME, keyFile: join(DISK, 'second-key') }),
    verify: (site) =>
      heldMachines(site).forEach(({ files }) => match(files[AUTHORIZED_KEYS]!, /^\S+ \S+ slipway-c\n$/)),
  },
  'rotate credentials': {
    start: edited(after(edited(BROUGHT, tokenIs('old')), applying(holdingToken)), tokenIs('new')),
    run: (context) => rotateCredentials(context, NAME),
    verify: (site) => equal(machineIn(site, 'general-1').files['/etc/token'], 'new'),
  },
  'adopt after the state is lost': {
    start: edited(BROUGHT, ({ states }) => delete states[`home/${NAME}`]),
    travels: true,
    run: (context) => adopt(context, { name: NAME, hosts: [HOSTS[0]!], login: { keyFile: join(DISK, 'first-key') } }),
    verify: (site) => equal(recordIn(site, `home/${NAME}`)?.machines.length, 4),
  },
  'move the state': {
    start: after(SINGLE, backingUp),
    travels: true,
    run: (context, { at }) => moveState(context, NAME, at('away').store).catch(ignoring('CLUSTER_NOT_FOUND')),
    verify: ({ states }) => deepEqual(Object.keys(states).sort(), ['away/c', 'home/other']),
  },
};
