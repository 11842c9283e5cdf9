import { existsSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { ChangingCluster } from '../../bed/changing.ts';
import { measured } from '../../bed/cluster.ts';
import { budget, deployShop } from '../../bed/traffic.ts';

describe('one control plane and its workers', () => {
  const specOf = (count: number, more = {}) => ({ workers: [{ name: 'general', count }], ...more });
  const cluster = new ChangingCluster('change', specOf(1));
  const { cli } = cluster;
  const saved = join(cli.directory, 'change.plan');
  beforeAll(async () => void (await cluster.change('creation of 1 + 1')));
  afterAll(() => cluster.dispose());

  test.each([
    ['a downgrade', 'DOWNGRADE', specOf(1, { kubernetes: { version: '1.33' } })],
    ['another Service range', 'FIELD_IMMUTABLE', specOf(1, { network: { services: ['10.112.0.0/16'] } })],
    ['dropping a whole group with only --yes', 'GROUP_REMOVAL_UNCONFIRMED', {}],
  ])('%s is refused before any change, and saves no plan', async (_, code, spec) => {
    cluster.write(spec);
    expect(await cluster.expectRefusal(code)).toMatchObject({ severity: 'error' });
    expect((await cluster.plan('--out', saved, '--detailed-exitcode')).code).toBe(1);
    expect(existsSync(saved)).toBe(false);
  });

  test('a saved plan adds a worker, does no work on the others, and serves once', async () => {
    cluster.write(specOf(2));
    const { code, changes } = await cluster.plan('--out', saved, '--detailed-exitcode');
    expect([code, cluster.touched(changes), statSync(saved).mode & 0o777]).toEqual([3, ['general-2'], 0o600]);

    cluster.write(specOf(3));
    expect((await cluster.expectFailure('PLAN_STALE', 'apply', '--plan', saved)).message).toContain('spec');
    cluster.write(specOf(2));
    const others = () => Promise.all(['cp-1', 'general-1'].map((machine) => cluster.processes(machine)));
    const before = await others();
    const { json, seconds } = await cli.ok('apply', '--plan', saved, '-o', 'json', '--timeout', '4m');
    measured('adding a worker', seconds);
    expect([json.changes, await others()]).toEqual([changes, before]);
    await cluster.expectSettled();
    expect((await cluster.expectFailure('PLAN_STALE', 'apply', '--plan', saved)).message).toContain('state');
  });

  test('a budget that can never be met is named before any change', async () => {
    // Both replicas start on the worker that is to leave.
    await cluster.kubectl(['cordon', cluster.machine('general-1')]);
    await deployShop(cluster);
    await cluster.kubectl(['uncordon', cluster.machine('general-1')]);
    await cluster.kubectl(['apply', '-f', '-'], budget('shop', 2));
    await cluster.kubectl(['wait', 'pdb/shop', '--for=jsonpath={.status.desiredHealthy}=2', '--timeout=60s']);
    cluster.write(specOf(1));
    const { message } = await cluster.expectRefusal('BUDGET_UNMEETABLE');
    expect(message).toMatch(/default\/shop-\S+ .* default\/shop /);
  });

  test('a worker is drained within its budget, and only with consent', async () => {
    await cluster.kubectl(['apply', '-f', '-'], budget('shop', 1));
    await cluster.kubectl(['wait', 'pdb/shop', '--for=jsonpath={.status.desiredHealthy}=1', '--timeout=60s']);
    cluster.write(specOf(1));
    await cluster.expectFailure('CONSENT_NEEDED', 'apply', '-f', cluster.file);
    const { changes } = await cluster.change('removing a worker');
    expect(cluster.touched(changes)).toEqual(['general-2']);
    expect([await cluster.nodeNames(), cluster.containers()]).toEqual(Array(2).fill(['cp-1', 'general-1']));
    await cluster.kubectl(['rollout', 'status', 'deployment/shop', '--timeout=60s']);
  });

  test('a protected cluster is deleted only once the protection is lifted', async () => {
    await cluster.change('protecting', specOf(1, { deletionProtection: true }));
    await cluster.expectFailure('DELETION_PROTECTED', 'delete', cluster.name, '--yes');
    expect(cluster.containers()).toEqual(['cp-1', 'general-1']);
    await cluster.change('lifting the protection', specOf(1));
    await cli.ok('delete', cluster.name, '--yes');
    expect(cluster.containers()).toEqual([]);
  });
});
