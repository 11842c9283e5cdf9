import { execFileSync, spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { existsSync, readFileSync, rmSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import type { Host } from '../../../src/host/host.ts';
import { quote } from '../../../src/host/quote.ts';
import {
  address,
  addUser,
  bed,
  cleanups,
  expectFailure,
  file,
  forgetPins,
  near,
  open,
  PASSWORD,
  PATIENT,
  pins,
  signal,
  sshd,
  uid,
  useJumpBed,
} from './jump-bed.ts';

useJumpBed();

const keygen = (...args: string[]): string => execFileSync('ssh-keygen', args, { stdio: 'pipe' }).toString();
const fingerprint = (key: string): string => keygen('-lf', file('key.pub', key)).split(' ')[1] ?? '';

async function newKey(name: string, authorized: boolean, ...options: string[]): Promise<string> {
  const path = file(name);
  keygen('-q', '-N', '', ...options, '-f', path);
  if (authorized)
    await bed.on('jump', `echo ${quote(readFileSync(`${path}.pub`, 'utf8'))} >>/home/ops/.ssh/authorized_keys`);
  return path;
}

async function agentWith(...keys: string[]): Promise<string> {
  const socket = file(`agent-${randomBytes(3).toString('hex')}`);
  const agent = spawn('ssh-agent', ['-D', '-a', socket], { stdio: 'ignore' });
  cleanups.push(() => agent.kill());
  await expect.poll(() => existsSync(socket), PATIENT).toBe(true);
  execFileSync('ssh-add', keys, { env: { ...process.env, SSH_AUTH_SOCK: socket }, stdio: 'pipe' });
  return socket;
}

describe('logging in', () => {
  test.for([
    ['rsa', '-t', 'rsa', '-b', '2048'],
    ['pem', '-t', 'rsa', '-b', '2048', '-m', 'PEM'],
    ['pkcs8', '-t', 'ecdsa', '-m', 'PKCS8'],
    ['ecdsa', '-t', 'ecdsa'],
  ])('with a key of kind %s, also saved with CRLF', async ([name = '', ...options]) => {
    const keyFile = await newKey(name, true, ...options);
    expect(await uid(near({ keyFile }))).toBe('0\n');
    expect(
      await uid(near({ keyFile: file('crlf', `\uFEFF${readFileSync(keyFile, 'utf8').replaceAll('\n', '\r\n')}`) })),
    ).toBe('0\n');
  });

  test('with an encrypted key: by its passphrase, or through the agent', async () => {
    const keyFile = await newKey('locked', true, '-t', 'ed25519');
    const SSH_AUTH_SOCK = await agentWith(keyFile);
    keygen('-p', '-a', '2', '-P', '', '-N', PASSWORD, '-f', keyFile);
    rmSync(`${keyFile}.pub`);
    await expectFailure(near({ keyFile }), 'SSH_PASSPHRASE_MISSING', keyFile);
    await expectFailure(near({ keyFile, passphrase: { env: 'WRONG' } }), 'SSH_PASSPHRASE_WRONG');
    await expectFailure(near({ keyFile, passphrase: { env: 'UNSET' } }), 'CREDENTIAL_MISSING', 'UNSET');
    expect(await uid(near({ keyFile, passphrase: { env: 'PASSWORD' } }))).toBe('0\n');
    expect(await uid(near({ keyFile }, {}, { SSH_AUTH_SOCK }))).toBe('0\n');
  });

  test("with the agent's keys or a default key file", async () => {
    const SSH_AUTH_SOCK = await agentWith(
      await newKey('stranger', false, '-t', 'ed25519'),
      await newKey('agent-rsa', true, '-t', 'rsa', '-b', '2048'),
    );
    expect(await uid(near({}, { keyFile: undefined }, { SSH_AUTH_SOCK }))).toBe('0\n');
    await expectFailure(near({}, { keyFile: undefined }), 'SSH_NO_KEY', 'id_ed25519');
    file('usual/.ssh/id_ed25519', readFileSync(bed.keyFile, 'utf8'));
    expect(await uid(near({}, { keyFile: undefined }, { HOME: file('usual'), SSH_AUTH_SOCK: file('gone') }))).toBe(
      '0\n',
    );
  });

  test('names the user and the key that were refused', async () => {
    const keyFile = await newKey('refused', false, '-t', 'ed25519');
    await expectFailure(near({ keyFile }), 'SSH_KEY_REFUSED', `near (${address('jump')})`, 'user ops', keyFile);
    await expectFailure(near({ keyFile: `${keyFile}.pub` }), 'SSH_KEY_INVALID', 'public key');
    await expectFailure(near({ keyFile: file('junk', 'hello') }), 'SSH_KEY_INVALID');
    await expectFailure(near({ keyFile: file('absent') }), 'FILE_NOT_FOUND');
  });

  test('through a chain of jump hosts from ~/.ssh/config', async () => {
    file('chain/.ssh/config', `Include conf.d/*\nHost *\n  User ops\n  IdentityFile ${bed.keyFile}\n`);
    file(
      'chain/.ssh/conf.d/lab',
      `Host gate\n  HostName ${address('jump')}\nHost inner\n  HostName ${address('b')}\n  ProxyJump gate,${address('a')}\n`,
    );
    const host = open({ user: undefined, keyFile: undefined }, { HOME: file('chain') }).host('b', { address: 'inner' });
    expect((await host.exec(['sh', '-c', 'hostname; echo $SSH_CONNECTION'], { signal })).stdout).toContain(
      `b\n${address('a')} `,
    );
  });

  test('hosts share one connection to their jump host', async () => {
    const hosts = open({ jump: [{ address: address('jump'), port: 2201 }] });
    await sshd(2201, 'MaxStartups=1');
    await Promise.all(['a', 'b'].map((name) => uid(hosts.host(name, { address: address(name) }))));
    expect((await bed.on('jump', 'ss -Htn state established sport 2201')).trim().split('\n')).toHaveLength(1);
  });
});

describe('host keys', () => {
  test('are pinned on first use; a changed one is refused until the spec names it', async () => {
    await uid(near());
    expect(Object.values(pins)).toEqual([bed.host('jump').hostKey]);
    for (const name of Object.keys(pins)) pins[name] = bed.host('a').hostKey;
    await expectFailure(
      near(),
      'SSH_HOST_KEY_CHANGED',
      fingerprint(bed.host('a').hostKey),
      fingerprint(bed.host('jump').hostKey),
    );
    expect(await uid(near({}, { hostKeyPolicy: 'insecure' }))).toBe('0\n');
    expect(await uid(near({ hostKey: bed.host('jump').hostKey }))).toBe('0\n');
    expect(await uid(near())).toBe('0\n');
  });

  test('of another type than the preferred one are found by known_hosts and by fingerprint', async () => {
    const ecdsa = await bed.on('jump', 'cat /etc/ssh/ssh_host_ecdsa_key.pub');
    await expectFailure(near({}, { hostKeyPolicy: 'strict' }), 'SSH_HOST_KEY_UNKNOWN');
    const knownHostsFile = file('hashed', `${address('jump')} ${ecdsa}`);
    keygen('-H', '-f', knownHostsFile);
    expect(await uid(near({}, { hostKeyPolicy: 'strict', knownHostsFile }))).toBe('0\n');
    expect(await uid(near({ hostKey: fingerprint(ecdsa) }))).toBe('0\n');
    await expectFailure(near({ hostKey: fingerprint(bed.host('a').hostKey) }), 'SSH_HOST_KEY_CHANGED');
    await expectFailure(
      near({}, { knownHostsFile: file('old', `10.78.* ${bed.host('a').hostKey}`) }),
      'SSH_HOST_KEY_CHANGED',
      'line 1',
    );
    forgetPins();
    await expectFailure(
      near({}, { knownHostsFile: file('revoked', `@revoked * ${bed.host('jump').hostKey}`) }),
      'SSH_HOST_KEY_REVOKED',
    );
  });
});

describe('becoming root', () => {
  const echo = async (host: Host): Promise<unknown> =>
    host.exec(['sh', '-c', 'cat; id -u >&2; exit 3'], { signal, input: 'one\ntwo' });
  const echoed = { exitCode: 3, stdout: 'one\ntwo', stderr: '0\n' };

  test('as root, with or without a password: input and password never mix', async () => {
    await bed.on('jump', 'cp -r /home/ops/.ssh /root/');
    await addUser('asked', 'asked ALL=(ALL) ALL');
    const sudoPassword = { env: 'PASSWORD' };
    for (const user of ['root', 'ops', 'asked']) expect(await echo(near({ user, sudoPassword }))).toEqual(echoed);
    expect((await near({ user: 'asked', sudoPassword }).exec(['ps', 'axww'], { signal })).stdout).not.toContain(
      '"pass"',
    );
    await expectFailure(near({ user: 'asked' }), 'SUDO_NEEDS_PASSWORD');
    await expectFailure(near({ user: 'asked', sudoPassword: { env: 'WRONG' } }), 'SUDO_PASSWORD_WRONG');
  });

  test('says why sudo does not work', async () => {
    await addUser('seated', 'Defaults:seated requiretty\nseated ALL=(ALL) NOPASSWD: ALL');
    await addUser('limited', 'limited ALL=(ALL) /usr/bin/true');
    await addUser('shut', '', '/usr/sbin/nologin');
    await expectFailure(near({ user: 'seated' }), 'SUDO_REQUIRES_TTY');
    await expectFailure(near({ user: 'limited', sudoPassword: { env: 'PASSWORD' } }), 'SUDO_DENIED');
    await expectFailure(near({ user: 'shut' }), 'SSH_SHELL_FAILED', 'not available');
    await bed.on('jump', 'mv /usr/bin/sudo /usr/bin/sudo.away');
    cleanups.push(() => bed.on('jump', 'mv /usr/bin/sudo.away /usr/bin/sudo'));
    await expectFailure(near(), 'SUDO_MISSING');
  });

  test("a login shell's chatter stays out, and arguments arrive as they are", async () => {
    await addUser('chatty', 'chatty ALL=(ALL) NOPASSWD: ALL');
    await bed.on('jump', `echo 'printf Welcome; echo Beware >&2' >/home/chatty/.bashrc`);
    expect(await echo(near({ user: 'chatty' }))).toEqual(echoed);
    const words = [`it's`, '"$(id)"', 'a\nb\n', '!x \\ %s', '', 'größe ☃'];
    expect((await near().exec(['printf', '%s|', ...words], { signal })).stdout).toBe(`${words.join('|')}|`);
  });
});
