import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { apply } from '../../src/operations/apply.ts';
import type { Context } from '../../src/operations/context.ts';
import { deleteCluster } from '../../src/operations/delete.ts';
import { DirectoryStore } from '../../src/state/directory.ts';
import { RECORD_FORMAT } from '../../src/state/record.ts';
import { bypassTls } from './direct.ts';
import { fillCache } from './release.ts';
import { Simulator } from './simulator.ts';
import { loaded, simulatedSpec } from './spec.ts';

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

  await deleteCluster(contextOn(simulator), name);
  expect({ ...world, faults }).toMatchObject({ faults: [], foundings: 1 });
  expect([world.machines, world.clusters]).toEqual([{}, {}]);
});
