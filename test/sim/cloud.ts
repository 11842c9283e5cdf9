// The far side of the simulated provider. Its requests and answers are JSON, so it can run in another process.
import type { Infrastructure, Inventory, Machine } from '../../src/providers/provider.ts';
import { powerOff, powerOn } from './machine.ts';
import { addMachine, Fault, nextAddress, type SimMachine, type World } from './world.ts';

/** The names of a cluster's hosts that the user brought, by address. */
type Brought = Record<string, string>;

const described = ({ name, identity, address, ordinal, state }: SimMachine): Machine => ({
  name,
  identity,
  addresses: [address],
  ordinal,
  state,
});

const madeFor = (world: World, id: string) => Object.values(world.machines).filter(({ cluster }) => cluster === id);

function infrastructureOf(world: World, id: string): Infrastructure | undefined {
  const cluster = world.clusters[id];
  return cluster && { endpoint: { host: cluster.endpoint, port: 6443 }, routesPodTraffic: false };
}

/** Nothing once it is gone. Another cluster's machine is never meant. */
function ownMachine(world: World, id: string, address: string): SimMachine | undefined {
  const machine = world.machines[address];
  if (machine && machine.cluster !== id) throw new Fault(`${machine.name} was not made for the cluster ${id}.`);
  return machine;
}

export const CLOUD = {
  observe(world: World, id: string, { name, brought }: { name: string; brought: Brought }): Inventory {
    const hosts = Object.entries(brought).map(([address, called]): Machine => {
      const host = world.machines[address];
      if (host?.state === 'running') return { ...described(host), name: called };
      const subject = { kind: 'Machine', name: called };
      const problem = {
        code: 'HOST_UNREACHABLE',
        severity: 'error',
        subject,
        message: `${called} does not answer.`,
        fix: 'Start it.',
      } as const;
      return { name: called, identity: '', addresses: [], state: 'unreachable', problem };
    });
    return {
      machines: [...madeFor(world, id).map(described), ...hosts],
      infrastructure: infrastructureOf(world, id),
      namesakes: Object.keys(world.clusters).filter((other) => other !== id && world.clusters[other]!.name === name),
    };
  },

  ensureInfrastructure(
    world: World,
    id: string,
    wanted: { name: string; endpoint?: string | undefined; backends: string[] },
  ) {
    world.clusters[id] ??= { ...wanted, endpoint: wanted.endpoint ?? nextAddress(world) };
    return infrastructureOf(world, id)!;
  },

  ensureMachine(
    world: World,
    id: string,
    { name, ordinal, host }: { name: string; ordinal: number; host?: string | undefined },
  ) {
    if (host !== undefined) return { ...described(world.machines[host]!), name };
    if (!world.clusters[id]) throw new Fault(`${name} is to be made before its network.`);
    const machine =
      madeFor(world, id).find((each) => each.name === name) ?? addMachine(world, name, { cluster: id, ordinal });
    powerOn({ world, machine });
    return described(machine);
  },

  setBackends(world: World, id: string, names: string[]): void {
    world.clusters[id]!.backends = names;
  },

  stopMachine(world: World, id: string, address: string): void {
    const machine = ownMachine(world, id, address);
    if (machine) powerOff(machine);
  },

  removeMachine(world: World, id: string, address: string): void {
    if (ownMachine(world, id, address)) delete world.machines[address];
  },

  removeInfrastructure(world: World, id: string): void {
    for (const { address } of madeFor(world, id)) delete world.machines[address];
    delete world.clusters[id];
  },
};
