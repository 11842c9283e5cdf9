import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest';
import { stringify } from 'yaml';
import { type Backing, type PowerOn, PUBLIC_PREFIX, type Seed, startBacking } from '../../bed/backed/index.ts';
import { measured } from '../../bed/cluster.ts';
import { newKey } from '../../bed/hosts.ts';
import { call } from '../../bed/hosts/programs.ts';

const directory = mkdtempSync(join(tmpdir(), 'slipway-test-'));
const [login, hostKey] = await Promise.all([newKey(join(directory, 'login')), newKey(join(directory, 'host'))]);
writeFileSync(join(directory, 'known'), `vm ${hostKey.public}\n`);
afterAll(() => rmSync(directory, { recursive: true }));

const users = [{ name: 'guest', sudo: 'ALL=(ALL) NOPASSWD:ALL', ssh_authorized_keys: [login.public] }];
const keys = { ed25519_private: hostKey.secret, ed25519_public: hostKey.public };
const userData = `#cloud-config\n${stringify({ users, ssh_keys: keys, runcmd: ['echo ran >>/root/ran'] })}`;
const MAC = '00:50:56:00:00:01';
const network = {
  version: 2,
  ethernets: {
    id0: {
      match: { macaddress: MAC },
      'set-name': 'eth0',
      addresses: ['10.78.1.150/24'],
      routes: [{ to: '0.0.0.0/0', via: '10.78.1.1' }],
    },
  },
};
const meta = { 'instance-id': 'one', 'local-hostname': 'named' };
const guestinfo = {
  'guestinfo.userdata': gzipSync(userData).toString('base64'),
  'guestinfo.userdata.encoding': 'gzip+base64',
  'guestinfo.metadata': btoa(stringify({ ...meta, network })),
  'guestinfo.metadata.encoding': 'base64',
};
const plain: Seed = { datasource: 'NoCloud', userData, metaData: stringify(meta) };
const SEEDS: [Seed, string][] = [
  [plain, '10.78.1.11'],
  [{ datasource: 'VMware', guestinfo }, '10.78.1.150'],
  [
    { datasource: 'OVF', properties: { 'instance-id': 'one', hostname: 'named', 'user-data': btoa(userData) } },
    '10.78.1.11',
  ],
  [{ datasource: 'ConfigDrive', userData, metaData: { uuid: 'one', hostname: 'named' } }, '10.78.1.11'],
];

function ssh(address: string, command: string, ...more: string[]): Promise<string> {
  const options = `BatchMode=yes ConnectTimeout=5 StrictHostKeyChecking=yes HostKeyAlias=vm UserKnownHostsFile=${directory}/known`;
  const flags = [...options.split(' '), ...more].map((option) => `-o${option}`);
  return call('ssh', ['-F/dev/null', `-i${directory}/login`, ...flags, `guest@${address}`, command]);
}
const patiently = { timeout: 45_000, interval: 250 };

describe.each(['light', 'nodes'] as const)('a backing of kind %s', (kind) => {
  let backing: Backing;
  const boot = async (vm: Partial<PowerOn>) => {
    await backing.powerOn({ id: 'vm', name: 'vm', mac: MAC, seed: plain, ...vm });
    await expect.poll(() => backing.guest('vm')?.console, patiently).toContain('END SSH HOST KEY KEYS');
  };
  beforeAll(async () => void (backing = await startBacking(kind)));
  afterEach(async ({ task }) => {
    if (task.result?.state === 'fail')
      console.log(backing.guest('vm'), await backing.on('vm', 'journalctl -n 60').catch(String));
    await backing.destroy('vm');
  });
  afterAll(() => backing.stop());

  test.each(SEEDS)('answers SSH under the host key of its user data: $datasource', async (seed, address) => {
    const started = performance.now();
    await boot({ seed });
    measured(`boot of ${kind}`, (performance.now() - started) / 1000);
    expect(backing.guest('vm')).toMatchObject({
      addresses: [address],
      console: expect.stringContaining(hostKey.public),
    });
    const said = await ssh(address, 'hostname; sudo cat /root/ran /run/cloud-init/result.json');
    expect(said).toMatch(new RegExp(`^named\nran\n.*DataSource${seed.datasource}.*"errors": ?\\[\\]`, 's'));
  });

  test('keeps its disk and name over a power cut, and runs its user data once', async () => {
    await boot({ image: 'stock' });
    await backing.powerOff('vm');
    expect(backing.guest('vm')).toMatchObject({ running: false, addresses: [] });
    await boot({ image: 'stock' });
    const command = 'hostname; sudo cat /root/ran; ls /usr/local/bin /opt | grep -E "kube|containerd|cni" || true';
    await expect.poll(() => ssh('10.78.1.11', command), patiently).toBe('named\nran\n');
  });

  test('an image that ignores its user data answers under another key', async () => {
    await backing.powerOn({ id: 'vm', name: 'vm', seed: plain, image: 'ignores-user-data' });
    await expect.poll(() => ssh('10.78.1.11', 'true').catch(String), patiently).toMatch(/Host key verification failed/);
    expect(await backing.on('vm', 'uname -n; id guest || true')).toBe('localhost\n');
  });

  test('a private network is reached through a public address, a balancer or the jump host alone', async () => {
    await backing.addNetwork({ cidr: '10.79.0.0/24', private: true });
    await boot({ network: '10.79.0.0/24' });
    const [inner, outer, front] = ['10.79.0.11', `${PUBLIC_PREFIX}1`, { address: '10.79.0.200', port: 2222 }];
    await expect(ssh(inner, 'true')).rejects.toThrow(/refused/);
    await backing.expose(outer, inner);
    expect(await ssh(outer, 'hostname')).toBe('named\n');
    expect(await backing.on('vm', `head -c 3 </dev/tcp/${outer}/22`)).toBe('SSH');

    await backing.balance(
      front,
      [23, 22].map((port) => ({ address: inner, port })),
    );
    await backing.expose(outer, front.address);
    expect(await ssh(outer, 'hostname', 'Port=2222')).toBe('named\n');
    expect(await backing.on('vm', `head -c 3 </dev/tcp/${front.address}/2222`)).toBe('SSH');
    await backing.expose(outer);
    await backing.balance(front);
    await expect(once(connect(2222, outer), 'connect')).rejects.toThrow(/UNREACH/);

    const jump = await backing.startJumpHost();
    const known = join(directory, 'known');
    writeFileSync(known, `${readFileSync(known, 'utf8')}${jump.address} ${jump.hostKey}\n`);
    const through = `ssh -F/dev/null -oUserKnownHostsFile=${known} -i${jump.keyFile} -W %h:%p ${jump.user}@${jump.address}`;
    expect(await ssh(inner, 'hostname', `ProxyCommand=${through}`)).toBe('named\n');
  });
});
