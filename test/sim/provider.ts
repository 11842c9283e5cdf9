// The near side of the simulator: the Provider and the Hosts that Slipway's operations are given.
import { readFileSync, type ReadStream } from 'node:fs';
import type { Duplex } from 'node:stream';
import type { Host } from '../../src/host/host.ts';
import { resetNode } from '../../src/node/reset.ts';
import type { Machine, Provider, ProviderContext } from '../../src/providers/provider.ts';
import type { CLOUD } from './cloud.ts';
import type { Command } from './scripts.ts';

type Cloud = typeof CLOUD;

export type Message =
  | { kind: 'provider'; cluster: string; machine?: string | undefined; verb: keyof Cloud; argument: unknown }
  | ({ kind: 'host'; cluster: string; machine: string; address: string } & Command);

/** The way to a simulator, in this process or in another. */
export interface Link {
  send(message: Message, signal: AbortSignal): Promise<any>;
  dial(address: string, port: number, signal: AbortSignal): Promise<Duplex>;
}

/** Only files of the cache are ever streamed, and those of a simulated release are short texts. */
export function textOf(input: unknown): string {
  if (typeof input !== 'object') return (input as string | undefined) ?? '';
  const stream = input as ReadStream;
  stream.on('error', () => undefined).destroy();
  return readFileSync(stream.path, 'utf8');
}

export function simulatedProvider(link: Link, context: ProviderContext): Provider {
  const { clusterId: cluster } = context;
  const { metadata, spec } = context.cluster;
  const ask = <Verb extends keyof Cloud>(
    verb: Verb,
    argument: Parameters<Cloud[Verb]>[2],
    signal: AbortSignal,
    machine?: string,
  ): Promise<ReturnType<Cloud[Verb]>> => link.send({ kind: 'provider', cluster, machine, verb, argument }, signal);

  const host = ({ name: machine, addresses: [address = ''] }: Machine): Host => ({
    name: machine,
    exec: async (command, { input, purpose, signal }) =>
      link.send({ kind: 'host', cluster, machine, address, command, purpose, input: textOf(input) }, signal),
    dial: (to, port, signal) => link.dial(to === '127.0.0.1' ? address : to, port, signal),
    attach: () => Promise.reject(new Error('A simulated machine has no terminal.')),
  });

  return {
    host,
    check: async () => [],
    close: async () => undefined,
    observe(signal) {
      const brought = context.requests().flatMap((each) => (each.host ? [[each.host.address, each.name]] : []));
      return ask('observe', { name: metadata.name, brought: Object.fromEntries(brought) }, signal);
    },
    ensureInfrastructure({ signal }) {
      const planes = context.requests().filter(({ role, joining }) => role === 'control-plane' && !joining);
      const wanted = { name: metadata.name, endpoint: spec.endpoint?.host, backends: planes.map(({ name }) => name) };
      return ask('ensureInfrastructure', wanted, signal);
    },
    ensureMachine: ({ name, ordinal, host: entry }, { signal }) =>
      ask('ensureMachine', { name, ordinal, host: entry?.address }, signal, name),
    setBackends: (machines, { signal }) =>
      ask(
        'setBackends',
        machines.map(({ name }) => name),
        signal,
      ),
    stopMachine: ({ name, addresses }, { signal }) => ask('stopMachine', addresses[0]!, signal, name),
    async removeMachine(machine, task) {
      // Only a machine that the provider made has an ordinal.
      if (machine.ordinal === undefined) await resetNode(host(machine), { clusterId: cluster }, task);
      else await ask('removeMachine', machine.addresses[0]!, task.signal, machine.name);
    },
    removeInfrastructure: ({ signal }) => ask('removeInfrastructure', undefined, signal),
  };
}
