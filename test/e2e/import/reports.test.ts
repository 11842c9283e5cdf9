import { cpSync, readdirSync, readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { BIN, Cli, launch, succeeding } from '../../bed/cli.ts';
import { measured } from '../../bed/cluster.ts';
import { assertSealed, TEST_PREFIX } from '../../bed/seal.ts';

const REPORTS = resolve('test/fixtures/reports');
const reports = readdirSync(REPORTS).map((name) => ({
  name,
  ...JSON.parse(readFileSync(join(REPORTS, name, 'report.json'), 'utf8')),
}));

/** A user in a copy of the report's folder. */
function userOf({ name, env }: any) {
  assertSealed();
  const cli = new Cli(env);
  const folder = join(cli.directory, 'files');
  cpSync(join(REPORTS, name), folder, { recursive: true });
  const run = (...args: string[]) => launch('env', ['-C', folder, process.execPath, BIN, ...args], cli.env).done;
  return { cli, run };
}

test('there is one for each of the five reports', () => expect(reports).toHaveLength(5));

// With nothing to block it, a command would go on to the reporter's own cloud.
describe.each(reports.filter(({ blockers }) => blockers.length > 0))('$source', (report) => {
  test("the reporter's own command line is refused with every blocker, and makes nothing", async () => {
    const { cli, run } = userOf(report);
    const { code, stdout, stderr } = await run(...report.command);
    expect(code, stderr).toBe(1);
    for (const blocker of report.blockers) expect(stdout + stderr).toContain(blocker);
    expect((await cli.ok('list', '-o', 'json')).json.items).toEqual([]);
  });

  test('plan lists the blockers at once, and its one corrected command lifts them all', async () => {
    const { run } = userOf(report);
    const planned = await run('plan', ...report.plan, '-o', 'json');
    expect(planned.code, planned.stdout).toBe(1);
    expect(planned.json.findings.map(({ code }: any) => code)).toEqual(expect.arrayContaining(report.blockers));
    const words: string[] = planned.json.command.split(' ');
    const flags = words.slice(words.indexOf('plan') + 1);
    const { spec } = (await succeeding(run('convert', ...flags))).json;
    expect(Number(spec.kubernetes.version.split('.')[1])).toBeGreaterThanOrEqual(29);
    expect(JSON.stringify(spec)).not.toContain('"family":"bottlerocket"');
    await succeeding(run('plan', ...flags, '--provider', 'local'));
  });
});

describe.each(reports)('$source', (report) => {
  test('with at most one corrected command from plan, the cluster is rehearsed', async () => {
    const { cli, run } = userOf(report);
    const asked = ['plan', ...report.plan, '--provider', 'local', '-o', 'json'];
    const words: string[] = (await run(...asked)).json.command?.split(' ') ?? asked;
    const flags = [...words.slice(words.indexOf('plan') + 1), '--cluster-name', TEST_PREFIX + report.name];
    expect((await succeeding(run('plan', ...flags))).json.changes.length).toBeGreaterThan(0);
    const wanted = (await succeeding(run('convert', ...report.plan, '-o', 'json'))).json.spec;
    const sizeOf = (group: any) => (group ? (group.hosts?.length ?? group.count ?? 1) : 0);

    onTestFinished(async () => {
      for (const { name } of (await cli.ok('list', '-o', 'json')).json.items) await cli.ok('delete', name, '--yes');
    });
    const applied = await succeeding(run('apply', ...flags, '--yes', '--timeout', '8m'));
    measured(`rehearsing ${report.source}`, applied.seconds);
    expect(applied.json).toMatchObject({ name: expect.stringMatching(/-rehearsal$/), proof: { ok: true } });
    const { machines } = (await cli.ok('status', '-o', 'json')).json;
    const count = (role: string) => machines.filter((machine: any) => machine.role === role).length;
    expect([count('control-plane'), count('etcd'), count('worker')]).toEqual([
      sizeOf(wanted.controlPlane),
      sizeOf(wanted.etcd),
      wanted.workers.reduce((sum: number, group: any) => sum + sizeOf(group), 0),
    ]);
  });
});
