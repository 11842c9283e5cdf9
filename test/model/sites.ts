// The sites that the scenarios start from. Each has a neighbour: another cluster, with the same provider and store.
import { type Action, carryOut } from './command.ts';
import { join } from 'node:path';
import { generateKey } from '../../src/host/ssh/generate.ts';
import { apply, type Applied } from '../../src/operations/apply.ts';
import type { Context } from '../../src/operations/context.ts';
import { AUTHORIZED_KEYS, keysOf } from '../sim/keys.ts';
import { put } from '../sim/objects.ts';
import { loaded, simulatedSpec } from '../sim/spec.ts';
import { addMachine, type SimMachine } from '../sim/world.ts';
import { heldMachines, machinesOf, NAME, NEIGHBOUR, storesOf } from './invariants.ts';
import { DISK, emptySite, type Site } from './site.ts';
import { wiring } from './stand-ins.ts';

export type Start = () => Promise<Site>;

const version = { version: '1.33' };
const BALANCER = '198.19.0.1';
/** The hosts that users may bring. */
export const HOSTS = [1, 2, 3, 4, 5, 6].map((number) => `198.18.0.${number}`);

/** Machines that the provider makes. */
export const made = (workers: number, more: object = {}) => simulatedSpec(workers, { kubernetes: version, ...more });
export const ONE = { controlPlane: { count: 1 } };
export const EXTERNAL = { controlPlane: { count: 2 }, etcd: { count: 3 } };

/** Hosts that the user brought, by their places in `HOSTS`, behind a load balancer of the user's. */
export const brought = (planes: number[], workers: number[], group: object = {}) => ({
  kubernetes: version,
  provider: { ssh: { keyFile: join(DISK, 'first-key') } },
  endpoint: { host: BALANCER, type: 'external' },
  controlPlane: { hosts: planes.map((at) => HOSTS[at]) },
  workers: [{ name: 'general', hosts: workers.map((at) => HOSTS[at]), ...group }],
});

export function applying(spec: object, name = NAME, request: object = {}): (context: Context) => Promise<Applied> {
  const file = loaded(name, spec);
  return (context) => {
    wiring.cluster = name;
    return apply(context, {
      spec: { ...file, cluster: structuredClone(file.cluster) },
      releaseSource: 'packages',
      ...request,
    });
  };
}

/** A site after a command or an event. It is worked out once. */
export function after(before: Start, action: Action): Start {
  let result: Promise<Site> | undefined;
  const work = async (): Promise<Site> => {
    const site = await before();
    const { error, faults } = await carryOut(site, action, { seed: 0, proves: true });
    if (error ?? faults[0])
      throw new Error(`The scenario cannot be set up: ${faults[0] ?? error.message}`, { cause: error });
    return site;
  };
  return async () => structuredClone(await (result ??= work()));
}

export const edited = (before: Start, edit: (site: Site) => unknown): Start =>
  after(before, async (_, { site }) => edit(site));

export const machineIn = (site: Site, name: string): SimMachine =>
  machinesOf(site, 'own').find((each) => each.name === `${NAME}-${name}`)!;

export function addSecret(site: Site, name: string): void {
  const [encryptedWith] = keysOf(machinesOf(site, 'own').find(({ pods }) => pods['kube-apiserver'])!);
  put(storesOf(site)[0]!, 'secrets', { metadata: { name, namespace: 'default' }, encryptedWith });
}

export const BARE: Start = after(
  async () => {
    const site = emptySite();
    const [key, next] = [generateKey('first'), generateKey('second')];
    site.disk = { 'first-key.pub': btoa(key.public), 'second-key.pub': btoa(next.public) };
    for (const [at] of HOSTS.entries()) addMachine(site.world, `host-${at}`).files[AUTHORIZED_KEYS] = `${key.public}\n`;
    site.world.balancers = { [BALANCER]: HOSTS };
    return site;
  },
  applying(made(0, ONE), NEIGHBOUR),
);

/** A Secret, which shows whether the data has survived, and a pod on each worker, which shows whether that is drained. */
function use(site: Site): void {
  addSecret(site, 'precious');
  for (const { name } of heldMachines(site).filter((each) => each.name.includes('general'))) {
    const metadata = { name: `workload-${name}`, namespace: 'default' };
    put(storesOf(site)[0]!, 'pods', {
      metadata,
      spec: { nodeName: name, containers: [] },
      status: { phase: 'Running' },
    });
  }
}

export const running = (spec: object): Start => edited(after(BARE, applying(spec)), use);

export const STACKED = running(made(1));
export const WIDE = running(made(2));
export const APART = running(made(0, EXTERNAL));
export const SINGLE = running(made(1, ONE));
export const BROUGHT = running(brought([0, 1, 2], [3]));
