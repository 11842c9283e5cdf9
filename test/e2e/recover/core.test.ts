import { execFileSync } from 'node:child_process';
import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { RestoringCluster } from '../../bed/restoring.ts';
import { startS3, type TestS3 } from '../../bed/s3.ts';

describe('one control plane and a worker', () => {
  const cluster = new RestoringCluster('recover', { workers: [{ name: 'general', count: 1 }] });
  const { cli, name } = cluster;
  const inHome = (file: string) => join(cli.directory, file);
  let s3: TestS3;
  let first: any;
  beforeAll(async () => {
    [s3] = await Promise.all([startS3(), cluster.change('creation of 1 + 1')]);
    Object.assign(cli.env, s3.env);
    await cluster.seed();
  });
  afterAll(() => Promise.all([s3?.stop(), cluster.dispose()]));

  test('the first backup makes a key and says to copy it, and age and tar open the backup with it', async () => {
    const { json, stderr } = await cli.ok('backup', '--to', cluster.backups, '-o', 'json');
    first = json;
    expect(stderr).toMatch(/Keep a copy/);
    expect([first.location, first.keyFile].map((file) => statSync(file).mode & 0o777)).toEqual([0o600, 0o600]);
    const script = 'cd "$(mktemp -d -p "$3")"; age -d -i "$1" "$2" | tar -xz; sha256sum -c SHA256SUMS; cat state.json';
    const opened = execFileSync('sh', ['-ec', script, 'sh', first.keyFile, first.location, cli.directory]).toString();
    expect(opened).toContain('etcd.db: OK');
    expect(opened).not.toContain('AGE-SECRET-KEY');
  });

  test('a damaged backup, a wrong key, another name and a missing consent are refused before any change', async () => {
    const bytes = readFileSync(first.location);
    writeFileSync(inHome('short.age'), bytes.subarray(0, -100));
    const [state, processes] = [cluster.state, await cluster.processes('cp-1')];
    const refused = (code: string, ...args: string[]) => cluster.expectFailure(code, 'restore', ...args);
    await refused('BACKUP_DAMAGED', name, '--from', inHome('short.age'), '--yes');
    await refused('BACKUP_OF_OTHER_CLUSTER', 'other', '--from', first.location, '--key', first.keyFile, '--yes');
    await refused('CONSENT_NEEDED', name, '--from', cluster.backups);

    execFileSync('age-keygen', ['-o', inHome('other.key')], { stdio: 'ignore' });
    const other = await cluster.backUp('--to', inHome('other.age'), '--key', inHome('other.key'));
    await refused('BACKUP_KEY_WRONG', name, '--from', other.location, '--yes');
    expect({ ...cluster.state.state, lastBackup: 0 }).toEqual({ ...state.state, lastBackup: 0 });
    expect(await cluster.processes('cp-1')).toBe(processes);
    expect(readdirSync(cluster.stateDirectory).filter((file) => file.includes('snapshot'))).toEqual([]);
  });

  test('with the control plane and the state lost, the newest backup in a bucket and its key bring it back', async () => {
    const place = `s3://${s3.bucket}/nightly`;
    await cluster.backUp('--to', place);
    await cluster.kubectl(['create', 'configmap', 'between']);
    const newest = await cluster.backUp('--to', place);
    await cluster.kubectl(['create', 'configmap', 'after']);
    const runtime = await cluster.processes('general-1', 'containerd');
    cluster.destroy('cp-1');
    expect((await cluster.expectFailure('QUORUM_LOST', 'apply', name, '--yes')).fix).toContain('slipway restore');
    cluster.loseState();
    await cluster.expectFailure('BACKUP_KEY_NEEDED', 'restore', name, '--from', place, '--yes');
    expect(existsSync(join(cluster.stateDirectory, 'state.json'))).toBe(false);

    const { backup } = await cluster.restore('restore of 1 + 1 onto a new control plane', '--from', place);
    expect(backup.location).toBe(newest.location);
    await cluster.expectData();
    expect(await cluster.kubectl(['get', 'configmaps', '-o', 'name'])).toMatch(
      /^configmap\/between\n[^\n]*root-ca.crt$/,
    );
    expect(await cluster.nodeNames()).toEqual(['cp-2', 'general-1']);
    expect(await cluster.processes('general-1', 'containerd')).toBe(runtime);
    expect(readFileSync(first.keyFile)).toEqual(readFileSync(cluster.key));
    await cluster.expectSettled();
  });
});
