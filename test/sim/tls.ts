// The simulated servers as Slipway's own clients meet them: TLS with the machine's certificates, on a stream in memory.
import type { IncomingMessage } from 'node:http';
import { createServer, type Server } from 'node:https';
import { type Duplex, duplexPair } from 'node:stream';
import { text as readText } from 'node:stream/consumers';
import { WebSocketServer } from 'ws';
import type { HttpReply } from '../../src/kube/http.ts';
import { PKI } from '../../src/kubeadm/config.ts';
import { requireFile } from './machine.ts';
import type { Simulator } from './simulator.ts';
import type { SimMachine } from './world.ts';

const sockets = new WebSocketServer({ noServer: true });

export class TlsServers {
  readonly #simulator: Simulator;
  /** By certificate, so that a renewed one is served at once. */
  readonly #servers = new Map<string, Server>();

  constructor(simulator: Simulator) {
    this.#simulator = simulator;
  }

  connect(machine: SimMachine, port: number): Duplex {
    const paths =
      port === 6443
        ? ['ca.crt', 'apiserver.crt', 'apiserver.key']
        : ['etcd/ca.crt', 'etcd/server.crt', 'etcd/server.key'];
    const [ca, cert = '', key] = paths.map((path) => requireFile(machine, `${PKI}/${path}`));
    if (!this.#servers.has(cert))
      this.#servers.set(cert, this.#serve(createServer({ ca, cert, key, requestCert: true }), machine.address, port));
    const [near, far] = duplexPair();
    near.once('close', () => far.destroy());
    far.once('close', () => near.push(null));
    this.#servers.get(cert)!.emit('connection', far);
    return near;
  }

  #serve(server: Server, address: string, port: number): Server {
    const answer = async (request: IncomingMessage, body: string): Promise<HttpReply | undefined> => {
      const { method = '', url: path = '', headers } = request;
      const call = { method, path, body: body ? JSON.parse(body) : undefined, contentType: headers['content-type'] };
      // To a client, a call that is cut off and a server that has ended look the same.
      return this.#simulator.request(address, port, call).catch(() => void request.socket.destroy());
    };
    server.keepAliveTimeout = 0;
    server.on('request', async (request, response) => {
      const body = await readText(request).catch(() => undefined);
      const reply = body === undefined ? undefined : await answer(request, body);
      if (reply) response.writeHead(reply.status, { 'content-type': 'application/json' }).end(reply.text);
    });
    return server.on('upgrade', async (request, socket, head) => {
      socket.on('error', () => undefined);
      const reply = await answer(request, '');
      if (!reply) return;
      if (reply.status !== 200)
        return void socket.end(`HTTP/1.1 ${reply.status} Refused\r\nconnection: close\r\n\r\n${reply.text}`);
      sockets.handleUpgrade(request, socket, head, (channels) => {
        channels.on('error', () => undefined).send(Buffer.from(`\x01${JSON.parse(reply.text).stdout}`));
        channels.send(Buffer.from('\x03{"status":"Success"}'));
      });
    });
  }
}
