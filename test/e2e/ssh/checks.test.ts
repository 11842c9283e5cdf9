import { execFileSync } from 'node:child_process';
import { createSocket } from 'node:dgram';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, expect, test } from 'vitest';
import { type Finding, loadSpec, plan } from '../../../src/index.ts';
import { readAsset } from '../../../src/util/assets.ts';
import { type HostBed, startHosts } from '../../bed/hosts.ts';

// Each fault is really brought about on the hosts. No cluster is made: `plan` must name it beforehand.

const directory = mkdtempSync(join(tmpdir(), 'slipway-checks-'));
const NAMES = ['cp1', 'cp2', 'cp3', 'w1', 'w2'];
const resolver = createSocket('udp4').on('message', (query, from) => {
  query.writeUInt16BE(0x8183, 2);
  resolver.send(query, from.port, from.address);
});
let bed: HostBed;
let repairs: [host: string, script: string][] = [];

const at = (name: string): string => bed.host(name).address;

async function fault(name: string, script: string, repair: string): Promise<void> {
  repairs.push([name, repair]);
  await bed.on(name, script);
}

const drop = (name: string, hook: string, match: string): Promise<void> =>
  fault(
    name,
    `nft 'add table inet site; add chain inet site c { type filter hook ${hook} priority -10; }; add rule inet site c ${match} drop'`,
    'nft delete table inet site',
  );

const replace = (name: string, path: string, text: string): Promise<void> =>
  fault(name, `cp ${path} /run/kept; echo '${text}' >${path}`, `cat /run/kept >${path}`);

interface Variation {
  readonly spec?: object;
  readonly hosts?: Readonly<Record<string, object>>;
  readonly env?: Readonly<Record<string, string>>;
}

async function check({ spec, hosts, env }: Variation = {}): Promise<readonly Finding[]> {
  const entry = (name: string): object => ({ name, address: at(name), ...hosts?.[name] });
  const { user, keyFile, knownHostsFile } = bed;
  const cluster = {
    metadata: { name: 'checks' },
    spec: {
      kubernetes: { version: '1.34.3' },
      release: { source: 'packages' },
      provider: { ssh: { user, keyFile, knownHostsFile, configFile: join(directory, 'config') } },
      endpoint: { host: bed.floatingAddress },
      controlPlane: { hosts: NAMES.slice(0, 3).map(entry) },
      workers: [{ name: 'general', hosts: NAMES.slice(3).map(entry) }],
      ...spec,
    },
  };
  const file = join(directory, 'cluster.yaml');
  writeFileSync(file, JSON.stringify(cluster));
  const options = { env: { ...process.env, SSH_AUTH_SOCK: undefined, SLIPWAY_HOME: join(directory, 'home'), ...env } };
  return (await plan({ spec: await loadSpec(file) }, options)).findings;
}

const named = (findings: readonly Finding[]): string[] =>
  findings.map(({ code, subject }) => `${code} ${subject.name}`).toSorted();
const errors = (findings: readonly Finding[]): string[] =>
  named(findings.filter(({ severity }) => severity === 'error'));
const told = (findings: readonly Finding[], code: string): string =>
  JSON.stringify(findings.filter((one) => one.code === code));
const onAll = (code: string): string[] => NAMES.map((name) => `${code} ${name}`);

beforeAll(async () => {
  bed = await startHosts({ names: NAMES, directory });
  writeFileSync(join(directory, 'config'), '');
  await new Promise<void>((resolve) => resolver.bind(53, bed.testerAddress, resolve));
  await Promise.all(NAMES.map((name) => bed.on(name, `echo nameserver ${bed.testerAddress} >/etc/resolv.conf`)));
});

afterEach(async () => {
  const due = repairs.toReversed();
  repairs = [];
  for (const [name, script] of due) await bed.on(name, script);
});

afterAll(async () => {
  resolver.close();
  await bed?.stop();
  rmSync(directory, { recursive: true });
});

test('healthy hosts pass every probe and are left as they were', async () => {
  const script = `find /etc /opt /usr/local /var/lib /root -type f -printf '%p %s %T@\\n' -o -print | sort | cksum
    ls -d /run/slipway* 2>/dev/null || true; ss -Hlntu; nft list ruleset; ip route; pgrep -l 'timeout|systemd-socket' || true`;
  const states = (): Promise<string[]> => Promise.all(NAMES.map((name) => bed.on(name, script)));
  const before = await states();
  const findings = await check();
  expect(errors(findings)).toEqual([]);
  expect(named(findings).filter((line) => /^(NOT_CHECKED|RESOLVER|DUPLICATE|CLOCK)/.test(line))).toEqual([]);
  expect(await states()).toEqual(before);
});

test('a wrong key, no sudo, an unreachable host and a full disk are all named in one run', async () => {
  const keyFile = join(directory, 'other-key');
  execFileSync('ssh-keygen', ['-q', '-t', 'ed25519', '-N', '', '-f', keyFile]);
  await fault('cp3', 'mv /etc/sudoers.d/ops /run/ops', 'mv /run/ops /etc/sudoers.d/ops');
  await fault(
    'w2',
    'mkdir /var/lib/kubelet; mount -t tmpfs -o size=200m none /var/lib/kubelet',
    'umount /var/lib/kubelet; rmdir /var/lib/kubelet',
  );
  await drop('w1', 'input', 'iifname eth0');
  const found = errors(await check({ hosts: { cp2: { keyFile } } }));
  const wanted = [/^DISK_FULL w2$/, /^SSH_KEY_REFUSED cp2$/, /^SSH_TIMEOUT w1$/, /SUDO.* cp3$/];
  expect(found).toEqual(expect.arrayContaining(wanted.map((line) => expect.stringMatching(line))));
  expect(found).toHaveLength(4);
});

test('blocked ports are named with their direction and rule', async () => {
  await drop('cp1', 'input', 'iifname eth0 tcp dport 6443');
  await drop('cp2', 'input', `ip saddr ${at('cp3')} tcp dport 2380`);
  await drop('w1', 'input', 'iifname eth0 tcp dport 10250');
  await drop('w2', 'input', 'udp dport 4789');
  const findings = await check();
  expect(errors(findings)).toEqual([
    'OVERLAY_PORT_BLOCKED w2',
    'PORT_BLOCKED cp1',
    'PORT_BLOCKED cp2',
    'PORT_BLOCKED w1',
  ]);
  expect(told(findings, 'PORT_BLOCKED')).toMatch(/port 2380 [^"]*from cp3 to cp2.*tcp dport 2380 drop/);
  expect(told(findings, 'OVERLAY_PORT_BLOCKED')).toMatch(/from w1 to w2.*udp dport 4789 drop/);
  expect(errors(await check({ spec: { network: { mode: 'direct' } } }))).not.toContain('OVERLAY_PORT_BLOCKED w2');
});

test('a path that loses large packets is measured to the byte', async () => {
  await drop('w1', 'prerouting', `ip saddr != ${bed.testerAddress} ip length > 1300`);
  const findings = await check();
  expect(errors(findings)).toEqual(['MTU_MISMATCH w1']);
  expect(told(findings, 'MTU_MISMATCH')).toMatch(/larger than 1300 bytes.*MTU 1500/);
});

test('a node address that peers cannot reach, and a silent holder of the floating address', async () => {
  await fault(
    'w2',
    'ip link add side type veth peer name far; ip address add 192.0.2.7/24 dev side; ip link set side up; ip link set far up',
    'ip link delete side',
  );
  const floating = bed.floatingAddress;
  await fault('w1', `ip address add ${floating}/32 dev eth0 scope link`, `ip address flush to ${floating}`);
  await drop('w1', 'input', `ip daddr ${floating}`);
  const findings = await check({ hosts: { w2: { nodeAddresses: ['192.0.2.7'] } } });
  expect(errors(findings)).toEqual(['FLOATING_ADDRESS_IN_USE cp1', 'NODE_ADDRESS_WRONG w2']);
  expect(told(findings, 'NODE_ADDRESS_WRONG')).toContain(`nodeAddresses: [${at('w2')}]`);
  expect(told(findings, 'FLOATING_ADDRESS_IN_USE')).toContain(
    (await bed.on('w1', 'cat /sys/class/net/eth0/address')).trim(),
  );
});

test('clones, remains of other clusters and unfit systems', async () => {
  await fault('w2', 'hostname w1', 'hostname w2');
  await replace('w2', '/etc/machine-id', (await bed.on('w1', 'cat /etc/machine-id')).trim());
  await fault('w1', 'mkdir -p /etc/cni/net.d; echo {} >/etc/cni/net.d/00-old.conflist', 'rm -r /etc/cni');
  await fault('w1', 'echo 0 >/proc/sys/net/ipv4/ip_forward', 'echo 1 >/proc/sys/net/ipv4/ip_forward');
  await fault('cp1', 'mkdir -p /var/lib/etcd/member', 'rm -r /var/lib/etcd');
  await fault('cp2', 'systemd-run -q -u squatter systemd-socket-activate -l 6443 sleep 600', 'systemctl stop squatter');
  await fault('cp2', 'mount -t tmpfs -o noexec,size=1g none /opt', 'umount /opt');
  await fault('cp3', 'mount -o bind,ro /usr/local /usr/local', 'umount /usr/local');
  await fault('cp3', 'mv /usr/bin/flock /run/', 'mv /run/flock /usr/bin/');
  await fault(
    'w2',
    'mkdir /var/lib/containerd; mount -t tmpfs -o size=4g,nr_inodes=500 none /var/lib/containerd',
    'umount /var/lib/containerd; rmdir /var/lib/containerd',
  );
  const findings = await check();
  expect(errors(findings)).toEqual([
    'DISK_INODES_LOW w2',
    'DUPLICATE_MACHINE_ID w2',
    'HOST_IN_OTHER_CLUSTER cp1',
    // The provider knows a container by its machine-id alone.
    'HOST_LISTED_TWICE w2',
    'HOST_PROGRAM_MISSING cp3',
    'LEFTOVER_CNI_CONFIG w1',
    'PATH_NOEXEC cp2',
    'PATH_READ_ONLY cp3',
    'PORT_IN_USE cp2',
  ]);
  expect(named(findings)).toEqual(expect.arrayContaining(['DUPLICATE_HOSTNAME w2', 'FORWARDING_OFF w1']));
  expect(told(findings, 'PORT_IN_USE')).toMatch(/6443 on cp2 is held by systemd-socket.* \(pid \d+\)/);
});

test('resolvers, names, ranges and a proxy that the host hands to its services', async () => {
  await replace('w1', '/etc/resolv.conf', 'nameserver 127.0.0.1');
  await replace('w2', '/etc/resolv.conf', `nameserver ${at('cp1')}`);
  await fault('cp1', 'ip route add 10.244.7.0/24 dev eth0', 'ip route delete 10.244.7.0/24');
  await fault(
    'cp2',
    'systemctl set-environment HTTPS_PROXY=http://user:hidden@proxy.test:3128 NO_PROXY=.svc',
    'systemctl unset-environment HTTPS_PROXY NO_PROXY',
  );
  const findings = await check({ spec: { endpoint: { host: 'api.slipway.test' } } });
  expect(errors(findings)).toEqual([
    'CIDR_OVERLAP cp1',
    ...onAll('ENDPOINT_UNRESOLVED'),
    'NO_PROXY_MISSING cp2',
    'RESOLVER_LOOPBACK w1',
  ]);
  expect(named(findings)).toContain('RESOLVER_DEAD w2');
  expect(JSON.stringify(findings)).not.toContain('hidden');
});

test('listeners that nobody stops end by themselves', async () => {
  const started = await bed.on('w1', `${readAsset('checks/listeners.sh')}\nlisten abandoned 8 4789 10250`);
  expect(started.trim().split('\n').toSorted()).toEqual(['listening=10250', 'listening=4789']);
  const left = (): Promise<string> =>
    bed.on('w1', "ls /run | grep slipway-check || true; ss -Hlntu | grep -E ':(4789|10250) ' || true");
  await expect.poll(left, { timeout: 60_000, interval: 1000 }).toBe('');
});

test('a probe that cannot run is no pass', async () => {
  await fault('w1', 'mv /usr/bin/systemd-socket-activate /run/', 'mv /run/systemd-socket-activate /usr/bin/');
  const findings = await check();
  expect(errors(findings)).toEqual([]);
  expect(told(findings, 'NOT_CHECKED')).toMatch(/10250 could not be checked on w1: systemd-socket-activate is missing/);
});

test("a mirror's certificate, login and absence are told apart, through a proxy too", async () => {
  const [registry, proxy] = await Promise.all([bed.startRegistry(), bed.startProxy()]);
  const { url, caFile } = registry;
  const env = { NAME: registry.username, WORD: registry.password };
  const good = { registry: '*', url, caFile, username: { env: 'NAME' }, password: { env: 'WORD' } };
  const run = async (mirror: object, rest: object = {}): Promise<string[]> =>
    errors(await check({ env, spec: { registry: { mirrors: [{ ...good, ...mirror }] }, ...rest } }));
  const through = { proxy: { https: proxy.url } };

  expect(await run({}, through)).toEqual([]);
  expect(await proxy.log()).toContain(`CONNECT ${registry.host}`);
  expect(await run({ caFile: undefined })).toEqual(onAll('MIRROR_UNTRUSTED'));
  expect(await run({ password: { env: 'NAME' } }, through)).toEqual(onAll('MIRROR_LOGIN_REFUSED'));
  expect(await run({ url: `https://${registry.address}:5001` })).toEqual(onAll('MIRROR_UNREACHABLE'));
  expect(await run({}, { proxy: { https: `http://${proxy.address}:3129` } })).toEqual(onAll('PROXY_UNREACHABLE'));
  expect(await run({ username: { env: 'UNSET_1' }, password: { env: 'UNSET_2' } })).toEqual([
    'CREDENTIAL_MISSING UNSET_1',
    'CREDENTIAL_MISSING UNSET_2',
  ]);
});
