import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { newKey, removeDeadBeds } from '../hosts.ts';
import { assertSealed } from '../seal.ts';
import type { Site } from './bed.ts';
import { guestDisk } from './image.ts';
import { LightMachine } from './light.ts';
import { Wiring } from './network.ts';
import { NodeMachine } from './node.ts';

export async function openSite(dhcp: boolean): Promise<Site> {
  assertSealed();
  const disk = await guestDisk();
  const directory = await mkdtemp(join(tmpdir(), 'slipway-backed-'));
  await removeDeadBeds();
  const wiring = await Wiring.start(dhcp);
  const surroundings = { wiring, disk, directory };
  return {
    machine: (_, kind) => new (kind === 'nodes' ? NodeMachine : LightMachine)(surroundings),
    addNetwork: (network) => wiring.addNetwork(network),
    expose: (outer, inner) => wiring.expose(outer, inner),
    balance: (front, backends) => wiring.balance(front, backends),
    async newKey(name) {
      const file = join(directory, `key-${name}`);
      return { file, ...(await newKey(file)) };
    },
    async stop() {
      await wiring.stop();
      await rm(directory, { recursive: true, force: true });
    },
  };
}
