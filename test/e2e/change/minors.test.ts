import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { cacheWithBrokenApiServer, COMPLAINT } from '../../bed/broken-release.ts';
import { ChangingCluster } from '../../bed/changing.ts';
import { CACHE } from '../../bed/cli.ts';

describe('a cluster at 1.32', () => {
  const BETA = 'admissionregistration.k8s.io/v1beta1';
  const specAt = (version: string) => ({
    kubernetes: { version, apiServer: { extraArgs: { 'runtime-config': `${BETA}=true` } } },
    workers: [{ name: 'general' }],
  });
  const cluster = new ChangingCluster('minors', specAt('1.32'));
  const { cli } = cluster;
  afterAll(() => cluster.dispose());
  beforeAll(async () => {
    await cluster.change('creation of 1 + 1 at 1.32');
    await cluster.seed();
  });

  test('is not upgraded past an API that is in use', async () => {
    await cluster.kubectl(['get', '--raw', `/apis/${BETA}/validatingadmissionpolicies`]);
    cluster.write(specAt('1.34'));
    expect((await cluster.expectRefusal('API_REMOVED')).message).toContain(BETA);
    expect((await cluster.plan('--allow-removed-apis')).code).toBe(0);
  });

  test('stops at the first machine when the next API server is broken, and serves on the old version', async () => {
    cli.env.SLIPWAY_CACHE = await cacheWithBrokenApiServer(cli.directory, '1.33.4');
    onTestFinished(() => void (cli.env.SLIPWAY_CACHE = CACHE));
    const worker = await cluster.processes('general-1');
    cluster.write(specAt('1.33'));
    const finding = await cluster.expectFailure('ROLLED_BACK', 'apply', '-f', cluster.file, '--yes', '--timeout', '5m');
    expect(JSON.stringify(finding)).toContain(COMPLAINT);
    expect(JSON.stringify(finding)).toContain(cluster.machine('cp-1'));
    expect(await cluster.processes('general-1')).toBe(worker);
    await cluster.expectVersion('1.32.3');
    await cluster.expectData();
    expect(await cluster.verify()).toMatchObject({ ok: true, problems: {} });
    cluster.write(specAt('1.32'));
    expect((await cluster.plan()).code).toBe(0);
  });

  test('goes to 1.34 in one apply', async () => {
    const { version } = await cluster.change('upgrade of 1 + 1 by two minors', specAt('1.34'), '--allow-removed-apis');
    expect(version).toBe('1.34.3');
    await cluster.expectVersion('1.34.3');
    await cluster.expectData();
    await cluster.expectSettled();
  });
});
