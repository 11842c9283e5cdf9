import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import type { Target } from './index.ts';

const CONNECT_MS = 1000;

/** Deals TCP connections out in turn, to the first backend that accepts. */
export class Balancer {
  readonly front: Target;
  backends: readonly Target[] = [];
  readonly #source: string;
  readonly #sockets = new Set<Socket>();
  readonly #server = createServer({ allowHalfOpen: true, noDelay: true }, (client) => void this.#serve(client));
  #turn = 0;

  constructor(front: Target, source: string) {
    this.front = front;
    this.#source = source;
  }

  async listen(): Promise<void> {
    await once(this.#server.listen(this.front.port, this.front.address), 'listening');
  }

  async close(): Promise<void> {
    for (const socket of this.#sockets) socket.destroy();
    await new Promise((resolve) => this.#server.close(resolve));
  }

  #keep(socket: Socket): Socket {
    this.#sockets.add(socket);
    return socket.on('error', () => undefined).on('close', () => this.#sockets.delete(socket));
  }

  async #serve(client: Socket): Promise<void> {
    this.#keep(client);
    const first = this.#turn++ % Math.max(this.backends.length, 1);
    for (const { address: host, port } of [...this.backends.slice(first), ...this.backends.slice(0, first)]) {
      const server = this.#keep(
        connect({ host, port, localAddress: this.#source, allowHalfOpen: true, noDelay: true }),
      );
      const accepted = await once(server, 'connect', { signal: AbortSignal.timeout(CONNECT_MS) }).catch(
        () => undefined,
      );
      if (accepted && !client.destroyed) {
        client.pipe(server).pipe(client);
        client.on('close', () => server.destroySoon());
        server.on('close', () => client.destroySoon());
        return;
      }
      server.destroy();
    }
    client.destroy();
  }
}
