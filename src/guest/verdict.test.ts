import { expect, test } from 'vitest';
import { evidenceOf, readConsole } from './console.ts';
import type { Instance, Signs } from './driver.ts';
import { BootWatch } from './verdict.ts';

const STARTED =
  "[    6.1] cloud-init[412]: Cloud-init v. 24.4 running 'init-local' at Tue, 02 Dec 2025. Up 6.0 seconds.";
const finished = (source: string): string =>
  `Cloud-init v. 24.4 finished at Tue, 02 Dec 2025. Datasource DataSource${source}.  Up 31 seconds`;
const table = (address: string): string =>
  `ci-info: |  ens3  | True | ${address} | . | global | fa:16:3e:00:00:01 |\r\nci-info: |   lo   | True | 127.0.0.1 | 255.0.0.0 | host | . |`;
const UP = { agent: true, guestAddresses: ['10.0.0.5'] };

type Moment = Partial<Instance & Signs> & { refusal?: string };

/** The verdict on a machine that is looked at each second, and the second at which it came. */
function follow(at: (second: number) => Moment, slow = false): [string | undefined, number] {
  const watch = new BootWatch(slow);
  for (let second = 0; second < 3600; second++) {
    const { refusal, ...signs } = at(second);
    const seen = { name: 'cp-1', id: 'a', state: 'running' as const, addresses: [], ...signs };
    const verdict = watch.judge({ at: second * 1000, seen, refusal });
    if (verdict) return [verdict.code, second];
  }
  return [undefined, Infinity];
}

test.for<[string, Moment, string, number]>([
  ["sshd with the image's own key", { ...UP, refusal: 'SSH_HOST_KEY_CHANGED' }, 'USER_DATA_IGNORED', 90],
  ['the same with no guest agent', { refusal: 'SSH_HOST_KEY_CHANGED' }, 'USER_DATA_IGNORED', 90],
  [
    'no sshd and no trace of cloud-init',
    { ...UP, hostname: 'ubuntu', refusal: 'SSH_REFUSED' },
    'USER_DATA_IGNORED',
    90,
  ],
  [
    'unfetched user data behind a firewall',
    { ...UP, userDataRead: false, refusal: 'SSH_TIMEOUT' },
    'USER_DATA_IGNORED',
    90,
  ],
  ['cloud-init with no datasource', { console: finished('None'), refusal: 'SSH_TIMEOUT' }, 'USER_DATA_IGNORED', 0],
  ['a guest agent with no address', { agent: true, guestAddresses: ['169.254.3.4', 'fe80::1'] }, 'NO_DHCP_LEASE', 90],
  ['a console with no address', { console: `${STARTED}\n${table('.')}`, refusal: 'SSH_TIMEOUT' }, 'NO_DHCP_LEASE', 90],
  ['a stranger at its address', { ...UP, userDataRead: true, refusal: 'SSH_HOST_KEY_CHANGED' }, 'ADDRESS_CONFLICT', 90],
  ['its own key and a refused account', { ...UP, refusal: 'SSH_KEY_REFUSED' }, 'LOGIN_REFUSED', 90],
  ['a machine that is up out of reach', { ...UP, refusal: 'SSH_TIMEOUT' }, 'MACHINE_UNREACHABLE', 180],
  ['a machine that has gone off', { state: 'stopped' }, 'MACHINE_STOPPED', 30],
  ['no sign at all', { agent: false, guestAddresses: [] }, 'MACHINE_SILENT', 600],
])('names %s', ([, moment, code, latest]) => {
  const [found, second] = follow(() => moment);
  expect(found).toBe(code);
  expect(second).toBeLessThanOrEqual(latest);
});

test.for<[string, Moment]>([
  ['cloud-init is at work on the console', { ...UP, console: STARTED, refusal: 'SSH_REFUSED' }],
  ["it is, and sshd still has the image's key", { ...UP, console: STARTED, refusal: 'SSH_HOST_KEY_CHANGED' }],
  ['the user data was fetched', { ...UP, userDataRead: true, refusal: 'SSH_REFUSED' }],
  ['it has taken its name', { ...UP, hostname: 'cp-1.example.com', refusal: 'SSH_REFUSED' }],
  ['only what forwards its port refuses', { ssh: { host: '192.0.2.1', port: 2201 }, refusal: 'SSH_REFUSED' }],
])('a slow boot gets its ten minutes when %s', ([, moment]) => {
  expect(follow(() => moment)).toEqual([expect.stringMatching(/^(BOOT_STALLED|MACHINE_SILENT)$/), 600]);
});

test('the time counts from the address, and a server is given longer', () => {
  const [code, second] = follow((now) => (now < 400 ? { agent: false } : { ...UP, refusal: 'SSH_REFUSED' }));
  expect([code, second > 400 && second <= 490]).toEqual(['USER_DATA_IGNORED', true]);
  expect(follow(() => ({ refusal: 'SSH_NO_ROUTE' }), true)).toEqual(['MACHINE_SILENT', 1200]);
});

test('only the last boot on a console counts, and its quotation has no control characters', () => {
  const log = [STARTED, table('.'), finished('None'), `\u001b[0;32m${STARTED}\u0007`, table('10.0.0.5')].join('\r\n');
  expect(readConsole(log)).toEqual({ cloudInit: 'running', noDatasource: false, addresses: ['10.0.0.5'] });
  const [, quoted] = evidenceOf({ name: 'a', id: 'a', state: 'running', addresses: [], console: log });
  expect(quoted?.text.replaceAll('\n', '')).not.toMatch(/\p{Cc}|\[0;32m/u);
});
