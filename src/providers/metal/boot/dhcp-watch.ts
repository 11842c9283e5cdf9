import { createSocket, type Socket } from 'node:dgram';
import { once } from 'node:events';

/** What a DHCP client's broadcast says of it. */
export interface Broadcast {
  readonly mac: string;
  /** Set if it comes from boot firmware rather than from a running system. */
  readonly pxe?: { readonly architecture: number | undefined; readonly uuid: string | undefined };
  /** The server whose offer it takes. */
  readonly server?: string;
  /** The address that it asks for. */
  readonly address?: string;
}

const [ADDRESS, SERVER, VENDOR, ARCHITECTURE, UUID, END] = [50, 54, 60, 93, 97, 255];

export function parseBroadcast(packet: Buffer): Broadcast | undefined {
  if (packet.length < 240 || packet[0] !== 1 || packet[2] !== 6 || packet.readUInt32BE(236) !== 0x63825363) return;
  const options = new Map<number, Buffer>();
  for (let at = 240; at < packet.length && packet[at] !== END;) {
    const [code = 0, length = 0] = packet.subarray(at, at + 2);
    if (code !== 0) options.set(code, packet.subarray(at + 2, at + 2 + length));
    at += code === 0 ? 1 : 2 + length;
  }
  const sized = (code: number, length: number): Buffer | undefined =>
    options.get(code)?.length === length ? options.get(code) : undefined;
  const [server, address] = [SERVER, ADDRESS].map((code) => sized(code, 4)?.join('.'));
  const pxe = { architecture: sized(ARCHITECTURE, 2)?.readUInt16BE(), uuid: sized(UUID, 17)?.toString('hex', 1) };
  return {
    mac: packet.toString('hex', 28, 34).replace(/..(?!$)/g, '$&:'),
    ...(/^(PXE|HTTP)Client/.test(String(options.get(VENDOR) ?? '')) && { pxe }),
    ...(server && { server }),
    ...(address && { address }),
  };
}

/**
 * Overhears DHCP clients and never answers, since dnsmasq says little of those that it ignores. Bound to the broadcast
 * address, it takes no packet away from dnsmasq.
 */
export async function watchDhcp(hear: (broadcast: Broadcast) => void): Promise<Socket> {
  const socket = createSocket({ type: 'udp4', reuseAddr: true }, (packet) => {
    const broadcast = parseBroadcast(packet);
    if (broadcast) hear(broadcast);
  });
  await once(socket.bind(67, '255.255.255.255'), 'listening').catch((error: unknown) => {
    socket.close();
    throw error;
  });
  return socket;
}
