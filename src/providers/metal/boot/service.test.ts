import { once } from 'node:events';
import { mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { gzipSync } from 'node:zlib';
import { afterAll, describe, expect, onTestFinished, test } from 'vitest';
import { sha256Of } from '../../../release/cache.ts';
import { ARGUMENT_ROOM } from '../../../release/installer/index.ts';
import type { DiskImage, Job } from './job.ts';
import { Boot } from './service.ts';

const folder = mkdtempSync(join(tmpdir(), 'slipway-boot-test-'));
afterAll(() => rmSync(folder, { recursive: true }));

function file(name: string, bytes: Buffer) {
  const path = join(folder, name);
  writeFileSync(path, bytes);
  return { path, size: bytes.length, sha256: sha256Of(bytes), url: pathToFileURL(path).href };
}

const DISK = Buffer.alloc(3 * 2 ** 20 + 7, 'disk').fill(Buffer.from('55aa', 'hex'), 510, 512);
const IMAGE = file('disk.raw', DISK);
const ISO = file('iso', Buffer.alloc(70_000, '.'));
const SERVER = { name: 'rack1', mac: '52:54:00:12:34:56', disk: '/dev/sda' };
const SEED = { userData: 'the host key', metaData: '', networkConfig: '' };
const FACTS = `mac\t${SERVER.mac}\ndisk\tsda\t8000000\tS1\t\t\tfixed`;
const task = { signal: new AbortController().signal, progress: () => undefined };

/** On loopback and by ISO, so that it needs neither dnsmasq nor root. */
async function open(minuteMs?: number) {
  const probe = createServer().listen(0, '127.0.0.1');
  await once(probe, 'listening');
  const { port } = probe.address() as AddressInfo;
  await once(probe.close(), 'close');
  const installer = { kernel: ISO, initrd: ISO, ipxe: { bios: ISO, uefi: ISO }, iso: ISO, isoSlots: [100, 65_500] };
  const boot = new Boot({
    settings: { method: 'iso', address: '127.0.0.1', port },
    servers: [SERVER],
    route: { env: {} },
    cacheDirectory: folder,
    installer: { check: async () => [], ensure: async () => installer },
    minuteMs,
  });
  onTestFinished(() => boot.close());
  return { boot, port };
}

async function arm(more: Pick<Job, 'finish' | 'expect' | 'byHand'> = {}, minuteMs?: number) {
  const { boot } = await open(minuteMs);
  const armed = await boot.arm(
    { kind: 'install', server: SERVER, image: { url: IMAGE.url }, seed: SEED, ...more },
    task,
  );
  const say = (name: string, body?: string, secret = 'first') =>
    fetch(new URL(name, armed.isoUrl), {
      method: body === undefined ? 'GET' : 'POST',
      headers: { authorization: `Bearer ${secret}` },
      body,
    });
  return { armed, say, status: async (...args: Parameters<typeof say>) => (await say(...args)).status };
}

test('an installer gets its orders, the image and, once, the seed, and restarts only after the driver has finished', async () => {
  const finished: unknown[] = [];
  const { armed, say, status } = await arm({ finish: async (outcome) => void finished.push(outcome) });
  expect([await status('image'), await status('seed'), await status('report', 'done')]).toEqual([403, 403, 403]);
  expect(await (await say('hello', FACTS)).text()).toBe(
    `order=install\ndisk=sda\ncompression=none\nsha256=${IMAGE.sha256}\n`,
  );
  expect([await status('seed', undefined, 'second'), await status('report', 'done')]).toEqual([403, 409]);
  expect(sha256Of(Buffer.from(await (await say('image')).arrayBuffer()))).toBe(IMAGE.sha256);
  expect(await (await say('seed')).text()).toContain(SEED.userData);
  expect([await status('seed'), await status('report', 'done'), await status('report', 'done')]).toEqual([
    403, 200, 200,
  ]);
  expect(finished).toEqual([{ disk: '/dev/sda', diskSerial: 'S1', firmware: 'bios', address: '127.0.0.1' }]);

  // As a machine would that starts from the same ISO again.
  expect([await status('hello', FACTS, 'second'), await status('image')]).toEqual([403, 403]);
  expect(await armed.done(task)).toEqual(finished[0]);
});

test('a second installer with the same token ends the installation', async () => {
  const { armed, status } = await arm();
  expect([await status('hello', FACTS), await status('hello', FACTS, 'second'), await status('seed')]).toEqual([
    200, 403, 403,
  ]);
  await expect(armed.done(task)).rejects.toMatchObject({ code: 'BOOT_TOKEN_REUSED' });
});

test('another machine is told to stop, and gets nothing', async () => {
  const { armed, say, status } = await arm({ expect: { serial: 'A' } });
  expect(await (await say('hello', `${FACTS}\nserial\tB`)).text()).toMatch(/^order=stop\n/);
  expect([await status('image'), await status('seed')]).toEqual([403, 403]);
  await expect(armed.done(task)).rejects.toMatchObject({ code: 'WRONG_MACHINE' });
});

test('a RAID volume that shares its serial number is recorded by its WWN', async () => {
  const { armed, say } = await arm();
  const volumes = ['sda', 'sdb'].map((name, index) => `disk\t${name}\t8000000\tRAID\tnaa.600${index}\t\tfixed`);
  await say('hello', [`mac\t${SERVER.mac}`, ...volumes].join('\n'));
  await say('seed');
  await say('report', 'done');
  const { diskSerial, diskWwn } = await armed.done(task);
  expect([diskSerial, diskWwn]).toEqual([undefined, 'naa.6000']);
});

test('a disk that is slow to appear is waited for', async () => {
  const { say } = await arm();
  expect(await (await say('hello', `mac\t${SERVER.mac}`)).text()).toBe('order=wait\n');
  expect(await (await say('hello', FACTS)).text()).toMatch(/^order=install\n/);
});

test("the driver's failure to finish keeps the machine from restarting", async () => {
  const { armed, status } = await arm({ finish: () => Promise.reject(new Error('The state is locked.')) });
  expect([await status('hello', FACTS), await status('seed'), await status('report', 'done')]).toEqual([200, 200, 409]);
  await expect(armed.done(task)).rejects.toThrow('The state is locked.');
});

test("the installer's failure is named, with its words made harmless", async () => {
  const { armed, say } = await arm();
  await say('hello', FACTS);
  await say('report', 'failed full\ndd: No space left\u001b[2J');
  await expect(armed.done(task)).rejects.toMatchObject({
    code: 'DISK_TOO_SMALL',
    finding: { evidence: [{ text: 'dd: No space left\\u001b[2J' }] },
  });
});

test('a stall names its stage, unless a person has yet to press the button', async () => {
  await expect((await arm({}, 4)).armed.done(task)).rejects.toMatchObject({ code: 'BOOT_NO_MEDIA' });
  const { armed } = await arm({ byHand: true }, 4);
  await expect(armed.done({ ...task, signal: AbortSignal.timeout(300) })).rejects.toMatchObject({
    name: 'TimeoutError',
  });
});

test("the ISO has the machine's kernel line in it, in whatever pieces it is read", async () => {
  const url = (await arm()).armed.isoUrl ?? '';
  const whole = await (await fetch(url)).text();
  const slots = [100, 65_500].map((at) => whole.slice(at, at + ARGUMENT_ROOM));
  for (const slot of slots) expect(slot).toMatch(/^console=.* slipway\.mac=52:54:00:12:34:56\n+$/);
  expect(whole.replaceAll(slots[0]!, '')).toBe('.'.repeat(ISO.size - 2 * ARGUMENT_ROOM));
  const piece = (range: string) => fetch(url, { headers: { range: `bytes=${range}` } });
  const pieces = await Promise.all(
    ['0-149', '150-65599', '65600-69989', '-10'].map(async (range) => (await piece(range)).text()),
  );
  expect(pieces.join('')).toBe(whole);
  expect((await piece('70000-')).status).toBe(416);
});

test('a port that is taken is found beforehand', async () => {
  const { boot, port } = await open();
  expect(await boot.check([SERVER])).toEqual([]);
  const holder = createServer().listen(port, '127.0.0.1');
  onTestFinished(() => void holder.close());
  await once(holder, 'listening');
  expect(await boot.check([SERVER])).toMatchObject([{ code: 'BOOT_PORT_IN_USE' }]);
});

describe('an image', () => {
  const qcow2 = Buffer.from('QFI\xfb'.padEnd(600), 'latin1');

  test.each<[string, DiskImage, string[]]>([
    ['that is raw', IMAGE, []],
    ['that is compressed', file('a.gz', gzipSync(DISK)), []],
    ['that is absent', { url: `${IMAGE.url}.old` }, ['IMAGE_NOT_FOUND']],
    ['that is only a name', { url: 'ubuntu' }, ['IMAGE_NOT_FOUND']],
    ['in qcow2', file('b.img', qcow2), ['IMAGE_FORMAT']],
    ['in qcow2 inside gzip', file('c.gz', gzipSync(qcow2)), ['IMAGE_FORMAT']],
    ['that is a web page', file('d.raw', Buffer.from('<html>Please log in')), ['IMAGE_FORMAT']],
    ['that is empty', file('e.raw', Buffer.alloc(0)), ['IMAGE_FORMAT']],
  ])('%s is checked', async (_, image, codes) => {
    expect((await (await open()).boot.checkImage(image, task.signal)).map(({ code }) => code)).toEqual(codes);
  });

  test('that does not match its checksum is corrupt, arms no machine and leaves no file', async () => {
    const { boot } = await open();
    await boot.prepare([{ url: IMAGE.url, checksum: `sha256:${IMAGE.sha256.toUpperCase()}` }], task);
    const image = { url: IMAGE.url, checksum: `sha512:${'0'.repeat(128)}` };
    await expect(boot.arm({ kind: 'install', server: SERVER, image, seed: SEED }, task)).rejects.toMatchObject({
      code: 'IMAGE_CORRUPT',
    });
    expect(readdirSync(join(folder, 'images'))).toEqual([]);
  });
});
