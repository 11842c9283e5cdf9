import { execFileSync, spawn } from 'node:child_process';
import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createReadStream, existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { PassThrough } from 'node:stream';
import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest';
import { directoriesOf } from '../../../src/cli/directories.ts';
import { gatherFacts } from '../../../src/host/facts.ts';
import type { Host } from '../../../src/host/host.ts';
import { quote } from '../../../src/host/quote.ts';
import { SshHosts, type SshOptions } from '../../../src/host/ssh/hosts.ts';
import { standaloneKubeletConfig } from '../../../src/node/kubelet.ts';
import { prepareNode } from '../../../src/node/prepare.ts';
import { resetNode } from '../../../src/node/reset.ts';
import type { NodeSettings } from '../../../src/node/settings.ts';
import { readCredential } from '../../../src/operations/secrets.ts';
import type { MachineRequest } from '../../../src/providers/provider.ts';
import { SshProvider } from '../../../src/providers/ssh/provider.ts';
import { ensureRelease, hostArchitecture } from '../../../src/release/index.ts';
import { defaultCluster } from '../../../src/spec/load.ts';
import { clusterSchema, type HostEntry } from '../../../src/spec/schema.ts';
import { type HostBed, prepareHostImage, startHosts } from '../../bed/hosts.ts';

const directory = mkdtempSync(join(tmpdir(), 'slipway-ssh-'));
const signal = new AbortController().signal;
const task = { signal, progress: () => undefined };
const PATIENT = { timeout: 90_000, interval: 300 };
const PASSWORD = `it's a "pass" $word`;
const cleanups: (() => unknown)[] = [];
let bed: HostBed;
let pins: Record<string, string> = {};

const file = (name: string, content?: string): string => {
  const path = join(directory, name);
  mkdirSync(join(path, '..'), { recursive: true });
  if (content !== undefined) writeFileSync(path, content, { mode: 0o600 });
  return path;
};
const keygen = (...args: string[]): string => execFileSync('ssh-keygen', args, { stdio: 'pipe' }).toString();
const fingerprint = (key: string): string => keygen('-lf', file('key.pub', key)).split(' ')[1] ?? '';

async function newKey(name: string, authorized: boolean, ...options: string[]): Promise<string> {
  const path = file(name);
  keygen('-q', '-N', '', ...options, '-f', path);
  if (authorized)
    await bed.on('jump', `echo ${quote(readFileSync(`${path}.pub`, 'utf8'))} >>/home/ops/.ssh/authorized_keys`);
  return path;
}

function context(variables: Record<string, string> = {}): Omit<SshOptions, 'settings'> {
  const env = { HOME: file('nobody'), PASSWORD, WRONG: 'wrong', ...variables };
  return {
    env,
    recall: (key) => pins[key],
    remember: async (key, value) => void (pins[key] = value),
    secret: (reference) => readCredential(reference, env),
  };
}

function open(settings: SshOptions['settings'] = {}, env?: Record<string, string>): SshHosts {
  const hosts = new SshHosts({ ...context(env), settings: { user: bed.user, keyFile: bed.keyFile, ...settings } });
  cleanups.push(() => hosts.close());
  return hosts;
}

const address = (name: string): string => bed.host(name).address;
/** The jump host is the one that can be reached directly. */
const near = (entry: Partial<HostEntry> = {}, settings?: SshOptions['settings'], env?: Record<string, string>): Host =>
  open(settings, env).host('near', { address: address('jump'), ...entry });
const far = (name: string): Host =>
  open({ jump: [{ address: address('jump') }] }).host(name, { address: address(name) });
const uid = async (host: Host): Promise<string> => (await host.exec(['id', '-u'], { signal })).stdout;
const expectFailure = (host: Host, code: string, ...parts: string[]): Promise<void> =>
  uid(host).then(
    () => expect.unreachable(`${code} was expected`),
    (error: Error) => {
      expect(error, error.message).toMatchObject({ code });
      for (const part of parts) expect(error.message).toContain(part);
    },
  );

const addUser = (name: string, sudoers: string, shell = '/bin/bash'): Promise<string> =>
  bed.on(
    'jump',
    `useradd -m -s ${shell} ${name}; cp -r /home/ops/.ssh /home/${name}/; chown -R ${name} /home/${name}
    echo ${quote(`${name}:${PASSWORD}`)} | chpasswd; echo ${quote(sudoers)} >/etc/sudoers.d/${name}`,
  );

/** A second sshd on the jump host. */
const sshd = (port: number, ...options: string[]): Promise<string> =>
  bed.on(
    'jump',
    `/usr/sbin/sshd -p ${port} -o PidFile=none ${options.map((option) => `-o ${quote(option)}`).join(' ')}
    until ss -Hltn sport ${port} | grep -q .; do sleep 0.05; done`,
  );

async function listen(greeting: string): Promise<number> {
  const server = createServer((socket) => socket.on('error', () => undefined).end(greeting)).listen(
    0,
    bed.testerAddress,
  );
  cleanups.push(() => server.close());
  await once(server, 'listening');
  return (server.address() as AddressInfo).port;
}

async function agentWith(...keys: string[]): Promise<string> {
  const socket = file(`agent-${randomBytes(3).toString('hex')}`);
  const agent = spawn('ssh-agent', ['-D', '-a', socket], { stdio: 'ignore' });
  cleanups.push(() => agent.kill());
  await expect.poll(() => existsSync(socket), PATIENT).toBe(true);
  execFileSync('ssh-add', keys, { env: { ...process.env, SSH_AUTH_SOCK: socket }, stdio: 'pipe' });
  return socket;
}

beforeAll(async () => {
  await prepareHostImage();
  bed = await startHosts({ names: ['a', 'b'], jump: true, ipv6: true, subnets: 2, directory });
});
afterEach(async () => {
  pins = {};
  for (const cleanup of cleanups.splice(0)) await cleanup();
});
afterAll(async () => {
  await bed?.stop();
  rmSync(directory, { recursive: true, force: true });
});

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
    pins = {};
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

describe('a connection', () => {
  test('queues more commands than sshd has sessions', async () => {
    await sshd(2202, 'MaxSessions=2');
    for (const host of [near(), near({ port: 2202 })]) {
      const numbers = Array.from({ length: 25 }, (_, index) => String(index));
      const outputs = await Promise.all(numbers.map((input) => host.exec(['cat'], { signal, input })));
      expect(outputs.map(({ stdout }) => stdout)).toEqual(numbers);
    }
  });

  test('stays usable after aborts, also when they use up every session', async () => {
    await sshd(2203, 'MaxSessions=1');
    const host = near({ port: 2203 });
    const abort = new AbortController();
    const running = host.exec(['sh', '-c', 'touch /run/begun; sleep 100'], { signal: abort.signal });
    await expect.poll(async () => (await bed.tryOn('jump', 'test -e /run/begun')).exitCode, PATIENT).toBe(0);
    abort.abort(new Error('enough'));
    await expect(running).rejects.toThrow('enough');
    await expect(uid(host)).rejects.toMatchObject({ transient: true });
    expect(await uid(host)).toBe('0\n');
  });

  test.for(['a', 'jump'])(
    'that drops at %s in mid-command is transient, and the next call reconnects',
    async (name) => {
      const host = far('a');
      const running = host
        .exec(['sh', '-c', `touch /run/begun-${name}; sleep 100`], { signal })
        .catch((error: unknown) => error);
      await bed.on('a', `until [ -e /run/begun-${name} ]; do sleep 0.05; done`);
      await bed.on(name, `kill -KILL $(ss -Htnp state established sport 22 | grep -o 'pid=[0-9]*' | cut -c5-)`);
      expect(await running).toMatchObject({ code: 'SSH_CONNECTION_LOST', transient: true });
      expect(await uid(host)).toBe('0\n');
    },
  );

  test('notices a silent peer, and outlasts a silent command', async () => {
    const host = far('b');
    await uid(host);
    const quiet = far('a').exec(['sleep', '13'], { signal });
    await bed.setLink('b', 'down');
    await expect(uid(host)).rejects.toMatchObject({ code: 'SSH_CONNECTION_LOST', transient: true });
    await bed.setLink('b', 'up');
    expect((await quiet).exitCode).toBe(0);
    expect(await uid(host)).toBe('0\n');
  });

  test('carries 100 MB', async ({ annotate }) => {
    const bytes = randomBytes(100e6);
    writeFileSync(file('large'), bytes);
    for (const [route, host] of Object.entries({ direct: near(), 'through the jump host': far('a') })) {
      await uid(host);
      const start = performance.now();
      const { stdout } = await host.exec(['openssl', 'sha256', '-r'], {
        signal,
        input: createReadStream(file('large')),
      });
      await annotate(`${route}: ${(100e3 / (performance.now() - start)).toFixed(0)} MB/s`);
      expect(stdout).toContain(createHash('sha256').update(bytes).digest('hex'));
    }
    expect((await near().exec(['false'], { signal, input: createReadStream(file('large')) })).exitCode).toBe(1);
    await expect(near().exec(['cat'], { signal, input: createReadStream(file('absent')) })).rejects.toThrow('ENOENT');
  });

  test('dials as the host does, or directly where forwarding is prohibited', async () => {
    const socket = await far('a').dial(address('b'), 22, signal);
    expect(String(await once(socket, 'data'))).toMatch(/^SSH-2/);
    await once(socket.destroy(), 'close');
    await expect(far('a').dial(address('b'), 81, signal)).rejects.toMatchObject({
      code: 'DIAL_FAILED',
      transient: true,
    });
    await sshd(2204, 'AllowTcpForwarding=no');
    const direct = await near({ port: 2204 }).dial(address('jump'), 22, signal);
    expect(String(await once(direct, 'data'))).toMatch(/^SSH-2/);
    direct.destroy();
    await expect(near({ port: 2204 }).dial(address('a'), 22, signal)).rejects.toMatchObject({
      code: 'SSH_FORWARDING_PROHIBITED',
    });
    await expectFailure(
      open({ jump: [{ address: address('jump'), port: 2204 }] }).host('a', { address: address('a') }),
      'SSH_JUMP_FAILED',
      'does not forward',
    );
  });

  test('attaches a terminal, in raw mode and at its size', async () => {
    await addUser('typist', 'typist ALL=(ALL) ALL');
    const modes: boolean[] = [];
    const stdin = Object.assign(new PassThrough(), { setRawMode: (raw: boolean) => modes.push(raw) });
    const stdout = Object.assign(new PassThrough(), { columns: 101, rows: 31 });
    let screen = '';
    stdout.on('data', (chunk) => (screen += chunk));
    const shell = near({ user: 'typist', sudoPassword: { env: 'PASSWORD' } }).attach(
      [],
      { stdin, stdout, stderr: stdout, tty: true },
      signal,
    );
    stdin.write('echo "$(id -un) $(stty size)"\n');
    await expect.poll(() => screen, PATIENT).toContain('root 31 101');
    Object.assign(stdout, { columns: 90 }).emit('resize');
    stdin.write('until [ "$(stty size)" = "31 90" ]; do sleep 0.1; done; exit 7\n');
    expect(await shell).toBe(7);
    expect(modes).toEqual([true, false]);
    expect(screen).not.toContain(PASSWORD);
  });
});

describe('the provider', () => {
  function provider(hosts: HostEntry[], network: object = {}): SshProvider {
    const ssh = { user: bed.user, keyFile: bed.keyFile, jump: [{ address: address('jump') }] };
    const cluster = clusterSchema.parse({ metadata: { name: 'lab' }, spec: { provider: { ssh }, network } });
    const requests = hosts.map((host, ordinal): MachineRequest => ({
      name: `m${ordinal}`,
      role: ordinal === 0 ? 'control-plane' : 'worker',
      group: cluster.spec.controlPlane,
      ordinal,
      host,
    }));
    const made = new SshProvider({
      ...context(),
      clusterId: 'one',
      cluster,
      caCertificate: '',
      requests: () => requests,
      release: () => Promise.reject(new Error('not needed')),
    });
    cleanups.push(() => made.close());
    return made;
  }

  test('knows hosts by an identity that survives a reboot, and finds an address of each family', async () => {
    const look = (): ReturnType<SshProvider['observe']> =>
      provider([{ address: address('a') }, { address: address('b') }], {
        pods: ['fd00:1::/56', '10.244.0.0/16'],
      }).observe(signal);
    const before = await look();
    expect(before.machines.map(({ addresses }) => addresses)).toEqual([
      ['fd78:0:0:1::11', address('a')],
      ['fd78:0:0:2::12', address('b')],
    ]);
    expect(before.infrastructure?.endpoint).toEqual({ host: 'fd78:0:0:1::11', port: 6443 });
    expect(new Set(before.machines.map(({ identity }) => identity)).size).toBe(2);
    await bed.kill('b');
    await bed.start('b');
    expect(await look()).toEqual(before);
  });

  test('names every kind of unreachable host at once', async () => {
    await bed.onRouter('ip neighbor add 10.78.1.99 lladdr 02:00:00:00:00:99 dev br1');
    const cases: [HostEntry, string | undefined][] = [
      [{ address: address('a') }, undefined],
      [{ address: 'nowhere.invalid' }, 'SSH_NAME_UNRESOLVED'],
      [{ address: address('b'), jump: [] }, 'SSH_NO_ROUTE'],
      [{ address: '10.78.1.99' }, 'SSH_TIMEOUT'],
      [{ address: address('b'), port: 23 }, 'SSH_REFUSED'],
      [{ address: address('jump'), port: 23, jump: [] }, 'SSH_REFUSED'],
      [{ address: bed.testerAddress, port: await listen('HTTP/1.1 400 Bad Request\r\n\r\n'), jump: [] }, 'SSH_NOT_SSH'],
      [{ address: address('b'), jump: [{ address: address('jump'), user: 'nobody' }] }, 'SSH_JUMP_FAILED'],
      [{ address: address('b'), user: 'nobody' }, 'SSH_KEY_REFUSED'],
      [{ address: bed.host('a').address6 ?? '' }, 'HOST_LISTED_TWICE'],
      [{ address: address('b'), nodeAddresses: ['10.78.2.77'] }, 'HOST_ADDRESS_MISSING'],
    ];
    const start = Date.now();
    const { machines } = await provider(cases.map(([entry]) => entry)).observe(signal);
    expect(Date.now() - start).toBeLessThan(20_000);
    expect(machines.map(({ problem }) => problem?.code)).toEqual(cases.map(([, code]) => code));
    machines
      .slice(1)
      .forEach(({ name, problem }, index) =>
        expect(problem?.message).toContain(`${name} (${cases[index + 1]?.[0].address}`),
      );
  });
});

describe('resetting a host', () => {
  const LISTING = `find /etc /opt /usr/local /usr/libexec /var/lib/{kubelet,etcd,cni,containerd} /var/log/{pods,containers} 2>/dev/null | sort
    cat /etc/motd; nft list ruleset; ip -br address | grep -v ^lo; ip route; pgrep -l 'containerd|kubelet|pause' || true; grep -c -E 'kubelet|k8s.io|netns' /proc/mounts || true`;

  /** Leaves a kubelet running two static pods, one of them on a pod network. */
  async function occupy(name: string): Promise<void> {
    const host = far(name);
    const cacheDirectory = directoriesOf(process.env).cache;
    const release = await ensureRelease(
      { cacheDirectory, env: process.env },
      { source: 'packages', version: '1.34.3', architecture: hostArchitecture(), nodeBase: false },
      task,
    );
    const { spec } = defaultCluster('lab');
    const unused = (): never => expect.unreachable();
    const settings: NodeSettings = {
      clusterId: 'one',
      clusterName: 'lab',
      spec,
      name,
      role: 'etcd',
      group: {
        ...spec.controlPlane,
        files: [{ path: '/etc/motd', content: 'ours', mode: '0644', owner: 'root:root' }],
      },
      addresses: [address(name)],
      peers: [],
      endpoint: { host: address(name), port: 6443 },
      facts: await gatherFacts(host, signal),
      release,
      attachment: unused,
      secret: unused,
      secretFile: unused,
    };
    await prepareNode(
      host,
      settings,
      { images: [release.images.pause], stamps: { prepared: 'stamp', kubelet: 'stamp' } },
      task,
    );
    const pod = (podName: string, hostNetwork: boolean): string =>
      quote(
        JSON.stringify({
          apiVersion: 'v1',
          kind: 'Pod',
          metadata: { name: podName },
          spec: { hostNetwork, containers: [{ name: 'main', image: release.images.pause.reference }] },
        }),
      );
    const cni = {
      cniVersion: '1.0.0',
      name: 'slipway',
      plugins: [{ type: 'ptp', ipam: { type: 'host-local', subnet: '10.244.0.0/24' } }],
    };
    await bed.on(
      name,
      `mkdir -p /var/lib/kubelet; echo ${quote(JSON.stringify(standaloneKubeletConfig(settings)))} >/var/lib/kubelet/config.yaml
      echo ${quote(JSON.stringify(cni))} >/etc/cni/net.d/10-slipway.conflist
      echo ${pod('one', true)} >/etc/kubernetes/manifests/one.yaml; echo ${pod('two', false)} >/etc/kubernetes/manifests/two.yaml
      systemctl restart containerd kubelet`,
    );
    await expect.poll(() => bed.on(name, 'ctr -n k8s.io tasks list | grep -c RUNNING || true'), PATIENT).toBe('4\n');
  }

  test("leaves it as it was, spares users' volumes and rules, and lets it be used again", async () => {
    await bed.on('a', `nft 'add table ip nat; add chain ip nat OUTPUT; add rule ip nat OUTPUT accept'`);
    const before = await bed.on('a', LISTING);
    const reset = (clusterId = 'one'): Promise<string> =>
      resetNode(far('a'), { clusterId, floatingAddress: bed.floatingAddress }, task);
    expect(await reset()).toBe('unclaimed');
    await occupy('a');
    await bed.on(
      'a',
      `volume='/var/lib/kubelet/plugins/my volume'; mkdir -p "$volume" /var/data/inner /var/log/kubernetes/audit
      mount -t tmpfs inner /var/data/inner; echo precious | tee /var/data/file /var/data/inner/file /var/log/kubernetes/audit/log
      mount --rbind /var/data "$volume"
      ip address add ${bed.floatingAddress}/32 dev eth0; ip link add slipway.vxlan type vxlan id 177 dstport 4789
      ip route add 10.244.9.0/24 dev eth0 proto 177
      nft 'add table ip slipway; add table ip kube-proxy; add chain ip nat KUBE-SERVICES; add chain ip nat KUBE-SVC-A'
      nft 'add rule ip nat KUBE-SERVICES jump KUBE-SVC-A; insert rule ip nat OUTPUT jump KUBE-SERVICES'
      printf '[Service]\\nExecStart=sleep infinity\\n[Install]\\nWantedBy=multi-user.target\\n' >/etc/systemd/system/slipway-extra.service
      systemctl enable --now slipway-extra; echo 'touch /run/undone' >/etc/slipway/undo.sh`,
    );
    expect(await reset('another')).toBe('foreign');
    expect(await bed.on('a', 'systemctl is-active kubelet')).toBe('active\n');
    expect(await reset()).toBe('reset');
    expect(await bed.on('a', LISTING)).toBe(before);
    expect(
      await bed.on('a', 'test -e /run/undone; cat /var/data/file /var/data/inner/file /var/log/kubernetes/audit/log'),
    ).toBe('precious\n'.repeat(3));

    // Again, with resets that are killed ever later.
    await occupy('a');
    const real = far('a');
    let seconds = 0.02;
    const dying = {
      name: 'a',
      exec: (command, options) => real.exec(['timeout', '-s', 'KILL', String((seconds *= 1.4)), ...command], options),
    } as Host;
    await expect
      .poll(() => resetNode(dying, { clusterId: 'one' }, task), { ...PATIENT, interval: 1 })
      .toMatch(/reset|unclaimed/);
    expect(await bed.on('a', LISTING)).toBe(before);
  });

  test('keeps a containerd that the host came with, and its other namespaces', async () => {
    await occupy('b');
    // Makes the containerd that was just installed the host's own.
    await bed.on(
      'b',
      `sed -i -E '\\#^/usr/local/s?bin/(containerd|ctr|runc)|^/opt/slipway|/containerd.service$#d' /etc/slipway/written
      mkdir -p /etc/slipway/originals/etc/containerd; echo 'version = 2 # theirs' >/etc/slipway/originals/etc/containerd/config.toml
      image=$(ctr -n k8s.io images list -q | grep pause); ctr -n k8s.io images export - $image | ctr -n theirs images import -
      ctr -n theirs run --detach --cgroup '' $image guest`,
    );
    expect(await resetNode(far('b'), { clusterId: 'one' }, task)).toBe('reset');
    expect(
      await bed.on('b', 'cat /etc/containerd/config.toml; ctr -n k8s.io containers list -q; pgrep -c containerd-shim'),
    ).toBe('version = 2 # theirs\n1\n');
    expect(await bed.on('b', 'ctr -n theirs tasks list')).toMatch(/guest.*RUNNING/);
  });
});
