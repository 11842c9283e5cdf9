import { once } from 'node:events';
import { createServer, type IncomingMessage, request, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';

/** May edit the request's headers, or answer by itself. `pass` sends the request on, and gives the server's answer. */
export type Meddle = (
  request: IncomingMessage,
  response: ServerResponse,
  pass: () => Promise<IncomingMessage>,
) => Promise<IncomingMessage | void>;

/** Stands before a real HTTP server on loopback, for the faults that the server cannot be made to have. */
export async function startRelay(port: number) {
  const relay = { meddle: undefined as Meddle | undefined, endpoint: '', stop: () => Promise.resolve() };
  const server = createServer(async (incoming, response) => {
    const pass = async (): Promise<IncomingMessage> => {
      const { method, url: path, headers } = incoming;
      return (await once(incoming.pipe(request({ host: '127.0.0.1', port, method, path, headers })), 'response'))[0];
    };
    const answer = await (relay.meddle?.(incoming, response, pass) ?? pass()).catch(() => void response.destroy());
    answer?.pipe(response.writeHead(answer.statusCode!, answer.headers));
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  relay.endpoint = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  relay.stop = async () => {
    server.close().closeAllConnections();
    await once(server, 'close');
  };
  return relay;
}
