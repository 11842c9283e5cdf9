import { randomBytes } from 'node:crypto';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { expect, onTestFinished, test } from 'vitest';
import { Boot } from '../../../src/providers/metal/boot/service.ts';
import { CACHE } from '../../bed/cli.ts';
import { task } from '../../bed/conformance-subject.ts';
import { cachedInstaller } from '../../bed/metal/qemu-needs.ts';
import { OPERATOR, startSwitch } from '../../bed/metal/qemu-site.ts';

const SERVERS = [1, 2, 3].map((n) => ({
  name: `rack${n}`,
  mac: `52:54:00:00:00:0${n}`,
  address: `192.0.2.1${n}`,
  prefixLength: 24,
  gateway: '192.0.2.254',
}));

/** What PXE firmware under BIOS sends first, asking to be answered by broadcast. */
function discover(mac: string): Buffer {
  const packet = Buffer.alloc(300);
  packet.write(`01010600${randomBytes(4).toString('hex')}00008000`, 'hex');
  packet.write(mac.replaceAll(':', ''), 28, 'hex');
  packet.write(`63825363350101370201035d0200003c09${Buffer.from('PXEClient').toString('hex')}ff`, 236, 'hex');
  return packet;
}

test.each(['server', 'proxy'] as const)(
  'as DHCP %s, only the machines that are armed now are answered',
  async (dhcp) => {
    await startSwitch();
    const boot = new Boot({
      settings: { dhcp, address: OPERATOR },
      servers: SERVERS,
      route: { env: process.env },
      cacheDirectory: CACHE,
      installer: { check: async () => [], ensure: cachedInstaller },
    });
    onTestFinished(() => boot.close());
    const offers = new Map<number | undefined, Buffer>();
    const client = createSocket('udp4', (offer) => offers.set(offer[33], offer));
    onTestFinished(() => void client.close());
    await once(client.bind(68), 'listening');
    client.setBroadcast(true);
    /** Asks for all three. dnsmasq answers in turn, so the last one's offer shows that it is through. */
    const answered = async (last: number) => {
      offers.clear();
      const order = [1, 2, 3].filter((n) => n !== last).concat(last);
      for (const n of order) client.send(discover(SERVERS[n - 1]!.mac), 67, '192.0.2.255');
      await expect.poll(() => offers.has(last), { timeout: 20_000 }).toBe(true);
      return [...offers.keys()].toSorted();
    };
    const arm = (n: number) => boot.arm({ kind: 'wipe', server: SERVERS[n - 1]! }, task());

    const [first] = await Promise.all([arm(1), arm(2)]);
    expect(await answered(2)).toEqual([1, 2]);
    const offer = offers.get(2)!;
    expect({ address: offer.subarray(16, 20).join('.'), router: offer.includes('0304c00002fe', 240, 'hex') }).toEqual(
      dhcp === 'server' ? { address: '192.0.2.12', router: true } : { address: '0.0.0.0', router: false },
    );

    first.disarm();
    await arm(3);
    expect(await answered(3)).toEqual([2, 3]);
  },
);
