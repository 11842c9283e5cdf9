import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { apply } from '../../src/operations/apply.ts';
import type { Context } from '../../src/operations/context.ts';
import { deleteCluster } from '../../src/operations/delete.ts';
import { status } from '../../src/operations/status.ts';
import { DirectoryStore } from '../../src/state/directory.ts';
import { RECORD_FORMAT } from '../../src/state/record.ts';
import { bypassTls } from './direct.ts';
import './inspection.ts';
import './keys.ts';
import { fillCache } from './release.ts';
import { Simulator } from './simulator.ts';
import { loaded, simulatedSpec, specOnHosts } from './spec.ts';
import { addMachine, nextAddress } from './world.ts';

const home = mkdtempSync(join(tmpdir(), 'slipway-sim-'));
beforeAll(() => fillCache(home, ['1.34']).then(() => undefined));
afterAll(() => rmSync(home, { recursive: true }));

const contextOn = ({ openProvider }: Simulator): Context => ({
  store: new DirectoryStore(home, RECORD_FORMAT),
  cacheDirectory: home,
  env: {},
  signal: AbortSignal.timeout(50_000),
  openProvider,
  emit: (event) => void (process.env['SLIPWAY_TEST_VERBOSE'] && console.log(JSON.stringify(event))),
  confirm: async () => true,
});

test.for(['tls', 'direct'])('a cluster is created, grown and deleted: %s', async (name, { onTestFinished }) => {
  const simulator = new Simulator();
  const { world, faults } = simulator;
  if (name === 'direct') onTestFinished(bypassTls(simulator));
  const applyWith = (workers: number) => apply(contextOn(simulator), { spec: loaded(name, simulatedSpec(workers)) });

  expect(await applyWith(2)).toMatchObject({ created: true, proof: { ok: true } });
  expect((await applyWith(2)).changes).toEqual([]);
  expect((await applyWith(3)).proof.checks).toContainEqual(
    expect.objectContaining({ name: `dns/${name}-general-3`, status: 'passed' }),
  );
  expect(Object.values(world.stores).map(({ objects }) => Object.keys(objects['nodes']!).length)).toEqual([6]);

  expect(await status(contextOn(simulator), name)).toMatchObject({ healthy: true });

  await deleteCluster(contextOn(simulator), name);
  expect({ ...world, faults }).toMatchObject({ faults: [], foundings: 1 });
  expect([world.machines, world.clusters]).toEqual([{}, {}]);
});

test('hosts pass the early checks, are all listed for the renewal timer, and are reset', async ({ onTestFinished }) => {
  const simulator = new Simulator();
  const { world, faults } = simulator;
  onTestFinished(bypassTls(simulator));
  const addresses = Array.from({ length: 12 }, (_, index) => addMachine(world, `host-${index}`).address);
  await apply(contextOn(simulator), { spec: loaded('hosts', specOnHosts(nextAddress(world), addresses)) });
  const [{ objects }] = Object.values(world.stores);
  expect(Object.keys(objects['configmaps']['kube-system/slipway-machines'].data)).toHaveLength(12);

  await deleteCluster(contextOn(simulator), 'hosts');
  expect([faults, ...Object.values(world.machines).flatMap(({ files }) => Object.keys(files))]).toEqual([[]]);
});

test.for([
  ['upload', 'has no containerd'],
  ['record its progress', 'comes too early'],
  ["store the cluster's configuration", 'has not been initialised'],
])('a create fails if nothing comes of "%s"', async ([skipped, fault], { onTestFinished }) => {
  const simulator = new Simulator();
  onTestFinished(bypassTls(simulator));
  simulator.intercept = ({ label }, perform) =>
    label === skipped ? ({ exitCode: 0, stdout: '', stderr: '' } as never) : perform();
  const spec = loaded(`broken-${skipped.length}`, simulatedSpec(1, { controlPlane: { count: 1 } }));
  await expect(apply(contextOn(simulator), { spec })).rejects.toThrow(fault);
  expect(simulator.faults[0]).toContain(fault);
});

test('a script that the simulator does not know is refused', async () => {
  const simulator = new Simulator();
  const { address } = addMachine(simulator.world, 'a');
  const message = {
    kind: 'host',
    cluster: '',
    machine: 'a',
    address,
    command: [],
    input: '',
    purpose: 'dance',
  } as const;
  await expect(simulator.send(message)).rejects.toThrow('does not know how to dance');
});
