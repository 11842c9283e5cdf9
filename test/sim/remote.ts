// A simulator in another process, so that a benchmark can tell Slipway's CPU time and memory from the simulator's.
// On a socket, a first line names a port to dial, or is empty for messages and their answers in lines of JSON.
import { once } from 'node:events';
import { connect, createServer, type Server, type Socket } from 'node:net';
import { createInterface } from 'node:readline';
import { messageOf, SlipwayError } from '../../src/model/error.ts';
import type { Context } from '../../src/operations/context.ts';
import { abortable } from '../../src/util/deadline.ts';
import { type Link, simulatedProvider } from './provider.ts';
import type { Simulator } from './simulator.ts';

const ignore = () => undefined;
const linesOf = (socket: Socket) => createInterface({ input: socket }).on('error', ignore);

async function accept(simulator: Simulator, socket: Socket): Promise<void> {
  const [address, port] = String(await once(socket, 'data'))
    .trim()
    .split(' ');
  if (address) {
    const stream = await simulator.dial(address, Number(port));
    socket.write('\n');
    socket.once('close', () => stream.destroy());
    return void socket.pipe(stream).pipe(socket);
  }
  socket.write('\n');
  linesOf(socket).on('line', async (line) => {
    const [id, message] = JSON.parse(line);
    const answer = await simulator.send(message).then(
      (value) => ({ value }),
      (error) => ({ failure: messageOf(error), transient: error.transient }),
    );
    socket.write(`${JSON.stringify([id, answer])}\n`);
  });
}

export async function serveSimulator(simulator: Simulator, path: string): Promise<Server> {
  const server = createServer(
    (socket) => void accept(simulator, socket.on('error', ignore)).catch(() => socket.destroy()),
  );
  await once(server.listen({ path, backlog: 4096 }), 'listening');
  return server;
}

function open(path: string, target: string): Promise<Socket> {
  return new Promise((resolve, reject) => {
    const socket = connect(path).on('error', reject);
    socket.once('close', () => reject(new Error(`connect ECONNREFUSED ${target}`)));
    socket.once('data', () => resolve(socket)).write(`${target}\n`);
  });
}

/** For the Context of a process that has no simulator of its own. */
export async function remoteProviders(path: string): Promise<NonNullable<Context['openProvider']>> {
  const socket = await open(path, '');
  const waiting = new Map<number, (answer: any) => void>();
  let sent = 0;
  linesOf(socket).on('line', (line) => {
    const [id, answer] = JSON.parse(line);
    waiting.get(id)?.(answer);
  });
  const link: Link = {
    dial: (address, port) => open(path, `${address} ${port}`),
    async send(message, signal) {
      signal.throwIfAborted();
      const id = ++sent;
      socket.write(`${JSON.stringify([id, message])}\n`);
      const answer = new Promise<any>((resolve) => waiting.set(id, resolve));
      const { value, failure, transient } = await abortable(answer, signal).finally(() => waiting.delete(id));
      if (failure) throw new SlipwayError(failure, { code: 'SIMULATOR_REFUSED', fix: 'See its faults.', transient });
      return value;
    },
  };
  return async (context) => simulatedProvider(link, context);
}
