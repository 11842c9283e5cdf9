import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createReadStream, writeFileSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { PassThrough } from 'node:stream';
import { describe, expect, test } from 'vitest';
import type { MachineRequest } from '../../../src/providers/provider.ts';
import { SshProvider } from '../../../src/providers/ssh/provider.ts';
import { clusterSchema, type HostEntry } from '../../../src/spec/schema.ts';
import {
  address,
  addUser,
  bed,
  cleanups,
  context,
  expectFailure,
  far,
  file,
  near,
  open,
  PASSWORD,
  PATIENT,
  signal,
  sshd,
  uid,
  useJumpBed,
} from './jump-bed.ts';

useJumpBed();

async function listen(greeting: string): Promise<number> {
  const server = createServer((socket) => socket.on('error', () => undefined).end(greeting)).listen(
    0,
    bed.testerAddress,
  );
  cleanups.push(() => server.close());
  await once(server, 'listening');
  return (server.address() as AddressInfo).port;
}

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
