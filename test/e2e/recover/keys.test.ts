import { execFileSync } from 'node:child_process';
import { readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import {
  age,
  COLD_START,
  DAY,
  EVERY_FILE,
  expectFreshCertificates,
  redated,
  storeCertificate,
} from '../../bed/aging.ts';
import { ChangingCluster } from '../../bed/changing.ts';
import { measured } from '../../bed/cluster.ts';
import { type HostBed, startHosts } from '../../bed/hosts.ts';
import type { Registry } from '../../bed/hosts/services.ts';
import { groupOn, providerOf } from '../../bed/ssh-cluster.ts';

describe('a control plane, its external etcd and a worker, on hosts with sshd', () => {
  const cluster = new ChangingCluster('keys');
  const { cli } = cluster;
  const hosts = ['plane', 'store', 'worker'];
  const run = (...words: string[]) => [
    ...words.slice(0, 2),
    cluster.name,
    ...words.slice(2),
    '--yes',
    '--timeout',
    '4m',
  ];
  const succeed = async (...words: string[]) => (await cli.ok(...run(...words), '-o', 'json')).json;
  let bed: HostBed;
  let registry: Registry;
  let spec: object;

  const keysFile = (host: string) =>
    host === 'store' ? `/etc/ssh/keys/${bed.user}` : `/home/${bed.user}/.ssh/authorized_keys`;
  const authorized = () => Promise.all(hosts.map((host) => bed.on(host, `cat ${keysFile(host)}`)));
  const publicHalf = (file: string) => readFileSync(`${file}.pub`, 'utf8').split(/\s/)[1]!;
  const storedKey = () => cluster.state.state.cluster.spec.provider.ssh.keyFile;
  const configureSshd = (host: string, line: string) =>
    bed.on(host, `echo '${line}' >/etc/ssh/sshd_config.d/00-test.conf; sshd -t; systemctl restart ssh`);

  function newKey(name: string, passphrase = ''): string {
    const file = join(cli.directory, name);
    execFileSync('ssh-keygen', ['-q', '-t', 'ecdsa', '-N', passphrase, '-f', file]);
    return file;
  }

  beforeAll(async () => {
    bed = await startHosts({ names: hosts, directory: cli.directory });
    registry = await bed.startRegistry();
    // One host keeps its keys elsewhere, with options, beside somebody else's.
    const other = publicHalf(newKey('colleague'));
    await bed.on(
      'store',
      `mkdir -m 755 /etc/ssh/keys
      { echo "ecdsa-sha2-nistp256 ${other} colleague"; printf 'from="${bed.testerAddress}",no-X11-forwarding %s' "$(cat ${keysFile('plane')})"; } >${keysFile('store')}
      chmod 644 ${keysFile('store')}`,
    );
    await configureSshd('store', 'AuthorizedKeysFile /etc/ssh/keys/%u');
    Object.assign(cli.env, {
      MIRROR_USER: registry.username,
      MIRROR_PASSWORD: registry.password,
      TOKEN: 'first token',
    });
    const login = { username: { env: 'MIRROR_USER' }, password: { env: 'MIRROR_PASSWORD' } };
    spec = {
      provider: providerOf(bed),
      controlPlane: { ...groupOn(bed, 'plane'), files: [{ path: '/etc/token', secret: { env: 'TOKEN' } }] },
      etcd: groupOn(bed, 'store'),
      workers: [{ name: 'general', ...groupOn(bed, 'worker') }],
      registry: { mirrors: [{ registry: 'registry.example', url: registry.url, caFile: registry.caFile, ...login }] },
    };
    await cluster.change('creation of 1 + etcd + 1 on hosts', spec);
    await cluster.seed();
  });
  afterAll(() => bed?.stop().then(() => cluster.forget()));

  test('credentials are tried first, and then reach the machines that hold a copy', async () => {
    expect((await succeed('rotate', 'credentials')).changes).toEqual([]);
    const { username, password } = registry.successor;
    Object.assign(cli.env, { MIRROR_PASSWORD: password, TOKEN: 'second token' });
    await cluster.expectFailure('MIRROR_LOGIN_REFUSED', ...run('rotate', 'credentials'));
    expect(await bed.on('plane', 'cat /etc/token')).toBe('first token');

    cli.env['MIRROR_USER'] = username;
    const { stdout, stderr, json, seconds } = await cli.ok(...run('rotate', 'credentials'), '-o', 'json');
    measured('rotating credentials on 3 hosts', seconds);
    expect([cluster.touched(json.changes), json.proof.ok]).toEqual([hosts, true]);
    expect(stdout + stderr + JSON.stringify(cluster.state)).not.toMatch(new RegExp(`${password}|second token`));
    expect(await bed.on('plane', 'cat /etc/token')).toBe('second token');
    for (const host of hosts) expect(await bed.on(host, 'cat /etc/containerd/config.toml')).toContain(password);
    await cluster.expectSettled();
  });

  test('an expired authority is named, and nothing is changed', async () => {
    const { ca } = cluster.state.state.pki;
    const served = () => bed.on('plane', 'cat /etc/kubernetes/pki/apiserver.crt');
    const before = await served();
    storeCertificate(cluster, 'ca', await redated(ca, ca.certificate, Date.now() - DAY));
    const { message } = await cluster.expectFailure('AUTHORITY_EXPIRED', ...run('certs', 'renew'));
    expect([message, await served()]).toEqual([expect.stringContaining('authority ca expired on'), before]);
    storeCertificate(cluster, 'ca', ca.certificate);
  });

  test('expired certificates are renewed, first without the worker that does not answer', async () => {
    for (const host of hosts) await age(cluster, (script) => bed.on(host, script), EVERY_FILE, Date.now() - DAY);
    await Promise.all(hosts.map((host) => bed.on(host, COLD_START)));
    await cluster.expectRefusal('CERTIFICATE_EXPIRED');
    await bed.on('worker', 'systemctl stop ssh');
    expect((await cluster.expectFailure('RENEWAL_INCOMPLETE', ...run('certs', 'renew'))).message).toContain(
      'not on worker',
    );
    await cluster.expectData();
    await bed.on('worker', 'systemctl start ssh');
    const { proof, durationMs } = await succeed('certs', 'renew');
    measured('renewing 1 + etcd + 1', durationMs / 1000);
    expect(proof.ok).toBe(true);
    await expectFreshCertificates(cluster);
    await cluster.expectData();
    await cluster.expectSettled();
  });

  test('a key that cannot be read, or that a host refuses, leaves the old one in place', async () => {
    const before = await authorized();
    await cluster.expectFailure('FILE_NOT_FOUND', ...run('rotate', 'ssh-key', '--key', join(cli.directory, 'absent')));
    const key = newKey('second', 'open sesame');
    await cluster.expectFailure('SSH_PASSPHRASE_MISSING', ...run('rotate', 'ssh-key', '--key', key));
    cli.env['PASSPHRASE'] = 'open sesame';
    const options = ['--key', key, '--passphrase-env', 'PASSPHRASE'];
    await cluster.expectFailure('CONSENT_NEEDED', 'rotate', 'ssh-key', cluster.name, ...options);
    expect(await authorized()).toEqual(before);

    await configureSshd('plane', 'PubkeyAcceptedAlgorithms ssh-ed25519');
    await cluster.expectFailure('SSH_NEW_KEY_REFUSED', ...run('rotate', 'ssh-key', ...options));
    const [plane, store] = await authorized();
    expect([plane, store?.includes(publicHalf(bed.keyFile)), storedKey()]).toEqual([before[0], true, bed.keyFile]);
  });

  test('the rotation then finishes, and the new key has the options of the old', async () => {
    await configureSshd('plane', '');
    const { keyFile, field } = await succeed('rotate', 'ssh-key');
    expect([keyFile, storedKey(), field]).toEqual([join(cli.directory, 'second'), keyFile, 'provider.ssh.keyFile']);
    const line = `ecdsa-sha2-nistp256 ${publicHalf(keyFile)} slipway-${cluster.name}\n`;
    const colleague = `ecdsa-sha2-nistp256 ${publicHalf(join(cli.directory, 'colleague'))} colleague\n`;
    expect(await authorized()).toEqual([
      line,
      `${colleague}from="${bed.testerAddress}",no-X11-forwarding ${line}`,
      line,
    ]);
    expect(await bed.on('plane', `stat -c '%U %a' ${keysFile('plane')}`)).toBe(`${bed.user} 600\n`);
    await cluster.expectRefusal('SSH_KEY_REFUSED');
    expect((await cli.ok('plan', cluster.name, '-o', 'json')).json.changes).toEqual([]);
  });

  test('a rotation to a key that Slipway makes resumes after a kill, once that key is stored', async () => {
    const old = publicHalf(storedKey());
    const { child, done, saw } = cli.start(...run('rotate', 'ssh-key'));
    await saw(/storing the new key: done/);
    child.kill('SIGKILL');
    await done;
    expect(cluster.state.state.rotations.sshKey.former).toBeDefined();
    const { keyFile } = await succeed('rotate', 'ssh-key');
    expect([keyFile.startsWith(join(cli.directory, '.ssh')), statSync(keyFile).mode & 0o777]).toEqual([true, 0o600]);
    for (const text of await authorized())
      expect([text.includes(publicHalf(keyFile)), text.includes(old)]).toEqual([true, false]);
    expect(execFileSync('ssh-keygen', ['-y', '-f', keyFile]).toString()).toContain(publicHalf(keyFile));
    cluster.write({ ...spec, provider: { ssh: { user: bed.user, keyFile } } });
    await cluster.expectSettled();
    expect((await cli.ok('status', cluster.name, '-o', 'json')).json.findings).toEqual([]);
  });
});
