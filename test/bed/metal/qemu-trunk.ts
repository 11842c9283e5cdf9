import { createServer, type Socket } from 'node:net';
import { join } from 'node:path';

// A switch port with one tagged VLAN, in user space, since not every test machine's kernel has VLANs.

/** Makes the network `card`, whose frames pass through the trunk on their way to the network `wire`. */
export const trunkFlags = (folder: string, card: string, wire: string): string[] => [
  `-netdev stream,id=${card},addr.type=unix,addr.path=${join(folder, 'tagged')}`,
  `-netdev stream,id=plain,addr.type=unix,addr.path=${join(folder, 'plain')}`,
  `-netdev hubport,id=port0,hubid=0,netdev=plain -netdev hubport,id=port1,hubid=0,netdev=${wire}`,
];

/** QEMU puts four bytes of length before each frame. */
function eachFrame(socket: Socket, take: (frame: Buffer) => void): void {
  let rest = Buffer.alloc(0);
  socket.on('error', () => undefined);
  socket.on('data', (chunk: Buffer) => {
    rest = Buffer.concat([rest, chunk]);
    while (rest.length >= 4 && rest.length >= 4 + rest.readUInt32BE()) {
      take(rest.subarray(4, 4 + rest.readUInt32BE()));
      rest = rest.subarray(4 + rest.readUInt32BE());
    }
  });
}

function send(socket: Socket | undefined, ...parts: Buffer[]): void {
  const packet = Buffer.concat([Buffer.alloc(4), ...parts]);
  packet.writeUInt32BE(packet.length - 4);
  socket?.write(packet);
}

/** Returns the way to stop it. */
export function startTrunk(folder: string, vlan: number): () => void {
  const tag = Buffer.from([0x81, 0, vlan >> 8, vlan & 0xff]);
  let tagged: Socket | undefined;
  let plain: Socket | undefined;
  const servers = [
    createServer((socket) =>
      eachFrame((tagged = socket), (frame) => {
        if (frame.subarray(12, 16).equals(tag)) send(plain, frame.subarray(0, 12), frame.subarray(16));
      }),
    ).listen(join(folder, 'tagged')),
    createServer((socket) =>
      eachFrame((plain = socket), (frame) => send(tagged, frame.subarray(0, 12), tag, frame.subarray(12))),
    ).listen(join(folder, 'plain')),
  ];
  return () => servers.forEach((server) => server.close());
}
